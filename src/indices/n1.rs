//! N1, the fraction of borderline points (Lorena et al. 2019), reported as 1 minus the complexity.

use super::scorer::Scorer;
use crate::context::{CacheKey, Computation, ScoringContext, get_label_counts};
use crate::data::PointIndex;
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::options::options;

options! {
    /// The fraction of rows that have no minimum spanning tree edge to a row of another class.
    N1 {
        /// The distance metric.
        metric: Metric = Metric::Gower,
        /// Whether the neighbor search must be exact. If `false`, high-dimensional data is faster,
        /// and the value is within 0.005 of the exact one.
        exact: bool = true,
    }
}

impl Computation for N1 {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Mst]
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(50.0 * context.point_set.len() as f64)
    }
}

impl Scorer for N1 {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let mst = context.point_set.get_mst()?;
        let label_counts = get_label_counts(context)?;
        // The lowest-ranked row of a unique point has its lowest class code, and is the endpoint of
        // all of the point's edges.
        let get_class =
            |point_index: PointIndex| label_counts.get_counts(point_index as usize)[0].class;
        let mut is_borderline = vec![false; mst.edges.len() + 1];
        let endpoints = mst.edges.iter().map(|edge| edge.endpoints);
        for [a, b] in endpoints.filter(|&[a, b]| get_class(a) != get_class(b)) {
            (is_borderline[a as usize], is_borderline[b as usize]) = (true, true);
        }
        let mut borderline_duplicate_count = 0;
        for &[point_index, parent_index] in &mst.duplicate_parents {
            let counts = label_counts.get_counts(point_index as usize).iter();
            let other_classes = counts.filter(|count| count.class != get_class(parent_index));
            let other_class_count =
                other_classes.map(|count| count.row_count as usize).sum::<usize>()
                    - usize::from(get_class(point_index) != get_class(parent_index));
            is_borderline[parent_index as usize] |= other_class_count > 0;
            borderline_duplicate_count += other_class_count;
        }
        let row_count = context.point_set.len();
        let borderline_count = is_borderline.iter().filter(|&&flag| flag).count();
        let interior_count = row_count - borderline_count - borderline_duplicate_count;
        Ok(Ok(interior_count as f64 / row_count as f64))
    }
}
