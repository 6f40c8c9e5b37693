//! Parallel loops whose results are in input order, regardless of scheduling.
//!
//! Rayon's scheduler is monomorphized for each closure type, which would dominate the build time,
//! so these functions pass it trait objects.

use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;

use super::cancellation::check_cancelled;
use super::progress::{LoopTracker, SpanHandle};

/// The number of rows per task in an inexpensive pass. Smaller inputs stay on one thread.
pub(crate) const ROWS_PER_TASK: usize = 8192;

/// Runs `task_a` and `task_b`, in parallel if a worker is idle, and returns both results.
pub(crate) fn join<A: Send, B: Send>(
    task_a: impl FnOnce() -> A + Send,
    task_b: impl FnOnce() -> B + Send,
) -> (A, B) {
    fn join_dyn(task_a: &mut (dyn FnMut() + Send), task_b: &mut (dyn FnMut() + Send)) {
        let span = SpanHandle::current();
        rayon::join(task_a, || span.enter(task_b));
    }
    let (mut task_a, mut task_b) = (Some(task_a), Some(task_b));
    let (mut result_a, mut result_b) = (None, None);
    let mut run_a = || result_a = task_a.take().map(|task| task());
    let mut run_b = || result_b = task_b.take().map(|task| task());
    join_dyn(&mut run_a, &mut run_b);
    result_a.zip(result_b).expect("both tasks have run")
}

/// Calls `process_task` on each of `tasks`. Each call should take at least a microsecond.
pub(crate) fn for_each<I: Send>(
    tasks: impl IntoIterator<Item = I>,
    process_task: impl Fn(I) + Sync,
) {
    map_tasks(tasks.into_iter().collect(), false, &process_task);
}

/// Like [`for_each`], and reports each finished task as progress.
pub(crate) fn for_each_tracked<I: Send>(
    tasks: impl IntoIterator<Item = I>,
    process_task: impl Fn(I) + Sync,
) {
    map_tasks(tasks.into_iter().collect(), true, &process_task);
}

/// Returns the result of `process_task` for each of `tasks`.
pub(crate) fn map<I: Send, T: Send>(
    tasks: impl IntoIterator<Item = I>,
    process_task: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    map_tasks(tasks.into_iter().collect(), false, &process_task)
}

/// Like [`map`], and reports each finished task as progress.
pub(crate) fn map_tracked<I: Send, T: Send>(
    tasks: impl IntoIterator<Item = I>,
    process_task: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    map_tasks(tasks.into_iter().collect(), true, &process_task)
}

/// Returns `compute_value(index)` for each index in `0..len`, with `chunk_size` indices per task.
pub(crate) fn collect<T: Send>(
    len: usize,
    chunk_size: usize,
    compute_value: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    collect_chunks(len, chunk_size, false, compute_value)
}

/// Like [`collect`], and reports each finished task as progress.
pub(crate) fn collect_tracked<T: Send>(
    len: usize,
    chunk_size: usize,
    compute_value: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    collect_chunks(len, chunk_size, true, compute_value)
}

fn collect_chunks<T: Send>(
    len: usize,
    chunk_size: usize,
    is_tracked: bool,
    compute_value: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let mut values = Vec::with_capacity(len);
    let chunks = values.spare_capacity_mut()[..len].chunks_mut(chunk_size).enumerate().collect();
    map_tasks(chunks, is_tracked, &|(chunk_index, chunk): (usize, &mut [MaybeUninit<T>])| {
        for (element, index) in chunk.iter_mut().zip(chunk_index * chunk_size..) {
            element.write(compute_value(index));
        }
    });
    // SAFETY: the chunks cover the first `len` elements, and `map_tasks` returns only after every
    // task has initialized its chunk. If a task unwinds, the length stays 0.
    unsafe { values.set_len(len) };
    values
}

fn map_tasks<I: Send, T: Send>(
    tasks: Vec<I>,
    is_tracked: bool,
    process_task: &(dyn Fn(I) -> T + Sync),
) -> Vec<T> {
    if tasks.len() < 2 {
        return tasks.into_iter().map(process_task).collect();
    }
    let cells: Vec<_> = tasks.into_iter().map(|task| Mutex::new((Some(task), None))).collect();
    run_indices(cells.len(), is_tracked, &|index| {
        let lock_cell = || cells[index].lock().expect("no task unwinds while it holds its cell");
        let task = lock_cell().0.take().expect("each task is taken once");
        let result = process_task(task);
        lock_cell().1 = Some(result);
    });
    cells
        .into_iter()
        .map(|cell| cell.into_inner().ok().and_then(|cell| cell.1).expect("each task has run"))
        .collect()
}

/// Calls `process_index` for each index in `0..task_count`. This is the only instantiation of
/// Rayon's parallel iterators.
fn run_indices(task_count: usize, is_tracked: bool, process_index: &(dyn Fn(usize) + Sync)) {
    // The chunks are small, because tasks can differ in cost by orders of magnitude.
    let chunk_size = task_count.div_ceil(64 * rayon::current_num_threads());
    let span = SpanHandle::current();
    let tracker = is_tracked.then(|| LoopTracker::new(task_count));
    // During unwinding, Rayon splits down to the minimum length and unwinds once per chunk, so a
    // minimum length keeps cancellation fast.
    let indices =
        (0..task_count).into_par_iter().with_min_len(chunk_size / 4).with_max_len(chunk_size);
    indices.for_each(|index| {
        check_cancelled();
        span.enter(|| match &tracker {
            Some(tracker) => tracker.run_step(|| process_index(index)),
            None => process_index(index),
        });
    });
}

/// Returns the value of `cell`, initializing it with `compute_value`, which may run parallel work.
///
/// `OnceLock::get_or_init` would hold its lock while this thread runs stolen tasks, and deadlock if
/// one of them read `cell`. Here, two threads may both compute the value instead.
pub(crate) fn get_or_init_racy<T>(cell: &OnceLock<T>, compute_value: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = compute_value();
        cell.get_or_init(|| value)
    })
}
