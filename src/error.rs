//! The error type, and the reasons why an index can be undefined.

use thiserror::Error;

/// The result of a fallible call.
pub type Result<T> = std::result::Result<T, Error>;

/// The value of an index, or the reason why it is undefined on the data.
pub type Score = std::result::Result<f64, Undefined>;

/// The reason why a call was rejected or did not finish. Row indices start at 0.
#[derive(Debug, Clone, PartialEq, Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("there is no feature to score; at least one feature column is required")]
    NoFeatures,
    #[error("column {column:?} has {found} values, but {row_count} labels require {expected}")]
    LengthMismatch { column: String, row_count: usize, expected: usize, found: usize },
    #[error("column {column:?} has NaN in row {row}; use fill_nan(None) to exclude such rows")]
    NotANumber { column: String, row: usize },
    #[error("column {column:?} has an infinite value in row {row}")]
    Infinite { column: String, row: usize },
    #[error("column {column:?} is text or categorical, but must be numeric; {advice}")]
    Categorical { column: String, advice: &'static str },
    #[error(
        "column {column:?} has {value:e} in row {row}: at this magnitude the other pairwise \
         distances underflow to 0; if it encodes a missing value, replace it with null"
    )]
    MagnitudeTooLarge { column: String, row: usize, value: f64 },
    #[error("row {row} is all zeros, so its distance is undefined for metric=\"cosine\"")]
    ZeroVector { row: usize },
    #[error("row {row} is constant, so its distance is undefined for metric=\"correlation\"")]
    ConstantRow { row: usize },
    #[error(
        "row {row} of the sparse column {column:?} is invalid: its offsets and feature indices \
         must be in range, and the indices strictly increasing"
    )]
    InvalidSparseRow { column: String, row: usize },
    #[error(
        "metric=\"haversine\" requires 2 features (latitude, longitude), but the input has \
         {feature_count}"
    )]
    HaversineFeatureCount { feature_count: usize },
    #[error(
        "metric=\"haversine\" requires the features in the order (latitude, longitude), but they \
         are ({:?}, {:?}); swap them",
        columns[0], columns[1]
    )]
    LongitudeFirst { columns: [String; 2] },
    #[error(
        "column {column:?} has {value} in row {row}, which is out of range for a {angle} in \
         radians; metric=\"haversine\" requires (latitude, longitude) in radians, so convert \
         degrees with .radians()"
    )]
    NotRadians { column: String, row: usize, value: f64, angle: &'static str },
    #[error(
        "metric=\"precomputed\" requires a square matrix, with one column for each row of the \
         frame or group, but the matrix has {row_count} rows and {column_count} columns"
    )]
    NotSquare { row_count: usize, column_count: usize },
    #[error(
        "the matrix for metric=\"precomputed\" {reason}: entry ({0}, {1}) is {2}, and entry \
         ({1}, {0}) is {3}",
        rows[0], rows[1], entries[0], entries[1]
    )]
    InvalidDistanceMatrix { reason: &'static str, rows: [usize; 2], entries: [f64; 2] },
    #[error("{option} must be {expected}, not {found}")]
    InvalidOption { option: &'static str, expected: &'static str, found: String },
    #[error("this call has {found} {quantity}, which exceeds the limit of {limit}; {advice}")]
    LimitExceeded { quantity: &'static str, found: u128, limit: u128, advice: &'static str },
    #[error(
        "the estimated run time is {hours:.1} hours, most of it in {computation}, which exceeds \
         the limit of {limit} hours; sample the rows, score in groups, or lower min_pts, k, \
         n_neighbors or eps. On high-dimensional data, exact=False makes neighbors, disco, dcsi, \
         n1, n2, n3 and silhouette much faster. To raise the limit, set the environment variable \
         POLARS_CVI_MAX_HOURS to a larger number, or to inf"
    )]
    TimeLimitExceeded { computation: &'static str, hours: f64, limit: f64 },
    #[error(
        "out of memory: could not allocate {} MB; score fewer rows or features at a time",
        bytes.div_ceil(1_000_000)
    )]
    OutOfMemory { bytes: usize },
    #[error("could not start worker threads: {0}")]
    Threads(String),
    #[error("interrupted")]
    Interrupted,
}

/// The reason why an index is undefined on valid data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Undefined {
    #[error("there are no rows")]
    NoRows,
    #[error("there are fewer than two classes, excluding noise")]
    TooFewClasses,
    #[error("fewer than two classes have more than one row")]
    TooFewLargeClasses,
    #[error("every class has only one row")]
    OnlySingletons,
    #[error("a class has no core point; increase eps or decrease min_pts")]
    NoCoreRow,
    #[error("all rows are equal")]
    AllRowsEqual,
    #[error("the dispersion is 0, because every row equals the rows that it is compared with")]
    ZeroDispersion,
    #[error("fewer than two clusters have a local density peak")]
    TooFewPeaks,
}

/// Returns [`Error::InvalidOption`] for the `value` of `option` unless `is_valid`. `expected`
/// completes the message "`option` must be ...".
pub(crate) fn validate_option(
    is_valid: bool,
    option: &'static str,
    expected: &'static str,
    value: impl ToString,
) -> Result<()> {
    if is_valid {
        return Ok(());
    }
    Err(Error::InvalidOption { option, expected, found: value.to_string() })
}

/// Returns [`Error::InvalidOption`] if the `value` of `option` is 0.
pub(crate) fn validate_positive(option: &'static str, value: usize) -> Result<()> {
    validate_option(value >= 1, option, "at least 1", value)
}
