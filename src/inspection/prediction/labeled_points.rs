//! The unique points of the labeled and the unlabeled rows, in one k-d tree.

use crate::context::{PointLabelCounts, PointSet};
use crate::data::{MISSING, PointIndex, RowIndex};
use crate::error::Result;
use crate::math::safe_divide;
use crate::neighbors::UniquePoints;

pub(super) struct LabeledPoints<'r, 'a> {
    pub point_set: &'r PointSet<'a>,
    pub labels: &'r [u32],
    pub labeled_rows: &'r [RowIndex],
    /// The rows of each unique point are either all labeled or all unlabeled.
    pub unique_points: UniquePoints<'a>,
    pub label_counts: PointLabelCounts,
    pub unlabeled_points: Vec<PointIndex>,
    /// The number of neighbors, which is less than the number of labeled rows.
    pub k: usize,
}

impl<'r, 'a> LabeledPoints<'r, 'a> {
    /// `labeled_rows` are the rows of `point_set` that have a label, and must not be empty.
    pub fn new(
        point_set: &'r PointSet<'a>,
        labels: &'r [u32],
        labeled_rows: &'r [RowIndex],
        k: usize,
    ) -> Result<Self> {
        let is_unlabeled = |row: RowIndex| labels[row as usize] == MISSING;
        let unique_points = point_set.build_unique_points(|row| is_unlabeled(row).into())?;
        let label_counts = PointLabelCounts::new(&unique_points, labels);
        let unlabeled_points = (0..unique_points.len() as PointIndex)
            .filter(|&i| label_counts.count_class_rows(i as usize, MISSING) > 0)
            .collect();
        let k = k.min(labeled_rows.len() - 1);
        Ok(Self {
            point_set,
            labels,
            labeled_rows,
            unique_points,
            label_counts,
            unlabeled_points,
            k,
        })
    }

    pub fn count_labeled_points(&self) -> usize {
        self.unique_points.len() - self.unlabeled_points.len()
    }

    /// Returns the lowest label among the rows of a point, which is [`MISSING`] if they have none.
    pub fn get_first_label(&self, point_index: usize) -> u32 {
        self.label_counts.get_counts(point_index)[0].class
    }

    pub fn is_labeled(&self, point_index: usize) -> bool {
        self.get_first_label(point_index) != MISSING
    }

    pub fn to_linear_distance(&self, reduced_distance: f64) -> f64 {
        self.point_set.fitted_metric.to_linear_distance(reduced_distance)
    }

    /// Returns the mean of the first `k` of the ascending `reduced_distances`, as linear distances.
    /// It is infinite if there are fewer.
    pub fn compute_mean_distance(&self, reduced_distances: impl Iterator<Item = f64>) -> f64 {
        let padded_distances = reduced_distances.chain(std::iter::once(f64::INFINITY));
        let distances =
            padded_distances.take(self.k).map(|reduced| self.to_linear_distance(reduced));
        safe_divide(distances.sum(), self.k as f64)
    }
}
