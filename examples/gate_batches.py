"""Use an audit as a quality gate: publish only the Parquet batches whose labels pass its checks."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import polars_cvi as cvi
from sklearn.datasets import make_blobs


def write_batches(directory: Path, row_count: int) -> None:
    """Write a valid batch, a batch with 5% wrong labels, and a batch with overlapping classes."""
    for day, third_center in [("monday", (0, 12)), ("tuesday", (0, 12)), ("wednesday", (2, 0))]:
        centers = [(0, 0), (12, 0), third_center]
        points, labels = make_blobs(row_count, centers=centers, random_state=0)
        if day == "tuesday":
            labels[::20] = (labels[::20] + 1) % 3
        batch = pl.DataFrame(points, schema=["width", "height"]).with_columns(grade=labels)
        batch.write_parquet(directory / f"{day}.parquet")


def publish_if_valid(batch_path: Path, output_directory: Path) -> None:
    """Audit a batch, save the result as JSON, and move the batch if it passes the checks."""
    audit = cvi.audit(pl.scan_parquet(batch_path), ["width", "height"], "grade")
    batch_path.with_suffix(".json").write_text(audit.to_json())
    try:
        # Each threshold applies to a fraction of many rows, so one outlier has little effect.
        # If the classes normally overlap, omit suspect_share, which then varies between batches.
        audit.check(n3=0.95, worst_pair={"n3": 0.85}, suspect_share=0.01)
    except cvi.AuditError as error:
        print(f"{batch_path.stem}: rejected because {error}")
    else:
        batch_path.rename(output_directory / batch_path.name)
        print(f"{batch_path.stem}: published")


def main(rows: int = 30_000) -> None:
    with TemporaryDirectory() as input_directory, TemporaryDirectory() as output_directory:
        write_batches(Path(input_directory), rows)
        for batch_path in sorted(Path(input_directory).glob("*.parquet")):
            publish_if_valid(batch_path, Path(output_directory))


if __name__ == "__main__":
    main()
