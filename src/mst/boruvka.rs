//! Borůvka's minimum spanning tree algorithm, driven by nearest-neighbor searches.
//!
//! In each round, components select their minimum outgoing edge and merge along it. Edges are
//! totally ordered by (weight, lower rank, higher rank), so the tree is unique and does not depend
//! on the threads. Most searches are avoided by *seeds*, which are precomputed k-NN lists, and by
//! caching each point's nearest neighbor outside its component from one round to the next.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::approximate::build_approximate_mst;
use super::component_edges::connect_components;
use super::edge::Edge;
use crate::data::{LANES, LaneArray, Mask, collect_mask, filter_mask, iter_lanes};
use crate::math::fast_max;
use crate::neighbors::{
    AtomicBound, BlockNeighbors, KdTree, KnnGraph, KnnQuery, Neighbor, NodeAttribute,
};
use crate::runtime::parallel::{self, ROWS_PER_TASK};

const BLOCKS_PER_TASK: usize = 64;

/// The component counts at which [`connect_components`] may finish the tree in one pass. Two
/// components need only one more round anyway.
const ONE_PASS_COMPONENT_COUNTS: std::ops::RangeInclusive<usize> = 3..=200;

/// The maximum number of seeds per point. More would rarely avoid a search.
const MAX_SEEDS: usize = 32;

/// The number of seeds that are examined at a time. A k-NN graph that is shared with other
/// computations can have long lists, but the minimum outgoing edge is usually near the start.
const SEED_BATCH_SIZE: usize = 7;

/// Returns the number of neighbors per point with which to seed [`build_mst`] on `tree`, if the
/// core distances are those to the `core_k`-th nearest neighbor.
pub(crate) fn select_seed_count(tree: &KdTree, core_k: usize) -> usize {
    // Searches cost more in higher dimensions, which justifies more seeds to avoid them.
    let extra_count = match tree.points.feature_count {
        _ if tree.is_low_dimensional() => 1,
        1..=16 => 3,
        _ => 6,
    };
    (core_k.max(4) + extra_count).min(MAX_SEEDS)
}

/// Returns the unique minimum spanning tree under the edge order (weight, lower rank, higher rank).
///
/// `query` must have tie-break ranks and no components. `seeds` is a k-NN graph under the plain
/// distance, which resolves most early rounds without a search. If it is approximate, so is the
/// tree.
pub(crate) fn build_mst(query: KnnQuery, seeds: Option<&KnnGraph>) -> Vec<Edge> {
    if let Some(seeds) = seeds.filter(|seeds| !seeds.is_exact()) {
        return build_approximate_mst(query, seeds);
    }
    let KnnQuery { tree, core_distances, .. } = query;
    let init_state = |block_index: usize| BlockNeighbors {
        neighbors: std::array::from_fn(|lane| {
            let lower_bound = core_distances
                .map_or(0.0, |core_distances| core_distances.lane_arrays[block_index][lane]);
            Neighbor::from_bound(lower_bound)
        }),
        found_lanes: 0,
        active_lanes: 0,
    };
    let block_count = tree.points.block_count();
    let mut forest = Forest {
        query,
        seeds,
        components: tree.build_components(|point_index| point_index as u32),
        component_count: tree.len(),
        block_states: parallel::collect(block_count, BLOCKS_PER_TASK, init_state),
        seeded_lanes: Vec::from_fn(block_count, |block_index| {
            seeds.map_or_default(|_| tree.points.valid_lanes(block_index))
        }),
    };
    let mut edges = Vec::with_capacity(tree.len() - 1);
    while forest.component_count > 1 {
        let (bounds, majority_component) = forest.start_round();
        let round = match forest.select_action(&bounds) {
            RoundAction::Merge(unresolved) => RoundState { bounds, unresolved },
            RoundAction::Search => forest.search_all_except(majority_component, bounds),
            RoundAction::ConnectAll => {
                edges.extend(connect_components(query, &forest.components, forest.component_count));
                break;
            }
        };
        forest.merge_components(&round, &mut edges);
    }
    edges
}

/// The spanning forest that has been built so far.
struct Forest<'a> {
    query: KnnQuery<'a>,
    seeds: Option<&'a KnnGraph>,
    /// The component of each point, in `0..component_count`.
    components: NodeAttribute<u32>,
    component_count: usize,
    /// Each point's minimum outgoing edge, or a lower bound on its weight. Components only grow, so
    /// a cached edge stays minimal while it is outgoing, and its weight is a lower bound afterward.
    block_states: Vec<BlockNeighbors>,
    /// For each block, the points that may still have a seed outside their component.
    seeded_lanes: Vec<Mask>,
}

/// The state of each component in one round.
struct RoundState {
    /// The minimum weight among the component's known outgoing edges.
    bounds: Vec<AtomicBound>,
    /// Whether an unsearched point of the component may have an outgoing edge within that bound.
    unresolved: Vec<AtomicBool>,
}

/// How a round proceeds once the cached edges and the seeds have been applied.
enum RoundAction {
    /// Merge without searching, because enough components know their minimum outgoing edge. The
    /// flags mark the other, unresolved components.
    Merge(Vec<AtomicBool>),
    /// Search for the minimum outgoing edges, and then merge.
    Search,
    /// Finish with [`connect_components`], because few components remain and a search would scan
    /// most points.
    ConnectAll,
}

impl Forest<'_> {
    /// Returns the minimum weight of each component's known outgoing edges, and the majority
    /// component.
    fn start_round(&mut self) -> (Vec<AtomicBound>, u32) {
        let bounds =
            parallel::collect(self.component_count, ROWS_PER_TASK, |_| AtomicBound::default());
        let majority_component = self.find_majority_component();
        self.reuse_cached_edges(&bounds, majority_component);
        (bounds, majority_component)
    }

    /// Selects how to complete the round, given the `bounds` from [`Self::start_round`].
    fn select_action(&self, bounds: &[AtomicBound]) -> RoundAction {
        let tree = self.query.tree;
        if tree.is_low_dimensional() {
            return RoundAction::Search;
        }
        let unresolved = self.init_unresolved_flags();
        let get_unsearched_lanes = |block_index| {
            tree.points.valid_lanes(block_index) & !self.block_states[block_index].found_lanes
        };
        self.for_each_point(get_unsearched_lanes, |_, component, neighbor| {
            if neighbor.weight <= bounds[component].get() && !unresolved[component].load(Relaxed) {
                unresolved[component].store(true, Relaxed);
            }
        });
        let resolved_count = unresolved.iter().filter(|flag| !flag.load(Relaxed)).count();
        let count_block_queries = |(state, components): (&BlockNeighbors, &LaneArray<u32>)| {
            let lanes = state.select_within_bound(|lane| bounds[components[lane] as usize].get());
            lanes.count_ones() as usize
        };
        let count_queries = || {
            let blocks = self.block_states.iter().zip(&self.components.lane_arrays);
            blocks.map(count_block_queries).sum::<usize>()
        };
        if resolved_count > self.component_count / 8 + 1 {
            RoundAction::Merge(unresolved)
        } else if self.query.edge_weight_fn.is_none()
            && ONE_PASS_COMPONENT_COUNTS.contains(&self.component_count)
            && tree.has_been_quantized()
            && count_queries() > tree.len() / 3
        {
            RoundAction::ConnectAll
        } else {
            RoundAction::Search
        }
    }

    /// Finds the minimum outgoing edge of every component except `majority_component`.
    ///
    /// That component is the most expensive to search, and the others connect to it anyway.
    fn search_all_except(
        &mut self,
        majority_component: u32,
        bounds: Vec<AtomicBound>,
    ) -> RoundState {
        let unresolved = self.init_unresolved_flags();
        unresolved[majority_component as usize].store(true, Relaxed);
        KnnQuery { components: Some(&self.components), ..self.query }
            .find_closest(&mut self.block_states, &bounds);
        RoundState { bounds, unresolved }
    }

    fn init_unresolved_flags(&self) -> Vec<AtomicBool> {
        Vec::from_fn(self.component_count, |_| AtomicBool::new(false))
    }

    /// Runs the Boyer–Moore majority vote on the first point of each block. Returns the component
    /// that holds the majority of those points, or an arbitrary component if none does.
    fn find_majority_component(&self) -> u32 {
        let add_vote = |(candidate, vote_count): (u32, u32), component: u32| match vote_count {
            0 => (component, 1),
            _ => (candidate, if component == candidate { vote_count + 1 } else { vote_count - 1 }),
        };
        self.components.lane_arrays.iter().map(|block| block[0]).fold((0, 0), add_vote).0
    }

    /// Lowers `bounds` with the cached edges and the seeds that are still outgoing.
    ///
    /// The points whose minimum outgoing edge remains unknown become active for the next search,
    /// unless they are in `skipped_component`.
    fn reuse_cached_edges(&mut self, bounds: &[AtomicBound], skipped_component: u32) {
        let Self { query, seeds, ref components, .. } = *self;
        let update_block = |block_index: usize, state: &mut BlockNeighbors, seeded: &mut Mask| {
            let block_components = &components.lane_arrays[block_index];
            let is_outgoing = |lane: usize, neighbor: &Neighbor| {
                components.get(neighbor.point_index as usize) != block_components[lane]
            };
            let stale_lanes =
                filter_mask(state.found_lanes, |lane| !is_outgoing(lane, &state.neighbors[lane]));
            iter_lanes(stale_lanes).for_each(|lane| {
                state.neighbors[lane] = Neighbor::from_bound(state.neighbors[lane].weight)
            });
            state.found_lanes &= !stale_lanes;

            for lane in iter_lanes(*seeded & !state.found_lanes) {
                let point_index = block_index * LANES + lane;
                let neighbor = &mut state.neighbors[lane];
                let seed_graph = seeds.expect("seeded lanes exist only if there is a seed graph");
                let seed_list = seed_graph.get_neighbors(point_index);
                // The last seed examined bounds the distance to every unexamined point from below,
                // so an outgoing edge that is lighter than that bound is the minimum.
                let mut best_neighbor = Neighbor::NONE;
                let mut lower_bound = 0.0;
                for batch in seed_list[..seed_list.len().min(MAX_SEEDS)].chunks(SEED_BATCH_SIZE) {
                    let outgoing_mask = (batch.iter().rev()).fold(0, |mask: Mask, seed| {
                        mask << 1 | Mask::from(is_outgoing(lane, seed))
                    });
                    let candidates = iter_lanes(outgoing_mask).map(|i| {
                        let seed = &batch[i];
                        query.build_neighbor(point_index, seed.point_index as usize, seed.weight)
                    });
                    best_neighbor = candidates.fold(best_neighbor, Neighbor::min);
                    lower_bound = batch[batch.len() - 1].weight;
                    if best_neighbor.weight < lower_bound {
                        break;
                    }
                }
                if best_neighbor.weight < lower_bound {
                    *neighbor = best_neighbor;
                    state.found_lanes |= 1 << lane;
                } else {
                    bounds[block_components[lane] as usize].update_min(best_neighbor.weight);
                    neighbor.weight = fast_max(neighbor.weight, lower_bound);
                    *seeded &= !(Mask::from(!best_neighbor.is_found()) << lane);
                }
            }
            iter_lanes(state.found_lanes).for_each(|lane| {
                bounds[block_components[lane] as usize].update_min(state.neighbors[lane].weight)
            });
            let searchable_lanes = collect_mask(
                block_components.iter().map(|&component| component != skipped_component),
            );
            state.active_lanes =
                query.tree.points.valid_lanes(block_index) & !state.found_lanes & searchable_lanes;
        };
        let tasks = self
            .block_states
            .chunks_mut(BLOCKS_PER_TASK)
            .zip(self.seeded_lanes.chunks_mut(BLOCKS_PER_TASK));
        parallel::for_each(tasks.enumerate(), |(task_index, (states, seeded_lanes))| {
            let block_indices = task_index * BLOCKS_PER_TASK..;
            for ((block_index, state), seeded) in block_indices.zip(states).zip(seeded_lanes) {
                update_block(block_index, state, seeded);
            }
        });
    }

    /// Merges each component that is resolved in `round` along its minimum outgoing edge, appends
    /// those edges to `edges`, and renumbers the components.
    fn merge_components(&mut self, round: &RoundState, edges: &mut Vec<Edge>) {
        let selected_edges = self.select_edges(round);
        let get_neighbor = |point_index: u32| {
            self.block_states[point_index as usize / LANES].neighbors[point_index as usize % LANES]
        };
        let get_target =
            |component: u32| match selected_edges[component as usize].point_index.load(Relaxed) {
                SelectedEdge::NONE => component,
                point_index => self.components.get(get_neighbor(point_index).point_index as usize),
            };
        // Edges are totally ordered, so the only cycles are pairs of components that selected the
        // same edge. The lower of the two becomes the root.
        let parents = parallel::collect(self.component_count, ROWS_PER_TASK, |component| {
            let component = component as u32;
            let target = get_target(component);
            let is_mutual = selected_edges[component as usize].rank_key.load(Relaxed)
                == selected_edges[target as usize].rank_key.load(Relaxed);
            AtomicU32::new(if is_mutual { component.min(target) } else { target })
        });

        let mut root_indices = vec![0; self.component_count];
        let mut root_count = 0;
        let add_edges = || {
            let non_roots = (0..)
                .zip(&parents)
                .zip(&selected_edges)
                .filter(|((component, parent), _)| parent.load(Relaxed) != *component);
            edges.extend(non_roots.map(|(_, selected_edge)| {
                let point_index = selected_edge.point_index.load(Relaxed);
                let neighbor = get_neighbor(point_index);
                Edge::new(neighbor.weight, point_index, neighbor.point_index)
            }));
        };
        let renumber_components = || {
            for ((component, parent), root_index) in (0..).zip(&parents).zip(&mut root_indices) {
                *root_index = root_count;
                root_count += u32::from(parent.load(Relaxed) == component);
            }
            let new_components =
                parallel::collect(self.component_count, ROWS_PER_TASK, |component| {
                    root_indices[find_root(&parents, component as u32) as usize]
                });
            self.query.tree.build_components(|point_index| {
                new_components[self.components.get(point_index) as usize]
            })
        };
        self.components = parallel::join(renumber_components, add_edges).0;
        self.component_count = root_count as usize;
    }

    /// Returns each resolved component's minimum outgoing edge. Among the edges whose weight equals
    /// the component's bound, that is the one with the lowest endpoint ranks.
    fn select_edges(&self, RoundState { bounds, unresolved }: &RoundState) -> Vec<SelectedEdge> {
        let selected_edges =
            parallel::collect(self.component_count, ROWS_PER_TASK, |_| SelectedEdge::default());
        let compute_rank_key = |point_index: usize, neighbor: Neighbor| {
            let rank = self.query.get_rank(point_index);
            u64::from(rank.min(neighbor.rank)) << 32 | u64::from(rank.max(neighbor.rank))
        };
        let get_found_lanes = |block_index: usize| self.block_states[block_index].found_lanes;
        // The first pass finds each component's minimum key, and the second the point that has it.
        self.for_each_point(get_found_lanes, |point_index, component, neighbor| {
            let min_key = &selected_edges[component].rank_key;
            if neighbor.weight == bounds[component].get()
                && !unresolved[component].load(Relaxed)
                && compute_rank_key(point_index, neighbor) < min_key.load(Relaxed)
            {
                min_key.fetch_min(compute_rank_key(point_index, neighbor), Relaxed);
            }
        });
        self.for_each_point(get_found_lanes, |point_index, component, neighbor| {
            let selected_edge = &selected_edges[component];
            if selected_edge.rank_key.load(Relaxed) == compute_rank_key(point_index, neighbor) {
                selected_edge.point_index.store(point_index as u32, Relaxed);
            }
        });
        selected_edges
    }

    /// Calls `visit_point(point_index, component, cached_neighbor)` in parallel for the points in
    /// `get_lanes(block_index)` of each block.
    fn for_each_point(
        &self,
        get_lanes: impl Fn(usize) -> Mask + Sync,
        visit_point: impl Fn(usize, usize, Neighbor) + Sync,
    ) {
        parallel::collect(self.block_states.len(), BLOCKS_PER_TASK, |block_index| {
            for lane in iter_lanes(get_lanes(block_index)) {
                visit_point(
                    block_index * LANES + lane,
                    self.components.lane_arrays[block_index][lane] as usize,
                    self.block_states[block_index].neighbors[lane],
                );
            }
        });
    }
}

/// The outgoing edge that a component selects in one round.
struct SelectedEdge {
    /// The ranks of the two endpoints, with the lower rank in the high 32 bits.
    rank_key: AtomicU64,
    /// The endpoint inside the component, or [`Self::NONE`] if the component selected no edge.
    point_index: AtomicU32,
}

impl SelectedEdge {
    const NONE: u32 = u32::MAX;
}

impl Default for SelectedEdge {
    fn default() -> Self {
        Self { rank_key: AtomicU64::new(u64::MAX), point_index: AtomicU32::new(Self::NONE) }
    }
}

/// Returns the root of `component` in the forest `parents`, with path halving. Every ancestor is a
/// valid parent, so concurrent calls may race.
fn find_root(parents: &[AtomicU32], mut component: u32) -> u32 {
    loop {
        let parent = parents[component as usize].load(Relaxed);
        let grandparent = parents[parent as usize].load(Relaxed);
        if parent == grandparent {
            return parent;
        }
        parents[component as usize].store(grandparent, Relaxed);
        component = grandparent;
    }
}
