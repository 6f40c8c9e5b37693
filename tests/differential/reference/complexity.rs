//! The data complexity measures N1, N2, N3, LSC, density and the clustering coefficient.
//!
//! Each measure requires a frame with no noise and at least two classes.

use std::collections::BTreeSet;

use polars_cvi::{ClsCoef, Density, Lsc, Metric, N1, N2, N3, Variant};

use super::mst::build_unique_mst;
use super::neighbors::{compute_other_class_fraction, find_nearest, sort_distances};
use super::{Frame, iter_pairs, mean, safe_divide};

pub fn compute_n1(frame: &Frame, options: &N1) -> f64 {
    let distances = frame.compute_distances(options.metric);
    let mst = build_unique_mst(&frame.list_rows(), &frame.compute_ranks(), |i, j| distances[i][j]);
    let border_rows: BTreeSet<usize> = mst
        .iter()
        .filter(|edge| frame.get_label(edge.parent) != frame.get_label(edge.child))
        .flat_map(|edge| [edge.parent, edge.child])
        .collect();
    1.0 - border_rows.len() as f64 / frame.len() as f64
}

pub fn compute_n2(frame: &Frame, options: &N2) -> Option<f64> {
    let distances = frame.compute_distances(options.metric);
    let nearest_distances = (0..frame.len()).filter_map(|i| {
        let intraclass = *sort_distances(&distances[i], &frame.list_same_class(i)).first()?;
        let interclass = sort_distances(&distances[i], &frame.list_other_class(i))[0];
        Some((interclass, intraclass))
    });
    let compute_fraction = |(interclass, intraclass): (f64, f64)| {
        if interclass + intraclass == 0.0 { 0.5 } else { interclass / (interclass + intraclass) }
    };
    match options.variant {
        Variant::Paper => {
            nearest_distances.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(compute_fraction)
        }
        Variant::Ecol => mean(nearest_distances.map(compute_fraction)),
    }
}

pub fn compute_n3(frame: &Frame, options: &N3) -> Option<f64> {
    let distances = frame.compute_distances(options.metric);
    mean((0..frame.len()).map(|i| 1.0 - compute_other_class_fraction(frame, &distances[i], i, 1)))
}

pub fn compute_lsc(frame: &Frame, options: &Lsc) -> f64 {
    let distances = frame.compute_distances(options.metric);
    let count_local_set = |i: usize| {
        let radius = sort_distances(&distances[i], &frame.list_other_class(i))[0];
        distances[i].iter().filter(|&&distance| distance < radius).count()
    };
    (0..frame.len()).map(count_local_set).sum::<usize>() as f64 / frame.len().pow(2) as f64
}

pub fn compute_density(frame: &Frame, options: &Density) -> f64 {
    let adjacency = build_adjacency(frame, options.metric, options.variant, options.eps);
    mean(iter_pairs(&frame.list_rows()).map(|(&i, &j)| f64::from(adjacency[i][j]))).unwrap()
}

pub fn compute_cls_coef(frame: &Frame, options: &ClsCoef) -> Option<f64> {
    let adjacency = build_adjacency(frame, options.metric, options.variant, options.eps);
    // For each row, count the adjacent pairs of its neighbors, and all pairs of its neighbors.
    let triple_counts = adjacency.iter().map(|is_adjacent| {
        let neighbors: Vec<usize> = (0..frame.len()).filter(|&j| is_adjacent[j]).collect();
        let closed_count = iter_pairs(&neighbors).filter(|&(&i, &j)| adjacency[i][j]).count();
        (closed_count as f64, iter_pairs(&neighbors).count() as f64)
    });
    let compute_fraction = |(closed_count, total_count)| safe_divide(closed_count, total_count);
    match options.variant {
        Variant::Paper => mean(triple_counts.map(compute_fraction)),
        Variant::Ecol => triple_counts.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(compute_fraction),
    }
}

/// Returns the symmetric adjacency matrix of the neighbor graph without its interclass edges. `eps`
/// is a radius for `Variant::Paper`, and a fraction of the rows for `Variant::Ecol`.
fn build_adjacency(frame: &Frame, metric: Metric, variant: Variant, eps: f64) -> Vec<Vec<bool>> {
    let (ranks, row_count) = (frame.compute_ranks(), frame.len());
    let mut adjacency = vec![vec![false; row_count]; row_count];
    for (i, distances) in frame.compute_distances(metric).iter().enumerate() {
        let other_rows = frame.list_other_rows(i);
        let neighbors = match variant {
            Variant::Paper => other_rows.into_iter().filter(|&j| distances[j] < eps).collect(),
            Variant::Ecol => {
                find_nearest(distances, other_rows, &ranks, (eps * row_count as f64) as usize)
            }
        };
        for j in neighbors.into_iter().filter(|&j| frame.get_label(j) == frame.get_label(i)) {
            adjacency[i][j] = true;
            adjacency[j][i] = true;
        }
    }
    adjacency
}
