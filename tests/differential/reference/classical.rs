//! Dunn, Calinski-Harabasz, Davies-Bouldin, the silhouette, CVNN and DSI.
//!
//! Each index requires a frame with no noise and at least two classes.

use polars_cvi::{Average, CalinskiHarabasz, Cvnn, DaviesBouldin, Dsi, Dunn, Silhouette};

use super::frame::{Matrix, compute_squared_distance};
use super::neighbors::compute_other_class_fraction;
use super::{
    Frame, iter_pairs, max, mean, min, normalized_difference, rescale_score, safe_divide,
    sort_values,
};

pub fn compute_dunn(frame: &Frame, options: &Dunn) -> f64 {
    let (distances, classes) = (frame.compute_distances(options.metric), frame.list_classes());
    let interclass = classes.iter().flat_map(|class| list_interclass(frame, &distances, class));
    let intraclass = classes.iter().flat_map(|class| list_intraclass(&distances, class));
    let separation = min(interclass).unwrap();
    let diameter = max(intraclass).unwrap_or(0.0);
    safe_divide(separation, if options.normalize { separation + diameter } else { diameter })
}

pub fn compute_calinski_harabasz(frame: &Frame, options: &CalinskiHarabasz) -> Option<f64> {
    let (points, classes) = (subtract_first_row(frame), frame.list_classes());
    let overall_centroid = compute_centroid(&points, &frame.list_rows());
    let (mut between_scatter, mut within_scatter) = (0.0, 0.0);
    for class in &classes {
        let centroid = compute_centroid(&points, class);
        between_scatter +=
            class.len() as f64 * compute_squared_distance(&centroid, &overall_centroid);
        within_scatter +=
            class.iter().map(|&i| compute_squared_distance(&points[i], &centroid)).sum::<f64>();
    }
    let (row_count, class_count) = (frame.len() as f64, classes.len() as f64);
    (row_count > class_count).then(|| match options.normalize {
        true => safe_divide(between_scatter, between_scatter + within_scatter),
        false => safe_divide(
            between_scatter / (class_count - 1.0),
            within_scatter / (row_count - class_count),
        ),
    })
}

pub fn compute_davies_bouldin(frame: &Frame, options: &DaviesBouldin) -> f64 {
    let (points, classes) = (subtract_first_row(frame), frame.list_classes());
    let centroids: Matrix = classes.iter().map(|class| compute_centroid(&points, class)).collect();
    // In these closures, `a` and `b` are class indices.
    let compute_centroid_distance =
        |a: usize, point: &[f64]| compute_squared_distance(&centroids[a], point).sqrt();
    let compute_dispersion = |a: usize| {
        mean(classes[a].iter().map(|&i| compute_centroid_distance(a, &points[i]))).unwrap()
    };
    let compute_similarity = |a: usize, b: usize| match compute_centroid_distance(a, &centroids[b])
    {
        0.0 => f64::INFINITY,
        separation => (compute_dispersion(a) + compute_dispersion(b)) / separation,
    };
    let compute_max_similarity =
        |a| max((0..classes.len()).filter(|&b| b != a).map(|b| compute_similarity(a, b))).unwrap();
    let score = mean((0..classes.len()).map(compute_max_similarity)).unwrap();
    if options.normalize { 1.0 / (1.0 + score) } else { score }
}

pub fn compute_silhouette(frame: &Frame, options: &Silhouette) -> Option<f64> {
    let scores = compute_silhouette_samples(frame, options);
    let compute_mean_score = |rows: &Vec<usize>| mean(rows.iter().map(|&i| scores[i]));
    match options.average {
        Average::Micro => compute_mean_score(&frame.list_rows()),
        Average::Macro => mean(frame.list_classes().iter().filter_map(compute_mean_score)),
    }
}

/// Returns the silhouette of each row, or an empty list if `frame` has fewer than two classes.
pub fn compute_silhouette_samples(frame: &Frame, options: &Silhouette) -> Vec<f64> {
    let (distances, classes) = (frame.compute_distances(options.metric), frame.list_classes());
    (0..frame.len())
        .filter(|_| classes.len() > 1)
        .map(|i| compute_row_silhouette(frame, &classes, &distances[i], i))
        .map(|score| rescale_score(score, options.normalize))
        .collect()
}

/// Returns the silhouette of row `i`, given its `distances` to all rows. A singleton scores 0.
pub fn compute_row_silhouette(
    frame: &Frame,
    classes: &[Vec<usize>],
    distances: &[f64],
    i: usize,
) -> f64 {
    let compute_mean_distance = |rows: &Vec<usize>| mean(rows.iter().map(|&j| distances[j]));
    let other_classes =
        classes.iter().filter(|class| frame.get_label(class[0]) != frame.get_label(i));
    let nearest_class_mean = min(other_classes.filter_map(compute_mean_distance)).unwrap();
    compute_mean_distance(&frame.list_same_class(i))
        .map_or(0.0, |same_class_mean| normalized_difference(nearest_class_mean, same_class_mean))
}

pub fn compute_cvnn(frame: &Frame, options: &Cvnn) -> Option<f64> {
    let (distances, classes) = (frame.compute_distances(options.metric), frame.list_classes());
    let compute_mean_distance =
        |rows: &Vec<usize>| mean(list_intraclass(&distances, rows)).unwrap_or(0.0);
    let overall_mean = compute_mean_distance(&frame.list_rows());
    let compactness = mean(classes.iter().map(compute_mean_distance))? / overall_mean;
    let compute_fraction =
        |&i: &usize| compute_other_class_fraction(frame, &distances[i], i, options.k);
    let separation =
        max(classes.iter().filter_map(|class| mean(class.iter().map(compute_fraction))))?;
    (overall_mean > 0.0).then(|| 1.0 / (1.0 + compactness + separation))
}

pub fn compute_dsi(frame: &Frame, options: &Dsi) -> Option<f64> {
    let distances = frame.compute_distances(options.metric);
    let evaluate_ecdf = |sample: &[f64], threshold: f64| {
        sample.partition_point(|&value| value <= threshold) as f64 / sample.len() as f64
    };
    let compute_ks_statistic = |class: Vec<usize>| {
        let intraclass = sort_values(list_intraclass(&distances, &class));
        let interclass = sort_values(list_interclass(frame, &distances, &class));
        max(intraclass.iter().chain(&interclass).map(|&distance| {
            (evaluate_ecdf(&intraclass, distance) - evaluate_ecdf(&interclass, distance)).abs()
        }))
    };
    let non_singletons = frame.list_classes().into_iter().filter(|class| class.len() > 1);
    mean(non_singletons.filter_map(compute_ks_statistic))
}

/// Returns the distance of each unordered pair of rows in `class`.
fn list_intraclass(distances: &Matrix, class: &[usize]) -> Vec<f64> {
    iter_pairs(class).map(|(&i, &j)| distances[i][j]).collect()
}

/// Returns the distance from each row in `class` to each row outside it.
fn list_interclass(frame: &Frame, distances: &Matrix, class: &[usize]) -> Vec<f64> {
    let other_rows = frame.list_other_class(class[0]);
    class.iter().flat_map(|&i| other_rows.iter().map(move |&j| distances[i][j])).collect()
}

/// Returns the features relative to the first row, so that a large common offset does not reduce
/// the precision of the centroids.
fn subtract_first_row(frame: &Frame) -> Matrix {
    let origin = &frame.rows[0].features;
    let subtract_origin = |point: &[f64]| point.iter().zip(origin).map(|(a, b)| a - b).collect();
    frame.rows.iter().map(|row| subtract_origin(&row.features)).collect()
}

fn compute_centroid(points: &Matrix, rows: &[usize]) -> Vec<f64> {
    (0..points[0].len())
        .filter_map(|feature_index| mean(rows.iter().map(|&i| points[i][feature_index])))
        .collect()
}
