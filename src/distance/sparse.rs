//! Distances between sparse rows, by an inverted index.
//!
//! The reduced distance between two rows with no common nonzero feature is the sum of their norms,
//! where a row's norm is its reduced distance from the origin. The inverted index visits only the
//! common features and subtracts their overlap. That subtraction suffers from cancellation for
//! nearby rows, so their distances are recomputed directly.

use std::range::Range;
use std::sync::Arc;

use super::fitted_metric::FittedMetric;
use super::metric::Metric;
use super::norm::Norm;
use super::source::DistanceSource;
use crate::data::{Features, RowIndex};
use crate::error::Result;
use crate::runtime::{self, parallel, sort, vectorized};

/// A distance below this fraction of the sum of the two norms is recomputed directly.
const MIN_RELATIVE_DISTANCE: f64 = 1.0 / 128.0;

/// The `(feature_index, value)` pairs of a row's nonzero features, in ascending order of index.
pub(crate) type SparseVector = Vec<(u32, f64)>;

/// The contribution of one feature's difference to a distance.
enum SparseTerm {
    /// The term of the fitted metric's norm.
    Norm(Norm),
    /// 1 for any nonzero difference, as in the Hamming distance.
    Unequal,
    /// 1 for any difference between binary values. The sum is divided by the number of features
    /// that are nonzero in either row.
    Jaccard,
}

/// A row after scaling or normalization, with its norm.
struct PreparedRow {
    entries: SparseVector,
    norm: f64,
    /// For the correlation metric, the signed length of the projection of `entries` on the constant
    /// vector. The mean is not subtracted from `entries`, which keeps them sparse.
    mean: f64,
}

type PrepareRow<'a> = dyn Fn(RowIndex, &SparseTerm) -> PreparedRow + Send + Sync + 'a;

/// An inverted index over a list of sparse points.
pub(crate) struct SparseSource<'a> {
    term: SparseTerm,
    prepare: Box<PrepareRow<'a>>,
    /// The entries of each point. `norms` and `means` are also indexed by point.
    entries: Vec<SparseVector>,
    norms: Vec<f64>,
    means: Vec<f64>,
    /// The indices of the features that occur, in ascending order.
    features: Vec<u32>,
    /// The offset of each feature's posting list, followed by the total length.
    starts: Vec<usize>,
    /// The posting lists, concatenated: the points that have each feature, in ascending order.
    point_indices: Vec<u32>,
    /// The value of each posting.
    values: Vec<f64>,
}

impl<'a> SparseSource<'a> {
    pub fn from_features(
        features: Arc<Features<'a>>,
        fitted_metric: Arc<FittedMetric>,
        rows: &[RowIndex],
    ) -> Result<Self> {
        let metric = fitted_metric.kind;
        let mut nonzero_count = 0;
        rows.iter().for_each(|&row| features.for_each_nonzero(row, |_, _| nonzero_count += 1));
        runtime::check_allocation(48 * nonzero_count)?;
        let term = match metric {
            Metric::Hamming => SparseTerm::Unequal,
            Metric::Jaccard => SparseTerm::Jaccard,
            _ => SparseTerm::Norm(fitted_metric.norm.clone()),
        };
        let source = Self::build_inverted_index(term, rows, move |row, term| {
            prepare_row(&features, &fitted_metric, term, row)
        });
        match source.entries.iter().position(|entries| metric.is_angular() && entries.is_empty()) {
            Some(point_index) => Err(metric.build_zero_norm_error(rows[point_index])),
            None => Ok(source),
        }
    }

    /// Indexes `vectors` under the Euclidean metric. Their row indices are their positions in
    /// `vectors`.
    pub fn from_euclidean_vectors(vectors: Arc<Vec<SparseVector>>) -> Self {
        let rows: Vec<RowIndex> = (0..vectors.len() as RowIndex).collect();
        Self::build_inverted_index(SparseTerm::Norm(Norm::SquaredL2), &rows, move |row, term| {
            term.prepare_vector(vectors[row as usize].clone())
        })
    }

    /// Writes the reduced distances from the vector `entries` to every point into `out`.
    pub fn compute_distances(&self, entries: SparseVector, out: &mut [f64]) {
        self.fill_row(self.term.prepare_vector(entries), out);
    }

    fn build_inverted_index(
        term: SparseTerm,
        rows: &[RowIndex],
        prepare: impl Fn(RowIndex, &SparseTerm) -> PreparedRow + Send + Sync + 'a,
    ) -> Self {
        let prepared =
            parallel::collect(rows.len(), 256, |point_index| prepare(rows[point_index], &term));
        let mut postings: Vec<(u32, u32, f64)> =
            Vec::with_capacity(prepared.iter().map(|row| row.entries.len()).sum());
        for (point_index, row) in (0..).zip(&prepared) {
            postings.extend(
                row.entries
                    .iter()
                    .map(|&(feature_index, value)| (feature_index, point_index, value)),
            );
        }
        sort::by_key(&mut postings, |&(feature_index, point_index, _)| {
            u64::from(feature_index) << 32 | u64::from(point_index)
        });
        let (mut features, mut starts) = (Vec::new(), vec![0]);
        for posting_list in postings.chunk_by(|a, b| a.0 == b.0) {
            features.push(posting_list[0].0);
            starts.push(starts[starts.len() - 1] + posting_list.len());
        }
        let (point_indices, values) =
            postings.into_iter().map(|(_, point_index, value)| (point_index, value)).unzip();
        let (norms, means) = prepared.iter().map(|row| (row.norm, row.mean)).unzip();
        let entries = prepared.into_iter().map(|row| row.entries).collect();
        Self {
            term,
            prepare: Box::new(prepare),
            entries,
            norms,
            means,
            features,
            starts,
            point_indices,
            values,
        }
    }

    /// Writes the reduced distances from a prepared row to every point into `out`.
    fn fill_row(&self, PreparedRow { entries, norm, mean }: PreparedRow, out: &mut [f64]) {
        out.fill(0.0);
        match &self.term {
            SparseTerm::Norm(Norm::SquaredL2) | SparseTerm::Jaccard => {
                self.add_shared_terms(&entries, out, |_, a, b| 2.0 * a * b)
            }
            term => self.add_shared_terms(&entries, out, |feature_index, a, b| {
                term.compute_term(feature_index, a) + term.compute_term(feature_index, b)
                    - term.compute_term(feature_index, a - b)
            }),
        }
        let is_jaccard = matches!(self.term, SparseTerm::Jaccard);
        let has_near_pair = vectorized!(_ => {
            let mut has_near_pair = false;
            let targets = out.iter_mut().zip(&self.norms).zip(&self.means);
            for ((out, other_norm), other_mean) in targets {
                let (norm_sum, overlap) = (norm + other_norm, *out);
                *out = norm_sum - (overlap - 2.0 * (mean * other_mean));
                if is_jaccard {
                    *out /= (norm_sum - overlap / 2.0).max(1.0);
                }
                has_near_pair |= *out < MIN_RELATIVE_DISTANCE * norm_sum;
            }
            has_near_pair
        });
        // Hamming and Jaccard terms are integers, so their sums have no cancellation error.
        if has_near_pair && matches!(self.term, SparseTerm::Norm(_)) {
            for (point_index, out) in out.iter_mut().enumerate() {
                if *out < MIN_RELATIVE_DISTANCE * (norm + self.norms[point_index]) {
                    let direct_sum = self.term.sum_terms(&entries, &self.entries[point_index]);
                    *out = (direct_sum - (mean - self.means[point_index]).powi(2)).max(0.0);
                }
            }
        }
    }

    /// Adds `compute_overlap(feature_index, value, other_value)` to `sums` for each feature of
    /// `entries` and each point that has it.
    #[inline(always)]
    fn add_shared_terms(
        &self,
        entries: &SparseVector,
        sums: &mut [f64],
        compute_overlap: impl Fn(u32, f64, f64) -> f64,
    ) {
        for &(feature_index, value) in entries {
            let Ok(list_index) = self.features.binary_search(&feature_index) else { continue };
            let postings =
                Range { start: self.starts[list_index], end: self.starts[list_index + 1] };
            for (&point_index, &other_value) in
                self.point_indices[postings].iter().zip(&self.values[postings])
            {
                sums[point_index as usize] += compute_overlap(feature_index, value, other_value);
            }
        }
    }
}

impl DistanceSource for SparseSource<'_> {
    fn fill_distances(&self, rows: &[RowIndex], _: bool, out: &mut [&mut [f64]]) {
        for (&row, out) in rows.iter().zip(out) {
            self.fill_row((self.prepare)(row, &self.term), out);
        }
    }
}

impl SparseTerm {
    #[inline(always)]
    fn compute_term(&self, feature_index: u32, difference: f64) -> f64 {
        match self {
            Self::Norm(norm) => norm.compute_term(feature_index as usize, difference),
            Self::Unequal | Self::Jaccard => f64::from(difference != 0.0),
        }
    }

    fn prepare_vector(&self, entries: SparseVector) -> PreparedRow {
        PreparedRow { norm: self.sum_terms(&entries, &[]), entries, mean: 0.0 }
    }

    /// Returns the sum of the terms of `a - b`, in feature order.
    fn sum_terms(&self, mut a: &[(u32, f64)], mut b: &[(u32, f64)]) -> f64 {
        let mut sum = 0.0;
        while let Some(feature_index) =
            a.first().into_iter().chain(b.first()).map(|entry| entry.0).min()
        {
            let pop_value = |entries: &mut &[(u32, f64)]| match **entries {
                [(first_index, value), ref rest @ ..] if first_index == feature_index => {
                    *entries = rest;
                    value
                }
                _ => 0.0,
            };
            sum += self.compute_term(feature_index, pop_value(&mut a) - pop_value(&mut b));
        }
        sum
    }
}

/// Returns the coordinates of `row`, for the Euclidean, squared Euclidean or cosine metric.
pub(crate) fn to_sparse_vector(
    features: &Features,
    fitted_metric: &FittedMetric,
    row: RowIndex,
) -> Result<SparseVector> {
    let PreparedRow { entries, .. } =
        prepare_row(features, fitted_metric, &SparseTerm::Norm(Norm::SquaredL2), row);
    match entries.is_empty() && fitted_metric.kind == Metric::Cosine {
        true => Err(fitted_metric.kind.build_zero_norm_error(row)),
        false => Ok(entries),
    }
}

fn prepare_row(
    features: &Features,
    fitted_metric: &FittedMetric,
    term: &SparseTerm,
    row: RowIndex,
) -> PreparedRow {
    let mut entries = SparseVector::new();
    features.for_each_nonzero(row, |feature_index, value| {
        let value = if fitted_metric.kind == Metric::Jaccard {
            1.0
        } else {
            value * fitted_metric.scales[feature_index]
        };
        entries.push((feature_index as u32, value));
    });
    match fitted_metric.kind {
        Metric::Cosine => normalize_sparse_row(entries, None),
        Metric::Correlation => normalize_sparse_row(entries, Some(features.feature_count())),
        _ => term.prepare_vector(entries),
    }
}

/// Scales `entries` to unit length. Given a `feature_count`, it scales them so that the row has
/// unit length after centering. The result has no entries if that is impossible.
fn normalize_sparse_row(mut entries: SparseVector, feature_count: Option<usize>) -> PreparedRow {
    if feature_count == Some(entries.len()) {
        // The mean of a row without zeros can be far larger than its spread, so shift it first.
        let first_value = entries[0].1;
        entries.iter_mut().for_each(|entry| entry.1 = entry.1 / 2.0 - first_value / 2.0);
        entries.retain(|entry| entry.1 != 0.0);
    }
    let max_magnitude =
        entries.iter().fold(0.0, |max_magnitude, entry| entry.1.abs().max(max_magnitude));
    entries.iter_mut().for_each(|entry| entry.1 /= max_magnitude);
    let mean = feature_count.map_or(0.0, |feature_count| {
        entries.iter().map(|entry| entry.1).sum::<f64>() / (feature_count as f64).sqrt()
    });
    let norm = (entries.iter().map(|entry| entry.1 * entry.1).sum::<f64>() - mean * mean).sqrt();
    entries.iter_mut().for_each(|entry| entry.1 /= norm);
    PreparedRow { entries, norm: 1.0, mean: mean / norm }
}
