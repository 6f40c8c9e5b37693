"""`ClusterSearch`, a scikit-learn meta-estimator."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClusterMixin, MetaEstimatorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from polars_cvi._bridge.request import build_index_specs
from polars_cvi._bridge.validation import (
    validate_cluster_options,
    validate_fraction,
    validate_options,
)
from polars_cvi._direction import is_higher_better
from polars_cvi._docstrings import expand_docstring
from polars_cvi._format import format_list
from polars_cvi._input.missing import inspect_rows, reject_mostly_missing
from polars_cvi._model_selection import fitting, inputs, results, scoring_data, stability
from polars_cvi._model_selection.candidates import (
    Candidate,
    Grid,
    count_shared_steps,
    list_reachable_steps,
    list_settings,
)
from polars_cvi._model_selection.metrics import infer_metric, validate_haversine_radii
from polars_cvi._model_selection.prediction import NeighborPredictor
from polars_cvi._model_selection.routing import build_router, route_fit_params, route_predict_params
from polars_cvi._model_selection.steps import list_steps
from polars_cvi._progress import make_progress_context, should_show_progress
from polars_cvi._registry import resolve_indices
from polars_cvi._types import DEFAULT_NOISE_LABEL, Metric

# `has_structure_` requires a higher ARI than this with the labels of `cluster`.
_MIN_STRUCTURE_AGREEMENT = 0.1


@expand_docstring
class ClusterSearch(ClusterMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Search a clusterer's parameters, and keep the setting that the data supports best.

    The best candidate has the highest `merit`, which is the sum of two terms. `agreement` is its
    ARI with the labels of `polars_cvi.cluster`. `separation` is its DISCO, times the probability
    that two rows are in different clusters. Every candidate is fitted on all rows, without
    cross-validation, because a fold is sparser than the whole data set and favors other settings.

    Requires scikit-learn: `pip install "polars-cvi[sklearn]"`.

    Parameters
    ----------
    estimator : estimator
        A clusterer with `fit_predict` that labels noise as -1, or a Pipeline that ends in one. All
        candidates are scored on the input of the first step that the grid changes. If that input
        is not numeric, the first candidate's next steps are applied until it is. If it is a
        neighbor graph, the features that it was built from are scored. Each step gets a copy of
        its input, so `copy=False` changes neither `X` nor another candidate's result.
    param_grid : dict or list of dict
        Lists of values or SciPy distributions, by parameter name.
    index : str, dict or None, default None
        The name of an index, or `{name: options}`, to select by its best score instead of by
        `merit`. If any candidate has noise, it must be "disco", "dbcv" or "lccv". The other
        indices drop noise, so they reward labeling every row as noise.
    metric : str or None, default None
        The metric for scoring, with the same values as in `disco`. None selects the metric of the
        clusterer, or of the step that builds its neighbor graph. If that is Euclidean, the index
        uses its own default.
    {exact}
    min_clusters : int or None, default None
        A lower bound on the best candidate's number of clusters. A labeling with fewer than two
        clusters is always degenerate, and a degenerate labeling is never selected.
    max_clusters : int or None, default None
        An upper bound on the best candidate's number of clusters.
    max_share : float or None, default None
        A labeling is degenerate if its largest cluster holds more than this fraction of the
        clustered rows. None means 0.9, unless `polars_cvi.cluster` finds the same imbalance.
    {max_noise}
    n_iter : int or None, default None
        The number of settings to sample. None means every setting of a grid of lists, or 20 if
        the grid has a distribution.
    random_state : int, numpy.random.RandomState or None, default None
        The seed for sampling the settings.
    n_jobs : int or None, default None
        The number of candidates to fit in parallel, as in scikit-learn. Scoring always uses every
        core.
    {progress}

    Attributes
    ----------
    results_ : polars.DataFrame
        The table of `compare`, in the grid's order, with `agreement`, `separation`, `merit`,
        `chosen`, the `reason` why a candidate cannot be chosen, the `error` of one that failed, and
        a `param_<name>` column for each parameter. It is set even if `fit` raises because no
        candidate can be selected.
    best_index_ : int
        The best candidate's row in `results_`. A tie goes to the first.
    best_params_ : dict
        The best candidate's parameter setting.
    best_score_ : float
        The best candidate's value of `index`, or of DISCO if `index` is None.
    best_estimator_ : estimator
        The best candidate, as it was fitted during the search.
    labels_ : numpy.ndarray
        The best candidate's labels. A row with a missing feature is excluded from the fit, and
        labeled -1.
    has_structure_ : bool
        Whether `polars_cvi.cluster` finds significant cluster structure, and the best candidate
        agrees with it. If not, `fit` warns.
    n_features_in_ : int
        The number of features in `X`.
    feature_names_in_ : numpy.ndarray
        The names of those features, if `X` is a table.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(400, noise=0.05, random_state=0)
    >>> cvi.ClusterSearch(DBSCAN(), {"eps": [0.02, 0.2, 2.0]}).fit(X).best_params_
    {'eps': 0.2}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Grid,
        index: str | Mapping[str, Mapping[str, Any]] | None = None,
        *,
        metric: Metric | None = None,
        exact: bool = True,
        min_clusters: int | None = None,
        max_clusters: int | None = None,
        max_share: float | None = None,
        max_noise: float = 0.5,
        n_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.index = index
        self.metric = metric
        self.exact = exact
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.max_share = max_share
        self.max_noise = max_noise
        self.n_iter = n_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, **params: Any) -> "ClusterSearch":
        """Fit and score every candidate, and select the best one.

        Parameters
        ----------
        X : array-like, sparse matrix or table
            The input of `estimator`. It may also be a LazyFrame, a frame with Array columns, or a
            condensed distance matrix.
        y : Any, default None
            Ignored.
        **params : Any
            The keyword arguments for each `fit`, named `step__name` in a Pipeline. If metadata
            routing is enabled, they go to the steps that request them. The clusterer's
            `sample_weight` must be non-negative integers, which are scored as repeated rows.

        Returns
        -------
        ClusterSearch
            This search, fitted.

        Raises
        ------
        ValueError
            If every candidate fails, is degenerate, or is outside the bounds.

        Examples
        --------
        >>> import polars_cvi as cvi
        >>> from sklearn.cluster import KMeans
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs(300, centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
        >>> search = cvi.ClusterSearch(KMeans(random_state=0), {"n_clusters": [2, 3, 4]})
        >>> search.fit(X).best_params_
        {'n_clusters': 3}
        """
        for attribute in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, attribute)
        index, index_options = self._resolve_index()
        limits = {
            **validate_cluster_options(
                min_clusters=self.min_clusters, max_clusters=self.max_clusters, exact=self.exact
            ),
            "max_share": None
            if self.max_share is None
            else validate_fraction("max_share", self.max_share),
            "max_noise": validate_fraction("max_noise", self.max_noise),
        }
        settings = list_settings(self.param_grid, self.n_iter, self.random_state)
        if not settings:
            raise ValueError("param_grid has no settings")
        candidates = [Candidate(self.estimator, setting) for setting in settings]
        for candidate in candidates:
            validate_haversine_radii(candidate)
        X, header = inputs.prepare_input(X, is_pairwise=candidates[0].steps[0].is_pairwise)
        validate_data(self, header, skip_check_array=True)
        self._column_names = inputs.get_column_names(header)
        params = {
            name: value
            for name, value in params.items()
            if value is not None or not name.endswith("sample_weight")
        }
        scores = self._fit_and_score(candidates, X, params, limits)
        table = results.build_results_table(candidates, scores)

        if self.index is None:
            criterion = pl.when("chosen").then("merit")
        else:
            score = pl.col(index) if is_higher_better(index, index_options) else -pl.col(index)
            criterion = pl.when(pl.col("reason").is_null()).then(score)
        best_index = table.select(criterion).to_series().arg_max()
        is_best = pl.int_range(pl.len()).eq_missing(best_index)
        self.results_ = table.with_columns(chosen=is_best).drop("supported")
        if best_index is None:
            raise results.build_no_candidate_error(table, index, limits)

        best_candidate, best_row = candidates[best_index], table.row(best_index, named=True)
        self.best_index_ = best_index
        self.best_params_ = best_candidate.setting
        self.best_score_ = best_row[index]
        self.best_estimator_ = best_candidate.build_fitted_estimator()
        self.labels_ = best_candidate.labels
        self._predictor = None
        if not hasattr(best_candidate.clusterer.estimator, "predict"):
            self._predictor = NeighborPredictor(
                X, self.labels_, self._is_row_fitted, best_candidate.steps, self.metric
            )
        # The column `supported` is the number of clusters that `cluster` finds.
        self.has_structure_ = (
            best_row["supported"] > 1 and best_row["agreement"] > _MIN_STRUCTURE_AGREEMENT
        )
        if not self.has_structure_:
            warnings.warn(
                f"the best candidate, {best_candidate}, shows no real structure: its clusters are "
                "no better separated than parts of a single unimodal distribution",
                stacklevel=2,
            )
        return self

    def predict(self, X: Any, **params: Any) -> Any:
        """Predict the cluster of each row with the best estimator, or else by its neighbors.

        If the clusterer has no `predict`, a row gets the label that `polars_cvi.predict_labels`
        gives it among the rows of `fit`, which the search then keeps a copy of. Neighbors are
        found in the clusterer's input, or in the features that its distances are computed from.

        Parameters
        ----------
        X : array-like, sparse matrix or table
            The rows to label. A table must have the same columns as in `fit`, in the same order.
            If `fit` took distances, these are the distances to its rows.
        **params : Any
            The keyword arguments for the clusterer's `predict`. If metadata routing is enabled,
            they go to the steps that request them.

        Returns
        -------
        numpy.ndarray
            One label per row. A row with a missing feature is labeled -1, as in `fit`.

        Examples
        --------
        >>> import polars_cvi as cvi
        >>> from sklearn.cluster import KMeans
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs(300, centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
        >>> search = cvi.ClusterSearch(KMeans(random_state=0), {"n_clusters": [2, 3, 4]}).fit(X)
        >>> first, second = search.predict([[0.0, 0.0], [1.0, 1.0]])
        >>> bool(first == second)
        True
        """
        check_is_fitted(self)
        steps = list_steps(self.best_estimator_)
        X, header = inputs.prepare_input(X)
        self._validate_column_names(header, steps[0].estimator)
        route_predict_params(steps, params)
        if self._predictor is not None:
            return self._predictor.predict(steps, X, exact=self.exact)
        *transformers, clusterer = steps
        for step in transformers:
            X = step.apply_estimator(X)
        X = inputs.to_clusterer_input(X)
        if clusterer.is_pairwise and not self._is_row_fitted.all():
            X = np.asarray(X)[:, self._is_row_fitted]

        is_complete = inputs.find_complete_rows(X)
        if is_complete.all() or self._metric == "gower":
            return clusterer.apply_estimator(X)
        labels: Any = []
        if is_complete.any():
            route_predict_params(steps, inputs.select_param_rows(params, is_complete))
            labels = clusterer.apply_estimator(inputs.select_rows(X, np.flatnonzero(is_complete)))
        return inputs.fill_with_noise(labels, is_complete)

    def measure_stability(
        self, X: Any, *, resamples: int = 20, seed: int = 0, **params: Any
    ) -> pl.DataFrame:
        """Measure how well each cluster reappears when the best candidate is refitted.

        Parameters
        ----------
        X : array-like, sparse matrix or table
            The rows that were passed to `fit`, in the same order.
        resamples : int, default 20
            The number of refits of the whole estimator, each on a random 80% of the rows.
        seed : int, default 0
            The seed of the subsamples.
        **params : Any
            The keyword arguments that were passed to `fit`.

        Returns
        -------
        polars.DataFrame
            The table of `polars_cvi.measure_stability`, for the clusters of `labels_`.

        Examples
        --------
        >>> import polars_cvi as cvi
        >>> from sklearn.cluster import KMeans
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs(300, centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
        >>> search = cvi.ClusterSearch(KMeans(random_state=0), {"n_clusters": [2, 3, 4]}).fit(X)
        >>> search.measure_stability(X)["jaccard"].to_list()
        [1.0, 1.0, 1.0]
        """
        check_is_fitted(self)
        options = validate_options("inspection.measure_stability", resamples=resamples, seed=seed)
        first_step = list_steps(self.best_estimator_)[0]
        X, header = inputs.prepare_input(X, is_pairwise=first_step.is_pairwise)
        self._validate_column_names(header, first_step.estimator)
        masks = stability.draw_subsamples(
            X, self._is_row_fitted, is_pairwise=first_step.is_pairwise, **options
        )
        refits = stability.refit_subsamples(
            self.estimator,
            self.best_params_,
            X,
            masks,
            params,
            n_jobs=self.n_jobs,
            show_progress=should_show_progress(self.progress),
        )
        return stability.match_refits(self.labels_, refits)

    def get_metadata_routing(self) -> Any:
        """Return the metadata routing of this search.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The router to the steps of `estimator`, and to those that `param_grid` may substitute.

        Examples
        --------
        >>> import polars_cvi as cvi
        >>> from sklearn.cluster import KMeans
        >>> router = cvi.ClusterSearch(KMeans(), {"n_clusters": [2, 3]}).get_metadata_routing()
        >>> router.consumes("fit", ["groups"])
        set()
        """
        return build_router(list_reachable_steps(self.estimator, self.param_grid))

    def __sklearn_tags__(self) -> Any:
        tags, steps = super().__sklearn_tags__(), list_steps(self.estimator)
        tags.input_tags.pairwise = any(step.is_pairwise for step in steps[:1])
        # An estimator that does not inherit from BaseEstimator has no tags.
        with suppress(AttributeError):
            all_step_tags = [get_tags(step.estimator).input_tags for step in steps]
            accepts_sparse = all(step_tags.sparse for step_tags in all_step_tags)
            tags.input_tags.sparse = accepts_sparse and not tags.input_tags.pairwise
            # Rows with NaN are removed before the clusterer, so only the transformers matter.
            tags.input_tags.allow_nan = all(step_tags.allow_nan for step_tags in all_step_tags[:-1])
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def _validate_column_names(self, header: Any, first_step: Any) -> None:
        # A ColumnTransformer that was fitted on a table selects its columns by name, in any order.
        if hasattr(first_step, "named_transformers_") and hasattr(first_step, "feature_names_in_"):
            return
        validate_data(self, header, reset=False, skip_check_array=True, ensure_2d=False)
        # scikit-learn ignores integer names, and version 1.6 also those of a Polars 2 frame.
        names = inputs.get_column_names(header)
        if names and self._column_names and names != self._column_names:
            raise ValueError(
                "X must have the same columns as in fit, in the same order: "
                f"expected {format_list(self._column_names)}, got {format_list(names)}"
            )

    def _resolve_index(self) -> tuple[str, dict[str, Any]]:
        """Return the name and the options of the index that is reported as `best_score_`."""
        indices = resolve_indices("disco" if self.index is None else self.index, metric=self.metric)
        if len(indices) != 1:
            raise ValueError(f"index must name one index, not {len(indices)}")
        return next(iter(indices.items()))

    def _fit_and_score(
        self, candidates: list[Candidate], X: Any, params: dict[str, Any], limits: dict[str, Any]
    ) -> pl.DataFrame:
        """Fit `candidates`, and return a row of scores for each one that did not fail."""
        first_candidate, shared_step_count = candidates[0], count_shared_steps(candidates)
        route_fit_params(candidates, params)
        X, scoring_input, scoring_step_index = scoring_data.fit_shared_steps(
            first_candidate, shared_step_count, X, self.metric
        )
        is_square = inputs.is_square(scoring_input)
        metrics = [
            self.metric or infer_metric(candidate.steps[scoring_step_index:], is_square=is_square)
            for candidate in candidates
        ]

        categorical = first_candidate.clusterer.fit_params.get("categorical")
        features = scoring_data.to_feature_frame(scoring_input, metrics[0], categorical)
        reject_mostly_missing(features, metrics[0])
        is_complete = ~inspect_rows(features, metrics[0])["missing"].to_numpy()
        self._metric, self._is_row_fitted = metrics[0], is_complete
        scored_rows = scoring_data.list_weighted_rows(candidates, features.height)
        if not is_complete.all():
            scored_rows = scored_rows[is_complete[scored_rows]]
            remaining_steps = first_candidate.steps[shared_step_count:]
            is_pairwise = inputs.is_square(X) and any(step.is_pairwise for step in remaining_steps)
            X = inputs.select_rows(X, np.flatnonzero(is_complete), is_pairwise=is_pairwise)
            route_fit_params(candidates, inputs.select_param_rows(params, is_complete))
        show_progress = should_show_progress(self.progress)
        fitting.fit_candidates(
            candidates, shared_step_count, X, n_jobs=self.n_jobs, show_progress=show_progress
        )
        fitting.report_failures(candidates)
        fitting.reject_unscored_noise(candidates, self._resolve_index()[0])

        indices_by_metric: dict[Metric | None, list[int]] = defaultdict(list)
        for candidate_index, candidate in enumerate(candidates):
            if not candidate.error:
                candidate.labels = inputs.fill_with_noise(candidate.labels, is_complete)
                indices_by_metric[metrics[candidate_index]].append(candidate_index)

        tables = []
        for metric, candidate_indices in indices_by_metric.items():
            row_indices = scoring_data.drop_zero_rows(features, metric, scored_rows)
            options = {
                "rule": {**limits, "metric": metric or "euclidean"},
                "measures": build_index_specs(
                    self.index or "disco",
                    metric=metric,
                    exact=self.exact,
                    noise=DEFAULT_NOISE_LABEL,
                ),
            }
            with make_progress_context(self.progress):
                table = results.score_labelings(
                    scoring_data.gather_features(features, scoring_input, metric, row_indices),
                    [candidates[i].labels[row_indices] for i in candidate_indices],
                    options,
                )
            keys = pl.Series("candidate_index", candidate_indices, dtype=pl.get_index_type())
            tables.append(table.with_columns(keys))
        return pl.concat(tables)
