//! The public methods of [`Dataset`]. Each delegates to the module of its algorithm.

use crate::audit::{
    Audit, AuditOptions, Baseline, Diagnose, Diagnosis, Duplicate, IndexBudget, PermutationOptions,
    compute_affordable_baselines, compute_agreements, compute_baselines, diagnose_rows,
    group_duplicates, is_noise_dense, remove_duplicates, run_audit, search_duplicates,
};
use crate::clustering::{
    Cluster, Cut, Selection, SelectionOptions, find_clusters, select_labeling, sweep_eps,
};
use crate::context::{Dataset, ScoringContext, run_computation};
use crate::distance::Metric;
use crate::embedding::{Embedding, Umap, compute_umap};
use crate::error::{Result, Score};
use crate::indices::{
    Dbcv, DbcvCluster, Dcsi, DcsiPair, Disco, Index, IndexPlan, PairScores, Silhouette,
    compute_scores, score_class_pairs,
};
use crate::inspection::{
    ClusterStability, Prediction, PredictionOptions, StabilityOptions, measure_stability,
    predict_labels,
};
use crate::math::rescale_to_unit_interval;
use crate::neighbor_lists::{NeighborLists, Neighbors, list_neighbors};
use crate::runtime::{self, limits};

impl<'a> Dataset<'a> {
    /// Returns the value of `index`.
    ///
    /// # Errors
    ///
    /// Fails if an option is out of bounds, the metric does not support the features, the data
    /// exceeds one of the index's limits, or the call is interrupted. The other methods fail under
    /// the same conditions.
    pub fn score(&self, index: &Index) -> Result<Score> {
        Ok(self.scores(std::slice::from_ref(index))?[0])
    }

    /// Returns the values of `indices`, each identical to the result of [`score`](Self::score).
    pub fn scores(&self, indices: &[Index]) -> Result<Vec<Score>> {
        compute_scores(self, indices)
    }

    /// Estimates the single-core time of `index` in seconds, to within a factor of about three.
    pub fn work(&self, index: &Index) -> Result<f64> {
        runtime::run(|| {
            let cycles = IndexPlan::new(self, std::slice::from_ref(index))?.plan.compute_cost(1);
            Ok(cycles / limits::CYCLES_PER_SECOND)
        })
    }

    /// Returns the values of `indices` for every pair of classes, sorted by class code.
    pub fn by_pair(&self, indices: &[Index]) -> Result<Vec<PairScores>> {
        score_class_pairs(self, indices)
    }

    /// Returns each row's DISCO score, noise included.
    pub fn disco_samples(&self, options: &Disco) -> Result<Vec<Option<f64>>> {
        self.run_index(options.clone(), |context| {
            options.map_rows(context, |score, _| rescale_to_unit_interval(score, options.normalize))
        })
    }

    /// Returns each row's silhouette, which is always exact. It is `None` for noise, and for all
    /// rows if there are fewer than two classes.
    pub fn silhouette_samples(&self, options: &Silhouette) -> Result<Vec<Option<f64>>> {
        let exact_options = Silhouette { exact: true, ..options.clone() };
        self.run_index(exact_options, |context| options.compute_samples(context))
    }

    /// Returns whether each row is a core point of its class, or `None` for noise and singleton
    /// classes.
    pub fn dcsi_core(&self, options: &Dcsi) -> Result<Vec<Option<bool>>> {
        options.flag_core_rows(self)
    }

    /// Returns DCSI, separation and connectedness for every pair of classes, sorted by class code.
    pub fn dcsi_pairs(&self, options: &Dcsi) -> Result<Vec<DcsiPair>> {
        self.run_index(options.clone(), |context| options.compute_pair_table(context))
    }

    /// Returns DBCV's validity, sparseness and separation for each cluster, sorted by class code.
    pub fn dbcv_clusters(&self, options: &Dbcv) -> Result<Vec<DbcvCluster>> {
        self.run_index(options.clone(), |context| options.compute_cluster_table(context))
    }

    /// Returns each row's k nearest neighbors, excluding the row itself. Labels are ignored, and
    /// noise rows are included.
    pub fn neighbors(&self, options: &Neighbors) -> Result<NeighborLists> {
        list_neighbors(self, options)
    }

    /// Returns each row's cluster label, numbered by descending cluster size, or
    /// [`NOISE`](crate::NOISE). The data set's own labels are ignored, except that
    /// [`MISSING`](crate::MISSING) is preserved.
    ///
    /// If `options.eps` is set, the algorithm is DBSCAN, with each border point assigned to its
    /// nearest core point.
    pub fn cluster(&self, options: &Cluster) -> Result<Vec<u32>> {
        find_clusters(self, options)
    }

    /// Ranks `labelings` of these rows, and scores each by `indices`. A row that is
    /// [`MISSING`](crate::MISSING) in the data set's own labels is excluded, and one that is
    /// missing only in a labeling counts as noise.
    pub fn choose(
        &self,
        labelings: &[&[u32]],
        options: &SelectionOptions,
        indices: &[Index],
    ) -> Result<Selection> {
        select_labeling(self, labelings, options, indices)
    }

    /// Returns DBSCAN clusterings by ascending `eps`, each scored by `indices` and compared with
    /// `truth`.
    pub fn sweep(
        &self,
        options: &SelectionOptions,
        indices: &[Index],
        truth: Option<&[u32]>,
    ) -> Result<Vec<Cut>> {
        sweep_eps(self, options, indices, truth)
    }

    /// Returns each row's label diagnostics, such as its DISCO score, its neighbors' votes and the
    /// probability of a label error.
    pub fn diagnose(&self, options: &Diagnose) -> Result<Vec<Option<Diagnosis>>> {
        diagnose_rows(self, options)
    }

    /// Returns the fraction of each row's `options.k` nearest neighbors that share its label, or
    /// `None` for a duplicate.
    pub fn compute_agreements(&self, options: &Diagnose) -> Result<Vec<Option<f64>>> {
        compute_agreements(self, options)
    }

    /// Returns the diagnostics of each row and each pair of classes, and index values with their
    /// permutation baselines.
    pub fn audit(&self, options: &AuditOptions) -> Result<Audit> {
        run_audit(self, options)
    }

    /// Returns the value and permutation test of each of `indices`. The permutations share all
    /// label-independent results, and give a [duplicate](Self::find_duplicates) the label of its
    /// original.
    pub fn baseline(
        &self,
        indices: &[Index],
        options: &PermutationOptions,
    ) -> Result<Vec<Baseline>> {
        compute_baselines(self, indices, options)
    }

    /// Returns the baseline of each of `indices` that fits `budget`, which also sets the number of
    /// permutations. That may be 0.
    pub fn affordable_baselines(
        &self,
        indices: &[Index],
        budget: IndexBudget,
    ) -> Result<Vec<Option<Baseline>>> {
        runtime::run(|| compute_affordable_baselines(self, 0.0, indices, budget, |_| None))
    }

    /// Returns the rows that are duplicates or near-duplicates of another row with the same label,
    /// sorted by row index. Chance collisions of discrete features are not reported.
    pub fn find_duplicates(&self, metric: Metric, exact: bool) -> Result<Vec<Duplicate>> {
        search_duplicates(self, metric, exact)
    }

    /// Returns, for each row that has an exact or near duplicate under any label, the lowest row
    /// index of its group.
    pub fn group_duplicates(&self, metric: Metric, exact: bool) -> Result<Vec<Option<u32>>> {
        group_duplicates(self, metric, exact)
    }

    /// Returns the same data set with the rows of `duplicates` excluded.
    pub fn without_duplicates(&self, duplicates: &[Duplicate]) -> Self {
        remove_duplicates(self, duplicates)
    }

    /// Returns whether the [`NOISE`](crate::NOISE) rows are dense enough under `metric` to be a
    /// class rather than a clustering algorithm's noise.
    pub fn is_noise_dense(&self, metric: Metric) -> Result<bool> {
        is_noise_dense(self, metric)
    }

    /// Returns each row's entry of `labels`, or if that is [`MISSING`](crate::MISSING), the label
    /// that its nearest labeled rows vote for. [`NOISE`](crate::NOISE) is a label like any other.
    ///
    /// The data set's own labels are ignored, except that a row that is
    /// [`MISSING`](crate::MISSING) in them neither votes nor gets a prediction.
    ///
    /// # Errors
    ///
    /// Fails if there is a row to predict, but no labeled row.
    pub fn predict_labels(
        &self,
        labels: &[u32],
        options: &PredictionOptions,
    ) -> Result<Vec<Option<Prediction>>> {
        predict_labels(self, labels, options)
    }

    /// Returns how well each cluster of [`cluster`](Self::cluster) is recovered by refits on random
    /// subsamples, sorted by cluster.
    ///
    /// # Errors
    ///
    /// Fails if there are between 1 and 9 rows.
    pub fn measure_stability(
        &self,
        cluster: &Cluster,
        options: &StabilityOptions,
    ) -> Result<Vec<ClusterStability>> {
        measure_stability(self, cluster, options)
    }

    /// Returns the UMAP coordinates of each row that is not [`MISSING`](crate::MISSING). Class
    /// labels are ignored, and noise rows are included.
    ///
    /// The result does not depend on the thread count or the order of the rows, and equal rows get
    /// equal coordinates.
    pub fn umap(&self, options: &Umap) -> Result<Embedding> {
        compute_umap(self, options)
    }

    /// Runs `task` in the scoring context of `index`.
    fn run_index<T: Send>(
        &self,
        index: impl Into<Index>,
        task: impl FnOnce(&ScoringContext<'_, 'a>) -> Result<T> + Send,
    ) -> Result<T> {
        run_computation(self, index.into().to_spec(), task)
    }
}
