//! The interface of an index.

use crate::context::{Computation, ScoringContext};
use crate::error::{Result, Score};

/// The scoring methods of an index. [`Computation`] describes its requirements to the planner.
pub(crate) trait Scorer: Computation {
    /// Returns whether the index can reuse other indices' cached results, but produces none that
    /// they can reuse.
    fn should_run_last(&self) -> bool {
        false
    }

    /// Computes the index. `context` has at least one row and, unless the index scores noise, at
    /// least two classes.
    fn compute_score(&self, context: &ScoringContext) -> Result<Score>;
}
