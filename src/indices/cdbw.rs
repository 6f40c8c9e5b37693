//! CDbw, composed density between and within clusters (Halkidi and Vazirgiannis 2008).
//!
//! Densities are evaluated at shrunk representatives and at midpoints. Each lies on a segment
//! between two points whose distances to the rows are known, so Stewart's theorem gives its
//! distances without reading any coordinates.

use super::scorer::Scorer;
use crate::context::{
    Computation, PointSet, ScoringContext, estimate_centroid_distances_cost, get_centroids,
    map_centroid_distances,
};
use crate::data::RowIndex;
use crate::distance::{Metric, Points};
use crate::error::{Result, Score, Undefined, validate_positive};
use crate::kernels::for_each_pair;
use crate::math::{mean, safe_divide};
use crate::options::options;
use crate::runtime::{self, limits, parallel, progress};

options! {
    /// The separation of the classes' representatives, combined with the density between and within
    /// the classes. Only the Euclidean metric is supported, and the index is not scale-invariant.
    Cdbw {
        /// The maximum number of representatives per class.
        representatives: usize = 10,
        /// Whether to return v / (1 + v), which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for Cdbw {
    fn validate(&self) -> Result<()> {
        validate_positive("representatives", self.representatives)
    }

    fn metric(&self) -> Metric {
        Metric::Euclidean
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let pair_count = limits::count_pairs(context.data.classes.len());
        limits::VISITED_PAIRS.check_count(pair_count)?;
        let count_representatives = |row_count: usize| self.representatives.min(row_count) as f64;
        let intraclass_count = context.data.sum_over_class_sizes(|row_count| {
            10.0 * count_representatives(row_count) * row_count as f64
        });
        let interclass_count = context.data.sum_over_class_sizes(count_representatives).powi(2)
            + 8.0 * (context.point_set.len() * context.data.classes.len()) as f64;
        Ok(estimate_centroid_distances_cost(context)
            + context.point_set.cost.estimate_pairs(intraclass_count + interclass_count)
            + 1e4 * pair_count as f64)
    }
}

impl Scorer for Cdbw {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let centroid_distances =
            map_centroid_distances(context, |class_index, _, squares| squares[class_index])?;
        let centroids = get_centroids(context)?;
        let point_set = &context.point_set;
        let class_inputs =
            context.data.classes.iter().zip(centroid_distances).zip(&centroids.scatters);
        let classes = parallel::map(class_inputs, |((class, to_centroid), scatter)| {
            let sigma = safe_divide(*scatter, (class.len() - 1).max(1) as f64).sqrt();
            ClassRepresentatives::new(
                point_set,
                (&class.row_set.rows, &to_centroid),
                sigma,
                self.representatives,
            )
        });
        let mut classes: Vec<ClassRepresentatives> = classes.into_iter().collect::<Result<_>>()?;
        let average_classes =
            |classes: &[ClassRepresentatives], get_value: &dyn Fn(&ClassRepresentatives) -> f64| {
                mean(&Vec::from_iter(classes.iter().map(get_value)))
            };
        let sigma = average_classes(&classes, &|class| class.sigma);
        if sigma == 0.0 {
            return Ok(Err(Undefined::ZeroDispersion));
        }
        progress::track(
            || f64::INFINITY,
            || for_each_pair(&mut classes, 1, |a, b| a.update_pair(b, point_set)),
        );

        let mean_distance = average_classes(&classes, &|class| class.min_distance) / sigma;
        let separation =
            mean_distance / (1.0 + average_classes(&classes, &|class| class.max_density));
        let intra_densities: [f64; SHRINK_STEP_COUNT] = std::array::from_fn(|step| {
            average_classes(&classes, &|class| class.intra_densities[step])
        });
        let intra_change =
            mean(&Vec::from_iter(intra_densities.windows(2).map(|pair| (pair[1] - pair[0]).abs())));
        // The definition divides each intra-cluster density by σ, the only factor with a unit.
        let numerator = separation * mean(&intra_densities).powi(2);
        let denominator = sigma / context.fitted_metric.scale + intra_change;
        Ok(Ok(safe_divide(
            numerator,
            if self.normalize { numerator + denominator } else { denominator },
        )))
    }
}

/// The number of shrink factors, 0.1, 0.2 and so on, by which a representative moves toward its
/// centroid.
const SHRINK_STEP_COUNT: usize = 8;

/// The relative difference below which squared distances count as tied, since rounding alone can
/// separate them.
const TIE_TOLERANCE: f64 = 1e-12;

/// The representatives of one class, and its terms of CDbw.
struct ClassRepresentatives<'a> {
    /// All rows of the class, in rank order.
    points: Points<'a>,
    /// The representatives, in selection order.
    representatives: Points<'a>,
    /// The standard deviation σ of the class.
    sigma: f64,
    /// For each shrink factor, the mean fraction of the class that lies within σ of a shrunk
    /// representative.
    intra_densities: [f64; SHRINK_STEP_COUNT],
    /// The smallest mean distance between closest representatives, over the other classes.
    min_distance: f64,
    /// The largest inter-cluster density, over the other classes.
    max_density: f64,
}

impl<'a> ClassRepresentatives<'a> {
    /// Selects up to `max_count` representatives of `rows` by farthest-first traversal.
    /// `to_centroid` holds each row's squared distance to the centroid.
    fn new(
        point_set: &PointSet<'a>,
        (rows, to_centroid): (&[RowIndex], &[f64]),
        sigma: f64,
        max_count: usize,
    ) -> Result<Self> {
        let rank_order = point_set.argsort_rows(rows, None).into_iter().map(|i| i as usize);
        let (rows, to_centroid): (Vec<RowIndex>, Vec<f64>) =
            rank_order.map(|i| (rows[i], to_centroid[i])).unzip();
        let points = point_set.gather_points(&rows)?;

        let mut selected_rows = Vec::new();
        let mut intra_densities = [0.0; SHRINK_STEP_COUNT];
        let mut to_selected = vec![f64::INFINITY; rows.len()];
        let mut next_index = find_farthest(&to_centroid, TIE_TOLERANCE);
        while selected_rows.len() < max_count && to_selected[next_index] > 0.0 {
            runtime::check_cancelled();
            let to_next = point_set.compute_distances((&points, next_index), &points);
            for (step, density) in (1..).zip(&mut intra_densities) {
                *density += count_rows_within(
                    [&to_next, &to_centroid],
                    to_centroid[next_index],
                    f64::from(step) / 10.0,
                    sigma,
                );
            }
            selected_rows.push(rows[next_index]);
            to_selected
                .iter_mut()
                .zip(to_next)
                .for_each(|(min_distance, distance)| *min_distance = min_distance.min(distance));
            next_index = find_farthest(&to_selected, 0.0);
        }
        let intra_densities =
            intra_densities.map(|count| count / (selected_rows.len() * rows.len()) as f64);
        let representatives = point_set.gather_points(&selected_rows)?;
        Ok(Self {
            points,
            representatives,
            sigma,
            intra_densities,
            min_distance: f64::INFINITY,
            max_density: 0.0,
        })
    }

    /// Updates `min_distance` and `max_density` of both classes from their respective closest
    /// representatives: the pairs that are mutual nearest neighbors.
    fn update_pair(&mut self, other: &mut Self, point_set: &PointSet) {
        let own_points = &self.representatives;
        let other_points = &other.representatives;
        let find_nearest = |from: (&Points, usize), to: &Points| {
            let distances = point_set.compute_distances(from, to).into_iter().enumerate();
            let nearest = distances.reduce(|best, next| if next.1 < best.1 { next } else { best });
            nearest.expect("a class has at least one representative")
        };
        let radius = f64::midpoint(self.sigma, other.sigma);
        let (mut pair_distances, mut densities) = (Vec::new(), Vec::new());
        let mut nearest_own_indices = vec![None; other_points.len()];
        for u in 0..own_points.len() {
            let (v, squared_distance) = find_nearest((own_points, u), other_points);
            let nearest_to_v = nearest_own_indices[v]
                .get_or_insert_with(|| find_nearest((other_points, v), own_points).0);
            if *nearest_to_v != u {
                continue;
            }
            let count_near_midpoint = |points: &Points| {
                let [to_u, to_v] = [(own_points, u), (other_points, v)]
                    .map(|endpoint| point_set.compute_distances(endpoint, points));
                count_rows_within([&to_u, &to_v], squared_distance, 0.5, radius)
            };
            let fraction = (count_near_midpoint(&self.points) + count_near_midpoint(&other.points))
                / (self.points.len() + other.points.len()) as f64;
            pair_distances.push(squared_distance.sqrt());
            densities.push(safe_divide(squared_distance.sqrt() * fraction, 2.0 * radius));
        }
        for class in [self, other] {
            class.min_distance = class.min_distance.min(mean(&pair_distances));
            class.max_density = class.max_density.max(mean(&densities));
        }
    }
}

/// Returns the first index whose value is within the relative `tolerance` of the maximum of
/// `squared_distances`.
fn find_farthest(squared_distances: &[f64], tolerance: f64) -> usize {
    let threshold = squared_distances.iter().copied().fold(0.0, f64::max) * (1.0 - tolerance);
    squared_distances
        .iter()
        .position(|&square| square >= threshold)
        .expect("a class has at least one row")
}

/// Counts the rows nearer than `radius` to the point a + `t` (b − a). `to_a` and `to_b` hold the
/// rows' squared distances to a and b, and `squared_length` is the squared distance between a and
/// b.
fn count_rows_within([to_a, to_b]: [&[f64]; 2], squared_length: f64, t: f64, radius: f64) -> f64 {
    if radius == 0.0 {
        return 0.0;
    }
    // The tolerance excludes a row that lies on the sphere up to rounding.
    let threshold = (radius * radius + t * (1.0 - t) * squared_length) * (1.0 - TIE_TOLERANCE);
    to_a.iter().zip(to_b).filter(|&(a, b)| (1.0 - t) * a + t * b < threshold).count() as f64
}
