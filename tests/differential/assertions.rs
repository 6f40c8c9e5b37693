//! Compares two results of any type within a tolerance, by flattening them to lists of numbers.

use std::fmt::Debug;

use polars_cvi::{Comparison, DbcvCluster, DcsiPair, PairScores, Score};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

/// A result that can be compared as a table of numbers.
pub trait Tabular: Debug {
    /// Returns all values as a flat list, with `None` for a null or an undefined score.
    fn to_cells(&self) -> Vec<Option<f64>>;

    /// Returns the rows of the table. A failure prints only the first row that differs.
    fn to_rows(&self) -> Vec<&dyn Tabular>
    where
        Self: Sized,
    {
        vec![self]
    }
}

/// Fails at the first row in which `actual` differs from `expected` by more than `tolerance`, which
/// is relative for magnitudes above 1 and absolute otherwise. The message starts with `context`.
pub fn check_close(
    context: &impl Debug,
    actual: &impl Tabular,
    expected: &impl Tabular,
    tolerance: f64,
) -> TestCaseResult {
    let is_close = |cells: (&Option<f64>, &Option<f64>)| match cells {
        (Some(actual), Some(expected)) if expected.is_finite() => {
            (actual - expected).abs() <= tolerance * expected.abs().max(1.0)
        }
        (actual, expected) => actual == expected,
    };
    let (actual_rows, expected_rows) = (actual.to_rows(), expected.to_rows());
    prop_assert_eq!(actual_rows.len(), expected_rows.len(), "{:?}: row count", context);
    for (i, (actual, expected)) in actual_rows.into_iter().zip(expected_rows).enumerate() {
        let (actual_cells, expected_cells) = (actual.to_cells(), expected.to_cells());
        if actual_cells.len() != expected_cells.len()
            || !actual_cells.iter().zip(&expected_cells).all(is_close)
        {
            let message =
                format!("{context:?}, row {i}:\n  actual {actual:?}\nexpected {expected:?}");
            return Err(TestCaseError::fail(message));
        }
    }
    Ok(())
}

impl<T: Tabular> Tabular for Vec<T> {
    fn to_cells(&self) -> Vec<Option<f64>> {
        self.iter().flat_map(T::to_cells).collect()
    }

    fn to_rows(&self) -> Vec<&dyn Tabular> {
        self.iter().map(|row| row as &dyn Tabular).collect()
    }
}

impl<T: Tabular> Tabular for Option<T> {
    fn to_cells(&self) -> Vec<Option<f64>> {
        self.as_ref().map_or(vec![None], T::to_cells)
    }
}

/// Implements [`Tabular`] for each type, from a list of the fields to compare.
macro_rules! impl_tabular {
    ($($type:ty: |$value:ident| [$($field:expr),+ $(,)?];)+) => {$(
        impl Tabular for $type {
            fn to_cells(&self) -> Vec<Option<f64>> {
                let $value = self;
                [$($field.to_cells()),+].concat()
            }
        }
    )+};
}

pub(crate) use impl_tabular;

impl Tabular for f64 {
    fn to_cells(&self) -> Vec<Option<f64>> {
        vec![Some(*self)]
    }
}

impl<A: Tabular, B: Tabular> Tabular for (A, B) {
    fn to_cells(&self) -> Vec<Option<f64>> {
        [self.0.to_cells(), self.1.to_cells()].concat()
    }
}

impl<T: Tabular> Tabular for [T; 2] {
    fn to_cells(&self) -> Vec<Option<f64>> {
        self.iter().flat_map(T::to_cells).collect()
    }
}

impl_tabular! {
    bool: |value| [f64::from(*value)];
    u32: |value| [f64::from(*value)];
    usize: |value| [(*value as f64)];
    Score: |score| [score.ok()];
    PairScores: |pair| [pair.classes, pair.scores];
    Comparison: |row| [row.cluster_count, row.noise_fraction, row.largest_fraction, row.scores];
    DcsiPair: |pair| [pair.classes, pair.connectedness, pair.dcsi, pair.separation, pair.rows];
    DbcvCluster: |row| [row.class, row.size, row.validity, row.sparseness, row.separation];
}
