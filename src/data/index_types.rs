//! The integer types that identify a row or a point.

/// The index of a row in the caller's input.
pub(crate) type RowIndex = u32;

/// The index of a point in a [`Points`](crate::distance::Points), such as that of a k-d tree.
pub(crate) type PointIndex = u32;

/// The position of a row in the order of [`argsort_rows`](super::argsort_rows), which breaks ties.
pub(crate) type Rank = u32;

/// Returns up to `sample_size` evenly spaced indices in `0..point_count`.
pub(crate) fn sample_evenly(point_count: usize, sample_size: usize) -> Vec<PointIndex> {
    let sample_size = sample_size.min(point_count);
    (0..sample_size)
        .map(|i| ((2 * i + 1) * point_count / (2 * sample_size)) as PointIndex)
        .collect()
}
