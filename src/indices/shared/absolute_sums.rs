//! Sums of absolute differences to a fixed set of values, by binary search instead of a linear
//! scan.

use std::hint::select_unpredictable;

use crate::data::{LANES, LaneArray};

/// The function f(x) = Σ |x − v| over the values v. It is linear between consecutive values.
pub(crate) struct AbsoluteSums {
    /// The values, in ascending order.
    values: Vec<f64>,
    /// The value of f at each of `values`.
    sums: Vec<f64>,
}

impl AbsoluteSums {
    /// Precomputes f for `values`, which must not be empty.
    pub fn new(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        // f is minimal at the median, so accumulating outward adds only non-negative terms and
        // avoids cancellation.
        let (value_count, median_index) = (values.len(), values.len() / 2);
        let mut sums = vec![0.0; value_count];
        sums[median_index] = values.iter().map(|value| (value - values[median_index]).abs()).sum();
        for i in median_index + 1..value_count {
            sums[i] = sums[i - 1] + (values[i] - values[i - 1]) * (2 * i - value_count) as f64;
        }
        for i in (0..median_index).rev() {
            sums[i] =
                sums[i + 1] + (values[i + 1] - values[i]) * (value_count - 2 * (i + 1)) as f64;
        }
        Self { values, sums }
    }

    /// Adds f of each of `points` to `totals`. The binary searches run in lockstep, so that their
    /// memory accesses overlap.
    pub fn add_sums(&self, points: &LaneArray, totals: &mut [f64]) {
        let value_count = self.values.len();
        let mut starts = [0; LANES];
        let mut range_length = self.values.len();
        while range_length > 1 {
            let half_length = range_length / 2;
            for (start, &point) in starts.iter_mut().zip(points.iter()) {
                *start = select_unpredictable(
                    self.values[*start + half_length] <= point,
                    *start + half_length,
                    *start,
                );
            }
            range_length -= half_length;
        }
        for ((total, &point), start) in totals.iter_mut().zip(points.iter()).zip(starts) {
            let below_count = start + usize::from(self.values[start] <= point);
            // Extrapolate from the adjacent value on the side of the median.
            let anchor_index = below_count - usize::from(2 * below_count > value_count);
            *total += self.sums[anchor_index]
                + (point - self.values[anchor_index]).abs()
                    * (2 * below_count).abs_diff(value_count) as f64;
        }
    }
}
