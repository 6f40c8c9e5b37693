//! Validation of per-row inputs that are passed separately from a data set.

use crate::error::{Error, Result};

/// Returns [`Error::LengthMismatch`] unless the input called `name`, which has `found` values, has
/// one for each of `row_count` rows.
pub(super) fn validate_length(name: &str, found: usize, row_count: usize) -> Result<()> {
    if found == row_count {
        return Ok(());
    }
    Err(Error::LengthMismatch { column: name.to_owned(), row_count, expected: row_count, found })
}
