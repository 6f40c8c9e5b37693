//! LCCV's local density peaks and the rows that each represents, from a natural neighbor search.
//! Labels are not used.

use crate::context::{PointSet, RankedRows};
use crate::data::invert_permutation;
use crate::error::Result;
use crate::runtime::{self, sort};

const UNSET: u32 = u32::MAX;

/// The representatives and the natural neighbor graph. Rows are identified by their index in
/// [`RankedRows::rows`].
pub struct DensityPeaks {
    /// The representative of each row. A peak represents itself.
    pub representatives: Vec<u32>,
    /// The edges from each row to its λ nearest neighbors, weighted by scaled distance. λ is the
    /// number of rounds of the natural neighbor search.
    pub edges: WeightedEdges,
}

impl DensityPeaks {
    /// Finds the peaks of `point_set`, which must have at least two rows.
    pub fn new(point_set: &PointSet, ranked: &RankedRows) -> Result<Self> {
        let unique_points = &ranked.unique_points;
        let fitted_metric = &point_set.fitted_metric;
        let (reverse_counts, edges) = find_natural_neighbors(point_set, ranked)?;
        let max_count = *reverse_counts.iter().max().expect("the point set is not empty");
        let point_neighborhoods = ranked.map_neighbors(max_count, |point_index, neighbors| {
            let nearest_rows = ranked
                .iter_neighbor_rows(unique_points.row_range(point_index).start, neighbors)
                .take(max_count);
            let distance_sum: f64 =
                nearest_rows.map(|(_, reduced)| fitted_metric.to_scaled_distance(reduced)).sum();
            let list_row_neighbors = |ranked_index: usize| {
                Box::from_iter(
                    ranked
                        .iter_neighbor_rows(ranked_index, neighbors)
                        .take(reverse_counts[ranked_index])
                        .map(|(neighbor_index, _)| neighbor_index as u32),
                )
            };
            let neighborhoods = unique_points.row_range(point_index).map(list_row_neighbors);
            (distance_sum, Vec::from_iter(neighborhoods))
        })?;

        let mut order: Vec<(u64, u32, u32)> = (point_neighborhoods.iter().enumerate())
            .flat_map(|(point_index, (distance_sum, _))| {
                unique_points.row_range(point_index).map(move |ranked_index| {
                    (distance_sum.to_bits(), ranked.ranks.get(point_index), ranked_index as u32)
                })
            })
            .collect();
        sort::by_key(&mut order, |&key| key);
        let order: Vec<u32> = order.into_iter().map(|(.., ranked_index)| ranked_index).collect();
        let neighborhoods: Vec<Box<[u32]>> =
            point_neighborhoods.into_iter().flat_map(|(_, rows)| rows).collect();
        Ok(Self {
            representatives: assign_representatives(point_set, ranked, &order, &neighborhoods)?,
            edges,
        })
    }
}

type WeightedEdges = Vec<([u32; 2], f64)>;

/// Runs the natural neighbor search. Round r adds an edge from each row to its r-th nearest
/// neighbor, until the number of rows without a reverse neighbor is 0 or stops decreasing. Returns
/// each row's number of reverse neighbors, and the edges.
fn find_natural_neighbors(
    point_set: &PointSet,
    ranked: &RankedRows,
) -> Result<(Vec<usize>, WeightedEdges)> {
    let row_count = point_set.len();
    let mut list_length = 16.min(row_count - 1);
    loop {
        runtime::check_allocation(row_count * list_length * 64)?;
        let lists = ranked.map_neighbors(list_length, |point_index, neighbors| {
            Vec::from_iter(ranked.unique_points.row_range(point_index).flat_map(|ranked_index| {
                ranked.iter_neighbor_rows(ranked_index, neighbors).take(list_length)
            }))
        })?;
        let lists = lists.concat();
        let mut reverse_counts = vec![0; row_count];
        let mut unreferenced_count = row_count;
        for round in 0..list_length {
            lists.chunks(list_length).for_each(|list| reverse_counts[list[round].0] += 1);
            let previous_count = unreferenced_count;
            unreferenced_count = reverse_counts.iter().filter(|&&count| count == 0).count();
            if unreferenced_count == 0
                || unreferenced_count == previous_count
                || round + 2 == row_count
            {
                let edges =
                    (0..).zip(lists.chunks(list_length)).flat_map(|(ranked_index, list)| {
                        list[..=round].iter().map(move |&(neighbor_index, reduced)| {
                            let weight = point_set.fitted_metric.to_scaled_distance(reduced);
                            ([ranked_index, neighbor_index as u32], weight)
                        })
                    });
                return Ok((reverse_counts, edges.collect()));
            }
        }
        list_length = (2 * list_length).min(row_count - 1);
    }
}

/// Returns the representative of each row. The rows are visited in `order`, densest first. The
/// representative of the densest row in a row's neighborhood becomes a candidate for every row in
/// it, and replaces a farther one.
fn assign_representatives(
    point_set: &PointSet,
    ranked: &RankedRows,
    order: &[u32],
    neighborhoods: &[Box<[u32]>],
) -> Result<Vec<u32>> {
    let density_ranks = invert_permutation(order);
    let unique_points = &ranked.unique_points;
    let point_indices = unique_points.expand_to_rows(Vec::from_iter(0..unique_points.len()));
    let is_nearer = |row: u32, [candidate, current]: [u32; 2]| -> Result<bool> {
        let pair = point_set.gather_points(
            &[candidate, current].map(|ranked_index| ranked.rows[ranked_index as usize]),
        )?;
        let distances = point_set
            .compute_distances((&unique_points.tree.points, point_indices[row as usize]), &pair);
        Ok(distances[0] < distances[1])
    };
    let mut representatives = vec![UNSET; order.len()];
    // The rows that have been assigned to each representative. Reassigned rows remain as stale
    // entries.
    let mut members: Vec<Vec<u32>> = vec![Vec::new(); order.len()];
    for &ranked_index in order {
        runtime::check_cancelled();
        let iter_neighborhood = || {
            [ranked_index].into_iter().chain(neighborhoods[ranked_index as usize].iter().copied())
        };
        let densest = iter_neighborhood()
            .min_by_key(|&row| density_ranks[row as usize])
            .expect("a neighborhood contains its own row") as usize;
        if representatives[densest] == UNSET {
            representatives[densest] = densest as u32;
        }
        for row in iter_neighborhood() {
            let candidate = representatives[densest];
            let current = representatives[row as usize];
            if current == UNSET || current != candidate && is_nearer(row, [candidate, current])? {
                representatives[row as usize] = candidate;
                members[candidate as usize].push(row);
            }
            let representative = representatives[row as usize];
            if representative != row {
                let mut moved = std::mem::take(&mut members[row as usize]);
                moved.retain(|&member| representatives[member as usize] == row);
                moved.iter().for_each(|&member| representatives[member as usize] = representative);
                members[representative as usize].append(&mut moved);
            }
        }
    }
    Ok(representatives)
}
