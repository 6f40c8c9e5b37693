//! Each row's smallest mean distance to another class, by branch and bound.
//!
//! The distance is convex, so by Jensen's inequality the mean distance to a class is at least the
//! distance to its centroid. For well-separated classes, this bound prunes most of them. If it
//! prunes none, computing each pairwise distance once for both rows is twice as fast.

use crate::data::{Features, LANES, LaneArray, build_lane_arrays};
use crate::distance::{FittedMetric, Points};
use crate::kernels::{F64x32, PairTerm, lanes_eq, sum_to_block};
use crate::neighbors::{FarField, KdTree, Tolerance};
use crate::runtime::{self, parallel, vectorized};

/// The class size from which far-field expansions are faster than summing each distance to it.
const MIN_FAR_FIELD_SIZE: usize = 2048;

/// The maximum number of blocks on which the pruning rate is measured.
const SAMPLE_BLOCK_COUNT: usize = 6;

/// A search for each row's nearest other class. The metric must have coordinates.
pub(crate) struct NearestClassSearch<'a> {
    classes: Vec<ClassBounds<'a>>,
    /// The class index and point index of each row, grouped by class and in tree order. This order
    /// fills every block, with rows that tend to have the same nearest classes.
    locations: Vec<(u32, u32)>,
}

impl<'a> NearestClassSearch<'a> {
    pub fn new(features: &Features, trees: Vec<&'a KdTree<'a>>) -> Self {
        let locations = (0..).zip(&trees).flat_map(|(class_index, tree)| {
            (0..tree.len() as u32).map(move |point_index| (class_index, point_index))
        });
        let locations = locations.collect();
        let classes = parallel::map((0..).zip(trees), |(class_index, tree)| {
            ClassBounds::new(features, class_index, tree)
        });
        Self { classes, locations }
    }

    /// Estimates the number of distances that [`Self::search_all`] computes.
    pub fn estimate_distance_count(&self) -> f64 {
        let block_count = self.locations.len().div_ceil(LANES);
        let sample_count = SAMPLE_BLOCK_COUNT.min(block_count.div_ceil(64));
        let measure_sample =
            |i: usize| self.search_block((2 * i + 1) * block_count / (2 * sample_count)).1;
        let distance_count: usize =
            parallel::map(0..sample_count, measure_sample).into_iter().sum();
        (distance_count * self.locations.len() / sample_count) as f64
    }

    /// Returns each row's smallest mean scaled distance to another class, grouped by class and in
    /// tree order.
    pub fn search_all(&self) -> Vec<Vec<f64>> {
        let block_count = self.locations.len().div_ceil(LANES);
        let means = parallel::map_tracked(0..block_count, |block| self.search_block(block).0.0);
        let mut means = means.into_iter().flatten();
        self.classes.iter().map(|class| means.by_ref().take(class.tree.len()).collect()).collect()
    }

    fn search_block(&self, block: usize) -> (LaneArray, usize) {
        let locations =
            &self.locations[block * LANES..self.locations.len().min((block + 1) * LANES)];
        let KdTree { fitted_metric, points, .. } = self.classes[0].tree;
        let get_point = |&(class_index, point_index): &(u32, u32)| {
            self.classes[class_index as usize].tree.points.get_point(point_index as usize)
        };
        let coordinates: Vec<_> = locations.iter().map(get_point).collect();
        let queries = Points::from_fn(
            vec![0; locations.len()],
            points.feature_count,
            |lane, feature_index| coordinates[lane][feature_index],
        );
        let class_indices = build_lane_arrays(locations.len(), |lane| locations[lane].0);
        compute_min_means(fitted_metric, (&queries.lane_arrays, &class_indices[0]), &self.classes)
    }
}

struct ClassBounds<'a> {
    class_index: u32,
    tree: &'a KdTree<'a>,
    /// A bounding box that contains the centroid despite rounding errors. A categorical feature has
    /// no mean, and keeps its full range.
    centroid_bounds: Vec<[f64; 2]>,
    far_field: Option<FarField<'a, FittedMetric>>,
}

impl<'a> ClassBounds<'a> {
    fn new(features: &Features, class_index: u32, tree: &'a KdTree<'a>) -> Self {
        let mut sums = vec![0.0; tree.points.feature_count];
        for block in 0..tree.points.block_count() {
            let point_count = tree.points.valid_lanes(block).count_ones() as usize;
            for (sum, values) in sums.iter_mut().zip(&*tree.points.get_block(block)) {
                *sum += values[..point_count].iter().sum::<f64>();
            }
        }
        let bound_mean = |(feature_index, &[low, high]): (usize, &[f64; 2])| {
            let mean = sums[feature_index] / tree.len() as f64;
            let error = (tree.points.block_count() + LANES) as f64
                * f64::EPSILON
                * low.abs().max(high.abs());
            if tree.fitted_metric.is_categorical(features, feature_index) {
                [low, high]
            } else {
                [mean - error, mean + error]
            }
        };
        let is_large = tree.len() >= runtime::scale_task_size(MIN_FAR_FIELD_SIZE);
        let build_far_field = || FarField::new(&*tree.fitted_metric, tree, Tolerance::Exact);
        Self {
            class_index,
            far_field: is_large.then(build_far_field).flatten(),
            centroid_bounds: tree.get_node_bounds(0).iter().enumerate().map(bound_mean).collect(),
            tree,
        }
    }
}

/// Returns the smallest mean distance from each lane of `queries` to another class, and the cost in
/// distances per lane.
fn compute_min_means(
    fitted_metric: &FittedMetric,
    (queries, class_indices): (&[LaneArray], &LaneArray<u32>),
    classes: &[ClassBounds],
) -> (LaneArray, usize) {
    vectorized!(simd => {
        let mut order = Vec::with_capacity(classes.len());
        for class in classes {
            let bounds =
                fitted_metric.norm.measure_block_to_box(simd, queries, &class.centroid_bounds);
            order.push((bounds.reduce_min(), class));
        }
        order.sort_unstable_by_key(|(min_bound, _)| min_bound.to_bits());

        let mut min_means = F64x32::splat(simd, f64::INFINITY);
        let mut total_cost = 0;
        for (min_bound, class) in order {
            if fitted_metric.to_scaled_distance(min_bound) >= min_means.reduce_max() {
                break;
            }
            let other_lanes = !lanes_eq(simd, class_indices, class.class_index);
            let bounds =
                fitted_metric.norm.measure_block_to_box(simd, queries, &class.centroid_bounds);
            if other_lanes & fitted_metric.evaluate(simd, bounds).lt(min_means) != 0 {
                let points = &class.tree.points;
                let (sums, cost) = match &class.far_field {
                    Some(far_field) => far_field.sum_to_block(queries),
                    None => {
                        let blocks = (points, 0..points.block_count());
                        (sum_to_block(simd, fitted_metric, queries, blocks).store(), points.len())
                    }
                };
                let means = F64x32::load(simd, &sums) / F64x32::splat(simd, points.len() as f64);
                min_means = min_means.min(means.select(simd, other_lanes, f64::INFINITY));
                total_cost += cost;
            }
        }
        (min_means.store(), total_cost)
    })
}
