//! Compares the core with itself across thread counts and row orders. The input includes ties that
//! depend on rounding, where the reference implementation may differ.

use fastrand::Rng;
use polars_cvi::runtime::{Engine, SearchAlgorithm};
use polars_cvi::{DbcvVariant, Diagnose, Index, Metric};
use proptest::prelude::*;

use crate::assertions::{Tabular, check_close};
use crate::dataset_spec::{DatasetSpec, Layout, generate_large_specs, generate_small_specs};
use crate::harness::{Runner, check_property};
use crate::input::Input;
use crate::options::generate_all_indices;

/// Gives half of `specs` a grid layout with a step of 0.1, on which distances such as 0.3 and
/// 0.1 + 0.2 differ only by rounding.
fn add_inexact_ties(specs: BoxedStrategy<DatasetSpec>) -> impl Strategy<Value = DatasetSpec> {
    (specs, any::<bool>()).prop_map(|(spec, use_grid)| {
        // A grid contains the zero vector, which cannot be normalized.
        let use_grid = use_grid && !matches!(spec.metric, Metric::Cosine | Metric::Correlation);
        let layout =
            if use_grid { Layout::Grid { level_count: 11, step: 0.1 } } else { spec.layout };
        DatasetSpec { layout, ..spec }
    })
}

#[test]
fn scores_and_diagnose_are_identical_across_thread_counts() {
    let algorithms = [None, Some(SearchAlgorithm::KdTree), Some(SearchAlgorithm::BruteForce)];
    let start_runner = |thread_count, algorithm: Option<SearchAlgorithm>| {
        Runner::start(Engine {
            thread_count: Some(thread_count),
            simd: None,
            algorithm,
            // This splits even a small input between the threads.
            small_tasks: algorithm.is_some(),
        })
    };
    let runners_by_algorithm = algorithms
        .map(|algorithm| [1, 2, 5].map(|thread_count| start_runner(thread_count, algorithm)));
    let generate_options = |spec: &DatasetSpec| (generate_all_indices(spec), Just(spec.metric));
    for (case_count, specs) in [(40, generate_small_specs()), (4, generate_large_specs())] {
        let specs = add_inexact_ties(specs);
        check_property(case_count, specs, generate_options, |input, (indices, metric)| {
            let options = Diagnose { metric: *metric, ..Diagnose::default() };
            let compute_results = || {
                input.with_dataset(|data| {
                    Ok((data.scores(indices)?.to_cells(), data.diagnose(&options)?))
                })
            };
            for [serial_runner, parallel_runners @ ..] in &runners_by_algorithm {
                let (expected_scores, expected_diagnoses) = serial_runner.run(compute_results)?;
                for runner in parallel_runners {
                    let (scores, diagnoses) = runner.run(compute_results)?;
                    check_close(runner, &scores, &expected_scores, 0.0)?;
                    check_close(runner, &diagnoses, &expected_diagnoses, 0.0)?;
                }
            }
            Ok(())
        });
    }
}

#[test]
fn score_is_independent_of_row_order_up_to_rounding() {
    let runners = [SearchAlgorithm::KdTree, SearchAlgorithm::BruteForce]
        .map(|algorithm| Runner::new(None, None, Some(algorithm)));
    let generate_options =
        |spec: &DatasetSpec| (generate_all_indices(spec), any::<u64>().no_shrink());
    for (case_count, specs) in [(150, generate_small_specs()), (4, generate_large_specs())] {
        let specs = add_inexact_ties(specs);
        check_property(case_count, specs, generate_options, |input, (indices, seed)| {
            // In a precomputed matrix, ties are broken by row index.
            if input.is_precomputed {
                return Ok(());
            }
            let shuffled = shuffle_rows(input, *seed);
            for index in indices.iter().filter(|index| !depends_on_row_order(index)) {
                for runner in &runners {
                    let compute_score =
                        |input: &Input| runner.run(|| input.with_dataset(|data| data.score(index)));
                    let (actual, expected) = (compute_score(&shuffled)?, compute_score(input)?);
                    check_close(&(runner, index), &actual, &expected, 1e-12)?;
                }
            }
            Ok(())
        });
    }
}

/// Returns whether `index` is a DBCV variant that reproduces another, order-dependent library.
fn depends_on_row_order(index: &Index) -> bool {
    matches!(index, Index::Dbcv(options) if options.variant != DbcvVariant::Canonical)
}

fn shuffle_rows(input: &Input, seed: u64) -> Input {
    let mut shuffled = input.clone();
    Rng::with_seed(seed).shuffle(&mut shuffled.points);
    Rng::with_seed(seed).shuffle(&mut shuffled.labels);
    shuffled
}
