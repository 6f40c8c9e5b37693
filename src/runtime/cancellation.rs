//! Cooperative cancellation of the running calls.

use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::error::Error;

static RUNNING_CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Runs `task`, which must not unwind, and counts it as a running call. A call that starts while no
/// other is running clears the interrupt flag.
pub(super) fn run_cancellable<T>(task: impl FnOnce() -> T) -> T {
    if RUNNING_CALL_COUNT.fetch_add(1, Relaxed) == 0 {
        IS_INTERRUPTED.store(false, Relaxed);
    }
    let result = task();
    RUNNING_CALL_COUNT.fetch_sub(1, Relaxed);
    result
}

/// Makes every call in the process return [`Error::Interrupted`], until no call is running. This
/// function is async-signal-safe.
pub fn interrupt() {
    IS_INTERRUPTED.store(true, Relaxed);
}

/// Unwinds to the enclosing [`run`](super::run) if [`interrupt`] has been called.
///
/// It unwinds without invoking the panic hook, so kernels need not return a `Result`.
#[inline]
pub fn check_cancelled() {
    if IS_INTERRUPTED.load(Relaxed) {
        resume_unwind(Box::new(Error::Interrupted));
    }
}
