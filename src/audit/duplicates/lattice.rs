//! A test of whether equal rows are chance collisions.
//!
//! Independent rows collide if the features are discrete and most cells of their lattice are
//! occupied. The occupancy around a point is estimated as the number of nearby unique points times
//! the probability that such a point matches it in every feature. A continuous feature makes that
//! probability negligible.

use super::NEIGHBOR_COUNT;
use crate::context::ScoringContext;
use crate::data::{Features, RowIndex};
use crate::distance::Representation;
use crate::error::Result;

/// The smallest estimated occupancy at which equal rows count as independent.
const MIN_OCCUPANCY: f64 = 0.5;

/// Returns, for each unique point, whether it has more than `repeat_count` rows and chance
/// collisions explain them.
pub fn find_chance_collisions(context: &ScoringContext, repeat_count: usize) -> Result<Vec<bool>> {
    let features = &context.data.features;
    let unique_points = context.point_set.get_unique_points()?;
    if !unique_points.has_duplicates() {
        return Ok(vec![false; unique_points.len()]);
    }
    context.point_set.map_neighbors(NEIGHBOR_COUNT + 1, |point_index, neighbors| {
        if unique_points.multiplicity(point_index) <= repeat_count {
            return false;
        }
        // Points at the last distance are excluded, because which of them are listed depends on the
        // row order.
        let radius = neighbors.get(NEIGHBOR_COUNT).map_or(f64::INFINITY, |last| last.weight);
        let nearer = neighbors.iter().take_while(|neighbor| neighbor.weight < radius);
        let point_indices =
            [point_index].into_iter().chain(nearer.map(|neighbor| neighbor.point_index as usize));
        let rows: Vec<RowIndex> =
            point_indices.map(|point_index| unique_points.tree.rows()[point_index]).collect();
        match context.fitted_metric.representation {
            Representation::Sparse => {
                is_occupied(features, &rows, find_nonzero_features(features, &rows))
            }
            _ => is_occupied(features, &rows, 0..features.feature_count()),
        }
    })
}

fn find_nonzero_features(features: &Features, rows: &[RowIndex]) -> Vec<usize> {
    let mut feature_indices = Vec::new();
    rows.iter().for_each(|&row| {
        features.for_each_nonzero(row, |feature_index, _| feature_indices.push(feature_index))
    });
    feature_indices.sort_unstable();
    feature_indices.dedup();
    feature_indices
}

/// Returns whether the occupancy around `rows[0]` is at least [`MIN_OCCUPANCY`], in the features at
/// `feature_indices`.
fn is_occupied(
    features: &Features,
    rows: &[RowIndex],
    feature_indices: impl IntoIterator<Item = usize>,
) -> bool {
    let (mut occupancy, mut values) = (rows.len() as f64, Vec::new());
    feature_indices.into_iter().map(|feature_index| features.flattened[feature_index]).all(
        |feature| {
            values.clear();
            values.extend(rows.iter().map(|&row| feature.get_value(row)));
            let match_count = values[1..].iter().filter(|&&value| value == values[0]).count();
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
            let level_count = match values.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::min)
            {
                Some(min_spacing) if !feature.is_categorical() => {
                    (values[values.len() - 1] - values[0]) / min_spacing + 1.0
                }
                _ => values.len() as f64,
            };
            occupancy *= (match_count as f64 / (rows.len() - 1) as f64).max(level_count.recip());
            occupancy >= MIN_OCCUPANCY
        },
    )
}
