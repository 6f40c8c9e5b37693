//! Tests of UMAP. Its optimization is chaotic, so the core is compared with the reference by the
//! loss that each reaches, and with itself bit for bit.

mod reference;

use fastrand::Rng;
use fearless_simd::Level;
use polars_cvi::runtime::{Engine, SearchAlgorithm};
use polars_cvi::{Embedding, MISSING, Umap};
use proptest::prelude::*;
use proptest::sample::select;

use self::reference::{CURVES, Curve, compute_fuzzy_weights, compute_loss, optimize_layout};
use crate::dataset_spec::{DatasetSpec, generate_large_specs, generate_small_specs};
use crate::harness::{Runner, check_property};
use crate::input::Input;
use crate::reference::iter_pairs;

/// The factor by which the core's loss may exceed the reference's, since each ends in a different
/// local minimum.
const MAX_LOSS_RATIO: f64 = 1.1;

fn generate_options(spec: &DatasetSpec) -> impl Strategy<Value = (Umap, Curve)> + use<> {
    let metric = spec.metric;
    let fields = (
        select(vec![1, 2, 2, 3, 11]),
        select(vec![2, 5, 15, 15, 40]),
        select(CURVES.to_vec()),
        any::<u64>().no_shrink(),
    );
    fields.prop_map(move |(n_components, n_neighbors, curve, seed)| {
        let min_dist = curve.min_dist;
        (Umap { n_components, n_neighbors, min_dist, metric, exact: false, seed }, curve)
    })
}

fn split_into_rows<'e>(embedding: &'e Embedding, options: &Umap) -> Vec<&'e [f32]> {
    embedding.coordinates.chunks(options.n_components).collect()
}

#[test]
fn umap_reaches_the_loss_of_the_reference() {
    check_property(80, generate_small_specs(), generate_options, |input, (options, curve)| {
        let embedding = input.with_dataset(|data| data.umap(options))?;
        let is_embedded = Vec::from_iter(input.labels.iter().map(|&label| label != MISSING));
        prop_assert_eq!(&embedding.is_embedded, &is_embedded);
        prop_assert!(embedding.coordinates.iter().all(|value| value.is_finite()));

        let (frame, points) = (input.to_frame(), split_into_rows(&embedding, options));
        let get_point = |i: usize| points[frame.rows[i].input_index as usize];
        let distances = frame.compute_distances(options.metric);
        let mut unique_rows: Vec<usize> = Vec::new();
        for i in frame.list_rows() {
            match unique_rows.iter().find(|&&j| frame.rows[i].features == frame.rows[j].features) {
                Some(&j) => prop_assert_eq!(get_point(i), get_point(j)),
                None => unique_rows.push(i),
            }
        }
        // Rounding decides the graph if distinct rows coincide, as parallel ones do for the cosine.
        let is_ill_conditioned = iter_pairs(&unique_rows).any(|(&i, &j)| distances[i][j] < 1e-14);
        // The initial layout decides the loss in one dimension, where points cannot pass each
        // other, and with one neighbor, where the graph is a forest.
        let has_deep_local_minima = options.n_components == 1 || options.n_neighbors == 2;
        if unique_rows.len() < 2 || is_ill_conditioned || has_deep_local_minima {
            return Ok(());
        }

        let ranks = frame.compute_ranks();
        let weights = compute_fuzzy_weights(&distances, &unique_rows, &ranks, options.n_neighbors);
        let to_f64 = |&i: &usize| get_point(i).iter().copied().map(f64::from).collect();
        let [loss, expected_loss] = [
            unique_rows.iter().map(to_f64).collect(),
            optimize_layout(&weights, *curve, options.n_components),
        ]
        .map(|points| compute_loss(&weights, *curve, &points));
        prop_assert!(loss <= MAX_LOSS_RATIO * expected_loss, "{loss} against {expected_loss}");
        Ok(())
    });
}

#[test]
fn umap_is_identical_across_threads_instruction_sets_and_row_orders() {
    let mut simd_levels = vec![Level::baseline(), Level::new()];
    #[cfg(target_arch = "x86_64")]
    simd_levels.extend(Level::new().as_avx2().map(Level::Avx2));
    let algorithms = [SearchAlgorithm::KdTree, SearchAlgorithm::BruteForce];
    let runners = Vec::from_fn(simd_levels.len(), |i| {
        Runner::start(Engine {
            thread_count: Some(i + 1),
            simd: Some(simd_levels[i]),
            algorithm: Some(algorithms[i % 2]),
            small_tasks: i == 1,
        })
    });
    for (case_count, specs) in [(40, generate_small_specs()), (1, generate_large_specs())] {
        check_property(case_count, specs, generate_options, |input, (options, _)| {
            let compute_embedding = |input: &Input| input.with_dataset(|data| data.umap(options));
            let expected = compute_embedding(input)?;
            let mut expected_rows = split_into_rows(&expected, options);
            let mut shuffled = input.clone();
            // In a precomputed matrix, ties are broken by row index.
            if !input.is_precomputed {
                Rng::with_seed(options.seed).shuffle(&mut shuffled.points);
                Rng::with_seed(options.seed).shuffle(&mut shuffled.labels);
                Rng::with_seed(options.seed).shuffle(&mut expected_rows);
            }
            for runner in &runners {
                let actual = runner.run(|| compute_embedding(&shuffled))?;
                prop_assert!(split_into_rows(&actual, options) == expected_rows, "{runner:?}");
            }
            Ok(())
        });
    }
}
