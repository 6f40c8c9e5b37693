//! Limits on input size, run time and memory, which are checked before a computation starts.

use crate::error::{Error, Result, validate_option};

/// An upper bound on a count, with the advice that its error message gives.
pub(crate) struct Limit {
    quantity: &'static str,
    maximum: u128,
    advice: &'static str,
}

const ID_AS_LABEL_ADVICE: &str =
    "check that the label is not an ID column, or filter to the classes of interest";

/// The limit on rows. Row indices have 32 bits, and the largest values are sentinels.
pub(crate) const ROWS: Limit = Limit {
    quantity: "rows",
    maximum: 2_000_000_000,
    advice: "score in groups, or sample the rows",
};

/// The limit on features. Each takes a few words of memory, even if it is 0 in every row.
pub(crate) const FEATURES: Limit = Limit {
    quantity: "features",
    maximum: 1 << 25,
    advice: "drop the columns of a sparse matrix that are all zeros",
};

/// The limit on class pairs that a table or a median stores, which allows 10,000 classes.
pub(crate) const STORED_PAIRS: Limit =
    Limit { quantity: "pairs of classes", maximum: 50_000_000, advice: ID_AS_LABEL_ADVICE };

/// The limit on pairs of singleton classes in a table, which allows 2,000 singletons. A label with
/// more is probably an ID column.
pub(crate) const SINGLETON_PAIRS: Limit = Limit {
    quantity: "pairs of single-row classes",
    maximum: 2_000_000,
    advice: ID_AS_LABEL_ADVICE,
};

/// The limit on class pairs that DCSI and Davies–Bouldin visit, which allows 100,000 classes.
pub(crate) const VISITED_PAIRS: Limit =
    Limit { quantity: "pairs of classes", maximum: 5_000_000_000, advice: ID_AS_LABEL_ADVICE };

impl Limit {
    /// Returns [`Error::LimitExceeded`] if `count` exceeds this limit.
    pub(crate) fn check_count(&self, count: u128) -> Result<()> {
        if count <= self.maximum {
            return Ok(());
        }
        Err(Error::LimitExceeded {
            quantity: self.quantity,
            found: count,
            limit: self.maximum,
            advice: self.advice,
        })
    }
}

/// Returns the number of unordered pairs of `item_count` items.
pub(crate) fn count_pairs(item_count: usize) -> u128 {
    item_count as u128 * item_count.saturating_sub(1) as u128 / 2
}

/// The assumed clock rate of one core, which converts cost estimates from CPU cycles to seconds.
pub(crate) const CYCLES_PER_SECOND: f64 = 3e9;

/// The environment variable that overrides the time limit. It is read by each call that is
/// estimated to take at least a second.
const MAX_HOURS_VARIABLE: &str = "POLARS_CVI_MAX_HOURS";

/// Returns [`Error::TimeLimitExceeded`] if `cost` CPU cycles would occupy the current thread pool
/// for longer than the time limit, by default two hours. `computation` names the most expensive
/// part.
pub(crate) fn check_time(computation: &'static str, cost: f64) -> Result<()> {
    let seconds = cost / CYCLES_PER_SECOND / rayon::current_num_threads() as f64;
    if seconds < 1.0 {
        return Ok(());
    }
    let limit = match std::env::var(MAX_HOURS_VARIABLE) {
        Err(_) => 2.0,
        Ok(text) => {
            let hours = text.trim().parse().unwrap_or(f64::NAN);
            validate_option(hours > 0.0, MAX_HOURS_VARIABLE, "a number above 0, or inf", text)?;
            hours
        }
    };
    let hours = seconds / 3600.0;
    if hours <= limit {
        Ok(())
    } else {
        Err(Error::TimeLimitExceeded { computation, hours, limit })
    }
}

/// The cost, about three seconds of one core, above which a sample is used to estimate how much of
/// a computation is pruned.
pub(crate) const MIN_COST_FOR_SAMPLING: f64 = 1e10;

/// Returns [`Error::OutOfMemory`] unless a trial allocation of `bytes` succeeds. Call it before a
/// large allocation, whose failure would abort the process.
pub fn check_allocation(bytes: usize) -> Result<()> {
    let mut buffer = Vec::<u8>::new();
    buffer.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
    std::hint::black_box(&mut buffer);
    Ok(())
}
