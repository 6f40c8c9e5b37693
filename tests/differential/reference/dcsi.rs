//! DCSI, its core rows and its pair table. Each function requires a frame with no noise.

use polars_cvi::{Aggregate, Dcsi, DcsiPair};

use super::frame::Matrix;
use super::mst::build_mst;
use super::neighbors::sort_distances;
use super::{Frame, iter_pairs, max, mean, min, safe_divide, sort_values};

pub fn compute_dcsi(frame: &Frame, options: &Dcsi) -> Option<f64> {
    let is_non_singleton = |label: u32| frame.list_members(label).len() > 1;
    let mut table = compute_pair_table(frame, options);
    table.retain(|pair| pair.classes.into_iter().all(is_non_singleton));
    let pair_scores: Vec<f64> = table.iter().map(|pair| pair.dcsi).collect::<Option<_>>()?;
    let separations: Vec<f64> = table.iter().filter_map(|pair| pair.separation).collect();
    // The pairs of the first class contain every other class exactly once.
    let first_pair = table.first()?;
    let first_class_pairs = table.iter().filter(|pair| pair.classes[0] == first_pair.classes[0]);
    let mut connectedness = vec![first_pair.connectedness[0]?];
    connectedness.extend(first_class_pairs.filter_map(|pair| pair.connectedness[1]));

    let median = |values: Vec<f64>| compute_quantile(values, 0.5);
    Some(match options.aggregate {
        Aggregate::Mean => mean(pair_scores)?,
        Aggregate::Median => median(pair_scores),
        Aggregate::Min => min(pair_scores)?,
        Aggregate::PooledMean => compute_separability(mean(separations)?, mean(connectedness)?),
        Aggregate::PooledMedian => compute_separability(median(separations), median(connectedness)),
        Aggregate::PooledWorst => compute_separability(min(separations)?, max(connectedness)?),
    })
}

pub fn compute_pair_table(frame: &Frame, options: &Dcsi) -> Vec<DcsiPair> {
    let (distances, ranks) = (frame.compute_distances(options.metric), frame.compute_ranks());
    let describe_class = |label: u32| {
        let core_rows = find_core_rows(frame, &distances, label, options);
        let mst = build_mst(&core_rows, |i, j| distances[i][j]);
        let max_weight = max(mst.iter().map(|edge| edge.weight)).unwrap_or(0.0);
        (label, (!core_rows.is_empty()).then_some(max_weight), core_rows)
    };
    let classes: Vec<_> = frame.list_labels().into_iter().map(describe_class).collect();
    iter_pairs(&classes)
        .map(|((label_a, connectedness_a, core_a), (label_b, connectedness_b, core_b))| {
            let row_pairs = core_a.iter().flat_map(|&i| core_b.iter().map(move |&j| [i, j]));
            let get_sort_key = |[i, j]: [usize; 2]| (distances[i][j], ranks[i], ranks[j]);
            let closest_pair =
                row_pairs.min_by(|&a, &b| get_sort_key(a).partial_cmp(&get_sort_key(b)).unwrap());
            let separation = closest_pair.map(|[i, j]| distances[i][j]);
            let dcsi = separation.map(|separation| {
                let connectedness = connectedness_a.unwrap().max(connectedness_b.unwrap());
                compute_separability(separation, connectedness)
            });
            DcsiPair {
                classes: [*label_a, *label_b],
                connectedness: [*connectedness_a, *connectedness_b],
                dcsi,
                separation,
                rows: closest_pair.map(|pair| pair.map(|i| frame.rows[i].input_index)),
            }
        })
        .collect()
}

/// Returns whether each row is a core row, or `None` for a singleton.
pub fn compute_core_flags(frame: &Frame, options: &Dcsi) -> Vec<Option<bool>> {
    let distances = frame.compute_distances(options.metric);
    let labels = frame.list_labels().into_iter();
    let core_rows: Vec<usize> =
        labels.flat_map(|label| find_core_rows(frame, &distances, label, options)).collect();
    Vec::from_fn(frame.len(), |i| {
        (!frame.list_same_class(i).is_empty()).then(|| core_rows.contains(&i))
    })
}

fn find_core_rows(frame: &Frame, distances: &Matrix, label: u32, options: &Dcsi) -> Vec<usize> {
    let class = frame.list_members(label);
    if class.len() == 1 {
        return Vec::new();
    }
    let min_pts = find_override(&options.class_min_pts, label).unwrap_or(options.min_pts);
    // The row itself sorts first, so index `k` holds the distance to its k-th neighbor.
    let find_kth_distance =
        |i: usize, k: usize| sort_distances(&distances[i], &class)[k.min(class.len() - 1)];
    let eps = find_override(&options.class_eps, label).or(options.eps).unwrap_or_else(|| {
        let kth_distances = class.iter().map(|&i| find_kth_distance(i, 2 * min_pts));
        compute_quantile(kth_distances, options.eps_quantile)
    });
    class.iter().copied().filter(|&i| find_kth_distance(i, min_pts) <= eps).collect()
}

fn find_override<T: Copy>(class_overrides: &[(u32, T)], label: u32) -> Option<T> {
    class_overrides.iter().find(|(class, _)| *class == label).map(|&(_, value)| value)
}

fn compute_separability(separation: f64, connectedness: f64) -> f64 {
    safe_divide(separation, separation + connectedness)
}

/// Returns the quantile of `values` at `probability`, with linear interpolation.
fn compute_quantile(values: impl IntoIterator<Item = f64>, probability: f64) -> f64 {
    let values = sort_values(values);
    let rank = probability * (values.len() - 1) as f64;
    let (lower, upper) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    lower + (upper - lower) * rank.fract()
}
