//! The local intrinsic dimension of a point set.

use crate::context::ScoringContext;
use crate::error::Result;

/// The number of neighbors in each point's estimate.
const NEIGHBOR_COUNT: usize = 20;

/// Returns the median of Levina and Bickel's maximum-likelihood estimates, or `None` if most points
/// have too many tied distances for an estimate.
pub(super) fn estimate_intrinsic_dimension(context: &ScoringContext) -> Result<Option<f64>> {
    let mut inverse_dimensions =
        context.point_set.map_neighbors(NEIGHBOR_COUNT, |_, neighbors| {
            let neighbors = &neighbors[..neighbors.len().min(NEIGHBOR_COUNT)];
            if neighbors.chunk_by(|a, b| a.weight == b.weight).count() <= NEIGHBOR_COUNT / 2 {
                return f64::INFINITY;
            }
            let get_distance =
                |i: usize| context.fitted_metric.to_linear_distance(neighbors[i].weight);
            let inner_count = neighbors.len() - 1;
            let inverse_radius = get_distance(inner_count).recip();
            let ratios = (0..inner_count).map(|i| get_distance(i) * inverse_radius);
            -ratios.product::<f64>().ln() / inner_count as f64
        })?;
    let median_index = inverse_dimensions.len() / 2;
    let (_, &mut median, _) =
        inverse_dimensions.select_nth_unstable_by(median_index, f64::total_cmp);
    Ok(median.is_finite().then(|| median.recip()))
}
