//! Per-row neighborhood statistics: nearest neighbors, duplicates with conflicting labels, and
//! connected components of the within-class k-NN graph.

use super::diagnose::Diagnose;
use super::intrinsic_dimension::estimate_intrinsic_dimension;
use crate::context::{
    CacheKey, Computation, ComputationSpec, NoisePolicy, PointSet, ScoringContext,
    get_label_counts, map_votes,
};
use crate::data::{InverseIndex, NOISE, RowIndex};
use crate::distance::Metric;
use crate::error::Result;
use crate::mst::UnionFind;
use crate::neighbors::{KnnQuery, Neighbor, UniquePoints};

/// The maximum ratio of a near-duplicate's distance to that of the `k`-th nearest unique point.
const MAX_NEAR_DUPLICATE_RATIO: f64 = 1.0 / 3.0;

/// The probability that uniformly distributed data has any near-duplicate by chance.
const FALSE_ALARM_RATE: f64 = 0.01;

/// The neighborhood of one row. Noise rows are never neighbors of a non-noise row; they only count
/// in `noise_fraction` and `majority_class`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Neighborhood {
    /// The first row of its connected component, in the graph that connects each unique point to
    /// its `k` nearest neighbors of the same class. Noise counts as one class here.
    pub component: u32,
    /// The nearest other rows. The choice among equidistant rows is unspecified.
    pub nearest: [Option<u32>; 3],
    /// The first of the rows that equal this one, if their labels are not all the same.
    pub first_conflicting_row: Option<u32>,
    /// A row of another class that is not equal to this one, but is far nearer than expected by
    /// chance.
    pub near_duplicate: Option<u32>,
    /// For a noise row, the fraction of its `k` nearest neighbors that are also noise.
    pub noise_fraction: Option<f64>,
    /// For a noise row, the class that contains more than half of those neighbors.
    pub majority_class: Option<u32>,
}

/// The plan step for the neighborhoods of either the non-noise or the noise rows.
pub(super) struct NeighborhoodComputation<'o>(pub &'o Diagnose);

impl NeighborhoodComputation<'_> {
    pub fn to_spec(&self, noise_policy: NoisePolicy) -> ComputationSpec<'_> {
        ComputationSpec { name: "audit", noise_policy, computation: self }
    }
}

impl Computation for NeighborhoodComputation<'_> {
    fn metric(&self) -> Metric {
        self.0.metric
    }

    fn is_exact(&self) -> bool {
        self.0.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Knn(self.0.k)]
    }

    /// Returns half the cost of searching each class, because the two steps together search each
    /// class once.
    fn estimate_cost(
        &self,
        ScoringContext { data, point_set, .. }: &ScoringContext,
    ) -> Result<f64> {
        Ok(data.sum_over_class_sizes(|row_count| point_set.cost.estimate_knn(row_count, self.0.k))
            / 2.0)
    }
}

/// Returns the neighborhood of each input row, or `None` if it has no class.
pub(super) fn describe_class_neighborhoods(
    context: &ScoringContext,
    k: usize,
) -> Result<Vec<Option<Neighborhood>>> {
    let components =
        context.map_classes(|_, point_set| find_components(point_set, k))?.into_iter().flatten();
    let init_neighborhood =
        |(row, component)| (row, Neighborhood { component, ..Neighborhood::default() });
    let mut neighborhoods = context.data.scatter_to_rows(components.map(init_neighborhood));
    if context.point_set.len() < 2 {
        return Ok(neighborhoods);
    }
    let unique_points = context.point_set.get_unique_points()?;
    let label_counts = get_label_counts(context)?;
    // The volume of a ball grows with its radius to this power.
    let intrinsic_dimension = estimate_intrinsic_dimension(context)?.unwrap_or(1.0);
    let max_ratio = (FALSE_ALARM_RATE / (k as f64 * unique_points.len() as f64))
        .powf(intrinsic_dimension.recip())
        .min(MAX_NEAR_DUPLICATE_RATIO);
    let point_results = context.point_set.map_neighbors(k, |point_index, neighbors| {
        let mut other_rows = neighbors
            .iter()
            .flat_map(|neighbor| get_point_rows(&unique_points, neighbor.point_index as usize));
        let nearest: [Option<RowIndex>; 4] = {
            let mut own_rows = get_point_rows(&unique_points, point_index).iter();
            [(); 4].map(|()| own_rows.next().or_else(|| other_rows.next()).copied())
        };
        (nearest, find_near_duplicate(context, &neighbors[..k.min(neighbors.len())], max_ratio))
    })?;
    for (point_index, (nearest, near_point)) in point_results.into_iter().enumerate() {
        let own_rows = get_point_rows(&unique_points, point_index);
        let get_label = |row: RowIndex| context.data.labels[row as usize];
        let near_rows =
            near_point.map_or_default(|point_index| get_point_rows(&unique_points, point_index));
        // The first row and this one differ in label, so one of them differs from any given label.
        let second_label_row =
            near_rows.iter().find(|&&row| get_label(row) != get_label(near_rows[0]));
        for &row in own_rows {
            let neighborhood =
                neighborhoods[row as usize].as_mut().expect("every row is in a component");
            let mut other_rows = nearest.into_iter().flatten().filter(|&other| other != row);
            neighborhood.nearest = [(); 3].map(|()| other_rows.next());
            neighborhood.first_conflicting_row =
                (label_counts.get_counts(point_index).len() > 1).then_some(own_rows[0]);
            let mut candidates = near_rows.first().into_iter().chain(second_label_row).copied();
            neighborhood.near_duplicate =
                candidates.find(|&other| get_label(other) != get_label(row));
        }
    }
    Ok(neighborhoods)
}

fn get_point_rows<'s>(unique_points: &'s UniquePoints, point_index: usize) -> &'s [RowIndex] {
    &unique_points.rows()[unique_points.row_range(point_index)]
}

/// Returns the first point of `neighbors`, if it is not tied with the second and its distance is
/// less than `max_ratio` times that of the last.
fn find_near_duplicate(
    context: &ScoringContext,
    neighbors: &[Neighbor],
    max_ratio: f64,
) -> Option<usize> {
    let ([first, second, ..], Some(last)) = (neighbors, neighbors.last()) else { return None };
    let get_distance =
        |neighbor: &Neighbor| context.fitted_metric.to_linear_distance(neighbor.weight);
    (first.weight < second.weight && get_distance(first) < max_ratio * get_distance(last))
        .then_some(first.point_index as usize)
}

/// Returns the neighborhood of each noise row, from k-NN votes in which noise counts as a class.
pub(super) fn describe_noise_neighborhoods(
    ScoringContext { data, fitted_metric, .. }: &ScoringContext,
    k: usize,
) -> Result<Vec<(RowIndex, Neighborhood)>> {
    const NOISE_AS_CLASS: u32 = NOISE - 1;
    if data.non_noise.len() == data.scored.len() {
        return Ok(Vec::new());
    }
    let recode_noise = |&code: &u32| if code == NOISE { NOISE_AS_CLASS } else { code };
    let data = data.with_labels(data.labels.iter().map(recode_noise).collect());
    let context = ScoringContext::new(
        &data,
        NoisePolicy::Include,
        fitted_metric.kind,
        fitted_metric.is_exact,
    )?;
    let noise_points =
        context.get_class_point_sets().last().expect("noise has the largest class code");
    let init_neighborhood = |(row, component)| {
        let noise_fraction = Some(1.0);
        (row, Neighborhood { component, noise_fraction, ..Neighborhood::default() })
    };
    let mut neighborhoods: Vec<_> =
        find_components(noise_points, k)?.into_iter().map(init_neighborhood).collect();
    if context.point_set.len() < 2 {
        return Ok(neighborhoods);
    }
    let row_votes = map_votes(&context, k, |votes| {
        (votes.own_class == NOISE_AS_CLASS).then(|| {
            let majority = votes.count_by_class().into_iter().find(|vote| vote.fraction > 0.5);
            let majority = majority.map(|vote| vote.class).filter(|&class| class != NOISE_AS_CLASS);
            (Some(1.0 - votes.compute_other_class_fraction()), majority)
        })
    })?;
    let row_offsets = InverseIndex::new(context.point_set.get_unique_points()?.rows(), 0..);
    for (row, neighborhood) in &mut neighborhoods {
        let (noise_fraction, majority_class) =
            row_votes[row_offsets.get_position(*row)].expect("every noise row has votes");
        neighborhood.noise_fraction = noise_fraction;
        neighborhood.majority_class = majority_class;
    }
    Ok(neighborhoods)
}

/// Returns each row of the class `point_set` with the first row of its connected component in the
/// `k`-NN graph.
fn find_components(point_set: &PointSet, k: usize) -> Result<Vec<(RowIndex, RowIndex)>> {
    let unique_points = point_set.get_unique_points()?;
    let tree = &unique_points.tree;
    let mut sets = UnionFind::new(unique_points.len());
    if unique_points.len() > 1 {
        let query = KnnQuery {
            tie_break_ranks: Some(&point_set.compute_ranks(tree, None)),
            ..KnnQuery::new(tree)
        };
        let knn = point_set.track_search(point_set.len(), k, || {
            query.build_graph(k.min(unique_points.len() - 1))
        })?;
        for point_index in 0..unique_points.len() {
            for neighbor in knn.get_neighbors(point_index) {
                sets.union(point_index as u32, neighbor.point_index);
            }
        }
    }
    let mut first_rows = vec![RowIndex::MAX; unique_points.len()];
    for (point_index, &row) in (0..).zip(tree.rows()) {
        let first_row = &mut first_rows[sets.find(point_index) as usize];
        *first_row = row.min(*first_row);
    }
    let components = (0..unique_points.len() as u32)
        .map(|point_index| first_rows[sets.find(point_index) as usize])
        .collect();
    Ok(unique_points.rows().iter().copied().zip(unique_points.expand_to_rows(components)).collect())
}
