//! The property test runner, and the engine configurations on which each case runs.

use std::fmt::Debug;
use std::sync::LazyLock;

use fearless_simd::Level;
use polars_cvi::Result;
use polars_cvi::runtime::{Engine, SearchAlgorithm, ThreadPool};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner, contextualize_config};

use crate::assertions::{Tabular, check_close};
use crate::dataset_spec::{DatasetSpec, generate_large_specs, generate_small_specs};
use crate::input::Input;

/// The maximum difference between the core and the reference, as [`check_close`] measures it.
pub const TOLERANCE: f64 = 1e-9;

/// Checks `property` on `case_count` data sets from `specs`, each with options from
/// `generate_options`, and panics with a shrunk case if it fails.
///
/// The seed is derived from the name of the test, so a renamed test draws different cases.
pub fn check_property<S: Strategy>(
    case_count: u32,
    specs: impl Strategy<Value = DatasetSpec>,
    generate_options: impl Fn(&DatasetSpec) -> S,
    property: impl Fn(&Input, &S::Value) -> TestCaseResult,
) {
    let seed = std::thread::current().name().unwrap_or_default().bytes().map(u64::from).sum();
    let config = contextualize_config(Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_time: 10_000,
        max_flat_map_regens: 200,
        ..Config::default()
    });
    // A property that rejects most cases has little coverage, so it fails.
    let config = Config { max_global_rejects: config.cases + 8, ..config };
    let cases = specs.prop_flat_map(|spec| (Just(spec.clone()), generate_options(&spec)));
    let result = TestRunner::new(config).run(&cases, |(spec, options)| {
        let input = spec.build_input();
        property(&input, &options).map_err(|error| match error {
            TestCaseError::Fail(reason) => TestCaseError::fail(format!("{reason}\n{input}")),
            rejection => rejection,
        })
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}

/// Runs [`check_property`] on many small data sets and on a large one.
pub fn check_property_at_all_sizes<S: Strategy>(
    generate_options: impl Fn(&DatasetSpec) -> S,
    property: impl Fn(&Input, &S::Value) -> TestCaseResult,
) {
    check_property(120, generate_small_specs(), &generate_options, &property);
    check_property(1, generate_large_specs(), &generate_options, &property);
}

/// Checks that `compute` returns `expected` with each search algorithm, at each SIMD level, and
/// with `small_tasks`, which takes the code paths of millions of rows.
pub fn check_engines<T: Tabular + Send>(
    expected: &impl Tabular,
    compute: impl Fn() -> Result<T> + Sync,
) -> TestCaseResult {
    RUNNERS
        .iter()
        .try_for_each(|runner| check_close(runner, &runner.run(&compute)?, expected, TOLERANCE))
}

/// A thread pool whose `Debug` output is its [`Engine`] configuration.
pub struct Runner {
    engine: Engine,
    pool: ThreadPool,
}

impl Runner {
    pub fn new(
        thread_count: Option<usize>,
        simd: Option<Level>,
        algorithm: Option<SearchAlgorithm>,
    ) -> Self {
        Self::start(Engine { thread_count, simd, algorithm, small_tasks: false })
    }

    pub fn start(engine: Engine) -> Self {
        Self { engine, pool: engine.start() }
    }

    pub fn run<T: Send>(&self, compute: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.pool.run(compute)
    }
}

impl Debug for Runner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.engine.fmt(f)
    }
}

static RUNNERS: LazyLock<Vec<Runner>> = LazyLock::new(|| {
    let algorithms = [SearchAlgorithm::KdTree, SearchAlgorithm::BruteForce];
    let simd_runners = list_simd_levels().into_iter().flat_map(|level| {
        algorithms.map(|algorithm| Runner::new(None, Some(level), Some(algorithm)))
    });
    let small_task_runners = algorithms.map(|algorithm| {
        Runner::start(Engine { algorithm: Some(algorithm), small_tasks: true, ..Engine::default() })
    });
    let default_runner = Runner::new(None, None, None);
    [default_runner].into_iter().chain(simd_runners).chain(small_task_runners).collect()
});

/// Returns the baseline SIMD level and every higher level that this processor supports.
fn list_simd_levels() -> Vec<Level> {
    let max_level = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let higher_levels = [
        max_level.as_sse4_2().map(Level::Sse4_2),
        max_level.as_avx2().map(Level::Avx2),
        max_level.as_avx512().map(Level::Avx512),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let higher_levels = [Some(max_level)];
    [Level::baseline()].into_iter().chain(higher_levels.into_iter().flatten()).collect()
}
