//! Random samples of the unique points, seeded by their ranks.

use std::sync::Arc;

use crate::context::PointSet;
use crate::data::{Rank, RowIndex};
use crate::math::splitmix64;

/// Returns up to `sample_size` of `items`, in their order. A larger sample contains a smaller one.
pub(super) fn sample_items<T: Copy>(items: &[T], sample_size: usize) -> Vec<T> {
    let mut positions: Vec<Rank> = (0..items.len() as Rank).collect();
    if sample_size < items.len() {
        positions.select_nth_unstable_by_key(sample_size, |&i| splitmix64(i.into()));
        positions.truncate(sample_size);
        positions.sort_unstable();
    }
    positions.into_iter().map(|i| items[i as usize]).collect()
}

/// Returns the point set of `rows`, under the fitted metric of `point_set`.
pub(super) fn select_rows<'a>(point_set: &PointSet<'a>, mut rows: Vec<RowIndex>) -> PointSet<'a> {
    rows.sort_unstable();
    PointSet::new(point_set.features.clone(), point_set.fitted_metric.clone(), Arc::new(rows))
}

/// The SplitMix64 generator.
pub(super) struct Generator(u64);

impl Generator {
    pub fn new(seed: usize) -> Self {
        Self(splitmix64(seed as u64))
    }

    /// Returns a uniform value in [0, 1).
    pub fn draw_fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(1);
        (splitmix64(self.0) >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Returns a uniform index in `0..count`.
    pub fn draw_index(&mut self, count: usize) -> usize {
        (self.draw_fraction() * count as f64) as usize
    }

    /// Returns a uniform permutation of `0..count`.
    pub fn draw_permutation(&mut self, count: usize) -> Vec<Rank> {
        let mut order: Vec<Rank> = (0..count as Rank).collect();
        (1..count).rev().for_each(|i| order.swap(i, self.draw_index(i + 1)));
        order
    }
}
