//! The k-NN lists of a subset of some points, read from the longer lists of all of them.

use std::iter::{once, successors};
use std::sync::Arc;

use super::knn::KnnGraph;
use super::neighbor::{Neighbor, sort_list};
use super::query::KnnQuery;
use super::unique_points::UniquePoints;
use crate::data::{InverseIndex, PointIndex};
use crate::runtime::parallel;

const LISTS_PER_TASK: usize = 512;

/// The k-NN graph of the unique points of some rows.
pub(crate) struct SupersetGraph {
    pub(super) graph: Arc<KnnGraph>,
    /// The measured recall of `graph`, if it is approximate.
    pub(super) recall: Option<f64>,
    point_count: usize,
    /// The index of each row's point.
    point_indices: InverseIndex,
}

impl SupersetGraph {
    /// `graph` must be that of `unique_points`.
    pub fn new(graph: Arc<KnnGraph>, unique_points: &UniquePoints) -> Arc<Self> {
        let point_indices = unique_points.build_inverse_index();
        let recall = unique_points.tree.get_recall().filter(|_| !graph.is_exact());
        Arc::new(Self { graph, recall, point_count: unique_points.len(), point_indices })
    }

    /// Fills `lists`, which holds `k` sentinels for each point of `query`, and returns the points
    /// whose lists may lack a neighbor. The weights of `query` must be plain distances.
    pub(super) fn fill_lists(
        &self,
        query: &KnnQuery,
        k: usize,
        lists: &mut [Neighbor],
    ) -> Vec<PointIndex> {
        let rows = query.tree.rows();
        // A point of this graph may be split by class, so its subset indices form a linked list.
        let (mut heads, mut links) = (vec![None; self.point_count], Vec::new());
        for (i, &row) in rows.iter().enumerate() {
            links.push(heads[self.point_indices.get_position(row)].replace(i));
        }
        let fill_list = |i: usize, list: &mut [Neighbor]| {
            let own_index = self.point_indices.get_position(rows[i]);
            let candidates = self.graph.get_neighbors(own_index);
            let others = candidates.iter().map(|other| (other.point_index as usize, other.weight));
            for (point_index, distance) in once((own_index, 0.0)).chain(others) {
                for j in successors(heads[point_index], |&j| links[j]) {
                    if query.components.map_or(i != j, |labels| labels.get(i) != labels.get(j)) {
                        query.build_neighbor(i, j, distance).insert_into(list);
                    }
                }
            }
            sort_list(list);
            // A point beyond the candidates is at least as far as the last of them, and could win a
            // tie by its rank.
            let is_complete = match query.tie_break_ranks {
                Some(_) => list[k - 1].weight < candidates[candidates.len() - 1].weight,
                None => list[k - 1].is_found(),
            };
            (!is_complete).then_some(i as PointIndex)
        };
        let tasks = lists.chunks_mut(k * LISTS_PER_TASK).zip((0..).step_by(LISTS_PER_TASK));
        let incomplete_indices = parallel::map(tasks, |(lists, start_index)| {
            let lists = (start_index..).zip(lists.chunks_mut(k));
            Vec::from_iter(lists.filter_map(|(i, list)| fill_list(i, list)))
        });
        incomplete_indices.concat()
    }
}
