//! Progress tracking for the running calls.
//!
//! A call is a tree of spans. Each span owns a fraction of its parent's ticks, in proportion to its
//! estimated cost. It reports ticks to its parent as its loops advance, and the remainder when it
//! ends. Progress is therefore monotonic, and an inaccurate estimate only affects its rate.

use std::cell::RefCell;
use std::mem::DropGuard;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The number of ticks in the root span of a call.
const TOTAL_TICKS: u64 = 1 << 48;

/// A span with fewer ticks is not tracked internally, and reports them all when it ends.
const MIN_TRACKED_TICKS: u64 = TOTAL_TICKS / UPDATES_PER_SPAN;

/// The number of batches in which a span reports its ticks, which limits contention on the counters
/// of its ancestors.
const UPDATES_PER_SPAN: u64 = 256;

/// The root spans of the running calls, oldest first.
static ROOT_SPANS: Mutex<Vec<Weak<ProgressSpan>>> = Mutex::new(Vec::new());

thread_local! {
    static CURRENT_SPAN: RefCell<SpanHandle> = const { RefCell::new(SpanHandle(None)) };
}

/// The source of a span's progress.
#[derive(Clone, Copy)]
enum ProgressMode {
    /// The first tracked loop takes all of the ticks.
    SingleLoop,
    /// An unknown number of loops run in sequence, and each takes a third of the remaining ticks.
    Rounds,
    /// Only child spans report ticks.
    Children,
}

struct ProgressSpan {
    parent: Option<Arc<ProgressSpan>>,
    mode: ProgressMode,
    ticks: u64,
    /// The conversion rate from the estimated cost of a child span to its ticks.
    ticks_per_cost: f64,
    completed_ticks: AtomicU64,
}

impl ProgressSpan {
    fn new(
        parent: Option<Arc<Self>>,
        mode: ProgressMode,
        ticks: u64,
        ticks_per_cost: f64,
    ) -> Arc<Self> {
        Arc::new(Self { parent, mode, ticks, ticks_per_cost, completed_ticks: AtomicU64::new(0) })
    }

    fn remaining_ticks(&self) -> u64 {
        self.ticks.saturating_sub(self.completed_ticks.load(Relaxed))
    }

    fn ticks_for_loop(&self) -> u64 {
        match self.mode {
            ProgressMode::SingleLoop => self.remaining_ticks(),
            ProgressMode::Rounds => self.remaining_ticks() / 3,
            ProgressMode::Children => 0,
        }
    }

    /// Records `ticks` as completed, and reports each completed batch to the parent.
    fn add_ticks(&self, ticks: u64) {
        let batch_size = self.ticks / UPDATES_PER_SPAN + 1;
        let count_reported = |completed: u64| {
            if completed < self.ticks { completed / batch_size * batch_size } else { self.ticks }
        };
        let previous = self.completed_ticks.fetch_add(ticks, Relaxed);
        let newly_reported = count_reported(previous + ticks) - count_reported(previous);
        if let Some(parent) = &self.parent
            && newly_reported > 0
        {
            parent.add_ticks(newly_reported);
        }
    }

    /// Runs `task` in a child span that owns `ticks` of this span's ticks.
    fn run_child<T>(
        self: &Arc<Self>,
        mode: ProgressMode,
        ticks: u64,
        ticks_per_cost: f64,
        task: impl FnOnce() -> T,
    ) -> T {
        let child = (ticks >= MIN_TRACKED_TICKS)
            .then(|| Self::new(Some(self.clone()), mode, ticks, ticks_per_cost));
        let result = SpanHandle(child.clone()).enter(task);
        child.as_ref().unwrap_or(self).add_ticks(ticks);
        result
    }
}

/// A reference to the current span of a thread, which parallel tasks carry to other threads.
#[derive(Clone)]
pub(crate) struct SpanHandle(Option<Arc<ProgressSpan>>);

impl SpanHandle {
    pub fn current() -> Self {
        CURRENT_SPAN.with_borrow(Self::clone)
    }

    /// Registers a new call and returns its root span.
    pub fn start_call() -> Self {
        let root = ProgressSpan::new(None, ProgressMode::Children, TOTAL_TICKS, 0.0);
        let mut root_spans = ROOT_SPANS.lock().unwrap_or_else(PoisonError::into_inner);
        root_spans.retain(|span| span.strong_count() > 0);
        root_spans.push(Arc::downgrade(&root));
        Self(Some(root))
    }

    /// Runs `task` with this span as the current one, and restores the previous span on return or
    /// unwind.
    pub fn enter<T>(&self, task: impl FnOnce() -> T) -> T {
        let previous_span = CURRENT_SPAN.replace(self.clone());
        let _guard = DropGuard::new(previous_span, |span| CURRENT_SPAN.set(span));
        task()
    }
}

/// Runs `task` with the remaining ticks of the current span, to be divided among child spans whose
/// costs sum to `total_cost`.
pub(crate) fn split_span<T>(total_cost: f64, task: impl FnOnce() -> T) -> T {
    let SpanHandle(Some(parent)) = SpanHandle::current() else { return task() };
    let ticks = parent.remaining_ticks();
    parent.run_child(ProgressMode::Children, ticks, ticks as f64 / total_cost.max(1.0), task)
}

/// Runs `task`, which has one tracked loop, in a child span. `estimate_cost` returns its cost in
/// the unit of the enclosing [`split_span`], and is only called if the current span is tracked.
pub(crate) fn track<T>(estimate_cost: impl FnOnce() -> f64, task: impl FnOnce() -> T) -> T {
    run_span(ProgressMode::SingleLoop, estimate_cost, task)
}

/// Like [`track`], for a `task` that runs an unknown number of tracked loops in sequence.
pub(crate) fn track_rounds<T>(estimate_cost: impl FnOnce() -> f64, task: impl FnOnce() -> T) -> T {
    run_span(ProgressMode::Rounds, estimate_cost, task)
}

/// Like [`track`], for a `task` whose progress comes from the spans that it opens.
pub(crate) fn track_group<T>(estimate_cost: impl FnOnce() -> f64, task: impl FnOnce() -> T) -> T {
    run_span(ProgressMode::Children, estimate_cost, task)
}

fn run_span<T>(
    mode: ProgressMode,
    estimate_cost: impl FnOnce() -> f64,
    task: impl FnOnce() -> T,
) -> T {
    let SpanHandle(Some(parent)) = SpanHandle::current() else { return task() };
    let ticks_per_cost = parent.ticks_per_cost;
    let ticks = ((estimate_cost() * ticks_per_cost) as u64).min(parent.remaining_ticks());
    parent.run_child(mode, ticks, ticks_per_cost, task)
}

/// Runs `task`, and assigns to its first tracked loop a `fraction` of the ticks that a loop in the
/// current span would get.
pub(crate) fn track_fraction<T>(fraction: f64, task: impl FnOnce() -> T) -> T {
    let SpanHandle(Some(parent)) = SpanHandle::current() else { return task() };
    let ticks = (parent.ticks_for_loop() as f64 * fraction) as u64;
    parent.run_child(ProgressMode::SingleLoop, ticks, 0.0, task)
}

/// A tracked loop, which divides the remaining ticks of the current span evenly among its steps.
pub(crate) struct LoopTracker {
    span: Option<Arc<ProgressSpan>>,
    ticks_per_step: u64,
}

impl LoopTracker {
    pub fn new(step_count: usize) -> Self {
        let SpanHandle(span) = SpanHandle::current();
        let ticks = span.as_deref().map_or(0, ProgressSpan::ticks_for_loop);
        Self { span, ticks_per_step: ticks / step_count.max(1) as u64 }
    }

    /// Records `step_count` finished steps.
    pub fn add_steps(&self, step_count: usize) {
        if let Some(span) = &self.span {
            span.add_ticks(self.ticks_per_step * step_count as u64);
        }
    }

    /// Runs `task` as one step, which a tracked loop inside it divides further.
    pub fn run_step(&self, task: impl FnOnce()) {
        match &self.span {
            Some(span) => span.run_child(ProgressMode::SingleLoop, self.ticks_per_step, 0.0, task),
            None => task(),
        }
    }
}

/// Iterates over `items` as a tracked loop.
pub(crate) fn track_items<I: ExactSizeIterator>(items: I) -> impl Iterator<Item = I::Item> {
    let tracker = LoopTracker::new(items.len());
    items.inspect(move |_| tracker.add_steps(1))
}

/// Returns the completed and total ticks of the oldest running call, or `None` if there is none.
pub fn get_progress() -> Option<(u64, u64)> {
    let root_spans = ROOT_SPANS.lock().unwrap_or_else(PoisonError::into_inner);
    root_spans
        .iter()
        .find_map(Weak::upgrade)
        .map(|span| (TOTAL_TICKS - span.remaining_ticks(), TOTAL_TICKS))
}
