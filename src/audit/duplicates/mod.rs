//! Duplicate detection. A row that repeats another is not independent evidence for its label.
//!
//! Equal rows are duplicates unless [`lattice`] finds that they are chance collisions of discrete
//! features. [`near`] finds groups of rows that are far closer together than expected by chance.
//! One row per label is retained from each group.

mod lattice;
mod near;

use crate::context::{
    CacheKey, Computation, ComputationSpec, Dataset, NoisePolicy, ScoringContext, get_label_counts,
    run_computation,
};
use crate::data::{MISSING, NOISE, PointIndex, Rank, RowIndex};
use crate::distance::Metric;
use crate::error::Result;
use crate::neighbors::{NodeAttribute, UniquePoints};

/// The number of neighbors from which the local lattice and the intrinsic dimension are estimated.
const NEIGHBOR_COUNT: usize = 20;

/// A group with more than `1 / CLASS_SIZE_DIVISOR` of the rows of its class is part of the class's
/// distribution, not a set of duplicates.
const CLASS_SIZE_DIVISOR: usize = 4;

/// The maximum size of a group of duplicates with mixed labels. A larger one is a point mass, such
/// as all customers with no purchase.
const MAX_MIXED_GROUP_SIZE: usize = 40;

/// The plan step for duplicate detection.
pub(super) struct DuplicateSearch {
    pub metric: Metric,
    pub exact: bool,
}

impl Computation for DuplicateSearch {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Knn(NEIGHBOR_COUNT), CacheKey::Mst]
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(500.0 * context.point_set.len() as f64)
    }
}

impl DuplicateSearch {
    pub fn to_spec(&self) -> ComputationSpec<'_> {
        ComputationSpec {
            name: "duplicates",
            noise_policy: NoisePolicy::Include,
            computation: self,
        }
    }
}

/// A row that is an exact or near duplicate of another, and so is not independent evidence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Duplicate {
    /// The index of the duplicate row.
    pub row: u32,
    /// The retained row with the same label that represents it. That row is not a duplicate itself.
    pub original: u32,
}

/// Returns the duplicates among the rows of `context`, sorted by row index.
pub(super) fn find_duplicates(context: &ScoringContext) -> Result<Vec<Duplicate>> {
    let mut duplicates = Vec::new();
    for_each_group(context, |rows_by_label, rows_per_record| {
        for rows in rows_by_label {
            let copies = &rows[rows.len().div_ceil(rows_per_record)..];
            duplicates.extend(copies.iter().map(|&row| Duplicate { row, original: rows[0] }));
        }
    })?;
    duplicates.sort_unstable_by_key(|duplicate| duplicate.row);
    Ok(duplicates)
}

/// Calls `visit(rows_by_label, rows_per_record)` on each group of equal or nearly equal rows that
/// contains copies. At most `rows_per_record` of its rows are copies of one record.
fn for_each_group(
    context: &ScoringContext,
    mut visit: impl FnMut(&[Vec<RowIndex>], usize),
) -> Result<()> {
    if context.point_set.len() < 2 {
        return Ok(());
    }
    let unique_points = context.point_set.get_unique_points()?;
    let repeat_count = count_table_repeats(context)?;
    let is_chance_collision = lattice::find_chance_collisions(context, repeat_count)?;
    let ranks = context.point_set.compute_ranks(&unique_points.tree, None);
    let mut is_grouped = vec![false; unique_points.len()];
    for group in near::find_groups(context, &ranks)? {
        let rows_by_label = split_by_label(context.data, &unique_points, &ranks, &group);
        if !group.iter().any(|&point_index| is_chance_collision[point_index as usize])
            && !is_point_mass(context.data, &rows_by_label)
        {
            group.iter().for_each(|&point_index| is_grouped[point_index as usize] = true);
            visit(&rows_by_label, usize::MAX);
        }
    }
    for point_index in (0..unique_points.len()).filter(|&point_index| {
        unique_points.multiplicity(point_index) > 1 && !is_grouped[point_index]
    }) {
        let rows_by_label =
            split_by_label(context.data, &unique_points, &ranks, &[point_index as PointIndex]);
        let is_independent =
            is_chance_collision[point_index] || is_point_mass(context.data, &rows_by_label);
        let rows_per_record = if is_independent { repeat_count } else { usize::MAX };
        if rows_per_record > 1 {
            visit(&rows_by_label, rows_per_record);
        }
    }
    Ok(())
}

/// Returns the number of times that the whole table is repeated: the greatest common divisor of the
/// row multiplicities. Returns 1 for few points with many repeats each, which indicate a designed
/// experiment.
fn count_table_repeats(context: &ScoringContext) -> Result<usize> {
    fn compute_gcd(a: usize, b: usize) -> usize {
        if b == 0 { a } else { compute_gcd(b, a % b) }
    }
    let point_count = context.point_set.get_unique_points()?.len();
    let label_counts = get_label_counts(context)?;
    let counts = (0..point_count).flat_map(|point_index| label_counts.get_counts(point_index));
    let divisor = counts.fold(0, |divisor, count| compute_gcd(divisor, count.row_count as usize));
    Ok(if divisor * divisor <= point_count { divisor } else { 1 })
}

/// Returns the rows of the unique points at `point_indices`, grouped by label and sorted by rank.
fn split_by_label(
    data: &Dataset,
    unique_points: &UniquePoints,
    ranks: &NodeAttribute<Rank>,
    point_indices: &[PointIndex],
) -> Vec<Vec<RowIndex>> {
    let mut entries: Vec<(u32, Rank, RowIndex)> = Vec::new();
    for point_index in point_indices.iter().map(|&point_index| point_index as usize) {
        let rows = &unique_points.rows()[unique_points.row_range(point_index)];
        entries.extend(
            rows.iter().map(|&row| (data.labels[row as usize], ranks.get(point_index), row)),
        );
    }
    entries.sort_unstable();
    entries
        .chunk_by(|a, b| a.0 == b.0)
        .map(|label_entries| label_entries.iter().map(|entry| entry.2).collect())
        .collect()
}

/// Returns whether the group `rows_by_label` is too large to consist of copies of one record.
fn is_point_mass(data: &Dataset, rows_by_label: &[Vec<RowIndex>]) -> bool {
    let get_class_size = |row: RowIndex| match data.get_class_index(row) {
        NOISE => data.scored.len(),
        class_index => data.classes[class_index as usize].len(),
    };
    let max_size = rows_by_label.iter().map(Vec::len).max().unwrap_or(0);
    let is_large_in_class = |label_rows: &Vec<RowIndex>| {
        label_rows.len() == max_size
            && CLASS_SIZE_DIVISOR * max_size > get_class_size(label_rows[0])
    };
    rows_by_label.iter().any(is_large_in_class)
        || rows_by_label.len() > 1
            && rows_by_label.iter().map(Vec::len).sum::<usize>() > MAX_MIXED_GROUP_SIZE
}

/// Runs [`find_duplicates`] as a single-step plan.
pub(crate) fn search_duplicates(
    data: &Dataset,
    metric: Metric,
    exact: bool,
) -> Result<Vec<Duplicate>> {
    run_computation(data, DuplicateSearch { metric, exact }.to_spec(), find_duplicates)
}

/// Returns, for each row that has a copy under any label, the lowest row index of its group.
pub(crate) fn group_duplicates(
    data: &Dataset,
    metric: Metric,
    exact: bool,
) -> Result<Vec<Option<RowIndex>>> {
    run_computation(data, DuplicateSearch { metric, exact }.to_spec(), |context| {
        let mut groups = vec![None; data.labels.len()];
        for_each_group(context, |rows_by_label, _| {
            let first_row = rows_by_label.iter().flatten().copied().min();
            rows_by_label.iter().flatten().for_each(|&row| groups[row as usize] = first_row);
        })?;
        Ok(groups)
    })
}

/// Returns `data` with the rows of `duplicates` excluded.
pub(crate) fn remove_duplicates<'a>(data: &Dataset<'a>, duplicates: &[Duplicate]) -> Dataset<'a> {
    let mut labels = data.labels.to_vec();
    duplicates.iter().for_each(|duplicate| labels[duplicate.row as usize] = MISSING);
    data.with_row_subset(labels.into())
}
