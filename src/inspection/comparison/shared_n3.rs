//! N3 on many subsamples, from one k-NN graph of all rows.
//!
//! A row's nearest neighbor in a subsample is the first sampled row of its neighbor list.

use crate::context::{
    CacheGuard, CacheKey, Dataset, NoisePolicy, PointLabelCounts, ScoringContext,
};
use crate::data::MISSING;
use crate::error::Result;
use crate::indices::{Index, N3};
use crate::math::compensated_sum;

/// The lists have log₂(rows) plus this many neighbors. Without ties, about one half-sample in 2 to
/// this power has a row whose list is too short, and is then searched on its own.
const EXTRA_NEIGHBORS: usize = 5;

pub(super) struct SharedN3<'s, 'a> {
    index: Index,
    context: ScoringContext<'s, 'a>,
    k: usize,
    _cache_guard: CacheGuard<'a>,
}

impl<'s, 'a> SharedN3<'s, 'a> {
    /// Pins the k-NN graph of `data`, which the next reader computes and caches.
    pub fn new(data: &'s Dataset<'a>, options: &N3) -> Result<Self> {
        let context =
            ScoringContext::new(data, NoisePolicy::Exclude, options.metric, options.exact)?;
        let k = context.point_set.len().max(1).ilog2() as usize + EXTRA_NEIGHBORS;
        let _cache_guard = CacheGuard::new(&context.point_set, vec![CacheKey::Knn(k)]);
        Ok(Self { index: options.clone().into(), context, k, _cache_guard })
    }

    /// Returns N3 on the rows that are not [`MISSING`] in `labels`, if it is defined. The metric
    /// remains fitted to all rows.
    pub fn score_subsample(&self, labels: &[u32]) -> Result<Option<f64>> {
        let ScoringContext { data, point_set, fitted_metric, .. } = &self.context;
        let sampled_labels = point_set.rows.iter().map(|&row| labels[row as usize]);
        let mut sampled_labels = sampled_labels.filter(|&label| label != MISSING);
        let first_label = sampled_labels.next();
        if sampled_labels.all(|label| Some(label) == first_label) {
            return Ok(None);
        }
        if let Some(accuracy) = self.read_graph(labels)? {
            return Ok(Some(accuracy));
        }
        let subsample = data.with_row_subset(labels.to_vec().into());
        let context =
            ScoringContext::from_row_set(&subsample, &subsample.non_noise, fitted_metric.clone());
        Ok(self.index.compute_score(&context)?.ok())
    }

    /// Returns the accuracy, or `None` if some list may not hold all of a sampled row's nearest
    /// sampled rows.
    fn read_graph(&self, labels: &[u32]) -> Result<Option<f64>> {
        let unique_points = self.context.point_set.get_unique_points()?;
        let knn = self.context.point_set.get_knn(self.k)?;
        let label_counts = PointLabelCounts::new(&unique_points, labels);
        let count_sampled = |point_index: usize| {
            unique_points.multiplicity(point_index)
                - label_counts.count_class_rows(point_index, MISSING)
        };
        let (mut correct_counts, mut row_count) = (Vec::new(), 0);
        for point_index in (0..unique_points.len()).filter(|&i| count_sampled(i) > 0) {
            row_count += count_sampled(point_index);
            let list = knn.get_neighbors(point_index);
            let mut voter_count = count_sampled(point_index) - 1;
            let mut radius = 0.0;
            let mut visited_count = 0;
            for neighbor in list {
                if voter_count > 0 && neighbor.weight > radius {
                    break;
                }
                voter_count += count_sampled(neighbor.point_index as usize);
                radius = neighbor.weight;
                visited_count += 1;
            }
            if visited_count == list.len() && list.len() < unique_points.len() - 1 {
                return Ok(None);
            }
            for count in label_counts.get_counts(point_index).iter().filter(|c| c.class != MISSING)
            {
                let neighbor_votes = list[..visited_count].iter().map(|neighbor| {
                    label_counts.count_class_rows(neighbor.point_index as usize, count.class)
                });
                let class_size = count.row_count as usize;
                let vote_count = class_size - 1 + neighbor_votes.sum::<usize>();
                correct_counts.push((class_size * vote_count) as f64 / voter_count as f64);
            }
        }
        Ok(Some(compensated_sum(correct_counts) / row_count as f64))
    }
}
