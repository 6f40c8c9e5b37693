//! Validated features and labels, grouped by class.

use std::borrow::Cow;
use std::sync::Arc;

use super::row_set::RowSet;
use crate::data::{Column, Features, LabelEncoder, MISSING, NOISE, RowIndex};
use crate::error::Result;
use crate::runtime::{self, limits, parallel};

/// Labeled rows, validated for scoring.
///
/// The indices of one call share their k-d trees and neighbor lists. Those are not cached between
/// calls.
pub struct Dataset<'a> {
    pub(crate) features: Arc<Features<'a>>,
    pub(crate) labels: Cow<'a, [u32]>,
    /// The rows whose label is not [`MISSING`].
    pub(crate) scored: Arc<RowSet<'a>>,
    /// The scored rows whose label is not [`NOISE`].
    pub(crate) non_noise: Arc<RowSet<'a>>,
    /// The classes, sorted by code.
    pub(crate) classes: Vec<Class<'a>>,
    pub(crate) encoder: LabelEncoder,
}

#[derive(Clone)]
pub(crate) struct Class<'a> {
    pub code: u32,
    pub row_set: Arc<RowSet<'a>>,
}

impl Class<'_> {
    pub fn len(&self) -> usize {
        self.row_set.len()
    }
}

impl<'a> Dataset<'a> {
    /// Validates `columns` and `labels`, which are borrowed and not copied.
    ///
    /// Each row's label is [`NOISE`], [`MISSING`], or any smaller number, which is its class code.
    ///
    /// # Errors
    ///
    /// Fails if there is no feature, a column's length does not match that of `labels`, or a row
    /// that is not [`MISSING`] contains NaN or infinity.
    pub fn new(columns: &'a [Column<'a>], labels: &'a [u32]) -> Result<Self> {
        runtime::run(|| {
            limits::ROWS.check_count(labels.len() as u128)?;
            runtime::check_allocation(3 * size_of_val(labels))?;
            let mut rows = Vec::with_capacity(labels.len());
            rows.extend(
                (0..).zip(labels).filter(|&(_, &label)| label != MISSING).map(|(row, _)| row),
            );
            let scored = RowSet::new(rows);
            let (features, (non_noise, (classes, encoder))) = parallel::join(
                || Features::new(columns, labels.len(), &scored.rows),
                || (select_non_noise_rows(labels, &scored), group_by_class(labels, &scored.rows)),
            );
            let (features, labels) = (Arc::new(features?), labels.into());
            Ok(Self { features, labels, scored, non_noise, classes, encoder })
        })
    }

    /// Returns whether there is no row to score: every label is [`MISSING`], or there are no rows.
    pub fn is_empty(&self) -> bool {
        self.scored.rows.is_empty()
    }

    /// Returns the same rows under `labels`. The scored and non-noise point sets are shared with
    /// `self` if their rows are unchanged.
    pub(crate) fn with_labels(&self, labels: Cow<'a, [u32]>) -> Self {
        let mut non_noise = select_non_noise_rows(&labels, &self.scored);
        if non_noise.rows == self.non_noise.rows {
            non_noise = self.non_noise.clone();
        }
        let (classes, encoder) = group_by_class(&labels, &self.scored.rows);
        let features = self.features.clone();
        let scored = self.scored.clone();
        Self { features, labels, scored, non_noise, classes, encoder }
    }

    /// Returns the same features under `labels`, which may mark more rows as [`MISSING`].
    pub(crate) fn with_row_subset(&self, labels: Cow<'a, [u32]>) -> Self {
        let rows = self.scored.rows.iter().copied().filter(|&row| labels[row as usize] != MISSING);
        let mut scored = RowSet::new(rows.collect());
        if scored.len() == self.scored.len() {
            scored = self.scored.clone();
        }
        let non_noise = select_non_noise_rows(&labels, &scored);
        let (classes, encoder) = group_by_class(&labels, &scored.rows);
        Self { features: self.features.clone(), labels, scored, non_noise, classes, encoder }
    }

    /// Returns a data set of only the rows of `classes`. It shares each class's point sets.
    pub(crate) fn select_classes(&self, classes: Vec<Class<'a>>) -> Self {
        let mut rows: Vec<RowIndex> =
            classes.iter().flat_map(|class| &*class.row_set.rows).copied().collect();
        // The stable sort merges the classes' ascending runs.
        rows.sort();
        let scored = RowSet::new(rows);
        let encoder = LabelEncoder::new(classes.iter().map(|class| class.code));
        let features = self.features.clone();
        let labels = self.labels.clone();
        Self { features, labels, non_noise: scored.clone(), scored, classes, encoder }
    }

    /// Returns the index in `classes` of the class of `row`, or [`NOISE`].
    #[inline]
    pub(crate) fn get_class_index(&self, row: RowIndex) -> u32 {
        self.encoder.encode_label(self.labels[row as usize])
    }

    /// Returns the number of classes that have more than one row.
    pub(crate) fn count_non_singletons(&self) -> usize {
        self.classes.iter().filter(|class| class.len() > 1).count()
    }

    /// Returns the sum of `term(row_count)` over the classes.
    pub(crate) fn sum_over_class_sizes(&self, term: impl Fn(usize) -> f64) -> f64 {
        self.classes.iter().map(|class| term(class.len())).sum()
    }

    /// Returns every pair of class indices in lexicographic order. Fails if a table of
    /// `bytes_per_pair` per pair would exceed the limits or the available memory.
    pub(crate) fn list_class_pairs(&self, bytes_per_pair: usize) -> Result<Vec<[usize; 2]>> {
        let class_count = self.classes.len();
        let pair_count = limits::count_pairs(self.classes.len());
        limits::STORED_PAIRS.check_count(pair_count)?;
        limits::SINGLETON_PAIRS
            .check_count(limits::count_pairs(class_count - self.count_non_singletons()))?;
        runtime::check_allocation(
            pair_count as usize * (2 * bytes_per_pair + size_of::<[usize; 2]>()),
        )?;
        Ok((0..class_count).flat_map(|a| (a + 1..class_count).map(move |b| [a, b])).collect())
    }

    /// Returns one entry per input row: its value from `values`, or `None` if it has none.
    pub(crate) fn scatter_to_rows<T>(
        &self,
        values: impl IntoIterator<Item = (RowIndex, T)>,
    ) -> Vec<Option<T>> {
        let mut row_values: Vec<Option<T>> = Vec::from_fn(self.labels.len(), |_| None);
        values.into_iter().for_each(|(row, value)| row_values[row as usize] = Some(value));
        row_values
    }
}

fn select_non_noise_rows<'a>(labels: &[u32], scored: &Arc<RowSet<'a>>) -> Arc<RowSet<'a>> {
    if !labels.contains(&NOISE) {
        return scored.clone();
    }
    RowSet::new(scored.rows.iter().copied().filter(|&row| labels[row as usize] != NOISE).collect())
}

fn group_by_class<'a>(labels: &[u32], rows: &[RowIndex]) -> (Vec<Class<'a>>, LabelEncoder) {
    let encoder = LabelEncoder::new(labels.iter().copied());
    let mut class_rows = vec![Vec::new(); encoder.codes.len()];
    for &row in rows.iter().filter(|&&row| labels[row as usize] != NOISE) {
        class_rows[encoder.encode_label(labels[row as usize]) as usize].push(row);
    }
    let build_class = |(&code, rows)| Class { code, row_set: RowSet::new(rows) };
    (encoder.codes.iter().zip(class_rows).map(build_class).collect(), encoder)
}
