//! Stochastic gradient descent with momentum on UMAP's cross-entropy.
//!
//! As in umap-learn, an epoch samples each edge with the probability of its weight, and five random
//! nodes to repel for each sampled edge. Unlike there, all gradients of an epoch are evaluated at
//! the positions of the previous one, and each node moves only itself. The order of the updates is
//! therefore irrelevant.
//!
//! The nodes are processed in blocks, with one in each SIMD lane. A block's negative sample is a
//! run of consecutive nodes at a random offset. It is uniformly distributed for each lane, and
//! takes one load for each axis instead of a gather.

use std::array::from_fn;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::curve::SimilarityCurve;
use super::gradient::{compute_attraction, compute_repulsion};
use super::layout_graph::LayoutGraph;
use crate::math::splitmix64;
use crate::runtime::{self, parallel, progress, vectorized};

const BLOCK_SIZE: usize = 16;
const BLOCKS_PER_TASK: usize = 32;

/// The number of nodes that repel a node for each of its sampled edges, as in umap-learn.
const NEGATIVE_SAMPLE_RATE: usize = 5;

/// The bound on each coordinate of one repulsion, as in umap-learn. No attraction reaches it.
const MAX_REPULSION: f32 = 4.0;

/// A larger first step escapes more local minima, but erases more of the initial layout.
const INITIAL_LEARNING_RATE: f32 = 2.0;

/// The weight of the previous velocity in the moving average of the gradients.
const MOMENTUM: f32 = 0.9;

/// The bound on each coordinate of a velocity. Among a few nodes, every negative sample can be a
/// close one, and their sum would throw a node farther than its edges can pull it back.
const MAX_VELOCITY: f32 = 0.5;

/// The range of the noise that is added to the initial coordinates, to separate equal ones.
const JITTER: f32 = 0.02;

/// 2^32 divided by the golden ratio. Its multiples modulo 2^32 have a low discrepancy.
const WEYL_INCREMENT: u32 = 0x9e37_79b9;

/// The multiplier of Knuth's 64-bit linear congruential generator, whose high bits are used.
const LCG_MULTIPLIER: u64 = 6_364_136_223_846_793_005;

/// One axis of the nodes of a block.
#[derive(Clone, Copy, Default)]
struct AxisState {
    position: [f32; BLOCK_SIZE],
    velocity: [f32; BLOCK_SIZE],
}

/// The inputs of the optimization. The graph has at least two nodes, and each has an edge.
pub(super) struct Optimizer<'g> {
    pub graph: &'g LayoutGraph,
    pub curve: SimilarityCurve,
    pub axis_count: usize,
    pub seed: u64,
}

/// The optimized coordinates.
pub(super) struct Layout {
    /// The state of each axis of each block, in block-major order.
    states: Vec<AxisState>,
    axis_count: usize,
}

impl Layout {
    /// Iterates over the coordinates of `node`.
    pub fn iter_coordinates(&self, node: usize) -> impl Iterator<Item = f32> {
        let block = &self.states[node / BLOCK_SIZE * self.axis_count..][..self.axis_count];
        block.iter().map(move |state| state.position[node % BLOCK_SIZE])
    }

    /// Copies each axis to one of `columns`, and repeats its first values in the remaining entries,
    /// so that a run of nodes can wrap around.
    fn copy_to_columns(&self, node_count: usize, columns: &mut [Vec<f32>]) {
        parallel::for_each(columns.iter_mut().enumerate(), |(axis, column)| {
            let blocks = self.states.chunks_exact(self.axis_count);
            for (values, block) in column.as_chunks_mut().0.iter_mut().zip(blocks) {
                *values = block[axis].position;
            }
            (node_count..column.len()).for_each(|i| column[i] = column[i - node_count]);
        });
    }
}

/// Returns the number of epochs. As in umap-learn, it is 500 up to 10,000 nodes and 200 for large
/// graphs, but here it falls gradually.
fn select_epoch_count(node_count: usize) -> usize {
    (500 * 10_000 / node_count).clamp(200, 500)
}

/// Estimates the CPU cycles of [`Optimizer::optimize_layout`].
pub(super) fn estimate_optimizer_cost(
    node_count: usize,
    edge_count: f64,
    total_weight: f64,
    axis_count: usize,
) -> f64 {
    let epoch_cost = 3.0 * edge_count + total_weight * (15.0 + 6.0 * axis_count as f64);
    select_epoch_count(node_count) as f64 * epoch_cost
}

impl Optimizer<'_> {
    /// Returns the layout that gradient descent reaches from `get_initial(node, axis)`.
    pub fn optimize_layout(&self, get_initial: impl Fn(usize, usize) -> f32) -> Layout {
        let (node_count, axis_count) = (self.graph.len(), self.axis_count);
        let block_count = node_count.div_ceil(BLOCK_SIZE);
        let states = Vec::from_fn(block_count * axis_count, |i| {
            let position = from_fn(|lane| {
                let node = (i / axis_count * BLOCK_SIZE + lane) % node_count;
                let bits = self.hash_counters(0, i * BLOCK_SIZE + lane);
                get_initial(node, i % axis_count) + JITTER * bits as f32 / u64::MAX as f32
            });
            AxisState { position, ..AxisState::default() }
        });
        let mut layout = Layout { states, axis_count };
        let mut columns = vec![vec![0.0; (block_count + 1) * BLOCK_SIZE]; axis_count];

        let epoch_count = select_epoch_count(node_count);
        let blocks_per_task = runtime::scale_task_size(BLOCKS_PER_TASK);
        for epoch_index in progress::track_items(0..epoch_count) {
            runtime::check_cancelled();
            layout.copy_to_columns(node_count, &mut columns);
            // A quadratic decay leaves many small steps, in which the sampling noise averages out.
            let remaining_fraction = 1.0 - epoch_index as f32 / epoch_count as f32;
            let learning_rate = INITIAL_LEARNING_RATE * remaining_fraction * remaining_fraction;
            let epoch = Epoch { optimizer: self, epoch_index, learning_rate, columns: &columns };
            let tasks = layout.states.chunks_mut(blocks_per_task * axis_count).enumerate();
            parallel::for_each(tasks, |(task_index, states)| {
                epoch.update_blocks(task_index * blocks_per_task, states);
            });
        }
        layout
    }

    /// Returns random bits for the seed and two counters. `major` is 0 for the jitter, 1 for the
    /// edge samples, and larger for the negative samples of each epoch. `minor` is below 2^48.
    fn hash_counters(&self, major: usize, minor: usize) -> u64 {
        splitmix64(splitmix64(self.seed) ^ (major as u64) << 48 ^ minor as u64)
    }
}

/// One step of gradient descent for every node.
struct Epoch<'e> {
    optimizer: &'e Optimizer<'e>,
    epoch_index: usize,
    learning_rate: f32,
    /// The positions after the previous epoch, from [`Layout::copy_to_columns`].
    columns: &'e [Vec<f32>],
}

/// The edges that the nodes of one block sample in an epoch.
#[derive(Default)]
struct EdgeSample {
    /// The target of each lane's first edge, then of each lane's second edge, and so on. An entry
    /// beyond a lane's count is an arbitrary node.
    targets: Vec<[u32; BLOCK_SIZE]>,
    counts: [usize; BLOCK_SIZE],
}

impl Epoch<'_> {
    /// Updates the `states` of consecutive blocks, starting at `first_block`.
    fn update_blocks(&self, first_block: usize, states: &mut [AxisState]) {
        let axis_count = self.optimizer.axis_count;
        let mut sample = EdgeSample::default();
        vectorized!(simd => {
            let mut differences = vec![[f32x16::splat(simd, 0.0); _]; axis_count];
            for (block_index, block) in (first_block..).zip(states.chunks_exact_mut(axis_count)) {
                self.sample_edges(block_index, &mut sample);
                self.update_block(simd, block_index, &sample, &mut differences, block);
            }
        });
    }

    /// Draws a systematic sample of each node's edges: an edge is selected where the running sum
    /// of the weights passes an integer. The count is within 1 of the node's degree.
    #[inline(always)]
    fn sample_edges(&self, block_index: usize, sample: &mut EdgeSample) {
        let graph = self.optimizer.graph;
        let phase = (self.optimizer.hash_counters(1, block_index) as u32)
            .wrapping_add(WEYL_INCREMENT.wrapping_mul(self.epoch_index as u32));
        sample.counts = [0; BLOCK_SIZE];
        for (lane, node) in (0..BLOCK_SIZE).zip(block_index * BLOCK_SIZE..graph.len()) {
            let edges = graph.get_edges(node);
            if sample.targets.len() < edges.len() {
                sample.targets.resize(edges.len(), [0; BLOCK_SIZE]);
            }
            // The integer part of the sum counts the selected edges, so the loop has no branch.
            let (targets, mut sum) = (&mut sample.targets[..], u64::from(phase));
            for &(target, rate) in edges {
                targets[(sum >> 32) as usize][lane] = target;
                sum += u64::from(rate);
            }
            sample.counts[lane] = (sum >> 32) as usize;
        }
    }

    /// Adds the gradient of `sample` and its negative samples to the velocities of `block`, and
    /// moves its nodes. `differences` is scratch space with an entry for each axis.
    #[inline(always)]
    fn update_block<S: Simd>(
        &self,
        simd: S,
        block_index: usize,
        sample: &EdgeSample,
        differences: &mut [[f32x16<S>; 1 + NEGATIVE_SAMPLE_RATE]],
        block: &mut [AxisState],
    ) {
        let &Optimizer { graph, curve, .. } = self.optimizer;
        let (node_count, first_node) = (graph.len(), block_index * BLOCK_SIZE);
        let zero = f32x16::splat(simd, 0.0);
        let counts = f32x16::from_fn(simd, |lane| sample.counts[lane] as i32 as f32);
        // Dividing by the degree gives a hub the same step size as any other node.
        let degrees =
            f32x16::from_fn(simd, |lane| graph.get_degree((first_node + lane).min(node_count - 1)));
        let gradient_weights = f32x16::splat(simd, 1.0 - MOMENTUM) / degrees;
        for state in &mut *block {
            (f32x16::load_array_ref(simd, &state.velocity) * MOMENTUM)
                .store_array(&mut state.velocity);
        }

        let mut random_bits = self.optimizer.hash_counters(2 + self.epoch_index, block_index);
        let max_count = sample.counts.into_iter().fold(0, usize::max);
        for (step, targets) in sample.targets[..max_count].iter().enumerate() {
            // The offset is never 0, so no node repels itself.
            let negative_starts: [usize; NEGATIVE_SAMPLE_RATE] = from_fn(|_| {
                random_bits = random_bits.wrapping_mul(LCG_MULTIPLIER).wrapping_add(1);
                let offset = 1 + (((random_bits >> 32) * (node_count as u64 - 1)) >> 32);
                let start = first_node + offset as usize;
                if start < node_count { start } else { start - node_count }
            });

            // In `differences` and `factors`, the edge comes first and the negative samples follow.
            let mut factors = [zero; 1 + NEGATIVE_SAMPLE_RATE];
            for ((state, column), differences) in
                block.iter().zip(self.columns).zip(&mut *differences)
            {
                let position = f32x16::load_array_ref(simd, &state.position);
                differences[0] =
                    position - f32x16::from_fn(simd, |lane| column[targets[lane] as usize]);
                for (difference, start) in differences[1..].iter_mut().zip(negative_starts) {
                    *difference =
                        position - f32x16::from_slice(simd, &column[start..][..BLOCK_SIZE]);
                }
                for (squared_distance, &difference) in factors.iter_mut().zip(&*differences) {
                    *squared_distance += difference * difference;
                }
            }
            // umap-learn moves both endpoints of each directed edge, which doubles the attraction.
            factors[0] = compute_attraction(curve, factors[0]) * 2.0;
            for factor in &mut factors[1..] {
                *factor = compute_repulsion(curve, *factor);
            }

            let weights = counts.simd_gt(step as f32).select(gradient_weights, zero);
            for (state, differences) in block.iter_mut().zip(&*differences) {
                let mut gradient = factors[0] * differences[0];
                for (&factor, &difference) in factors[1..].iter().zip(&differences[1..]) {
                    gradient += (factor * difference).max(-MAX_REPULSION).min(MAX_REPULSION);
                }
                let velocity = f32x16::load_array_ref(simd, &state.velocity) + weights * gradient;
                velocity.store_array(&mut state.velocity);
            }
        }
        for AxisState { position, velocity } in block {
            *velocity = velocity.map(|value| value.clamp(-MAX_VELOCITY, MAX_VELOCITY));
            *position = from_fn(|lane| position[lane] + self.learning_rate * velocity[lane]);
        }
    }
}
