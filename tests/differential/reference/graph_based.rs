//! MMJ-SC, CVDD, CDbw and LCCV, with which the DISCO paper compares, computed directly from their
//! definitions.

use polars_cvi::{Cdbw, Cvdd, Lccv, Metric, MmjSc, NOISE};

use super::classical::compute_row_silhouette;
use super::disco::compute_minimax_distances;
use super::frame::{Matrix, compute_squared_distance};
use super::neighbors::{find_nearest, sort_distances};
use super::{Frame, max, mean, min, rescale_score, safe_divide};

pub fn compute_mmj_sc(frame: &Frame, options: &MmjSc) -> Option<f64> {
    let (distances, classes) = (frame.compute_distances(options.metric), frame.list_classes());
    let minimax_distances = compute_minimax_distances(frame, |i, j| distances[i][j]);
    let silhouettes =
        (0..frame.len()).map(|i| compute_row_silhouette(frame, &classes, &minimax_distances[i], i));
    Some(rescale_score(mean(silhouettes)?, options.normalize))
}

/// Maps `score` from [0, ∞] to [0, 1] if `normalize` is set.
fn rescale_unbounded_score(score: f64, normalize: bool) -> f64 {
    if normalize { 1.0 - 1.0 / (1.0 + score) } else { score }
}

pub fn compute_cvdd(frame: &Frame, options: &Cvdd) -> Option<f64> {
    let distances = frame.compute_distances(options.metric);
    // The sparseness of a row is its mean distance to its k nearest neighbors.
    let compute_sparseness = |i: usize| {
        mean(sort_distances(&distances[i], &frame.list_other_rows(i)).into_iter().take(options.k))
    };
    let sparseness: Vec<f64> = (0..frame.len()).map(compute_sparseness).collect::<Option<_>>()?;
    let max_sparseness = max(sparseness.iter().copied()).filter(|&value| value > 0.0)?;
    let minimax_distances = compute_minimax_distances(frame, |i, j| {
        let (a, b) = (sparseness[i], sparseness[j]);
        distances[i][j] + (a + b) * (1.0 - (-safe_divide((a - b).powi(2), a * b)).exp())
    });
    let compute_density_distance = |i: usize, j: usize| {
        (sparseness[i] * sparseness[j]).sqrt() / max_sparseness * minimax_distances[i][j]
    };
    let (mut separation, mut compactness) = (0.0, 0.0);
    for rows in frame.list_classes() {
        let other_rows = frame.list_other_class(rows[0]);
        let pairs = rows.iter().flat_map(|&i| other_rows.iter().map(move |&j| (i, j)));
        separation += min(pairs.map(|(i, j)| compute_density_distance(i, j)))?;
        let class_frame = frame.filter(|row| row.label == frame.get_label(rows[0]));
        let path_distances =
            compute_minimax_distances(&class_frame, |i, j| distances[rows[i]][rows[j]]).concat();
        let mean_distance = mean(path_distances.iter().copied())?;
        let scatter: f64 = path_distances.iter().map(|value| (value - mean_distance).powi(2)).sum();
        let standard_deviation = safe_divide(scatter, (path_distances.len() - 1) as f64).sqrt();
        compactness += mean_distance * standard_deviation / rows.len() as f64;
    }
    Some(rescale_unbounded_score(safe_divide(separation, compactness), options.normalize))
}

type Point = Vec<f64>;

/// A class as CDbw summarizes it.
struct CdbwClass {
    points: Vec<Point>,
    centroid: Point,
    standard_deviation: f64,
    representatives: Vec<Point>,
}

fn compute_distance(a: &[f64], b: &[f64]) -> f64 {
    compute_squared_distance(a, b).sqrt()
}

fn interpolate_points(start: &[f64], end: &[f64], fraction: f64) -> Point {
    start.iter().zip(end).map(|(start, end)| start + fraction * (end - start)).collect()
}

/// Returns the index of the first point whose `get_value` is the maximum, within the relative
/// `tolerance`.
fn find_argmax(points: &[Point], tolerance: f64, get_value: impl Fn(&Point) -> f64) -> usize {
    let max_value = max(points.iter().map(&get_value)).unwrap();
    let threshold = max_value - tolerance * max_value.abs();
    points.iter().position(|point| get_value(point) >= threshold).unwrap()
}

/// Counts the `points` whose distance to `center` is below `radius` by more than rounding error.
fn count_within(points: &[Point], center: &[f64], radius: f64) -> f64 {
    let threshold = radius * (1.0 - 1e-12);
    points.iter().filter(|point| compute_distance(point, center) < threshold).count() as f64
}

pub fn compute_cdbw(frame: &Frame, options: &Cdbw) -> Option<f64> {
    let ranks = frame.compute_ranks();
    let build_class = |mut rows: Vec<usize>| {
        rows.sort_by_key(|&i| ranks[i]);
        // A large common offset would reduce the precision of the centroids.
        let subtract_first_row = |&i: &usize| {
            frame.rows[i].features.iter().zip(&frame.rows[0].features).map(|(a, b)| a - b).collect()
        };
        let points: Vec<Point> = rows.iter().map(subtract_first_row).collect();
        let centroid = Vec::from_fn(frame.feature_count(), |feature_index| {
            let origin = points[0][feature_index];
            origin + mean(points.iter().map(|point| point[feature_index] - origin)).unwrap()
        });
        let scatter = points.iter().map(|point| compute_squared_distance(point, &centroid)).sum();
        // The representatives are selected by farthest-first traversal.
        let first_index =
            find_argmax(&points, 1e-12, |point| compute_squared_distance(point, &centroid));
        let mut representatives = vec![points[first_index].clone()];
        while representatives.len() < options.representatives {
            let compute_min_squared_distance = |point: &Point| {
                min(representatives.iter().map(|other| compute_squared_distance(point, other)))
                    .unwrap()
            };
            let farthest = &points[find_argmax(&points, 0.0, compute_min_squared_distance)];
            if compute_min_squared_distance(farthest) == 0.0 {
                break;
            }
            representatives.push(farthest.clone());
        }
        let standard_deviation = safe_divide(scatter, (rows.len() - 1) as f64).sqrt();
        CdbwClass { points, centroid, standard_deviation, representatives }
    };
    let classes: Vec<CdbwClass> = frame.list_classes().into_iter().map(build_class).collect();
    let mean_standard_deviation =
        mean(classes.iter().map(|class| class.standard_deviation)).filter(|&value| value > 0.0)?;

    // Returns the distance and the density between two classes, which are means over their pairs of
    // mutually nearest representatives.
    let compare_classes = |a: &CdbwClass, b: &CdbwClass| {
        let find_nearest_index = |point: &Point, class: &CdbwClass| {
            find_argmax(&class.representatives, 0.0, |other| {
                -compute_squared_distance(point, other)
            })
        };
        let mutual_pairs: Vec<_> = a
            .representatives
            .iter()
            .map(|u| (u, &b.representatives[find_nearest_index(u, b)]))
            .filter(|&(u, v)| a.representatives[find_nearest_index(v, a)] == *u)
            .collect();
        let radius = (a.standard_deviation + b.standard_deviation) / 2.0;
        let points = [&a.points[..], &b.points].concat();
        let compute_density = |&(u, v): &(&Point, &Point)| {
            let point_count = count_within(&points, &interpolate_points(u, v, 0.5), radius);
            safe_divide(compute_distance(u, v) * point_count / points.len() as f64, 2.0 * radius)
        };
        [
            mean(mutual_pairs.iter().map(|(u, v)| compute_distance(u, v))).unwrap(),
            mean(mutual_pairs.iter().map(compute_density)).unwrap(),
        ]
    };
    // Returns the minimum distance and the maximum density between `class` and any other class.
    let find_extremes = |class: &CdbwClass| {
        let other_classes = classes.iter().filter(|other| !std::ptr::eq(class, *other));
        let comparisons = Vec::from_iter(other_classes.map(|other| compare_classes(class, other)));
        [
            min(comparisons.iter().map(|&[distance, _]| distance)).unwrap(),
            max(comparisons.iter().map(|&[_, density]| density)).unwrap(),
        ]
    };
    let extremes = Vec::from_iter(classes.iter().map(find_extremes));
    let [interclass_distance, interclass_density] =
        [0, 1].map(|i| mean(extremes.iter().map(|values| values[i])).unwrap());

    // Each step shrinks the representatives by another tenth toward their centroid.
    let compute_intraclass_density = |step: u32| {
        let compute_class_density = |class: &CdbwClass| {
            let count_neighbors = |representative: &Point| {
                let center =
                    interpolate_points(representative, &class.centroid, f64::from(step) / 10.0);
                count_within(&class.points, &center, class.standard_deviation)
            };
            mean(class.representatives.iter().map(count_neighbors)).unwrap()
                / class.points.len() as f64
        };
        mean(classes.iter().map(compute_class_density)).unwrap() / mean_standard_deviation
    };
    let intraclass_densities = Vec::from_iter((1..=8).map(compute_intraclass_density));
    let density_change = mean(intraclass_densities.array_windows().map(|[a, b]| (b - a).abs()))?;
    let separation = interclass_distance / (1.0 + interclass_density);
    let score = separation * mean(intraclass_densities)?.powi(2) / (1.0 + density_change);
    Some(rescale_unbounded_score(score, options.normalize))
}

/// The result of LCCV's natural neighbor search.
struct NaturalNeighbors {
    ranks: Vec<usize>,
    /// For each row, all other rows in order of increasing distance.
    neighbors: Vec<Vec<usize>>,
    /// For each row, the number of rows that have it among their `k` nearest neighbors.
    reverse_counts: Vec<usize>,
    /// The neighbor count at which the search stopped.
    k: usize,
    /// For each row, the neighbor distances whose sum is its sparseness.
    nearest_distances: Matrix,
}

impl NaturalNeighbors {
    fn new(frame: &Frame, distances: &Matrix) -> Self {
        let row_count = frame.len();
        let ranks = frame.compute_ranks_by(|i| {
            frame.get_sort_key(i).map(|key| (key, frame.get_label(i) != NOISE, frame.get_label(i)))
        });
        let neighbors = Vec::from_fn(row_count, |i| {
            find_nearest(&distances[i], frame.list_other_rows(i), &ranks, row_count)
        });
        let (mut reverse_counts, mut k, mut unreached_count) = (vec![0; row_count], 0, row_count);
        while k < row_count - 1 {
            neighbors.iter().for_each(|list| reverse_counts[list[k]] += 1);
            k += 1;
            let previous_count = unreached_count;
            unreached_count = reverse_counts.iter().filter(|&&count| count == 0).count();
            if unreached_count == 0 || unreached_count == previous_count {
                break;
            }
        }
        let max_reverse_count = *reverse_counts.iter().max().unwrap();
        let nearest_distances = Vec::from_fn(row_count, |i| {
            neighbors[i][..max_reverse_count].iter().map(|&j| distances[i][j]).collect()
        });
        Self { ranks, neighbors, reverse_counts, k, nearest_distances }
    }
}

/// Returns the distance matrix for LCCV. The index is scale-invariant, so Hamming distances are
/// converted to integer counts, whose sums tie exactly.
fn compute_lccv_distances(frame: &Frame, metric: Metric) -> Matrix {
    let mut distances = frame.compute_distances(metric);
    if metric == Metric::Hamming {
        let feature_count = frame.rows[0].features.len() as f64;
        distances.iter_mut().flatten().for_each(|entry| *entry = (*entry * feature_count).round());
    }
    distances
}

/// Returns whether two rows have different neighbor distances whose sums are equal up to rounding
/// error, as happens with collinear points.
pub fn is_lccv_ill_conditioned(frame: &Frame, options: &Lccv) -> bool {
    if frame.len() < 2 {
        return false;
    }
    let distances = compute_lccv_distances(frame, options.metric);
    let mut nearest_distances = NaturalNeighbors::new(frame, &distances).nearest_distances;
    let sum = |distances: &Vec<f64>| distances.iter().sum::<f64>();
    nearest_distances.sort_by(|a, b| sum(a).total_cmp(&sum(b)));
    let adds_exactly =
        |distance: &f64| *distance < 1e4 && (distance * f64::from(1 << 30)).fract() == 0.0;
    nearest_distances.array_windows().any(|[a, b]| {
        a != b && sum(b) - sum(a) <= 1e-13 * sum(a) && !a.iter().chain(b).all(adds_exactly)
    })
}

pub fn compute_lccv(frame: &Frame, options: &Lccv) -> Option<f64> {
    if frame.list_classes().len() < 2 {
        return None;
    }
    let (distances, row_count) = (compute_lccv_distances(frame, options.metric), frame.len());
    let NaturalNeighbors { ranks, neighbors, reverse_counts, k, nearest_distances } =
        NaturalNeighbors::new(frame, &distances);
    let density_ranks =
        frame.compute_ranks_by(|i| (nearest_distances[i].iter().sum::<f64>(), ranks[i]));
    let mut order = frame.list_rows();
    order.sort_by_key(|&i| density_ranks[i]);

    let mut representatives: Vec<Option<usize>> = vec![None; row_count];
    for i in order {
        let neighborhood = [&[i], &neighbors[i][..reverse_counts[i]]].concat();
        let densest = *neighborhood.iter().min_by_key(|&&j| density_ranks[j])?;
        representatives[densest].get_or_insert(densest);
        for j in neighborhood {
            let candidate = representatives[densest];
            if representatives[j]
                .is_none_or(|current| distances[j][current] > distances[j][candidate.unwrap()])
            {
                representatives[j] = candidate;
            }
            // The rows that `j` represents inherit its representative.
            let inherited = representatives[j];
            for representative in representatives.iter_mut().filter(|other| **other == Some(j)) {
                *representative = inherited;
            }
        }
    }

    let peaks = Vec::from_iter((0..row_count).filter(|&i| representatives[i] == Some(i)));
    let edges = Vec::from_iter(
        (0..row_count).flat_map(|i| neighbors[i][..k].iter().flat_map(move |&j| [(i, j), (j, i)])),
    );
    let run_bellman_ford = |&peak: &usize| {
        let (mut lengths, mut has_changed) = (vec![f64::INFINITY; row_count], true);
        lengths[peak] = 0.0;
        while std::mem::take(&mut has_changed) {
            for &(i, j) in &edges {
                has_changed |= lengths[i] + distances[i][j] < lengths[j];
                lengths[j] = lengths[j].min(lengths[i] + distances[i][j]);
            }
        }
        lengths
    };
    let path_lengths: Matrix = peaks.iter().map(run_bellman_ford).collect();
    let peak_distances =
        path_lengths.iter().flat_map(|lengths| peaks.iter().map(|&peak| lengths[peak]));
    let max_length = max(peak_distances.filter(|length| length.is_finite()))?;
    let non_noise_peaks =
        Vec::from_iter(peaks.iter().copied().filter(|&peak| frame.get_label(peak) != NOISE));
    let peak_rows = non_noise_peaks.iter().map(|&peak| frame.rows[peak].clone()).collect();
    let peak_frame = Frame { rows: peak_rows, ..*frame };
    let classes = Some(peak_frame.list_classes()).filter(|classes| classes.len() > 1)?;
    let weighted_silhouettes = non_noise_peaks.iter().enumerate().map(|(peak_index, &peak)| {
        let lengths = &path_lengths[peaks.binary_search(&peak).unwrap()];
        let lengths =
            Vec::from_iter(non_noise_peaks.iter().map(|&other| lengths[other].min(max_length)));
        let represented_count = (0..row_count)
            .filter(|&i| representatives[i] == Some(peak) && frame.get_label(i) != NOISE)
            .count();
        compute_row_silhouette(&peak_frame, &classes, &lengths, peak_index)
            * represented_count as f64
    });
    Some(rescale_score(weighted_silhouettes.sum::<f64>() / row_count as f64, options.normalize))
}
