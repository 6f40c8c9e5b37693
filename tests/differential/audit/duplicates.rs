//! Reference implementation of duplicate detection, on a full distance matrix and explicit sets.

use std::collections::{BTreeMap, BTreeSet};

use polars_cvi::{Duplicate, Metric, NOISE};

use crate::reference::frame::Matrix;
use crate::reference::mst::build_unique_mst;
use crate::reference::{Frame, sort_values};

/// The distinct points of a frame. A `point` is an index into `rows`.
struct UniquePoints<'f> {
    frame: &'f Frame,
    metric: Metric,
    /// The row indices of each point, in rank order.
    rows: Vec<Vec<usize>>,
    /// The distances between points. Under a squared metric, these are the square roots.
    distances: Matrix,
}

/// A subtree of the single-linkage dendrogram that may be a group of near-duplicates.
struct Candidate {
    points: BTreeSet<usize>,
    p_value: f64,
    stability: f64,
    /// The fraction of its edges whose endpoints have different labels.
    inner_conflict_rate: f64,
    /// The same for the one edge that merges it with its sibling.
    outer_conflict_rate: f64,
}

pub fn find_duplicates(frame: &Frame, metric: Metric) -> Vec<Duplicate> {
    let points = UniquePoints::new(frame, metric);
    let multiplicities = Vec::from_iter(
        (0..points.len()).flat_map(|point| points.split_by_label(&[point])).map(|rows| rows.len()),
    );
    let divides_all = |divisor: &usize| multiplicities.iter().all(|count| count % divisor == 0);
    let gcd = (1..=frame.len()).filter(divides_all).max().unwrap_or(1);
    // This is the number of times that the whole table is repeated.
    let repeat_count = if gcd * gcd <= points.len() { gcd } else { 1 };
    let is_chance_collision =
        |point: usize| points.rows[point].len() > repeat_count && points.is_lattice_occupied(point);

    let mut groups = points.find_near_duplicate_groups();
    groups.retain(|group| {
        !group.iter().any(|&point| is_chance_collision(point)) && !points.is_point_mass(group)
    });
    let ungrouped =
        (0..points.len()).filter(|point| !groups.iter().any(|group| group.contains(point)));
    let singletons = Vec::from_iter(ungrouped.map(|point| vec![point]));
    let mut duplicates = Vec::new();
    for group in groups.iter().chain(&singletons) {
        let is_independent =
            group.len() == 1 && (is_chance_collision(group[0]) || points.is_point_mass(group));
        for rows in points.split_by_label(group) {
            let retained_count = if is_independent { rows.len() / repeat_count } else { 1 };
            let original = frame.rows[rows[0]].input_index;
            let build_duplicate =
                |&i: &usize| Duplicate { row: frame.rows[i].input_index, original };
            duplicates.extend(rows[retained_count..].iter().map(build_duplicate));
        }
    }
    duplicates.sort_by_key(|duplicate| duplicate.row);
    duplicates
}

impl<'f> UniquePoints<'f> {
    fn new(frame: &'f Frame, metric: Metric) -> Self {
        let (mut order, ranks) = (frame.list_rows(), frame.compute_ranks());
        order.sort_by_key(|&i| ranks[i]);
        let are_equal = |&i: &usize, &j: &usize| {
            !frame.is_precomputed && frame.rows[i].features == frame.rows[j].features
        };
        let rows = Vec::from_iter(order.chunk_by(are_equal).map(<[_]>::to_vec));
        let is_squared =
            matches!(metric, Metric::Sqeuclidean | Metric::Cosine | Metric::Correlation);
        let row_distances = frame.compute_distances(metric);
        let get_distance = |a: &[usize], b: &[usize]| {
            row_distances[a[0]][b[0]].powf(if is_squared { 0.5 } else { 1.0 })
        };
        let distances =
            rows.iter().map(|a| rows.iter().map(|b| get_distance(a, b)).collect()).collect();
        Self { frame, metric, rows, distances }
    }

    fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns the row indices of `points`, in one list per label.
    fn split_by_label(&self, points: &[usize]) -> Vec<Vec<usize>> {
        let mut rows_by_label = BTreeMap::<u32, Vec<usize>>::new();
        for &i in points.iter().flat_map(|&point| &self.rows[point]) {
            rows_by_label.entry(self.frame.get_label(i)).or_default().push(i);
        }
        rows_by_label.into_values().collect()
    }

    /// Returns whether `points` have too many rows to be duplicates of one record.
    fn is_point_mass(&self, points: &[usize]) -> bool {
        let rows_by_label = self.split_by_label(points);
        let max_size = rows_by_label.iter().map(Vec::len).max().unwrap();
        let get_class_size = |label| {
            if label == NOISE { self.frame.len() } else { self.frame.list_members(label).len() }
        };
        let dominates_class = rows_by_label.iter().any(|rows| {
            rows.len() == max_size && 4 * max_size > get_class_size(self.frame.get_label(rows[0]))
        });
        dominates_class || rows_by_label.len() > 1 && rows_by_label.concat().len() > 40
    }

    /// Returns the distances from `point` to all other points, in ascending order.
    fn sort_distances(&self, point: usize) -> Vec<f64> {
        let other_points = (0..self.len()).filter(|&other| other != point);
        sort_values(other_points.map(|other| self.distances[point][other]))
    }

    /// Returns whether the features around `point` form a lattice that is occupied densely enough
    /// for independent rows to be equal by chance.
    fn is_lattice_occupied(&self, point: usize) -> bool {
        let radius = self.sort_distances(point).get(20).copied().unwrap_or(f64::INFINITY);
        let neighborhood = Vec::from_iter(
            (0..self.len())
                .filter(|&other| other == point || self.distances[point][other] < radius),
        );
        let feature_count = self.frame.feature_count();
        let compute_match_probability = |feature_index: usize| {
            let get_value =
                |&point: &usize| self.frame.rows[self.rows[point][0]].features[feature_index];
            let mut values = sort_values(neighborhood.iter().map(get_value));
            let match_count =
                values.iter().filter(|&&value| value == get_value(&point)).count() - 1;
            values.dedup();
            let step = values.array_windows().map(|[a, b]| b - a).fold(f64::INFINITY, f64::min);
            let level_count = match feature_index + self.frame.categorical_count >= feature_count {
                true => values.len() as f64,
                false => (values[values.len() - 1] - values[0]) / step + 1.0,
            };
            (match_count as f64 / (neighborhood.len() - 1).max(1) as f64).max(level_count.recip())
        };
        let probabilities = (0..feature_count).map(compute_match_probability);
        let occupancy = probabilities.fold(neighborhood.len() as f64, |a, b| a * b);
        occupancy >= 0.5
    }

    /// Estimates the intrinsic dimension from the growth of the k-th distance as k doubles.
    fn estimate_dimension(&self) -> f64 {
        let k = 20.min(self.len() - 1);
        let compute_median_growth = |[lower_k, upper_k]: [usize; 2]| {
            let ratios = (0..self.len())
                .map(|point| self.sort_distances(point))
                .map(|distances| (distances[upper_k - 1] / distances[lower_k - 1]).min(f64::MAX));
            sort_values(ratios)[self.len() / 2]
        };
        let growth = compute_median_growth([k / 4, k / 2]).min(compute_median_growth([k / 2, k]));
        growth.log2().recip().max(1.0)
    }

    /// Returns the points of each group of near-duplicates. Of nested candidates, the most stable
    /// are selected as in HDBSCAN, and are then accepted by a Benjamini-Hochberg step-up procedure.
    fn find_near_duplicate_groups(&self) -> Vec<Vec<usize>> {
        let points = Vec::from_iter(0..self.len());
        if points.len() < 8 {
            return Vec::new();
        }
        let mut edges = build_unique_mst(&points, &points, |a, b| self.distances[a][b]);
        edges.sort_by_key(|edge| {
            (edge.weight.to_bits(), edge.parent.min(edge.child), edge.parent.max(edge.child))
        });
        // `components[i]` is the component that results from merging along `edges[i]`.
        let mut components: Vec<BTreeSet<usize>> = Vec::new();
        for edge in &edges {
            let find_component = |point| {
                components
                    .iter()
                    .rfind(|component| component.contains(&point))
                    .cloned()
                    .unwrap_or([point].into())
            };
            components.push(&find_component(edge.parent) | &find_component(edge.child));
        }
        let get_labels = |point: usize| {
            BTreeSet::from_iter(self.rows[point].iter().map(|&i| self.frame.get_label(i)))
        };
        let count_conflict =
            |i: usize| f64::from(get_labels(edges[i].parent) != get_labels(edges[i].child));

        // In mixed data, only the numeric features determine the dimension and the spacing.
        let (mut dimension, mut max_spacing) = (self.estimate_dimension(), f64::INFINITY);
        let feature_count = self.frame.feature_count();
        let numeric_count = feature_count - self.frame.categorical_count;
        if self.metric == Metric::Gower && 0 < numeric_count && numeric_count < feature_count {
            dimension = dimension.min(numeric_count as f64);
            max_spacing = 0.1 * numeric_count as f64 / feature_count as f64;
        }
        let mut candidates = Vec::<Candidate>::new();
        for (i, component) in components.iter().enumerate() {
            let subtree = Vec::from_iter((0..=i).filter(|&j| component.contains(&edges[j].child)));
            let ancestors = Vec::from_iter(
                (i + 1..edges.len()).filter(|&j| components[j].is_superset(component)),
            );
            // The local spacing is the height at which the component has grown fourfold.
            let Some(&spacing_index) =
                ancestors.iter().find(|&&j| components[j].len() >= 4 * component.len())
            else {
                continue;
            };
            let length_ratio = subtree.iter().map(|&j| edges[j].weight).sum::<f64>()
                / edges[spacing_index].weight.min(max_spacing);
            let (height, parent_height) = (edges[i].weight, edges[ancestors[0]].weight);
            if parent_height > 2.0 * height && length_ratio <= 0.25 {
                let inner_conflict_rate =
                    subtree.iter().map(|&j| count_conflict(j)).sum::<f64>() / subtree.len() as f64;
                let p_value = (4.0 * length_ratio.powf(dimension)).powi(subtree.len() as i32);
                let stability = component.len() as f64 * (parent_height / height).ln();
                let nested = candidates.iter().filter(|other| other.points.is_subset(component));
                if stability > nested.map(|other| other.stability).sum() {
                    candidates.retain(|other| !other.points.is_subset(component));
                    candidates.push(Candidate {
                        points: component.clone(),
                        p_value,
                        stability,
                        inner_conflict_rate,
                        outer_conflict_rate: count_conflict(ancestors[0]),
                    });
                }
            }
        }
        candidates.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
        let is_accepted = |&count: &usize| {
            let prefix = &candidates[..count];
            let discovery_count = prefix.iter().map(|group| group.points.len() as f64).sum::<f64>();
            let false_discovery_rate = 0.25 * discovery_count / (discovery_count + 100.0);
            prefix[count - 1].p_value * edges.len() as f64 <= false_discovery_rate * discovery_count
                && 2.0 * prefix.iter().map(|group| group.inner_conflict_rate).sum::<f64>()
                    <= prefix.iter().map(|group| group.outer_conflict_rate).sum()
        };
        let accepted = &candidates[..(1..=candidates.len()).rfind(is_accepted).unwrap_or(0)];
        accepted.iter().map(|group| group.points.iter().copied().collect()).collect()
    }
}
