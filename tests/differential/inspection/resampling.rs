//! Compares `measure_stability` and `compare_features` with separate runs on each subsample.

use std::collections::BTreeSet;

use polars_cvi::clustering::Cluster;
use polars_cvi::{Index, IntervalOptions, MISSING, NOISE, StabilityOptions, compare_features};
use proptest::prelude::*;
use proptest::sample::select;

use crate::dataset_spec::{DatasetSpec, generate_large_specs, generate_small_specs};
use crate::harness::{check_engines, check_property};
use crate::input::Input;
use crate::options::generate_named_index;
use crate::reference::{self, max, mean, min};

const MIN_ROW_COUNT: usize = 10;
const RESAMPLES: usize = 5;

/// The 95% critical values of Student's t distribution for 2, 3 and 4 degrees of freedom.
const CRITICAL_VALUES: [f64; 3] = [4.302652729749462, 3.182446305283709, 2.776445105197794];

fn splitmix64(index: u64) -> u64 {
    let mut bits = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Returns the labels of each subsample of `sample_size` rows, with `MISSING` in the other rows.
fn draw_subsamples(spaces: &[&Input], sample_size: usize, seed: u64) -> Vec<Vec<u32>> {
    let frames = Vec::from_iter(spaces.iter().map(|input| input.to_frame()));
    let ranks = frames[0].compute_ranks_by(|i| {
        let other_keys = Vec::from_iter(frames[1..].iter().map(|frame| frame.get_sort_key(i)));
        frames[0].get_sort_key(i).map(|key| (key, frames[0].get_label(i), other_keys))
    });
    Vec::from_fn(RESAMPLES, |resample_index| {
        let stream = splitmix64(splitmix64(seed) ^ resample_index as u64);
        let mut rows = frames[0].list_rows();
        rows.sort_by_key(|&i| splitmix64(stream.wrapping_add(ranks[i] as u64)));
        let mut labels = spaces[0].labels.clone();
        for &i in &rows[sample_size..] {
            labels[frames[0].rows[i].input_index as usize] = MISSING;
        }
        labels
    })
}

/// Returns the rows of each cluster of `labels` that are not `MISSING` in `sample`.
fn list_clusters(labels: &[u32], sample: &[u32]) -> Vec<BTreeSet<usize>> {
    let codes = BTreeSet::from_iter(labels.iter().filter(|&&label| label < NOISE));
    let list_rows =
        |&code| (0..labels.len()).filter(|&i| labels[i] == code && sample[i] != MISSING).collect();
    codes.into_iter().map(list_rows).collect()
}

#[test]
fn measure_stability_matches_reference() {
    let generate_options = |&DatasetSpec { metric, .. }: &DatasetSpec| {
        let cluster = (select(vec![None, Some(0.2), Some(0.7)]), 1..6_usize)
            .prop_map(move |(eps, min_pts)| Cluster { eps, min_pts, metric, ..Cluster::default() });
        (cluster, any::<u64>().no_shrink())
    };
    check_property(40, generate_small_specs(), generate_options, |input, (cluster, seed)| {
        let options = StabilityOptions { resamples: RESAMPLES, seed: *seed };
        let measure = || input.with_dataset(|data| data.measure_stability(cluster, &options));
        let row_count = input.to_frame().len();
        if row_count < MIN_ROW_COUNT {
            prop_assert_eq!(measure().ok(), (row_count == 0).then(Vec::new));
            return Ok(());
        }
        let fit = |labels| Input { labels, ..input.clone() }.with_dataset(|d| d.cluster(cluster));
        let labels = fit(input.labels.clone())?;
        let subsamples = draw_subsamples(&[input], (8 * row_count + 5) / 10, *seed);
        let mut similarities = Vec::new();
        for refit in subsamples.into_iter().map(fit) {
            let refit = refit?;
            let refit_clusters = list_clusters(&refit, &refit);
            let find_best_match = |rows: &BTreeSet<usize>| {
                let compute_jaccard =
                    |other| (rows & other).len() as f64 / (rows | other).len() as f64;
                (!rows.is_empty())
                    .then(|| max(refit_clusters.iter().map(compute_jaccard)).unwrap_or(0.0))
            };
            similarities
                .push(Vec::from_iter(list_clusters(&labels, &refit).iter().map(find_best_match)));
        }
        let expected = list_clusters(&labels, &labels).into_iter().enumerate().map(|(i, rows)| {
            ([i, rows.len()], mean(similarities.iter().filter_map(|refit| refit[i])))
        });
        check_engines(&Vec::from_iter(expected), || {
            let rows = measure()?.into_iter();
            Ok(Vec::from_iter(rows.map(|row| ([row.cluster as usize, row.size], row.jaccard))))
        })
    });
}

/// Returns `index` on the rows of `input` that are not `MISSING` in each of `labelings`. N3 uses
/// the distances of all rows, so Gower's ranges do not change.
fn score_labelings(input: &Input, labelings: &[Vec<u32>], index: &Index) -> Vec<Option<f64>> {
    let Index::N3(options) = index else {
        let score = |labels: &Vec<u32>| {
            let subsample = Input { labels: labels.clone(), ..input.clone() };
            subsample.with_dataset(|data| data.score(index)).unwrap().ok()
        };
        return labelings.iter().map(score).collect();
    };
    let frame = input.to_frame().without_noise();
    let distances = if frame.len() > 0 { frame.compute_distances(options.metric) } else { vec![] };
    let score = |labels: &Vec<u32>| {
        let is_sampled = |row: &reference::Row| labels[row.input_index as usize] != MISSING;
        let rows = Vec::from_iter((0..frame.len()).filter(|&i| is_sampled(&frame.rows[i])));
        let compute_accuracy = |&i: &usize| {
            let iter_others = || rows.iter().copied().filter(move |&j| j != i);
            let radius = min(iter_others().map(|j| distances[i][j])).unwrap();
            let nearest = iter_others().filter(|&j| distances[i][j] == radius);
            mean(nearest.map(|j| f64::from(frame.get_label(j) == frame.get_label(i)))).unwrap()
        };
        (frame.filter(is_sampled).list_labels().len() > 1)
            .then(|| mean(rows.iter().map(compute_accuracy)).unwrap())
    };
    labelings.iter().map(score).collect()
}

/// Scales the half-sample values in `scores[1..]` as the method of `index` requires.
fn rescale_half_samples(index: &Index, scores: &[Option<f64>]) -> Vec<Option<f64>> {
    let factor =
        scores[0].zip(mean(scores[1..].iter().flatten().copied())).map(|(a, b)| match index {
            Index::CalinskiHarabasz(options) if !options.normalize => a / b,
            Index::N1(_) | Index::N3(_) => (a * (1.0 - a) / (b * (1.0 - b))).sqrt(),
            _ => 1.0,
        });
    let factor = factor.filter(|factor| factor.is_finite()).unwrap_or(1.0);
    scores[1..].iter().map(|score| score.map(|score| score * factor)).collect()
}

/// Returns the unclipped 95% interval around `value`. Wilson's shrinks toward `prior`.
fn build_interval(
    (index, row_count): (&Index, usize),
    [value, prior]: [f64; 2],
    half_samples: &[Option<f64>],
) -> Option<[f64; 2]> {
    let values = Vec::from_iter(half_samples.iter().flatten().copied());
    let t = CRITICAL_VALUES[values.len().checked_sub(3)?];
    let center = mean(values.iter().copied())?;
    let sum_of_squares: f64 = values.iter().map(|value| (value - center).powi(2)).sum();
    let margin = t * (sum_of_squares / (values.len() - 1) as f64).sqrt();
    let extend = |gap: f64| margin * 2.0 / 3.0 + gap.max(margin / 3.0).min(margin);
    let bounds = match index.info().name {
        "silhouette" | "calinski_harabasz" | "davies_bouldin" => [value - margin, value + margin],
        "dcsi" | "disco" => [value - extend(value - center), value + extend(center - value)],
        "n1" | "n3" => {
            let n = row_count as f64;
            let root = (n * n * margin * margin + t.powi(4) / 4.0).sqrt();
            [-root, root].map(|root| (n * value + t * t * prior + root) / (n + t * t))
        }
        _ => return None,
    };
    bounds.iter().all(|bound| bound.is_finite()).then_some(bounds)
}

/// Returns a second feature space, in which each row has the features of the opposite one.
fn reverse_rows(input: &Input) -> Input {
    let mut reversed = input.clone();
    reversed.points.reverse();
    reversed.points.iter_mut().filter(|_| input.is_precomputed).for_each(|row| row.reverse());
    reversed
}

fn check_comparison(
    input: &Input,
    (index, seed): &(Option<Index>, u64),
) -> Result<(), TestCaseError> {
    let Some(index) = index else { return Ok(()) };
    let spaces = [input, &reverse_rows(input)];
    let options = IntervalOptions { resamples: RESAMPLES, seed: *seed, confidence: 0.95 };
    let compare = || {
        spaces[0].with_columns(|first| {
            let indices = std::slice::from_ref(index);
            spaces[1].with_columns(|second| {
                compare_features(&[first, second], &input.labels, indices, &options)
            })
        })
    };
    let frame = input.to_frame();
    if frame.len() < MIN_ROW_COUNT {
        prop_assert!(compare().is_err());
        return Ok(());
    }
    let mut labelings = draw_subsamples(&spaces, frame.len() / 2, *seed);
    labelings.insert(0, input.labels.clone());
    let scores = spaces.map(|space| score_labelings(space, &labelings, index));
    let [first_halves, second_halves] =
        scores.each_ref().map(|scores| rescale_half_samples(index, scores));
    let differences = Vec::from_fn(RESAMPLES, |i| Some(second_halves[i]? - first_halves[i]?));
    let is_normalized = format!("{index:?}").contains("normalize: true");
    let info = index.info();
    let [low, high] = if is_normalized { [0.0, 1.0] } else { [info.low, info.high] };
    let method = (index, frame.without_noise().len());
    let value = scores[1][0];
    let interval = value.and_then(|value| build_interval(method, [value, 0.5], &second_halves));
    let difference = value.zip(scores[0][0]).map(|(a, b)| a - b).filter(|value| !value.is_nan());
    let expected = vec![
        (value, interval.map(|bounds| bounds.map(|bound| bound.clamp(low, high)))),
        (difference, difference.and_then(|value| build_interval(method, [value; 2], &differences))),
    ];
    check_engines(&expected, || {
        let score = compare()?[1][0];
        Ok(vec![(score.value.ok(), score.interval), (score.difference, score.difference_interval)])
    })
}

#[test]
fn compare_features_matches_reference() {
    let generate_options = |spec: &DatasetSpec| {
        let spec = spec.clone();
        let names = select(Vec::from_iter(Index::all().iter().map(|index| index.info().name)));
        (
            names.prop_flat_map(move |name| generate_named_index(name, &spec)),
            any::<u64>().no_shrink(),
        )
    };
    check_property(100, generate_small_specs(), generate_options, check_comparison);
}

#[test]
fn compare_features_matches_reference_for_n3() {
    let generate_options =
        |spec: &DatasetSpec| (generate_named_index("n3", spec), any::<u64>().no_shrink());
    check_property(100, generate_small_specs(), generate_options, check_comparison);
    check_property(1, generate_large_specs(), generate_options, check_comparison);
}
