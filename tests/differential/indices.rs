//! Compares each index with its reference, through `score`, `scores`, `by_pair` and `compare`.

use fastrand::Rng;
use polars_cvi::{Index, Lccv, MISSING, Metric, NOISE, compare};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::dataset_spec::{DatasetSpec, generate_large_specs, generate_small_specs};
use crate::harness::{check_engines, check_property};
use crate::input::Input;
use crate::options::{generate_index_subsets, generate_named_index};
use crate::reference::{self, Frame};

macro_rules! define_index_tests {
    ($($name:ident)+) => {$(
        mod $name {
            use super::*;

            #[test]
            fn score_matches_reference() {
                let generate_options =
                    |spec: &DatasetSpec| generate_named_index(stringify!($name), spec);
                check_property(150, generate_small_specs(), generate_options, check_index);
            }

            #[test]
            fn score_matches_reference_on_large_input() {
                let generate_options =
                    |spec: &DatasetSpec| generate_named_index(stringify!($name), spec);
                check_property(2, generate_large_specs(), generate_options, check_index);
            }
        }
    )+};
}

define_index_tests! {
    dcsi disco dbcv dunn calinski_harabasz davies_bouldin silhouette cvnn dsi
    n1 n2 n3 lsc density cls_coef lccv mmj_sc cvdd cdbw
}

fn check_index(input: &Input, index: &Option<Index>) -> TestCaseResult {
    let frame = input.to_frame();
    let Some(index) = index.as_ref().filter(|index| is_well_conditioned(&frame, index)) else {
        return Err(TestCaseError::reject("the index is inapplicable or ill-conditioned"));
    };
    let expected = reference::compute_score(&frame, index);
    check_engines(&expected, || input.with_dataset(|data| data.score(index)))
}

#[test]
fn scores_matches_reference() {
    let generate_options = |spec: &DatasetSpec| generate_index_subsets(spec, 20);
    check_property(60, generate_small_specs(), generate_options, |input, indices| {
        let (indices, expected) = compute_reference_scores(&[input.to_frame()], indices);
        check_engines(&expected[0], || input.with_dataset(|data| data.scores(&indices)))
    });
}

/// Hamming distances have many ties, but all are exact, so this test rejects no case.
#[test]
fn lccv_breaks_hamming_ties_by_rank() {
    let specs =
        generate_small_specs().prop_map(|spec| DatasetSpec { metric: Metric::Hamming, ..spec });
    let index = Index::Lccv(Lccv { metric: Metric::Hamming, normalize: false });
    let generate_options = |_: &DatasetSpec| Just(index.clone());
    check_property(100, specs, generate_options, |input, index| {
        let expected = reference::compute_score(&input.to_frame(), index);
        check_engines(&expected, || input.with_dataset(|data| data.score(index)))
    });
}

#[test]
fn by_pair_matches_reference_on_each_class_pair() {
    // Limit the number of classes, because the reference scores every pair separately.
    let specs = generate_small_specs().prop_map(|spec| {
        let has_many_classes = spec.probabilities.tiny_class > 0.1;
        let row_count = if has_many_classes { spec.row_count % 40 } else { spec.row_count };
        DatasetSpec { row_count, class_count: spec.class_count.min(8), ..spec }
    });
    let generate_options = |spec: &DatasetSpec| generate_index_subsets(spec, 6);
    check_property(100, specs, generate_options, |input, indices| {
        let frame = input.to_frame();
        let pairs: Vec<[u32; 2]> =
            reference::iter_pairs(&frame.list_labels()).map(|(&a, &b)| [a, b]).collect();
        let frames =
            Vec::from_iter(pairs.iter().map(|pair| frame.filter(|row| pair.contains(&row.label))));
        let (indices, scores) = compute_reference_scores(&frames, indices);
        let expected = Vec::from_iter(pairs.into_iter().zip(scores));
        check_engines(&expected, || input.with_dataset(|data| data.by_pair(&indices)))
    });
}

#[test]
fn compare_matches_reference_on_each_labeling() {
    let generate_options =
        |spec: &DatasetSpec| (generate_index_subsets(spec, 6), any::<u64>().no_shrink());
    check_property(60, generate_small_specs(), generate_options, |input, (indices, seed)| {
        let labelings = derive_labelings(&input.labels, *seed);
        let build_frame =
            |labels: &Vec<u32>| Input { labels: labels.clone(), ..input.clone() }.to_frame();
        let frames = labelings.each_ref().map(build_frame);
        let (indices, scores) = compute_reference_scores(&frames, indices);
        let expected = Vec::from_iter(frames.iter().map(summarize_labeling).zip(scores));
        let labelings = labelings.each_ref().map(Vec::as_slice);
        check_engines(&expected, || {
            input.with_columns(|columns| compare(columns, &labelings, &indices))
        })
    });
}

/// Returns five variants of `labels`: unchanged, with random classes for the non-noise rows, with
/// merged classes, with more noise, and with more missing labels.
fn derive_labelings(labels: &[u32], seed: u64) -> [Vec<u32>; 5] {
    let mut rng = Rng::with_seed(seed);
    let transforms: [fn(u32, &mut Rng) -> u32; 5] = [
        |label, _| label,
        |label, rng| if label == NOISE { label } else { rng.u32(..3) },
        |label, _| label % 2,
        |label, rng| if rng.bool() { label } else { NOISE },
        |label, rng| if rng.bool() { label } else { MISSING },
    ];
    transforms.map(|transform| {
        let relabel = |&label: &u32| {
            if label == MISSING { label } else { transform(label, &mut rng) }
        };
        labels.iter().map(relabel).collect()
    })
}

/// Returns the cluster count of `frame`, its noise fraction, and the fraction of its non-noise rows
/// that are in the largest cluster.
fn summarize_labeling(frame: &Frame) -> (usize, [Option<f64>; 2]) {
    let compute_fraction =
        |count: usize, total: usize| (total > 0).then(|| count as f64 / total as f64);
    let (classes, noise_count) = (frame.list_classes(), frame.list_members(NOISE).len());
    let max_size = classes.iter().map(Vec::len).max().unwrap_or(0);
    let noise_fraction = compute_fraction(noise_count, frame.len());
    let largest_fraction = compute_fraction(max_size, frame.len() - noise_count);
    (classes.len(), [noise_fraction, largest_fraction])
}

/// Returns the `indices` that are well-conditioned on all `frames`, and their scores on each frame.
fn compute_reference_scores(
    frames: &[Frame],
    indices: &[Index],
) -> (Vec<Index>, Vec<Vec<Option<f64>>>) {
    let mut indices = indices.to_vec();
    indices.retain(|index| frames.iter().all(|frame| is_well_conditioned(frame, index)));
    let score_frame =
        |frame| indices.iter().map(|index| reference::compute_score(frame, index)).collect();
    let scores = frames.iter().map(score_frame).collect();
    (indices, scores)
}

fn is_well_conditioned(frame: &Frame, index: &Index) -> bool {
    match index {
        Index::Dbcv(options) => !reference::dbcv::is_ill_conditioned(frame, options),
        Index::Lccv(options) => !reference::graph_based::is_lccv_ill_conditioned(frame, options),
        _ => true,
    }
}
