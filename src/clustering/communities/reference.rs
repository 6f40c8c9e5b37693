//! The reference distribution of the structure test: a Gaussian copula with unimodal marginals.
//!
//! It keeps the correlations, skewness and discreteness of the features, none of which is cluster
//! structure, and has no other dependence.

use super::matrix::Matrix;
use crate::clustering::sample::Generator;
use crate::clustering::table::TableColumn;
use crate::data::to_sort_key;
use crate::runtime::parallel;

/// A Gaussian row is approximated by a sum of this many random rows with random signs.
const TERM_COUNT: usize = 64;

/// A column with fewer than one distinct value in this many rows is discrete.
const DISCRETE_DIVISOR: usize = 8;

/// The mode of a column is the middle of the shortest interval with one in this many values.
const MODE_DIVISOR: usize = 4;

pub(super) struct Copula {
    /// The normal score of each value.
    scores: Matrix,
    /// The values of each marginal distribution, in ascending order.
    marginals: Vec<TableColumn>,
}

impl Copula {
    pub fn fit(columns: &[TableColumn]) -> Self {
        let row_count = columns[0].values.len();
        let normal_scores = Vec::from_fn(row_count, |rank| {
            // Tukey's lambda distribution approximates the normal quantile function up to a factor.
            let fraction = (rank + 1) as f32 / (row_count + 1) as f32;
            fraction.powf(0.14) - (1.0 - fraction).powf(0.14)
        });
        let fit_column = |column: &TableColumn| {
            let order = argsort_values(&column.values);
            let mut scores = vec![0.0; row_count];
            let (mut start, mut distinct_count) = (0, 0);
            for ties in order.chunk_by(|&a, &b| column.values[a] == column.values[b]) {
                let total: f32 = normal_scores[start..][..ties.len()].iter().sum();
                ties.iter().for_each(|&row| scores[row] = total / ties.len() as f32);
                start += ties.len();
                distinct_count += 1;
            }
            let mut values: Vec<f64> = order.iter().map(|&row| column.values[row]).collect();
            if !column.is_categorical && distinct_count * DISCRETE_DIVISOR >= row_count {
                make_unimodal(&mut values);
            }
            (scores, TableColumn { values, ..*column })
        };
        let (column_scores, marginals): (Vec<_>, _) =
            parallel::map(columns, fit_column).into_iter().unzip();
        let mut scores = Matrix::new(row_count, columns.len());
        for row in 0..row_count {
            let entries = scores.get_row_mut(row).iter_mut().zip(&column_scores);
            entries.for_each(|(entry, column)| *entry = column[row]);
        }
        Self { scores, marginals }
    }

    /// Returns a sample with as many rows as the fitted one.
    pub fn draw_sample(&self, seed: usize) -> Vec<TableColumn> {
        let row_count = self.scores.row_count();
        let gaussian = self.scores.combine_rows(row_count, |row| {
            let mut generator = Generator::new(seed * row_count + row);
            (0..TERM_COUNT).map(move |i| (generator.draw_index(row_count), [1.0, -1.0][i % 2]))
        });
        parallel::map(self.marginals.iter().enumerate(), |(column, marginal)| {
            let keys: Vec<f64> = gaussian.iter_rows().map(|row| row[column].into()).collect();
            let mut values = vec![0.0; row_count];
            argsort_values(&keys)
                .into_iter()
                .zip(&marginal.values)
                .for_each(|(row, &value)| values[row] = value);
            TableColumn { values, ..*marginal }
        })
    }
}

fn argsort_values(values: &[f64]) -> Vec<usize> {
    let mut entries = Vec::from_iter(values.iter().map(|&value| to_sort_key(value)).zip(0_usize..));
    entries.sort_unstable_by_key(|&(key, i)| u128::from(key) << 64 | i as u128);
    entries.into_iter().map(|(_, i)| i).collect()
}

/// Replaces the `sorted` values by the quantiles of Grenander's estimate on each side of the mode.
fn make_unimodal(sorted: &mut [f64]) {
    let width = sorted.len() / MODE_DIVISOR;
    let get_length = |start: &usize| (sorted[start + width] - sorted[*start]).to_bits();
    let mode = (0..sorted.len() - width).min_by_key(get_length).unwrap_or(0) + width / 2;
    make_spacings_increase(&mut sorted[mode..]);
    sorted[..=mode].reverse();
    make_spacings_increase(&mut sorted[..=mode]);
    sorted[..=mode].reverse();
}

/// Replaces the spacings of the monotonic `values` by their isotonic regression, by pooling adjacent
/// violators. The first and last values do not change.
pub(super) fn make_spacings_increase(values: &mut [f64]) {
    let get_slope = |values: &[f64], a: usize, b: usize| (values[b] - values[a]) / (b - a) as f64;
    let mut knots = vec![0];
    for end in 1..values.len() {
        while let [.., a, b] = knots[..]
            && get_slope(values, a, b).abs() > get_slope(values, b, end).abs()
        {
            knots.pop();
        }
        knots.push(end);
    }
    for &[start, end] in knots.array_windows() {
        let slope = get_slope(values, start, end);
        (start + 1..end).for_each(|i| values[i] = values[start] + slope * (i - start) as f64);
    }
}
