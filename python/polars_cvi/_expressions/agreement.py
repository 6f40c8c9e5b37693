"""External validity indices, which measure the agreement between two labelings."""

import polars as pl

from polars_cvi._bridge.plugin import build_scalar_expr
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_scalar
from polars_cvi._types import Column, Noise, NoiseAs


@register_scalar
@expand_docstring
def ari(
    truth: Column, labels: Column, *, noise: Noise = "auto", noise_as: NoiseAs = "class"
) -> pl.Expr:
    """Compute the adjusted Rand index of two labelings, as scikit-learn does.

    The index counts the pairs of rows that both labelings put in the same cluster, and is adjusted
    for chance.

    Parameters
    ----------
    {truth.agreement, labels.agreement, noise.agreement, noise_as}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [-0.5, 1]: 1 for equal partitions, and about 0 for independent ones.
        Empty input gives null.

    References
    ----------
    Hubert and Arabie (1985).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"truth": ["a", "a", "b", "b"], "found": [0, 0, -1, -1]})
    >>> df.select(cvi.ari("truth", "found")).item()
    1.0
    >>> round(df.select(cvi.ari("truth", "found", noise_as="singletons")).item(), 3)
    0.571
    """
    return _build_agreement_expr("ari", truth, labels, noise, noise_as)


@register_scalar
@expand_docstring
def nmi(
    truth: Column, labels: Column, *, noise: Noise = "auto", noise_as: NoiseAs = "class"
) -> pl.Expr:
    """Compute the normalized mutual information of two labelings, as scikit-learn does.

    The mutual information is divided by the arithmetic mean of the two entropies. The result
    increases with the number of clusters even for independent labelings, which `ami` corrects.

    Parameters
    ----------
    {truth.agreement, labels.agreement, noise.agreement, noise_as}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1], which is 1 for equal partitions. Empty input gives null.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"truth": [0, 0, 1, 1], "found": [0, 0, 1, 2]})
    >>> round(df.select(cvi.nmi("truth", "found")).item(), 3)
    0.8
    """
    return _build_agreement_expr("nmi", truth, labels, noise, noise_as)


@register_scalar
@expand_docstring
def ami(
    truth: Column, labels: Column, *, noise: Noise = "auto", noise_as: NoiseAs = "class"
) -> pl.Expr:
    """Compute the adjusted mutual information of two labelings, as scikit-learn does.

    This is `nmi`, adjusted for the mutual information that is expected by chance.

    Parameters
    ----------
    {truth.agreement, labels.agreement, noise.agreement, noise_as}

    Returns
    -------
    polars.Expr
        A Float64 scalar: 1 for equal partitions, and about 0 for independent ones. Empty input
        gives null.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"truth": [0, 0, 1, 1], "found": [0, 0, 1, 2]})
    >>> round(df.select(cvi.ami("truth", "found")).item(), 3)
    0.571
    """
    return _build_agreement_expr("ami", truth, labels, noise, noise_as)


def _build_agreement_expr(
    name: str, truth: Column, labels: Column, noise: Noise, noise_as: NoiseAs
) -> pl.Expr:
    task_name = f"choice.{name}"
    return build_scalar_expr(
        task_name, None, labels, noise, validate_options(task_name, noise_as=noise_as), truth=truth
    )
