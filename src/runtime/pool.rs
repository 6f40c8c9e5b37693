//! The thread pool that runs each call, and its settings.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use fearless_simd::Level;
use rayon::ThreadPoolBuilder;

use super::cancellation::{check_cancelled, run_cancellable};
use super::progress::SpanHandle;
use crate::error::{Error, Result};

/// The stack size of a worker. Tree construction and DISCO's traversal are recursive, with a few
/// kilobytes per frame.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// The settings of the pool that owns this thread, or `None` if it is not one of this crate's
    /// workers.
    static ENGINE: Cell<Option<Engine>> = const { Cell::new(None) };
}

/// An exact nearest-neighbor algorithm. Both return bit-identical results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SearchAlgorithm {
    /// Traverses a k-d tree, pruning nodes by their bounding boxes.
    KdTree,
    /// Filters all pairs with low-precision matrix products, and re-ranks the candidates exactly.
    BruteForce,
}

/// The settings of a thread pool. A field that is `None` is chosen automatically.
#[derive(Debug, Clone, Copy, Default)]
pub struct Engine {
    /// The number of worker threads. The default is `POLARS_MAX_THREADS`, or else the core count.
    pub thread_count: Option<usize>,
    /// The SIMD instruction set. The default is the best that the CPU supports, or AVX2 if
    /// `POLARS_CVI_SIMD` is `avx2`.
    pub simd: Option<Level>,
    /// The nearest-neighbor algorithm. The default is the faster one on a sample of the rows.
    pub algorithm: Option<SearchAlgorithm>,
    /// Whether to divide task sizes by 512, so that a small input exercises the code paths of a
    /// large one.
    pub small_tasks: bool,
}

/// A pool of worker threads, created by [`Engine::start`].
#[derive(Clone)]
pub struct ThreadPool(Result<Arc<rayon::ThreadPool>>);

impl Engine {
    /// Starts the worker threads. If that fails, [`ThreadPool::run`] returns the error.
    pub fn start(self) -> ThreadPool {
        let read_polars_thread_count =
            || std::env::var("POLARS_MAX_THREADS").ok()?.trim().parse().ok();
        let engine = Self { simd: self.simd.or_else(|| Some(select_simd_level())), ..self };
        let pool = ThreadPoolBuilder::new()
            .num_threads(self.thread_count.or_else(read_polars_thread_count).unwrap_or(0))
            .stack_size(STACK_BYTES)
            .thread_name(|thread_index| format!("polars-cvi-{thread_index}"))
            .start_handler(move |_| ENGINE.set(Some(engine)))
            .build();
        ThreadPool(pool.map(Arc::new).map_err(|error| Error::Threads(error.to_string())))
    }

    /// Runs `task` on a new thread pool with these settings.
    pub fn run<T: Send>(self, task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.start().run(task)
    }
}

impl ThreadPool {
    /// Runs `task` on this pool, including every call to this crate that it makes.
    pub fn run<T: Send>(&self, task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.run_supervised(|pool| pool.install(|| run_task(task)))
    }

    /// Runs `execute` as a cancellable call. An unwind that carries an [`Error`] is returned as
    /// that error, and any other panic is resumed.
    fn run_supervised<T>(
        &self,
        execute: impl FnOnce(&rayon::ThreadPool) -> thread::Result<Result<T>>,
    ) -> Result<T> {
        let pool = self.0.as_ref().map_err(Error::clone)?;
        let outcome = run_cancellable(|| execute(pool));
        outcome.unwrap_or_else(|payload| match payload.downcast::<Error>() {
            Ok(error) => Err(*error),
            Err(panic) => resume_unwind(panic),
        })
    }
}

/// Runs `task` on the current thread if that is a worker of a [`ThreadPool`], and otherwise on the
/// shared pool.
pub fn run<T: Send>(task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if ENGINE.get().is_some() {
        check_cancelled();
        return task();
    }
    get_shared_pool().run(task)
}

/// Runs `task` on the shared pool while the calling thread polls `is_interrupted`, and calls
/// [`interrupt`](super::interrupt) once that returns true. The caller must not be a worker of the
/// pool.
#[cfg(feature = "plugin")]
pub(crate) fn run_polling<T: Send>(
    task: impl FnOnce() -> Result<T> + Send,
    is_interrupted: impl Fn() -> bool,
) -> Result<T> {
    const POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(20);
    let (sender, receiver) = std::sync::mpsc::sync_channel(1);
    get_shared_pool().run_supervised(|pool| {
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| sender.send(run_task(task)).expect("the receiver is alive"));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => break outcome,
                    Err(_) if is_interrupted() => super::cancellation::interrupt(),
                    Err(_) => {}
                }
            }
        })
    })
}

/// Runs `task` in a new root progress span, and catches any unwind.
fn run_task<T>(task: impl FnOnce() -> T) -> thread::Result<T> {
    catch_unwind(AssertUnwindSafe(|| SpanHandle::start_call().enter(task)))
}

/// Returns the process-wide pool. It is started on first use, after a failed start and after a
/// fork.
fn get_shared_pool() -> ThreadPool {
    static SHARED_POOL: Mutex<Option<(u32, ThreadPool)>> = Mutex::new(None);
    let mut shared = SHARED_POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process_id = std::process::id();
    match &*shared {
        Some((owner_id, pool)) if *owner_id == process_id && pool.0.is_ok() => pool.clone(),
        _ => {
            let pool = Engine::default().start();
            // A forked child inherits the pool without its threads, so it must not drop the pool.
            std::mem::forget(shared.replace((process_id, pool.clone())));
            pool
        }
    }
}

/// Returns the best instruction set of the CPU, unless `POLARS_CVI_SIMD` limits it for a benchmark.
fn select_simd_level() -> Level {
    let level = Level::new();
    #[cfg(target_arch = "x86_64")]
    if std::env::var("POLARS_CVI_SIMD").is_ok_and(|name| name == "avx2") {
        return level.as_avx2().map_or(level, Level::Avx2);
    }
    level
}

/// Returns the SIMD instruction set for kernels on this thread.
#[inline]
pub(crate) fn simd_level() -> Level {
    ENGINE.get().and_then(|engine| engine.simd).unwrap_or_else(Level::new)
}

/// Returns the size above which a task is split: `default_size`, reduced if [`Engine::small_tasks`]
/// is set.
#[inline]
pub(crate) fn scale_task_size(default_size: usize) -> usize {
    if ENGINE.get().is_some_and(|engine| engine.small_tasks) {
        default_size.div_ceil(512)
    } else {
        default_size
    }
}

/// Returns the search algorithm that this thread's [`Engine`] specifies, if any.
pub(crate) fn forced_algorithm() -> Option<SearchAlgorithm> {
    ENGINE.get()?.algorithm
}
