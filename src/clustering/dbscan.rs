//! The k-NN graph and mutual reachability MST that all clustering methods share, and the extraction
//! of DBSCAN clusterings from them.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::context::{CacheKey, PointSet};
use crate::data::{MISSING, NOISE, PointIndex, Rank};
use crate::error::Result;
use crate::mst::{MutualReachabilityMst, UnionFind};
use crate::neighbors::{KnnGraph, KnnQuery, Neighbor, NodeAttribute, SupersetGraph, UniquePoints};

/// The k-NN graph and minimum spanning tree of the unique points. Ties are broken by rank, so
/// neither depends on the row order.
pub(super) struct ClusteringGraph<'a> {
    pub unique_points: Arc<UniquePoints<'a>>,
    pub ranks: NodeAttribute<Rank>,
    pub knn: Arc<KnnGraph>,
    /// The longer lists of more rows from which `knn` was read, if any.
    superset: Option<Arc<SupersetGraph>>,
    pub mst: MutualReachabilityMst,
    pub min_pts: usize,
    /// Whether there are at least `min_pts` rows. Otherwise no row is a core point.
    has_cores: bool,
    /// The number of input rows, including those that are not scored.
    input_row_count: usize,
}

impl<'a> ClusteringGraph<'a> {
    /// Builds the graph with at least `neighbor_count` neighbors per unique point, or with all
    /// other points if there are fewer.
    pub fn new(point_set: &PointSet<'a>, min_pts: usize, neighbor_count: usize) -> Result<Self> {
        let unique_points = point_set.get_unique_points()?;
        let tree = &unique_points.tree;
        let k = min_pts.min(point_set.len()) - 1;
        let list_length = CacheKey::Hierarchy(min_pts).list_length(tree).max(neighbor_count).max(k);
        let ranks = point_set.compute_ranks(tree, None);
        let query = KnnQuery::with_ranks(tree, &ranks);
        let superset = tree.get_superset();
        let knn = match list_length.min(tree.len() - 1) {
            0 => KnnGraph::empty(),
            list_length => point_set
                .track_search(point_set.len(), list_length, || query.build_graph(list_length))?,
        };
        let core_distances = tree.map_points(|point_index| {
            unique_points.find_kth_distance(point_index, knn.get_neighbors(point_index), k)
        });
        let mst = point_set.build_reachability_mst(query, &knn, core_distances);
        let has_cores = min_pts <= point_set.len();
        let input_row_count = point_set.features.row_count;
        let knn = Arc::new(knn);
        Ok(Self { unique_points, ranks, knn, superset, mst, min_pts, has_cores, input_row_count })
    }

    /// Returns the longest neighbor lists that are known for these rows.
    pub fn to_superset(&self) -> Arc<SupersetGraph> {
        let build_own = || SupersetGraph::new(self.knn.clone(), &self.unique_points);
        self.superset.clone().unwrap_or_else(build_own)
    }

    /// Returns the DBSCAN cluster of each unique point, or [`NOISE`]. A reduced distance is within
    /// eps if it is less than `reduced_bound`.
    pub fn run_dbscan(&self, reduced_bound: f64) -> Vec<u32> {
        let MutualReachabilityMst { core_distances, edges } = &self.mst;
        let mut sets = UnionFind::new(core_distances.len());
        for edge in edges.iter().filter(|edge| edge.weight < reduced_bound) {
            sets.union(edge.endpoints[0], edge.endpoints[1]);
        }
        let is_core = |point_index: PointIndex| {
            self.has_cores && core_distances[point_index as usize] < reduced_bound
        };
        // A non-core point has fewer than `min_pts` rows within eps, so its list contains all of
        // them.
        let find_nearest_core = |point_index: PointIndex| {
            let is_within_eps = |neighbor: &&Neighbor| neighbor.weight < reduced_bound;
            let neighbors =
                self.knn.get_neighbors(point_index as usize).iter().take_while(is_within_eps);
            neighbors.map(|neighbor| neighbor.point_index).find(|&other| is_core(other))
        };
        let find_core_point = |point_index| {
            if is_core(point_index) { Some(point_index) } else { find_nearest_core(point_index) }
        };
        (0..core_distances.len() as PointIndex)
            .map(|point_index| {
                find_core_point(point_index).map_or(NOISE, |core_index| sets.find(core_index))
            })
            .collect()
    }

    /// Labels the points of each of `clusters` with fewer than `min_row_count` rows as [`NOISE`].
    pub fn remove_small_clusters(&self, clusters: &mut [u32], min_row_count: usize) {
        let mut row_counts = vec![0; clusters.len()];
        for (point_index, &cluster) in clusters.iter().enumerate() {
            if cluster != NOISE {
                row_counts[cluster as usize] += self.unique_points.multiplicity(point_index);
            }
        }
        let is_small =
            |cluster: u32| cluster != NOISE && row_counts[cluster as usize] < min_row_count;
        clusters
            .iter_mut()
            .filter(|cluster| is_small(**cluster))
            .for_each(|cluster| *cluster = NOISE);
    }

    /// Returns a label for each input row. `clusters` holds, for each unique point, either
    /// [`NOISE`] or a cluster ID less than the number of unique points. The labels are numbered by
    /// descending cluster size, with ties broken by the cluster's lowest rank.
    pub fn label_rows(&self, clusters: &[u32]) -> Vec<u32> {
        let mut new_labels = vec![NOISE; clusters.len()];
        let mut sort_keys: Vec<(Reverse<usize>, Rank, u32)> = Vec::new();
        for (point_index, &cluster) in
            clusters.iter().enumerate().filter(|&(_, &cluster)| cluster != NOISE)
        {
            let new_label = &mut new_labels[cluster as usize];
            if *new_label == NOISE {
                *new_label = sort_keys.len() as u32;
                sort_keys.push((Reverse(0), Rank::MAX, cluster));
            }
            let (Reverse(size), rank, _) = &mut sort_keys[*new_label as usize];
            *size += self.unique_points.multiplicity(point_index);
            *rank = self.ranks.get(point_index).min(*rank);
        }
        sort_keys.sort_unstable();
        (0..)
            .zip(sort_keys)
            .for_each(|(new_label, (.., cluster))| new_labels[cluster as usize] = new_label);

        let mut labels = vec![MISSING; self.input_row_count];
        for (point_index, &cluster) in clusters.iter().enumerate() {
            let label = new_labels.get(cluster as usize).copied().unwrap_or(NOISE);
            self.unique_points.rows()[self.unique_points.row_range(point_index)]
                .iter()
                .for_each(|&row| labels[row as usize] = label);
        }
        labels
    }
}
