//! Brute-force reference implementations of every index, on a full distance matrix.
//!
//! They use the core's option and result types, and none of its logic. Throughout, `i` and `j` are
//! indices into the rows of a [`Frame`], and `rows` or `class` is a list of such indices.

mod classical;
mod complexity;
pub mod dbcv;
pub mod dcsi;
pub mod disco;
pub mod frame;
pub mod graph_based;
pub mod mst;
pub mod neighbors;

pub use classical::compute_silhouette_samples;
pub use disco::compute_disco_samples;
pub use frame::{Frame, Row};

use polars_cvi::Index;

/// Returns the value of `index` on `frame`, or `None` if it is undefined.
pub fn compute_score(frame: &Frame, index: &Index) -> Option<f64> {
    let non_noise = &frame.without_noise();
    match index {
        Index::Disco(options) => mean(compute_disco_samples(frame, options)),
        Index::Dbcv(options) => dbcv::compute_dbcv(frame, options),
        Index::Lccv(options) => graph_based::compute_lccv(frame, options),
        _ if non_noise.list_classes().len() < 2 => None,
        Index::MmjSc(options) => graph_based::compute_mmj_sc(non_noise, options),
        Index::Cvdd(options) => graph_based::compute_cvdd(non_noise, options),
        Index::Cdbw(options) => graph_based::compute_cdbw(non_noise, options),
        Index::Dcsi(options) => dcsi::compute_dcsi(non_noise, options),
        Index::Dunn(options) => Some(classical::compute_dunn(non_noise, options)),
        Index::CalinskiHarabasz(options) => {
            classical::compute_calinski_harabasz(non_noise, options)
        }
        Index::DaviesBouldin(options) => {
            Some(classical::compute_davies_bouldin(non_noise, options))
        }
        Index::Silhouette(options) => classical::compute_silhouette(non_noise, options),
        Index::Cvnn(options) => classical::compute_cvnn(non_noise, options),
        Index::Dsi(options) => classical::compute_dsi(non_noise, options),
        Index::N1(options) => Some(complexity::compute_n1(non_noise, options)),
        Index::N2(options) => complexity::compute_n2(non_noise, options),
        Index::N3(options) => complexity::compute_n3(non_noise, options),
        Index::Lsc(options) => Some(complexity::compute_lsc(non_noise, options)),
        Index::Density(options) => Some(complexity::compute_density(non_noise, options)),
        Index::ClsCoef(options) => complexity::compute_cls_coef(non_noise, options),
    }
}

/// Iterates over all unordered pairs of `items`, with the earlier item first.
pub fn iter_pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().flat_map(|(i, a)| items[i + 1..].iter().map(move |b| (a, b)))
}

/// Returns (`a` − `b`) / max(`a`, `b`), or 0 if they are equal.
pub fn normalized_difference(a: f64, b: f64) -> f64 {
    safe_divide(a - b, a.max(b))
}

/// Returns `numerator / denominator`, with 0 / 0 defined as 0.
pub fn safe_divide(numerator: f64, denominator: f64) -> f64 {
    if numerator == 0.0 { 0.0 } else { numerator / denominator }
}

/// Maps `score` from [−1, 1] to [0, 1] if `normalize` is set.
pub fn rescale_score(score: f64, normalize: bool) -> f64 {
    if normalize { (score + 1.0) / 2.0 } else { score }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = Vec::from_iter(values);
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub fn min(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(f64::min)
}

pub fn max(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    values.into_iter().reduce(f64::max)
}

pub fn sort_values(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}
