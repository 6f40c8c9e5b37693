//! The exact two-sample Kolmogorov–Smirnov statistic of samples that are too large to store, by
//! branch and bound on histograms.
//!
//! A histogram gives the difference between the two empirical CDFs at each bin edge, and an upper
//! bound on it within each bin. Only the bins whose bound exceeds the current maximum are refined
//! in another pass, until they contain few enough values to sort.

use super::bins::{Bin, BinFinder, BinGrid, Histogram, ValueCollector};
use super::distances::{DistanceSamples, INTERCLASS, INTRACLASS};

/// The number of counters per sample in one pass, sized for the L2 cache.
const MAX_BINS: u64 = 1 << 14;

/// The maximum number of bins that one pass refines.
const MAX_REFINED_BINS: usize = 1 << 10;

/// The maximum number of distances that are stored for sorting.
const MAX_SORTED_VALUES: u64 = 1 << 19;

/// The margin by which the first histogram extends the sampled range of distances: a factor of 4,
/// as an offset to the bit pattern.
const MARGIN: u64 = 2 << 52;

/// The largest absolute difference between the two empirical CDFs that has been found so far.
struct KsStatistic {
    sizes: [u64; 2],
    maximum: f64,
}

impl KsStatistic {
    /// Returns the absolute difference between the CDFs at the cumulative `counts`.
    fn evaluate_at(&self, counts: [u64; 2]) -> f64 {
        (counts[INTRACLASS] as f64 / self.sizes[INTRACLASS] as f64
            - counts[INTERCLASS] as f64 / self.sizes[INTERCLASS] as f64)
            .abs()
    }

    fn update_maximum(&mut self, counts: [u64; 2]) {
        self.maximum = self.maximum.max(self.evaluate_at(counts));
    }

    /// Returns an upper bound on the difference within a bin, which is attained if all of its
    /// values from one sample precede those from the other.
    fn compute_upper_bound(&self, Bin { lower_counts, counts, .. }: &Bin) -> f64 {
        self.evaluate_at([lower_counts[0] + counts[0], lower_counts[1]])
            .max(self.evaluate_at([lower_counts[0], lower_counts[1] + counts[1]]))
    }
}

/// Returns the statistic of the two samples of `distances`. No intra-class distance exceeds
/// `diameter`, so the difference only decreases beyond it, and larger distances are skipped.
pub fn compute_ks_statistic(distances: &DistanceSamples, diameter: f64) -> f64 {
    let sizes = distances.sizes;
    let distance_count = distances.count_distances();
    let mut statistic = KsStatistic { sizes, maximum: 0.0 };
    let max_bits = diameter.to_bits().max(1);
    let sampled_range = distances.estimate_range();
    let grid_range = [
        max_bits.min(sampled_range.start().to_bits()).saturating_sub(MARGIN),
        max_bits.min(sampled_range.end().to_bits() + MARGIN),
    ];
    let max_cell_count = (distance_count / 16).min(MAX_BINS) as usize;
    let initial_grid = BinGrid::new(grid_range, max_cell_count.max(4).next_power_of_two());
    let mut open_bins = vec![Bin { low: 0, high: max_bits, lower_counts: [0; 2], counts: sizes }];
    for pass_index in 0.. {
        open_bins.retain(|bin| {
            bin.low < bin.high && statistic.compute_upper_bound(bin) > statistic.maximum
        });
        open_bins.sort_unstable_by(|a, b| {
            statistic.compute_upper_bound(a).total_cmp(&statistic.compute_upper_bound(b))
        });
        let mut bins = open_bins.split_off(open_bins.len().saturating_sub(MAX_REFINED_BINS));
        bins.sort_unstable_by_key(|bin| bin.low);
        let (Some(first), Some(last)) = (bins.first(), bins.last()) else {
            break;
        };
        let range = f64::from_bits(first.low)..=f64::from_bits(last.high);
        let finder = &BinFinder::new(&bins, initial_grid);
        // Sorting one value costs about as much as recomputing 32 distances.
        if bins.iter().flat_map(|bin| bin.counts).sum::<u64>().min(distance_count)
            <= (distance_count / 32).clamp(512, MAX_SORTED_VALUES)
        {
            let create_sink = || ValueCollector { finder, values: Vec::new() };
            resolve_bins(&bins, distances.scan_distances(&range, create_sink), &mut statistic);
            continue;
        }
        let cell_count = (max_cell_count / bins.len()).max(4).next_power_of_two();
        let grids: &Vec<BinGrid> = &match pass_index {
            0 => vec![initial_grid],
            _ => bins.iter().map(|bin| BinGrid::new([bin.low, bin.high], cell_count)).collect(),
        };
        let histograms =
            distances.scan_distances(&range, || Histogram::new(finder, grids, pass_index == 0));
        open_bins.extend(refine_bins(&bins, histograms, &mut statistic));
    }
    statistic.maximum
}

/// Updates `statistic` at every distinct value that `sinks` collected from `bins`.
fn resolve_bins(bins: &[Bin], sinks: Vec<ValueCollector>, statistic: &mut KsStatistic) {
    let mut values: Vec<_> = sinks.into_iter().flat_map(|sink| sink.values).collect();
    values.sort_unstable_by_key(|&(bits, ..)| bits);
    let mut tie_groups = values.chunk_by(|a, b| a.0 == b.0).peekable();
    for bin in bins {
        let mut counts = bin.lower_counts;
        while let Some(ties) = tie_groups.next_if(|ties| ties[0].0 <= bin.high) {
            ties.iter()
                .for_each(|&(_, sample_index, multiplicity)| counts[sample_index] += multiplicity);
            statistic.update_maximum(counts);
        }
    }
}

/// Updates `statistic` at every cell edge of `bins`, and returns the cells that may contain a
/// larger difference.
fn refine_bins(bins: &[Bin], sinks: Vec<Histogram>, statistic: &mut KsStatistic) -> Vec<Bin> {
    let mut open_bins = Vec::new();
    for (bin_index, (bin, grid)) in bins.iter().zip(sinks[0].grids).enumerate() {
        let sink_bits = sinks.iter().map(|sink| sink.or_and_bits[bin_index]);
        let [or_bits, and_bits] = sink_bits.fold([0, u64::MAX], |a, b| [a[0] | b[0], a[1] & b[1]]);
        if or_bits == and_bits {
            continue;
        }
        let mut lower_counts = bin.lower_counts;
        for cell_index in 0..grid.cell_count {
            let counts = [INTRACLASS, INTERCLASS].map(|sample_index| {
                let offset = bin_index * grid.cell_count + cell_index;
                sinks.iter().map(|sink| sink.counts[sample_index][offset]).sum()
            });
            // In a cell with values of only one sample, the signed difference is monotonic, so its
            // extremes are at the edges.
            if !counts.contains(&0) {
                let low = if cell_index == 0 { bin.low } else { grid.compute_edge(cell_index) };
                let high = if cell_index + 1 == grid.cell_count {
                    bin.high
                } else {
                    bin.high.min(grid.compute_edge(cell_index + 1) - 1)
                };
                open_bins.push(Bin { low, high, lower_counts, counts });
            }
            if counts != [0; 2] {
                lower_counts = [lower_counts[0] + counts[0], lower_counts[1] + counts[1]];
                statistic.update_maximum(lower_counts);
            }
        }
    }
    open_bins
}
