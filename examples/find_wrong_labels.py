"""Change 2% of the labels of scikit-learn's digits at random, then find them with an audit."""

import numpy as np
import polars_cvi as cvi
from sklearn.datasets import load_digits


def corrupt(true_labels: np.ndarray, error_rate: float, seed: int) -> np.ndarray:
    """Return a copy of `true_labels` with a fraction `error_rate` changed to another digit."""
    rng = np.random.default_rng(seed)
    labels = true_labels.copy()
    changed_rows = rng.choice(len(labels), round(error_rate * len(labels)), replace=False)
    labels[changed_rows] = (labels[changed_rows] + rng.integers(1, 10, len(changed_rows))) % 10
    return labels


def main() -> None:
    pixels, true_labels = load_digits(return_X_y=True)
    labels = corrupt(true_labels, error_rate=0.02, seed=0)

    audit = cvi.audit(pixels, labels)
    print(audit)

    # `audit.rows` lists the most likely label errors first.
    top_rows = audit.rows["row"].head(round(0.03 * len(labels))).to_numpy()
    is_mislabeled = labels != true_labels
    found_count, error_count = is_mislabeled[top_rows].sum(), is_mislabeled.sum()
    print(f"The first 3% of rows hold {found_count} of the {error_count} wrong labels.")

    suspects = audit.rows.filter("suspect")
    is_correct = suspects["suggested"].to_numpy() == true_labels[suspects["row"].to_numpy()]
    print(f"The suggested label is correct in {is_correct.sum()} of {len(suspects)} suspect rows.")


if __name__ == "__main__":
    main()
