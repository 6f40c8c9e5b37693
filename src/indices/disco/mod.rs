//! DISCO, the density-based internal score for clusterings with noise (ICLR 2026).

mod cluster_rows;

use super::scorer::Scorer;
use crate::context::{CacheKey, Computation, Dataset, ScoringContext};
use crate::data::NOISE;
use crate::distance::{FittedMetric, Metric};
use crate::error::{Result, Score, validate_positive};
use crate::math::{mean, normalized_difference, rescale_to_unit_interval};
use crate::mst::DensityHierarchy;
use crate::options::options;
use crate::runtime::parallel::{self, ROWS_PER_TASK};

options! {
    /// A silhouette under the density-connectivity distance. It also scores each noise row, by how
    /// sparse its neighborhood is and how far it is from every cluster.
    Disco {
        /// A row's core distance is the distance to its `min_pts`-th nearest row, counting itself.
        min_pts: usize = 5,
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether the neighbor search must be exact. If `false`, high-dimensional data is faster,
        /// and the value is within 0.005 of the exact one.
        exact: bool = true,
        /// Whether to return (v + 1) / 2, which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for Disco {
    fn validate(&self) -> Result<()> {
        validate_positive("min_pts", self.min_pts)
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Hierarchy(self.min_pts)]
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(200.0 * context.point_set.len() as f64)
    }
}

impl Scorer for Disco {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let scores = compute_disco_scores(
            &*context.point_set.get_hierarchy(self.min_pts)?,
            context.data,
            &context.fitted_metric,
        );
        Ok(Ok(rescale_to_unit_interval(mean(&scores), self.normalize)))
    }
}

impl Disco {
    /// Returns `combine(score, core_distance)` for each input row, or `None` if it is not scored.
    pub(crate) fn map_rows<T>(
        &self,
        context: &ScoringContext,
        combine: impl Fn(f64, f64) -> T,
    ) -> Result<Vec<Option<T>>> {
        let ScoringContext { data, fitted_metric, point_set, .. } = context;
        if data.is_empty() {
            return Ok(data.scatter_to_rows([]));
        }
        let hierarchy = point_set.get_hierarchy(self.min_pts)?;
        let rows =
            hierarchy.leaves.iter().zip(compute_disco_scores(&hierarchy, data, fitted_metric));
        Ok(data.scatter_to_rows(rows.map(|(leaf, score)| {
            (leaf.row, combine(score, fitted_metric.to_distance(leaf.core_distance)))
        })))
    }
}

/// Returns the DISCO score of each leaf of `hierarchy`.
pub(crate) fn compute_disco_scores(
    hierarchy: &DensityHierarchy,
    data: &Dataset,
    fitted_metric: &FittedMetric,
) -> Vec<f64> {
    if data.classes.is_empty() {
        return vec![-1.0; hierarchy.leaves.len()];
    }
    let get_cluster = |node_index: usize| data.get_class_index(hierarchy.leaves[node_index].row);
    let clusters = parallel::collect(hierarchy.leaves.len(), ROWS_PER_TASK, get_cluster);
    let has_noise = data.non_noise.len() < hierarchy.leaves.len();
    if data.classes.len() == 1 && !has_noise {
        return vec![0.0; clusters.len()];
    }
    let sizes: Vec<usize> = data.classes.iter().map(|class| class.len()).collect();
    let (mut scores, noise_scores) = parallel::join(
        || {
            let noise_distances =
                (sizes.len() == 1).then(|| compute_distances_to_noise(hierarchy, &clusters));
            cluster_rows::score_cluster_rows(
                &hierarchy.dendrogram,
                &clusters,
                &sizes,
                noise_distances.as_deref(),
            )
        },
        || {
            if has_noise {
                compute_noise_scores(hierarchy, fitted_metric, &clusters, sizes.len())
            } else {
                Vec::new()
            }
        },
    );
    noise_scores.into_iter().for_each(|(node_index, score)| scores[node_index] = score);
    scores
}

/// Returns the density-connectivity distance from each leaf to the nearest noise row.
fn compute_distances_to_noise(hierarchy: &DensityHierarchy, clusters: &[u32]) -> Vec<f64> {
    let noise_flags = clusters.iter().map(|&cluster| f64::from(cluster == NOISE)).collect();
    hierarchy.dendrogram.min_over_ancestors(
        (noise_flags, f64::max),
        |height, has_noise| if has_noise > 0.0 { height } else { f64::INFINITY },
        (f64::INFINITY, f64::min),
    )
}

/// Returns the node index and score of each noise row: the minimum of its sparseness and remoteness
/// terms over all clusters.
///
/// Both terms decrease as a cluster's largest core distance increases. The first is therefore
/// minimized by the sparsest cluster overall, and the second, at each merge, by the sparsest
/// cluster in its subtree.
fn compute_noise_scores(
    hierarchy: &DensityHierarchy,
    fitted_metric: &FittedMetric,
    clusters: &[u32],
    cluster_count: usize,
) -> Vec<(usize, f64)> {
    const NO_CLUSTER: f64 = -1.0;
    let mut max_core_distances = vec![0.0_f64; cluster_count];
    for (leaf, &cluster) in
        hierarchy.leaves.iter().zip(clusters).filter(|&(_, &cluster)| cluster != NOISE)
    {
        max_core_distances[cluster as usize] =
            max_core_distances[cluster as usize].max(leaf.core_distance);
    }
    max_core_distances.iter_mut().for_each(|core_distance| {
        *core_distance = fitted_metric.to_scaled_distance(*core_distance)
    });
    let overall_max = max_core_distances.iter().copied().fold(0.0, f64::max);

    let leaf_maxima = clusters
        .iter()
        .map(|&cluster| max_core_distances.get(cluster as usize).copied().unwrap_or(NO_CLUSTER));
    let far_scores = hierarchy.dendrogram.min_over_ancestors(
        (leaf_maxima.collect(), f64::max),
        |height, core_distance| {
            if core_distance == NO_CLUSTER {
                f64::INFINITY
            } else {
                normalized_difference(height, core_distance)
            }
        },
        (f64::INFINITY, f64::min),
    );
    let score_row = |node_index: usize| {
        let sparse_score = normalized_difference(
            fitted_metric.to_scaled_distance(hierarchy.leaves[node_index].core_distance),
            overall_max,
        );
        (node_index, sparse_score.min(far_scores[node_index]))
    };
    (0..clusters.len()).filter(|&node_index| clusters[node_index] == NOISE).map(score_row).collect()
}
