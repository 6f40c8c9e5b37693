//! Reference implementations of the audit's nearest-neighbor statistics.

use polars_cvi::{Diagnose, Diagnosis, Disco, NOISE, Neighborhood};

use super::label_noise::estimate_label_errors;
use crate::reference::disco::{compute_core_distances, compute_disco_samples};
use crate::reference::neighbors::{compute_vote_fractions, find_nearest, sort_distances};
use crate::reference::{Frame, iter_pairs, mean, normalized_difference};

/// Returns the DISCO score and the core distance of each row.
pub fn compute_densities(
    frame: &Frame,
    &Diagnose { min_pts, metric, .. }: &Diagnose,
) -> Vec<(f64, f64)> {
    let scores = compute_disco_samples(frame, &Disco { min_pts, metric, ..Disco::default() });
    let core_distances = compute_core_distances(frame, &frame.compute_distances(metric), min_pts);
    scores.into_iter().zip(core_distances).collect()
}

/// Returns the diagnosis of each row, without the two fields from [`compute_densities`].
pub fn compute_diagnoses(frame: &Frame, options: &Diagnose) -> Vec<Diagnosis> {
    let &Diagnose { min_pts, k, metric, .. } = options;
    let non_noise = frame.without_noise();
    let distances = non_noise.compute_distances(metric);
    let posteriors = if frame.list_labels().len() > 1 {
        estimate_label_errors(&non_noise, metric)
    } else {
        Vec::new()
    };

    let diagnose_row = |non_noise_index: Option<usize>| {
        let Some(i) = non_noise_index.filter(|_| non_noise.len() > 1) else {
            return Diagnosis { is_noise: non_noise_index.is_none(), ..Diagnosis::default() };
        };
        let mut fractions = compute_vote_fractions(&non_noise, &distances[i], i, k);
        let same_class_fraction = fractions.remove(&non_noise.get_label(i)).unwrap_or(0.0);
        let find_class_distance =
            |label| sort_distances(&distances[i], &non_noise.list_members(label))[0];
        let main_other_class = fractions.into_iter().min_by(|(a, fraction_a), (b, fraction_b)| {
            fraction_b
                .total_cmp(fraction_a)
                .then_with(|| find_class_distance(*a).total_cmp(&find_class_distance(*b)))
        });
        let compute_mean_distance =
            |rows: Vec<usize>| mean(sort_distances(&distances[i], &rows).into_iter().take(min_pts));
        let other_class_mean = compute_mean_distance(non_noise.list_other_class(i));
        let same_class_mean = compute_mean_distance(non_noise.list_same_class(i));
        let posterior = posteriors.get(i);
        Diagnosis {
            agreement: Some(same_class_fraction),
            rival: main_other_class.map(|(label, _)| label),
            rival_share: Some(main_other_class.map_or(0.0, |(_, fraction)| fraction)),
            margin: other_class_mean.zip(same_class_mean).map(|(a, b)| normalized_difference(a, b)),
            p_wrong: Some(posterior.map_or(0.0, |posterior| posterior.p_wrong)),
            suggested: posterior.map(|posterior| posterior.suggested),
            is_outvoted: posterior.is_some_and(|posterior| posterior.is_outvoted),
            ..Diagnosis::default()
        }
    };
    iter_non_noise_indices(frame).map(diagnose_row).collect()
}

/// Returns the neighborhood of each row, without its nearest rows and its near-duplicate.
pub fn compute_neighborhoods(frame: &Frame, options: &Diagnose) -> Vec<Neighborhood> {
    let non_noise = frame.without_noise();
    let distances = frame.compute_distances(options.metric);
    // Gower's feature ranges include the noise rows only for the components of the noise rows.
    let components_with_noise = find_components(frame, options);
    let components_without_noise = find_components(&non_noise, options);
    let describe_row = |(row_index, non_noise_index): (usize, Option<usize>)| match non_noise_index
    {
        Some(i) => {
            let mut equal_rows = non_noise.list_rows();
            equal_rows.retain(|&j| are_equal(&non_noise, i, j));
            let has_conflict =
                equal_rows.iter().any(|&j| non_noise.get_label(j) != non_noise.get_label(i));
            Neighborhood {
                component: components_without_noise[i],
                first_conflicting_row: has_conflict
                    .then(|| non_noise.rows[equal_rows[0]].input_index),
                ..Default::default()
            }
        }
        None => {
            let mut fractions =
                compute_vote_fractions(frame, &distances[row_index], row_index, options.k);
            let noise_fraction = fractions.remove(&NOISE).unwrap_or(f64::from(frame.len() == 1));
            let majority = fractions.into_iter().find(|&(_, fraction)| fraction > 0.5);
            Neighborhood {
                component: components_with_noise[row_index],
                noise_fraction: Some(noise_fraction),
                majority_class: majority.map(|(label, _)| label),
                ..Default::default()
            }
        }
    };
    iter_non_noise_indices(frame).enumerate().map(describe_row).collect()
}

/// Returns, for each pair of classes, the fraction of each class's neighbors that are in the other.
pub fn compute_pair_fractions(frame: &Frame, options: &Diagnose) -> Vec<[f64; 2]> {
    let frame = frame.without_noise();
    let distances = frame.compute_distances(options.metric);
    let fractions =
        Vec::from_fn(frame.len(), |i| compute_vote_fractions(&frame, &distances[i], i, options.k));
    let compute_mean_fraction = |label: u32, other_label: u32| {
        let members = frame.list_members(label).into_iter();
        mean(members.map(|i| *fractions[i].get(&other_label).unwrap_or(&0.0))).unwrap()
    };
    iter_pairs(&frame.list_labels())
        .map(|(&a, &b)| [compute_mean_fraction(a, b), compute_mean_fraction(b, a)])
        .collect()
}

/// Returns the first occurrence of each distinct point in `rows`.
pub fn list_unique_rows(frame: &Frame, rows: &[usize]) -> Vec<usize> {
    rows.iter().copied().filter(|&i| find_first_occurrence(frame, rows, i) == i).collect()
}

fn find_first_occurrence(frame: &Frame, rows: &[usize], i: usize) -> usize {
    *rows.iter().find(|&&j| are_equal(frame, i, j)).unwrap()
}

/// Returns whether rows `i` and `j` have equal features. Different rows of a precomputed matrix are
/// never considered equal.
fn are_equal(frame: &Frame, i: usize, j: usize) -> bool {
    let iter_features = |row_index: usize| frame.rows[row_index].features.iter();
    let is_same = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan());
    i == j || (!frame.is_precomputed && iter_features(i).zip(iter_features(j)).all(is_same))
}

/// Iterates over each row's index in [`Frame::without_noise`], with `None` for a noise row.
fn iter_non_noise_indices(frame: &Frame) -> impl Iterator<Item = Option<usize>> {
    let mut indices = 0..;
    frame.rows.iter().map(move |row| (row.label != NOISE).then(|| indices.next().unwrap()))
}

/// Returns each row's connected component in the k-NN graph of its class. A component is identified
/// by its minimum input index.
fn find_components(frame: &Frame, options: &Diagnose) -> Vec<u32> {
    let (distances, ranks) = (frame.compute_distances(options.metric), frame.compute_ranks());
    let mut components: Vec<u32> = frame.rows.iter().map(|row| row.input_index).collect();
    for label in frame.list_labels().into_iter().chain([NOISE]) {
        let members = frame.list_members(label);
        let unique_rows = list_unique_rows(frame, &members);
        let edges = members.iter().flat_map(|&i| {
            let first_occurrence = find_first_occurrence(frame, &members, i);
            let other_rows =
                unique_rows.iter().copied().filter(|&j| j != first_occurrence).collect();
            find_nearest(&distances[i], other_rows, &ranks, options.k)
                .into_iter()
                .chain([first_occurrence])
                .map(move |j| (i, j))
        });
        for (i, j) in edges {
            let min_id = components[i].min(components[j]);
            let max_id = components[i].max(components[j]);
            if min_id != max_id {
                components.iter_mut().filter(|id| **id == max_id).for_each(|id| *id = min_id);
            }
        }
    }
    components
}
