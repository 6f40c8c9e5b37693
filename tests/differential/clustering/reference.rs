//! DBSCAN, ARI, NMI and AMI, computed directly from their definitions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use polars_cvi::clustering::{Cluster, NoiseAs};
use polars_cvi::{MISSING, NOISE};

use crate::reference::Frame;

/// Returns the DBSCAN label of each row. A border row joins its nearest core row, and clusters are
/// numbered by decreasing size. Ranks break ties in both.
pub fn run_dbscan(frame: &Frame, options: &Cluster) -> Vec<u32> {
    let distances = frame.compute_distances(options.metric);
    let (ranks, row_count) = (frame.compute_ranks(), frame.len());
    let neighbors: Vec<Vec<usize>> = Vec::from_fn(row_count, |i| {
        (0..row_count).filter(|&j| Some(distances[i][j]) <= options.eps).collect()
    });
    let is_core = |&i: &usize| neighbors[i].len() >= options.min_pts;
    let iter_core_neighbors = |i: usize| neighbors[i].iter().copied().filter(is_core);

    // A cluster is identified by its seed, the core row from which it was expanded.
    let mut seeds = vec![None; row_count];
    for seed in (0..row_count).filter(is_core) {
        let mut stack = vec![seed];
        while let Some(i) = stack.pop() {
            if seeds[i].is_none() {
                seeds[i] = Some(seed);
                stack.extend(iter_core_neighbors(i));
            }
        }
    }
    let find_nearest_core = |i: usize| {
        iter_core_neighbors(i).min_by(|&a, &b| {
            distances[i][a].total_cmp(&distances[i][b]).then(ranks[a].cmp(&ranks[b]))
        })
    };
    let seeds = Vec::from_fn(row_count, |i| seeds[i].or_else(|| seeds[find_nearest_core(i)?]));

    let mut sorted_seeds: Vec<usize> = (0..row_count).filter(|&i| seeds[i] == Some(i)).collect();
    sorted_seeds.sort_by_key(|&seed| {
        let members = (0..row_count).filter(|&i| seeds[i] == Some(seed));
        (Reverse(members.clone().count()), members.map(|i| ranks[i]).min())
    });
    let find_label = |seed| sorted_seeds.iter().position(|&other| Some(other) == seed);
    seeds.into_iter().map(|seed| find_label(seed).map_or(NOISE, |label| label as u32)).collect()
}

/// Returns the ARI, NMI and AMI of `labels` against `true_labels`, or `None` if no row is scored.
pub fn compute_agreement(
    true_labels: &[u32],
    labels: &[u32],
    noise_as: NoiseAs,
) -> Option<Vec<f64>> {
    let encode_row = |(row_id, (&class, &label)): (i64, (&u32, &u32))| match (label, noise_as) {
        _ if class == MISSING => None,
        (MISSING, _) | (NOISE, NoiseAs::Dropped) => None,
        (NOISE, NoiseAs::Singletons) => Some([class.into(), -row_id]),
        _ => Some([class.into(), label.into()]),
    };
    let rows: Vec<[i64; 2]> =
        (1..).zip(true_labels.iter().zip(labels)).filter_map(encode_row).collect();
    let count_by_key = |get_key: fn([i64; 2]) -> [i64; 2]| {
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|&row| *counts.entry(get_key(row)).or_insert(0) += 1);
        counts.into_values().collect::<Vec<usize>>()
    };
    let class_sizes = count_by_key(|row| [row[0], 0]);
    let cluster_sizes = count_by_key(|row| [0, row[1]]);
    let cell_sizes = count_by_key(|row| row);
    if class_sizes.len() == cell_sizes.len() && cluster_sizes.len() == cell_sizes.len() {
        return (!rows.is_empty()).then(|| vec![1.0; 3]);
    }
    let (row_count, total) = (rows.len(), rows.len() as f64);

    let count_pairs =
        |sizes: &[usize]| sizes.iter().map(|&size| (size * (size - 1)) as f64).sum::<f64>();
    let (class_pairs, cluster_pairs) = (count_pairs(&class_sizes), count_pairs(&cluster_sizes));
    let expected_pairs = class_pairs * cluster_pairs / count_pairs(&[row_count]);
    let ari = (count_pairs(&cell_sizes) - expected_pairs)
        / (class_pairs.midpoint(cluster_pairs) - expected_pairs);

    let compute_term = |&size: &usize| size as f64 / total * (total / size as f64).ln();
    let compute_entropy = |sizes: &[usize]| sizes.iter().map(compute_term).sum::<f64>();
    let class_entropy = compute_entropy(&class_sizes);
    let cluster_entropy = compute_entropy(&cluster_sizes);
    let mean_entropy = class_entropy.midpoint(cluster_entropy);
    let mutual_information = class_entropy + cluster_entropy - compute_entropy(&cell_sizes);

    let mut log_factorials = vec![0.0];
    (1..=row_count).for_each(|k| log_factorials.push(log_factorials[k - 1] + (k as f64).ln()));
    let log_binomial =
        |n: usize, k: usize| log_factorials[n] - log_factorials[k] - log_factorials[n - k];
    let mut expected_information = 0.0;
    // The overlap `k` of a class of size `a` and a random cluster of size `b` is hypergeometric.
    for (a, b) in class_sizes.iter().flat_map(|&a| cluster_sizes.iter().map(move |&b| (a, b))) {
        for k in (a + b).saturating_sub(row_count).max(1)..=a.min(b) {
            let log_probability = log_binomial(a, k) + log_binomial(row_count - a, b - k)
                - log_binomial(row_count, b);
            let pointwise_information = ((row_count * k) as f64 / (a * b) as f64).ln();
            expected_information +=
                log_probability.exp() * k as f64 / total * pointwise_information;
        }
    }
    let nmi = mutual_information / mean_entropy;
    let ami = (mutual_information - expected_information) / (mean_entropy - expected_information);
    Some(vec![ari, nmi, ami])
}
