//! Histograms and collectors of the distances that fall in given bins. Distances are compared by
//! their bit patterns, which have the same order for non-negative floats.

use super::distances::DistanceSink;
use crate::data::{LANES, LaneArray, Mask, filter_mask, iter_lanes};

/// The closed interval of distances from `low` to `high`.
#[derive(Clone, Copy)]
pub struct Bin {
    pub low: u64,
    pub high: u64,
    /// For each sample, the number of distances below `low`.
    pub lower_counts: [u64; 2],
    /// For each sample, the number of distances in the bin. For the initial bin it is an upper
    /// bound.
    pub counts: [u64; 2],
}

/// A partition of a range into equal cells. The first and last cells also contain the values
/// outside the range.
#[derive(Clone, Copy)]
pub struct BinGrid {
    start: u64,
    shift: u32,
    /// The number of cells, which is a power of two.
    pub cell_count: usize,
}

impl BinGrid {
    pub fn new([start, end]: [u64; 2], cell_count: usize) -> Self {
        let bit_count = u64::BITS - (end - start).leading_zeros();
        Self { start, shift: bit_count.saturating_sub(cell_count.ilog2()), cell_count }
    }

    /// Returns the lower edge of the cell at `cell_index`.
    pub fn compute_edge(self, cell_index: usize) -> u64 {
        self.start + ((cell_index as u64) << self.shift)
    }

    #[inline(always)]
    fn find_cell(self, bits: u64) -> usize {
        let cell_index = (bits as i64 - self.start as i64).max(0) as u64 >> self.shift;
        (cell_index as i64).min(self.cell_count as i64 - 1) as usize
    }

    #[inline(always)]
    fn find_cells(self, distances: &LaneArray) -> [usize; LANES] {
        let mut cell_indices = [0; LANES];
        for (cell_index, distance) in cell_indices.iter_mut().zip(distances.iter()) {
            *cell_index = self.find_cell(distance.to_bits());
        }
        cell_indices
    }
}

/// A lookup of the bin that contains a distance, among sorted, disjoint bins.
pub struct BinFinder<'a> {
    bins: &'a [Bin],
    grid: BinGrid,
    /// Whether any bin overlaps each cell of `grid`. This rejects most distances without a binary
    /// search.
    is_covered: Vec<bool>,
}

impl<'a> BinFinder<'a> {
    pub fn new(bins: &'a [Bin], grid: BinGrid) -> Self {
        let mut is_covered = vec![false; grid.cell_count];
        bins.iter().for_each(|bin| {
            is_covered[grid.find_cell(bin.low)..=grid.find_cell(bin.high)].fill(true)
        });
        Self { bins, grid, is_covered }
    }

    /// Calls `visit(lane, bin_index, bits)` for each of `distances` in `mask` that lies in a bin.
    /// No distance in `mask` may exceed the last bin.
    #[inline(always)]
    fn for_each(
        &self,
        distances: &LaneArray,
        mask: Mask,
        mut visit: impl FnMut(usize, usize, u64),
    ) {
        let cell_indices = self.grid.find_cells(distances);
        for lane in iter_lanes(filter_mask(mask, |lane| self.is_covered[cell_indices[lane]])) {
            let bits = distances[lane].to_bits();
            let bin_index = self.bins.partition_point(|bin| bin.high < bits);
            if self.bins[bin_index].low <= bits {
                visit(lane, bin_index, bits);
            }
        }
    }
}

/// A sink that stores the distances that lie in the bins of `finder`.
pub struct ValueCollector<'a> {
    pub finder: &'a BinFinder<'a>,
    /// The bits, sample index and multiplicity of each distance.
    pub values: Vec<(u64, usize, u64)>,
}

impl DistanceSink for ValueCollector<'_> {
    #[inline(always)]
    fn push_distances(
        &mut self,
        sample_index: usize,
        distances: &LaneArray,
        mask: Mask,
        get_multiplicity: impl Fn(usize) -> u64,
    ) {
        self.finder.for_each(distances, mask, |lane, _, bits| {
            self.values.push((bits, sample_index, get_multiplicity(lane)))
        });
    }
}

/// A sink that counts the distances in each cell of each bin of `finder`.
pub struct Histogram<'a> {
    finder: &'a BinFinder<'a>,
    /// One grid per bin, all with the same cell count.
    pub grids: &'a [BinGrid],
    /// Whether there is a single bin that contains all distances.
    covers_all_distances: bool,
    pub counts: [Vec<u64>; 2],
    /// For each bin, the bitwise OR and AND of its values, which are equal if it has only one
    /// distinct value. They are not updated if `covers_all_distances` is set.
    pub or_and_bits: Vec<[u64; 2]>,
}

impl<'a> Histogram<'a> {
    pub fn new(finder: &'a BinFinder, grids: &'a [BinGrid], covers_all_distances: bool) -> Self {
        let counts = std::array::from_fn(|_| vec![0; grids.len() * grids[0].cell_count]);
        Self {
            finder,
            grids,
            covers_all_distances,
            counts,
            or_and_bits: vec![[0, u64::MAX]; grids.len()],
        }
    }
}

impl DistanceSink for Histogram<'_> {
    #[inline(always)]
    fn push_distances(
        &mut self,
        sample_index: usize,
        distances: &LaneArray,
        mask: Mask,
        get_multiplicity: impl Fn(usize) -> u64,
    ) {
        let counts = &mut self.counts[sample_index];
        if self.covers_all_distances {
            for (lane, cell_index) in self.grids[0].find_cells(distances).into_iter().enumerate() {
                counts[cell_index] += u64::from(mask >> lane & 1) * get_multiplicity(lane);
            }
            return;
        }
        self.finder.for_each(distances, mask, |lane, bin_index, bits| {
            let [or_bits, and_bits] = self.or_and_bits[bin_index];
            let grid = self.grids[bin_index];
            self.or_and_bits[bin_index] = [or_bits | bits, and_bits & bits];
            counts[bin_index * grid.cell_count + grid.find_cell(bits)] += get_multiplicity(lane);
        });
    }
}
