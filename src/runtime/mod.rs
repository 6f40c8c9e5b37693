//! The execution environment of a call: thread pool, SIMD dispatch, cancellation, progress and
//! limits.

mod cancellation;
pub(crate) mod limits;
pub(crate) mod parallel;
mod pool;
pub(crate) mod progress;
mod simd;
pub(crate) mod sort;

pub use cancellation::{check_cancelled, interrupt};
pub use limits::check_allocation;
#[cfg(feature = "plugin")]
pub(crate) use pool::run_polling;
pub use pool::{Engine, SearchAlgorithm, ThreadPool, run};
pub(crate) use pool::{forced_algorithm, scale_task_size, simd_level};
pub use progress::get_progress;
pub(crate) use simd::vectorized;
