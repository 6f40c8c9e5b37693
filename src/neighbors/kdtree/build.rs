//! k-d tree construction, which also permutes the points into tree order.
//!
//! Each node is split in its widest feature at the midpoint of its bounding box. The split is
//! rounded to a whole number of blocks, so every leaf except the last holds exactly 32 points.

use fearless_simd::Simd;

use super::node::Node;
use super::rare_categories::RareCategories;
use crate::data::{
    LANES, LaneArray, Mask, PointIndex, collect_mask, compress_lanes, iter_lanes, sample_evenly,
    to_block_and_lane,
};
use crate::distance::{Norm, Points, RowMajorView};
use crate::kernels::{BoundingBox, F64x32};
use crate::math::fast_max;
use crate::runtime::{self, parallel, vectorized};

/// A subtree with at most this many lane arrays (blocks × features) is built on one thread.
const LANE_ARRAYS_PER_TASK: usize = 128;

/// Each child gets at least `1 / MIN_CHILD_DIVISOR` of its parent's blocks, which bounds the depth
/// of the tree on heavy-tailed data.
const MIN_CHILD_DIVISOR: usize = 16;

/// The number of row-major points that are sampled to estimate a node's bounding box for its split.
const SPLIT_SAMPLE_SIZE: usize = 12;

/// A categorical feature with up to this many categories may be split into one subtree for each.
const MAX_SEPARATED_CATEGORIES: f64 = 32.0;

/// The bit of a split key that is set if its point lies in the upper half of the bounding box.
const UPPER_HALF: u64 = 1 << 63;

/// Permutes `points` into tree order, and returns the nodes in preorder with their concatenated
/// bounding boxes.
pub(super) fn build_nodes(
    norm: &Norm,
    points: &mut Points,
    rare_categories: &[RareCategories],
) -> (Vec<Node>, Vec<[f64; 2]>) {
    let node_count = 2 * points.block_count() - 1;
    let mut nodes = vec![Node::default(); node_count];
    let mut bounds = vec![[0.0; 2]; node_count * points.feature_count];
    let builder = TreeBuilder {
        norm,
        feature_count: points.feature_count,
        min_split_extents: compute_min_split_extents(norm, points, rare_categories),
    };
    let mut subtree = Subtree { first_block: 0, nodes: &mut nodes, bounds: &mut bounds };
    if let Some(row_major) = &points.row_major {
        let mut entries: Vec<_> = row_major
            .argsort_by_content()
            .into_iter()
            .map(|point_index| (0.0, point_index))
            .collect();
        builder.build_row_major_subtree(subtree, row_major, &mut entries);
        let tree_order = entries.into_iter().map(|(_, point_index)| point_index).collect();
        let mut sorted_points = points.select_points(tree_order);
        // `select_points` stores indices into `points` as the rows. Map them back to input rows.
        sorted_points.rows.iter_mut().for_each(|row| *row = points.rows[*row as usize]);
        *points = sorted_points;
    } else if points.source.is_some() {
        subtree.split_evenly();
    } else {
        let point_count = points.len();
        let mut scratch_lane_arrays =
            parallel::collect(points.lane_arrays.len(), LANE_ARRAYS_PER_TASK, |_| {
                LaneArray::splat(0.0)
            });
        let mut scratch_rows = vec![0; point_count];
        let mut keys = vec![0; point_count];
        let current =
            RowBuffer { lane_arrays: &mut points.lane_arrays, row_indices: &mut points.rows };
        let scratch =
            RowBuffer { lane_arrays: &mut scratch_lane_arrays, row_indices: &mut scratch_rows };
        builder.build_subtree(subtree, current, scratch, true, &mut keys);
    }
    (nodes, bounds)
}

struct TreeBuilder<'a> {
    norm: &'a Norm,
    feature_count: usize,
    /// For each feature, the extent up to which it is split only if no other feature varies. It is
    /// empty if no feature has such a limit.
    min_split_extents: Vec<f64>,
}

/// The slices of the output that belong to one subtree, whose root comes first.
struct Subtree<'a> {
    first_block: usize,
    nodes: &'a mut [Node],
    bounds: &'a mut BoundingBox,
}

/// The coordinates of a range of blocks, with the input row index of each point.
struct RowBuffer<'a> {
    lane_arrays: &'a mut [LaneArray],
    row_indices: &'a mut [u32],
}

impl Subtree<'_> {
    fn block_count(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }

    /// Writes the root node, whose left child has `left_block_count` blocks.
    fn set_root(&mut self, left_block_count: usize, split_feature: usize, split_value: f64) {
        let [first_block, middle_block, end_block] = [0, left_block_count, self.block_count()]
            .map(|offset| (self.first_block + offset) as u32);
        let split_feature = split_feature as u32;
        self.nodes[0] = Node { first_block, middle_block, end_block, split_feature, split_value };
    }

    /// Builds a balanced subtree over points that have no coordinates, without reordering them.
    fn split_evenly(&mut self) {
        let left_block_count = self.block_count().div_ceil(2);
        self.set_root(left_block_count, 0, 0.0);
        if self.block_count() > 1 {
            self.split_children(left_block_count, 0).iter_mut().for_each(Subtree::split_evenly);
        }
    }

    /// Returns the left subtree, which has `left_block_count` blocks, and the right subtree.
    fn split_children(
        &mut self,
        left_block_count: usize,
        feature_count: usize,
    ) -> [Subtree<'_>; 2] {
        let (left_nodes, right_nodes) = self.nodes[1..].split_at_mut(2 * left_block_count - 1);
        let (left_bounds, right_bounds) =
            self.bounds[feature_count..].split_at_mut(left_nodes.len() * feature_count);
        let middle_block = self.first_block + left_block_count;
        [
            Subtree { first_block: self.first_block, nodes: left_nodes, bounds: left_bounds },
            Subtree { first_block: middle_block, nodes: right_nodes, bounds: right_bounds },
        ]
    }
}

impl RowBuffer<'_> {
    fn split_at_block(self, left_block_count: usize, feature_count: usize) -> [Self; 2] {
        let (left_lane_arrays, right_lane_arrays) =
            self.lane_arrays.split_at_mut(left_block_count * feature_count);
        let (left_rows, right_rows) = self.row_indices.split_at_mut(left_block_count * LANES);
        [
            Self { lane_arrays: left_lane_arrays, row_indices: left_rows },
            Self { lane_arrays: right_lane_arrays, row_indices: right_rows },
        ]
    }
}

impl TreeBuilder<'_> {
    /// Builds `subtree` over the points in `current`, using `keys` as a buffer for the split keys.
    ///
    /// Each level partitions the points from `current` into `scratch`, and swaps the two buffers.
    /// `is_current_output` is true if `current` is the buffer that must hold the final order.
    fn build_subtree(
        &self,
        mut subtree: Subtree,
        current: RowBuffer,
        scratch: RowBuffer,
        is_current_output: bool,
        keys: &mut [u64],
    ) {
        runtime::check_cancelled();
        let feature_count = self.feature_count;
        let block_count = subtree.block_count();
        let root_bounds = &mut subtree.bounds[..feature_count];
        vectorized!(simd => bound_blocks(simd, current.lane_arrays, root_bounds));
        if block_count == 1 {
            if !is_current_output {
                scratch.lane_arrays.copy_from_slice(current.lane_arrays);
                scratch.row_indices.copy_from_slice(current.row_indices);
            }
            return subtree.set_root(1, 0, 0.0);
        }

        let split_feature = self.select_split_feature(root_bounds);
        // Unlike a median split, a midpoint split tends to fall between clusters.
        let lower_half_count = vectorized!(_ => {
            self.fill_keys(current.lane_arrays, split_feature, root_bounds[split_feature], keys)
        });
        let left_block_count = count_left_blocks(block_count, lower_half_count);
        let pivot = select_nth_key(keys, left_block_count * LANES, lower_half_count);
        let (pivot_block, pivot_lane) = to_block_and_lane(pivot as PointIndex as usize);
        let split_value =
            current.lane_arrays[pivot_block * feature_count + split_feature][pivot_lane];
        subtree.set_root(left_block_count, split_feature, split_value);
        let outputs = scratch.split_at_block(left_block_count, feature_count);
        let [left_points, right_points] = self.partition_rows(&current, (keys, pivot), outputs);

        let [left, right] = subtree.split_children(left_block_count, feature_count);
        let (left_keys, right_keys) = keys.split_at_mut(left_block_count * LANES);
        let [left_scratch, right_scratch] = current.split_at_block(left_block_count, feature_count);
        let is_output = !is_current_output;
        self.join_if_large(
            block_count,
            || self.build_subtree(left, left_points, left_scratch, is_output, left_keys),
            || self.build_subtree(right, right_points, right_scratch, is_output, right_keys),
        );
    }

    /// Builds `subtree` over points of `row_major` by permuting `entries` instead of coordinates.
    /// Each entry is a scratch value for the split key, and a point index.
    fn build_row_major_subtree(
        &self,
        mut subtree: Subtree,
        row_major: &RowMajorView,
        entries: &mut [(f64, PointIndex)],
    ) {
        runtime::check_cancelled();
        let feature_count = self.feature_count;
        let block_count = subtree.block_count();
        let sample_size = if block_count == 1 { LANES } else { SPLIT_SAMPLE_SIZE };
        let sample = sample_evenly(entries.len(), sample_size);
        let root_bounds = &mut subtree.bounds[..feature_count];
        bound_rows(row_major, sample.into_iter().map(|i| entries[i as usize].1), root_bounds);
        if block_count == 1 {
            return subtree.set_root(1, 0, 0.0);
        }

        let split_feature = self.select_split_feature(root_bounds);
        let [low, high] = root_bounds[split_feature];
        let midpoint = f64::midpoint(low, high);
        for (key, point_index) in &mut *entries {
            row_major.copy_point(*point_index as usize, split_feature, std::slice::from_mut(key));
        }
        let lower_half_count = entries.iter().filter(|(key, _)| *key < midpoint).count();
        let left_block_count = count_left_blocks(block_count, lower_half_count);
        // Adding 0.0 turns -0.0 into 0.0, so that the two compare equal.
        let (_, &mut (split_value, _), _) = entries
            .select_nth_unstable_by(left_block_count * LANES, |a, b| {
                (a.0 + 0.0).total_cmp(&(b.0 + 0.0))
            });
        subtree.set_root(left_block_count, split_feature, split_value);

        let [left, right] = subtree.split_children(left_block_count, feature_count);
        let (left_entries, right_entries) = entries.split_at_mut(left_block_count * LANES);
        self.join_if_large(
            block_count,
            || self.build_row_major_subtree(left, row_major, left_entries),
            || self.build_row_major_subtree(right, row_major, right_entries),
        );
        // Replace the sampled box with the union of the children's boxes.
        for feature_index in 0..feature_count {
            let [left_low, left_high] = subtree.bounds[feature_count + feature_index];
            let [right_low, right_high] =
                subtree.bounds[2 * left_block_count * feature_count + feature_index];
            subtree.bounds[feature_index] = [left_low.min(right_low), left_high.max(right_high)];
        }
    }

    /// Returns the feature whose extent in `bounds` contributes most to the distance. Features that
    /// are wider than their minimum split extent take priority.
    fn select_split_feature(&self, bounds: &BoundingBox) -> usize {
        let compute_priority = |feature_index: usize| {
            let extent = bounds[feature_index][1] - bounds[feature_index][0];
            let min_extent = self.min_split_extents.get(feature_index);
            let exceeds_min_extent = min_extent.is_none_or(|&min_extent| extent > min_extent);
            let term = self.norm.compute_term(feature_index, extent).abs();
            (exceeds_min_extent && term > 0.0, term.to_bits())
        };
        (0..self.feature_count)
            .max_by_key(|&feature_index| compute_priority(feature_index))
            .expect("points with coordinates have at least one feature")
    }

    /// Runs both tasks, in parallel if their `block_count` blocks are enough work to justify it.
    fn join_if_large(
        &self,
        block_count: usize,
        run_left: impl FnOnce() + Send,
        run_right: impl FnOnce() + Send,
    ) {
        if block_count * self.feature_count > LANE_ARRAYS_PER_TASK {
            parallel::join(run_left, run_right);
        } else {
            run_left();
            run_right();
        }
    }

    /// Writes each point's split key to `keys`, and returns the number of points in the lower half
    /// of `[low, high]`, the range of `split_feature`.
    ///
    /// The high 32 bits of a key are the point's fixed-point position in that range, and the low 32
    /// bits are its index. Keys only shape the tree, so their precision affects no result.
    #[inline(always)]
    fn fill_keys(
        &self,
        lane_arrays: &[LaneArray],
        split_feature: usize,
        [low, high]: [f64; 2],
        keys: &mut [u64],
    ) -> usize {
        let mut lower_half_count = 0;
        if !(high - low).is_normal() {
            let half_count = keys.len() / 2;
            for (point_index, key) in keys.iter_mut().enumerate() {
                *key = point_index as u64 | if point_index < half_count { 0 } else { UPPER_HALF };
            }
            return half_count;
        }
        // After mapping the range to [1, 2), the leading mantissa bits are the position.
        let scale = (1.0 - 1e-9) / (high - low);
        for (block_index, block_keys) in keys.chunks_mut(LANES).enumerate() {
            let values = &lane_arrays[block_index * self.feature_count + split_feature];
            for (lane, (key, value)) in block_keys.iter_mut().zip(values.iter()).enumerate() {
                let position_bits = (1.0 + (value - low) * scale).to_bits() >> 20;
                *key = position_bits << 32 | (block_index * LANES + lane) as u64;
                lower_half_count += usize::from(*key < UPPER_HALF);
            }
        }
        lower_half_count
    }

    /// Copies the points of `input` whose `keys` are below `pivot` to `outputs[0]`, and the others
    /// to `outputs[1]`. Returns `outputs`.
    fn partition_rows<'r>(
        &self,
        input: &RowBuffer,
        (keys, pivot): (&[u64], u64),
        mut outputs: [RowBuffer<'r>; 2],
    ) -> [RowBuffer<'r>; 2] {
        let mut left_masks = vec![0; keys.len().div_ceil(LANES)];
        vectorized!(_ => for (mask, block_keys) in left_masks.iter_mut().zip(keys.chunks(LANES)) {
            *mask = collect_mask(block_keys.iter().map(|&key| key < pivot));
        });
        let fill_output = |output: &mut RowBuffer, xor_mask: Mask| {
            let iter_masks = || {
                let blocks = left_masks.iter().zip(input.row_indices.chunks(LANES));
                blocks.map(|(mask, rows)| (mask ^ xor_mask) & Mask::MAX >> (LANES - rows.len()))
            };
            vectorized!(simd => {
                let input_rows = input.row_indices.chunks(LANES).zip(iter_masks());
                compress_lanes(simd, input_rows, output.row_indices.chunks_mut(LANES));
                for feature_index in 0..self.feature_count {
                    let input_blocks = input.lane_arrays.chunks_exact(self.feature_count);
                    let input_values = input_blocks.map(|block| &block[feature_index][..]);
                    let output_blocks = output.lane_arrays.chunks_exact_mut(self.feature_count);
                    let output_values = output_blocks.map(|block| &mut block[feature_index][..]);
                    compress_lanes(simd, input_values.zip(iter_masks()), output_values);
                }
            });
        };
        let [left_output, right_output] = &mut outputs;
        // Partitioning a block is far cheaper than building a subtree, so the count is scaled down.
        self.join_if_large(
            left_masks.len() / runtime::scale_task_size(64),
            || fill_output(left_output, 0),
            || fill_output(right_output, Mask::MAX),
        );
        outputs
    }
}

/// Returns each feature's minimum split extent, which limits how finely a categorical feature is
/// partitioned. The result is empty unless `norm` is clipped and `points` are stored in blocks.
///
/// All other categories are equidistant, so a search among them enters every partition of the
/// feature. A search within one category instead scans the other categories in its partition. The
/// two costs balance when K categories form about √K / 2 partitions, and other features are split
/// from there on. With `rare_categories`, only the frequent ones count.
fn compute_min_split_extents(
    norm: &Norm,
    points: &Points,
    rare_categories: &[RareCategories],
) -> Vec<f64> {
    let (Norm::ClippedL1(weights), None) = (norm, &points.row_major) else {
        return Vec::new();
    };
    let mut bounds = vec![[0.0; 2]; points.feature_count];
    vectorized!(simd => bound_blocks(simd, &points.lane_arrays, &mut bounds));
    let compute_min_extent = |([low, high], weight): ([f64; 2], &f64)| match (high - low) * weight {
        ..MAX_SEPARATED_CATEGORIES => 0.0,
        category_count => {
            (high - low) / (category_count.sqrt() / 2.0).max(MAX_SEPARATED_CATEGORIES)
        }
    };
    let mut extents = Vec::from_iter(bounds.iter().copied().zip(weights).map(compute_min_extent));
    for &RareCategories { feature_index, frequent_count, .. } in rare_categories {
        let [low, high] = bounds[feature_index];
        extents[feature_index] = (high - low) / (frequent_count as f64).sqrt().max(1.0);
    }
    extents
}

/// Returns the key with the zero-based `rank` in `keys`, of which `lower_half_count` are below
/// [`UPPER_HALF`].
///
/// `rank` is usually close to `lower_half_count`, so an XOR reorders the keys to count outward from
/// the midpoint. The per-lane minima then bound the result, which excludes nearly all other keys.
fn select_nth_key(keys: &[u64], rank: usize, lower_half_count: usize) -> u64 {
    let (xor_mask, offset) = match rank.checked_sub(lower_half_count) {
        Some(offset) => (UPPER_HALF, offset),
        None => (!UPPER_HALF, lower_half_count - 1 - rank),
    };
    let mut lane_minima = [u64::MAX; LANES];
    let mut candidates = Vec::with_capacity(2 * LANES);
    vectorized!(_ => {
        for block_keys in keys.as_chunks::<LANES>().0 {
            lane_minima
                .iter_mut()
                .zip(block_keys)
                .for_each(|(minimum, key)| *minimum = (key ^ xor_mask).min(*minimum));
        }
        let upper_bound =
            if offset < LANES { *lane_minima.select_nth_unstable(offset).1 } else { u64::MAX };
        for block_keys in keys.chunks(LANES) {
            let mask = collect_mask(block_keys.iter().map(|key| key ^ xor_mask <= upper_bound));
            candidates.extend(iter_lanes(mask).map(|lane| block_keys[lane] ^ xor_mask));
        }
    });
    *candidates.select_nth_unstable(offset).1 ^ xor_mask
}

/// Returns how many of a node's `block_count` blocks go to its left child: `lower_half_count`
/// points rounded to whole blocks, within the limits set by [`MIN_CHILD_DIVISOR`].
fn count_left_blocks(block_count: usize, lower_half_count: usize) -> usize {
    let min_block_count = block_count.div_ceil(MIN_CHILD_DIVISOR);
    ((lower_half_count + LANES / 2) / LANES).clamp(min_block_count, block_count - min_block_count)
}

/// Sets `bounds` to the tight bounding box of the `point_indices` of `row_major`.
fn bound_rows(
    row_major: &RowMajorView,
    point_indices: impl Iterator<Item = PointIndex>,
    bounds: &mut BoundingBox,
) {
    let feature_count = bounds.len();
    let mut point = vec![0.0; feature_count];
    let mut lows = vec![f64::MAX; feature_count];
    let mut highs = vec![f64::MIN; feature_count];
    vectorized!(_ => for point_index in point_indices {
        row_major.copy_point(point_index as usize, 0, &mut point);
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(&point) {
            (*low, *high) = (-fast_max(-*low, -value), fast_max(*high, value));
        }
    });
    for ((range, low), high) in bounds.iter_mut().zip(lows).zip(highs) {
        *range = [low, high];
    }
}

/// Sets `bounds` to the tight bounding box of the blocks in `lane_arrays`.
#[inline(always)]
pub(super) fn bound_blocks<S: Simd>(simd: S, lane_arrays: &[LaneArray], bounds: &mut BoundingBox) {
    let feature_count = bounds.len();
    for (feature_index, range) in bounds.iter_mut().enumerate() {
        let mut low = F64x32::load(simd, &lane_arrays[feature_index]);
        let mut high = low;
        for lane_array in lane_arrays[feature_index..].iter().step_by(feature_count).skip(1) {
            let values = F64x32::load(simd, lane_array);
            (low, high) = (low.min(values), high.max(values));
        }
        *range = [low.reduce_min(), high.reduce_max()];
    }
}
