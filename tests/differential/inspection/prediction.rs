//! Compares `predict_labels` with a vote on the full distance matrix.

use std::collections::BTreeMap;

use fastrand::Rng;
use polars_cvi::runtime::{Engine, SearchAlgorithm};
use polars_cvi::{Column, Dataset, MISSING, Metric, PredictionOptions, Values};
use proptest::prelude::*;
use proptest::sample::select;

use crate::dataset_spec::DatasetSpec;
use crate::harness::{check_engines, check_property_at_all_sizes};
use crate::options::generate_neighbor_counts;
use crate::reference::frame::Matrix;
use crate::reference::neighbors::sort_distances;
use crate::reference::{Frame, max, mean, min, sort_values};

/// A label, its confidence and an outlier flag. Each is `None` if it depends on rounding.
type Expected = (Option<u32>, (Option<f64>, Option<bool>));

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-7 * a.abs().max(b.abs())
}

/// Returns the distances, with squared metrics rooted and Gower's ranges taken from `labeled_rows`.
fn compute_distances(frame: &Frame, labeled_rows: &[usize], metric: Metric) -> Matrix {
    if metric != Metric::Gower {
        let is_squared =
            matches!(metric, Metric::Sqeuclidean | Metric::Cosine | Metric::Correlation);
        let mut distances = frame.compute_distances(metric);
        distances.iter_mut().flatten().filter(|_| is_squared).for_each(|d| *d = d.sqrt());
        return distances;
    }
    let weights = Vec::from_fn(frame.feature_count(), |feature_index| {
        let compute_range = |rows: &[usize]| {
            let iter_values = || rows.iter().map(|&i| frame.rows[i].features[feature_index]);
            max(iter_values()).unwrap() - min(iter_values()).unwrap()
        };
        let is_numeric = feature_index + frame.categorical_count < frame.feature_count();
        let ranges = [compute_range(labeled_rows), compute_range(&frame.list_rows())];
        ranges.into_iter().find(|&range| is_numeric && range > 0.0).map_or(1.0, f64::recip)
    });
    let compute_distance = |a: &[f64], b: &[f64]| {
        (0..a.len()).map(|i| ((a[i] - b[i]).abs() * weights[i]).min(1.0)).sum()
    };
    let iter_points = || frame.rows.iter().map(|row| &row.features);
    iter_points().map(|a| iter_points().map(|b| compute_distance(a, b)).collect()).collect()
}

/// `frame` has the label `MISSING` in the rows to predict.
fn predict_rows(frame: &Frame, options: &PredictionOptions) -> Vec<Expected> {
    let labeled_rows = Vec::from_iter((0..frame.len()).filter(|&i| frame.get_label(i) != MISSING));
    let distances = compute_distances(frame, &labeled_rows, options.metric);
    let k = options.k.min(labeled_rows.len() - 1);
    let compute_mean_distance = |i: usize| {
        let other_rows = Vec::from_iter(labeled_rows.iter().copied().filter(|&j| j != i));
        mean(sort_distances(&distances[i], &other_rows).into_iter().take(k)).unwrap_or(0.0)
    };
    let ranks = frame.compute_ranks();
    let compute_threshold = |label: u32| {
        let mut rows = frame.list_members(label);
        rows.sort_by_key(|&i| ranks[i]);
        let size = rows.len().min(200);
        let sample = (0..size).map(|i| rows[(2 * i + 1) * rows.len() / (2 * size)]);
        sort_values(sample.map(compute_mean_distance))[size - if size < 200 { 1 } else { 2 }]
    };
    let mut thresholds = BTreeMap::new();
    Vec::from_fn(frame.len(), |i| {
        if frame.get_label(i) != MISSING {
            return (Some(frame.get_label(i)), (Some(1.0), Some(false)));
        }
        let sorted = sort_distances(&distances[i], &labeled_rows);
        let (radius, is_all_tied) = (sorted[k], sorted[0] == sorted[k]);
        if is_close(sorted[0], radius) && sorted.iter().any(|&d| d != radius && is_close(d, radius))
        {
            return (None, (None, None));
        }
        let mut votes = BTreeMap::new();
        for &j in labeled_rows.iter().filter(|&&j| distances[i][j] <= radius) {
            let weight = if is_all_tied { 1.0 } else { radius - distances[i][j] };
            *votes.entry(frame.get_label(j)).or_insert(0.0) += weight;
        }
        let max_votes = max(votes.values().copied()).unwrap();
        let confidence = Some(max_votes / votes.values().sum::<f64>());
        votes.retain(|_, &mut weight| is_close(weight, max_votes));
        if votes.len() > 1 && !is_all_tied {
            return (None, (confidence, None));
        }
        let label = *votes.keys().next().unwrap();
        let threshold = *thresholds.entry(label).or_insert_with(|| compute_threshold(label));
        let distance = compute_mean_distance(i);
        let is_decided = distance == 0.0 || !is_close(distance, threshold);
        (Some(label), (confidence, is_decided.then_some(distance > threshold)))
    })
}

#[test]
fn predict_labels_matches_reference() {
    let generate_options = |&DatasetSpec { metric, .. }: &DatasetSpec| {
        let options = generate_neighbor_counts().prop_map(move |k| PredictionOptions {
            k,
            metric,
            exact: true,
        });
        (options, select(vec![0.05, 0.4, 0.9]), any::<u64>().no_shrink())
    };
    check_property_at_all_sizes(generate_options, |input, (options, hidden_fraction, seed)| {
        let mut rng = Rng::with_seed(*seed);
        let hide_label = |&label: &u32| if rng.f64() < *hidden_fraction { MISSING } else { label };
        let labels = Vec::from_iter(input.labels.iter().map(hide_label));
        let mut frame = input.to_frame();
        frame.rows.iter_mut().for_each(|row| row.label = labels[row.input_index as usize]);
        let predict = || input.with_dataset(|data| data.predict_labels(&labels, options));
        if frame.rows.iter().all(|row| row.label == MISSING) {
            prop_assert_eq!(predict().is_err(), frame.len() > 0);
            return Ok(());
        }
        let expected = frame.scatter_to_rows(input.len(), predict_rows(&frame, options));
        check_engines(&expected, || {
            let rows = predict()?.into_iter().zip(&expected).map(|(actual, expected)| {
                let (label, (confidence, is_outlier)) = expected.unwrap_or_default();
                actual.map(|actual| {
                    let confidence = confidence.and(Some(actual.confidence));
                    let is_outlier = is_outlier.and(Some(actual.is_outlier));
                    (label.and(Some(actual.label)), (confidence, is_outlier))
                })
            });
            Ok(Vec::from_iter(rows))
        })
    });
}

#[test]
fn approximate_prediction_nearly_equals_exact_one() {
    const ROW_COUNT: usize = 4000;
    const FEATURE_COUNT: usize = 40;
    let mut rng = Rng::with_seed(1);
    let centers = Vec::from_fn(30 * FEATURE_COUNT, |_| rng.f32());
    let values =
        Vec::from_fn(ROW_COUNT * FEATURE_COUNT, |i| centers[i % centers.len()] + 1.2 * rng.f32());
    let columns = [Column { name: "x", width: FEATURE_COUNT, values: Values::F32(&values) }];
    let labels = Vec::from_fn(ROW_COUNT, |row| if row < 1000 { MISSING } else { rng.u32(0..3) });
    let algorithm = Some(SearchAlgorithm::BruteForce);
    let [expected, actual] = [true, false].map(|exact| {
        let options = PredictionOptions { exact, ..PredictionOptions::default() };
        let predict = || Dataset::new(&columns, &[0; ROW_COUNT])?.predict_labels(&labels, &options);
        Engine { algorithm, small_tasks: true, ..Engine::default() }.run(predict).unwrap()
    });
    // The labels are random, so one missed neighbor changes the confidence.
    let changed_count = expected.iter().zip(&actual).filter(|(a, b)| a != b).count();
    assert!((1..200).contains(&changed_count), "{changed_count} of 1000 predictions changed");
}
