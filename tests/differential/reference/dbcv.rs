//! DBCV in its four variants, and its cluster table.

use polars_cvi::{Dbcv, DbcvCluster, DbcvVariant, Dcsi, Metric};

use super::frame::Matrix;
use super::mst::{Edge, build_mst, build_unique_mst};
use super::neighbors::sort_distances;
use super::{Frame, dcsi, iter_pairs, max, min, normalized_difference, rescale_score};

pub fn compute_dbcv(frame: &Frame, options: &Dbcv) -> Option<f64> {
    let table = compute_cluster_table(frame, &Dbcv { normalize: false, ..options.clone() });
    let terms = table.iter().filter_map(|row| Some(row.validity? * row.size as f64));
    let total = terms.reduce(|a, b| a + b)?;
    Some(rescale_score(total / select_scored_rows(frame, options).len() as f64, options.normalize))
}

pub fn compute_cluster_table(frame: &Frame, options: &Dbcv) -> Vec<DbcvCluster> {
    let graph = MutualReachabilityGraph::new(frame, options);
    let clusters =
        Vec::from_iter(graph.iter_clusters().map(|rows| graph.find_internal_nodes(&rows)));
    let describe_cluster = |class: u32| {
        let cluster = clusters.iter().find(|cluster| cluster.class == class);
        let separation = cluster.and_then(|cluster| {
            let other_clusters = clusters.iter().filter(|other| other.class != class);
            let other_rows = other_clusters.flat_map(|other| &other.rows);
            let pairs = other_rows.flat_map(|&j| cluster.rows.iter().map(move |&i| (i, j)));
            min(pairs.map(|(i, j)| graph.get_weight(i, j)))
        });
        let sparseness = cluster.map(|cluster| cluster.sparseness);
        let validity = separation.zip(sparseness).map(|(separation, sparseness)| {
            rescale_score(normalized_difference(separation, sparseness), options.normalize)
        });
        let size = graph.frame.list_members(class).len();
        DbcvCluster { class, size, validity, sparseness, separation }
    };
    frame.list_labels().into_iter().map(describe_cluster).collect()
}

/// Returns whether a core distance is within rounding error of another core distance or of a
/// pairwise distance in the same cluster.
///
/// The MST then depends on the order of summation, so two correct implementations may differ.
pub fn is_ill_conditioned(frame: &Frame, options: &Dbcv) -> bool {
    let MutualReachabilityGraph { frame, distances, core_distances, .. } =
        &MutualReachabilityGraph::new(frame, options);
    let is_close = |a: f64, b: f64| (a - b).abs() <= 1e-13 * a;
    frame.list_classes().iter().filter(|rows| rows.len() > 2).any(|rows| {
        iter_pairs(rows).filter(|&(&i, &j)| distances[i][j] > 0.0).any(|(&i, &j)| {
            is_close(core_distances[i], core_distances[j])
                || is_close(core_distances[i], distances[i][j])
                || is_close(core_distances[j], distances[i][j])
        })
    })
}

/// Returns the DCSI core rows of `frame` if `options.core_only` is set, and otherwise all rows.
fn select_scored_rows(frame: &Frame, options: &Dbcv) -> Frame {
    if !options.core_only {
        return frame.clone();
    }
    let non_noise = frame.without_noise();
    let metric = if frame.is_precomputed { Metric::Precomputed } else { Metric::Euclidean };
    let core_options = Dcsi { min_pts: options.min_pts, metric, ..Dcsi::default() };
    let core_flags = dcsi::compute_core_flags(&non_noise, &core_options);
    let rows = non_noise.rows.into_iter().zip(core_flags).filter(|(_, flag)| *flag == Some(true));
    Frame { rows: rows.map(|(row, _)| row).collect(), ..*frame }
}

/// The internal nodes of a cluster's MST.
struct InternalNodes {
    class: u32,
    rows: Vec<usize>,
    /// The maximum weight of an edge between internal nodes, or of any edge if there is none.
    sparseness: f64,
}

struct MutualReachabilityGraph {
    frame: Frame,
    variant: DbcvVariant,
    distances: Matrix,
    core_distances: Vec<f64>,
}

impl MutualReachabilityGraph {
    fn new(frame: &Frame, options: &Dbcv) -> Self {
        let frame = select_scored_rows(frame, options);
        let dimension = options.dimensions.unwrap_or(frame.feature_count()) as f64;
        let (default_metric, exponent) = match options.variant {
            DbcvVariant::Canonical | DbcvVariant::Matlab => (Metric::Sqeuclidean, -dimension),
            DbcvVariant::Hdbscan => (Metric::Euclidean, -dimension),
            DbcvVariant::Permetrics => (Metric::Euclidean, dimension),
        };
        let distances = frame.compute_distances(options.metric.unwrap_or(default_metric));
        let core_distances = Vec::from_fn(frame.len(), |i| {
            compute_power_mean(&sort_distances(&distances[i], &frame.list_same_class(i)), exponent)
        });
        Self { frame, variant: options.variant, distances, core_distances }
    }

    /// Iterates over the classes that have at least two rows.
    fn iter_clusters(&self) -> impl Iterator<Item = Vec<usize>> {
        self.frame.list_classes().into_iter().filter(|rows| rows.len() > 1)
    }

    fn get_weight(&self, i: usize, j: usize) -> f64 {
        self.distances[i][j].max(self.core_distances[i]).max(self.core_distances[j])
    }

    /// Returns the MST of `rows`, with ties broken as the variant specifies.
    fn build_cluster_mst(&self, rows: &[usize]) -> Vec<Edge> {
        let get_weight = |i, j| self.get_weight(i, j);
        match self.variant {
            DbcvVariant::Canonical => {
                let get_key = |i: usize| (self.core_distances[i], self.frame.get_sort_key(i));
                build_unique_mst(rows, &self.frame.compute_ranks_by(get_key), get_weight)
            }
            DbcvVariant::Permetrics => build_unique_mst(rows, &self.frame.list_rows(), get_weight),
            DbcvVariant::Matlab => build_mst(rows, get_weight),
            DbcvVariant::Hdbscan => {
                let mut tree_rows = vec![rows[0]];
                // The parent becomes the first row in the tree whose edge has a close weight.
                let reassign_parent = |edge: Edge| {
                    let tolerance = 1e-8 + 1e-5 * edge.weight;
                    let tied_rows = tree_rows
                        .iter()
                        .filter(|&&i| get_weight(i, edge.child) <= edge.weight + tolerance);
                    let parent = *tied_rows.min().unwrap();
                    tree_rows.push(edge.child);
                    Edge { parent, ..edge }
                };
                build_mst(rows, get_weight).into_iter().map(reassign_parent).collect()
            }
        }
    }

    fn find_internal_nodes(&self, rows: &[usize]) -> InternalNodes {
        let mst = self.build_cluster_mst(rows);
        let is_internal =
            |i| mst.iter().filter(|edge| edge.parent == i || edge.child == i).count() > 1;
        let internal_rows: Vec<usize> = rows.iter().copied().filter(|&i| is_internal(i)).collect();
        let internal_edges =
            mst.iter().filter(|edge| is_internal(edge.parent) && is_internal(edge.child));
        let max_weight =
            max(internal_edges.map(|edge| edge.weight)).or(max(mst.iter().map(|edge| edge.weight)));
        InternalNodes {
            class: self.frame.get_label(rows[0]),
            rows: match self.variant {
                _ if !internal_rows.is_empty() => internal_rows,
                DbcvVariant::Hdbscan => vec![rows[0]],
                _ => rows.to_vec(),
            },
            sparseness: max_weight.unwrap(),
        }
    }
}

/// Returns the power mean of `distances`. A zero distance adds no term but counts in the divisor.
fn compute_power_mean(distances: &[f64], exponent: f64) -> f64 {
    let iter_positive = || distances.iter().copied().filter(|&distance| distance > 0.0);
    // Dividing by the distance with the largest term prevents overflow.
    let scale = if exponent < 0.0 { min(iter_positive()) } else { max(iter_positive()) };
    scale.map_or(0.0, |scale| {
        let sum: f64 = iter_positive().map(|distance| (distance / scale).powf(exponent)).sum();
        scale * (sum / distances.len() as f64).powf(1.0 / exponent)
    })
}
