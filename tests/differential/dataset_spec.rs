//! Specifications of random data sets with many edge cases, and the strategies that generate them.

use std::ops::RangeInclusive;

use fastrand::Rng;
use polars_cvi::{MISSING, Metric, NOISE};
use proptest::prelude::*;
use proptest::sample::select;

use crate::input::Input;
use crate::reference::frame::compute_squared_distance;

/// The parameters of a data set. They determine its rows, and are few enough to print on a failure.
#[derive(Clone, Debug)]
pub struct DatasetSpec {
    pub row_count: usize,
    pub feature_count: usize,
    /// The number of trailing features that are category codes.
    pub categorical_count: usize,
    pub metric: Metric,
    pub layout: Layout,
    pub class_count: usize,
    pub probabilities: RowProbabilities,
    pub storage: Storage,
    pub seed: u64,
}

/// The distribution of the numeric features.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// Clusters of diameter about 1, whose centers lie within `separation` of `offset`.
    Blobs { separation: f64, offset: f64 },
    /// Each feature takes `level_count` multiples of `step`.
    Grid { level_count: u32, step: f64 },
    /// About one value in twenty is nonzero. It is an integer up to `max_value`, or a real number
    /// if `max_value` is 0.
    Sparse { max_value: u32 },
}

/// The probability that a row is each kind of edge case.
#[derive(Clone, Copy, Debug)]
pub struct RowProbabilities {
    pub duplicate: f64,
    pub mislabeled: f64,
    pub tiny_class: f64,
    pub noise: f64,
    pub missing: f64,
}

/// The representation of the features as input columns.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    /// The maximum number of features in one column.
    pub max_column_width: usize,
    /// Whether the even and the odd columns are Float32.
    pub float32_columns: [bool; 2],
    /// Whether numeric features are stored as sparse rows, and a distance matrix in condensed form.
    pub is_compressed: bool,
}

/// Generates data sets of up to a dozen k-d tree leaves. Many of them have almost no rows.
pub fn generate_small_specs() -> BoxedStrategy<DatasetSpec> {
    let high_dimensional = generate_specs(0..=100, (71..=600_usize).boxed());
    let generate_sized = |row_counts| generate_specs(row_counts, generate_feature_counts());
    prop_oneof![
        4 => generate_sized(0..=12),
        6 => generate_sized(13..=100),
        5 => generate_sized(101..=400),
        2 => high_dimensional,
    ]
    .boxed()
}

/// Generates data sets with enough rows for deep k-d trees, many tiles and parallel tasks.
pub fn generate_large_specs() -> BoxedStrategy<DatasetSpec> {
    generate_specs(2000..=3000, generate_feature_counts()).boxed()
}

fn generate_feature_counts() -> BoxedStrategy<usize> {
    prop_oneof![4 => 1..=3_usize, 2 => 4..=17_usize, 2 => 18..=70_usize].boxed()
}

fn generate_specs(
    row_counts: RangeInclusive<usize>,
    feature_counts: BoxedStrategy<usize>,
) -> impl Strategy<Value = DatasetSpec> {
    use Metric::{
        Correlation, Cosine, Euclidean, Gower, Hamming, Haversine, Jaccard, Manhattan, Precomputed,
        Sqeuclidean,
    };
    let metrics = vec![
        Euclidean,
        Euclidean,
        Euclidean,
        Sqeuclidean,
        Manhattan,
        Cosine,
        Gower,
        Gower,
        Haversine,
        Hamming,
        Jaccard,
        Correlation,
        Precomputed,
    ];
    (select(metrics), feature_counts).prop_flat_map(move |(metric, feature_count)| {
        let feature_count = match metric {
            Haversine => 2,
            // Rows of two features always have a correlation of ±1.
            Correlation => feature_count.max(3),
            _ => feature_count,
        };
        let fields = (
            row_counts.clone(),
            0..=if matches!(metric, Gower | Hamming) { feature_count.min(3) } else { 0 },
            generate_layouts(metric, feature_count),
            prop_oneof![1 => 1..=2_usize, 6 => 2..=6_usize, 2 => 7..=60_usize],
            generate_row_probabilities(),
            generate_storage(),
            any::<u64>().no_shrink(),
        );
        fields.prop_map(
            move |(
                row_count,
                categorical_count,
                layout,
                class_count,
                probabilities,
                storage,
                seed,
            )| {
                DatasetSpec {
                    row_count,
                    feature_count,
                    categorical_count,
                    metric,
                    layout,
                    class_count,
                    probabilities,
                    storage,
                    seed,
                }
            },
        )
    })
}

/// Generates layouts in which rounding neither creates nor breaks a tie under `metric`.
fn generate_layouts(metric: Metric, feature_count: usize) -> impl Strategy<Value = Layout> {
    let build_blobs = |separation, offset| Layout::Blobs { separation, offset };
    let build_grid = |level_count| Layout::Grid { level_count, step: 1.0 };
    let mut layouts = vec![build_blobs(1.0, 0.0), build_blobs(8.0, 0.0)];
    let (large_separation, large_offset) = (build_blobs(1e4, 0.0), build_blobs(4.0, 1e7));
    match metric {
        // Parallel grid rows differ by rounding, and rows far from the origin are almost parallel.
        Metric::Cosine | Metric::Correlation => {}
        // These blobs cover a small region of the sphere, and the others cover most of it.
        Metric::Haversine => layouts.push(build_blobs(8.0, 30.0)),
        // The range of any subset of {0, 1, 2} has an exact reciprocal. That does not hold for
        // other grids, including the grid to which Float32 rounds blobs with a large offset.
        Metric::Gower => layouts.extend([large_separation, build_grid(3), build_grid(3)]),
        _ => {
            layouts.extend([large_separation, large_offset]);
            layouts.extend([2, 5, 12, 40].map(build_grid));
        }
    }
    if feature_count > 200 {
        let max_value = match metric {
            // Rows with no common nonzero feature are orthogonal, which the reference computes only
            // up to rounding. With a `max_value` of 0, the first feature is nonzero in every row.
            Metric::Cosine | Metric::Correlation => 0,
            Metric::Gower => 2,
            _ => 5,
        };
        layouts.extend(vec![Layout::Sparse { max_value }; 2 * layouts.len()]);
    }
    select(layouts)
}

fn generate_row_probabilities() -> impl Strategy<Value = RowProbabilities> {
    fn generate_probabilities(typical: f64, extreme: f64) -> impl Strategy<Value = f64> {
        prop_oneof![10 => Just(0.0), 9 => Just(typical), 1 => Just(extreme)]
    }
    let fields = (
        generate_probabilities(0.4, 0.99),
        generate_probabilities(0.2, 1.0),
        generate_probabilities(0.05, 0.9),
        generate_probabilities(0.15, 0.95),
        generate_probabilities(0.1, 0.9),
    );
    fields.prop_map(|(duplicate, mislabeled, tiny_class, noise, missing)| RowProbabilities {
        duplicate,
        mislabeled,
        tiny_class,
        noise,
        missing,
    })
}

fn generate_storage() -> impl Strategy<Value = Storage> {
    let float32_columns = select(vec![[false; 2], [false; 2], [true; 2], [true, false]]);
    (select(vec![1, 3, 100, 10_000]), float32_columns, proptest::bool::weighted(0.25)).prop_map(
        |(max_column_width, float32_columns, is_compressed)| Storage {
            max_column_width,
            float32_columns,
            is_compressed,
        },
    )
}

impl DatasetSpec {
    pub fn build_input(&self) -> Input {
        let Self { row_count, feature_count, categorical_count, class_count, storage, .. } = *self;
        let mut rng = Rng::with_seed(self.seed);
        let centers =
            Vec::from_fn(class_count, |_| Vec::from_fn(feature_count, |_| 2.0 * rng.f64() - 1.0));
        let (mut points, mut cluster_indices) = (Vec::<Vec<f64>>::new(), Vec::new());
        for i in 0..row_count {
            // The minimum of two draws gives classes of unequal size.
            let cluster_index = rng.usize(..class_count).min(rng.usize(..class_count));
            let (point, cluster_index) = if i > 0 && rng.f64() < self.probabilities.duplicate {
                let original_index = rng.usize(..i);
                (points[original_index].clone(), cluster_indices[original_index])
            } else {
                (self.sample_point(&centers[cluster_index], &mut rng), cluster_index)
            };
            points.push(point);
            cluster_indices.push(cluster_index);
        }
        let labels = cluster_indices.into_iter().map(|i| self.sample_label(i, &mut rng)).collect();
        let is_precomputed = self.metric == Metric::Precomputed;
        if is_precomputed {
            // All entries are rounded if any column is Float32, so that the matrix stays symmetric.
            let has_float32 = storage.float32_columns.contains(&true);
            let compute_entry = |a: &[f64], b: &[f64]| match compute_squared_distance(a, b).sqrt() {
                distance if has_float32 => f64::from(distance as f32),
                distance => distance,
            };
            let compute_row = |a: &Vec<f64>| points.iter().map(|b| compute_entry(a, b)).collect();
            points = points.iter().map(compute_row).collect();
        }
        let feature_count = if is_precomputed { row_count } else { feature_count };
        Input { points, labels, feature_count, categorical_count, storage, is_precomputed }
    }

    /// Returns whether all features are numeric coordinates, which class centroids require.
    pub fn has_coordinates(&self) -> bool {
        self.categorical_count == 0 && self.metric != Metric::Precomputed
    }

    /// Returns the class code of the cluster at `cluster_index`. The codes are not consecutive.
    pub fn to_class_code(cluster_index: usize) -> u32 {
        7 * cluster_index as u32 + 3
    }

    fn sample_point(&self, center: &[f64], rng: &mut Rng) -> Vec<f64> {
        let sample_coordinate = |(feature_index, &center): (usize, &f64)| {
            let deviation = (rng.f64() + rng.f64() - 1.0) * (1.0 + center / 2.0);
            let quantize = |level_count: u32| {
                let fraction = 0.5 + 0.4 * center + 0.3 * deviation;
                (fraction * f64::from(level_count)).floor().clamp(0.0, f64::from(level_count - 1))
            };
            let value = match self.layout {
                _ if feature_index + self.categorical_count >= self.feature_count => {
                    // With many categories, most are rare.
                    quantize([4, 4, 200][(self.seed % 3) as usize])
                }
                Layout::Grid { level_count, step } => quantize(level_count) * step,
                Layout::Sparse { max_value: 0 }
                    if feature_index == 0 || center + rng.f64() > 1.6 =>
                {
                    0.1 + rng.f64()
                }
                Layout::Sparse { max_value: max_value @ 1.. } if center + rng.f64() > 1.6 => {
                    f64::from(rng.u32(1..=max_value))
                }
                Layout::Sparse { .. } => 0.0,
                Layout::Blobs { separation, offset } if self.metric == Metric::Haversine => {
                    (offset + separation * center + deviation) / (offset + separation + 1.5)
                        * [1.5, 6.0][feature_index]
                }
                // Multiples of 2⁻³⁰ add exactly, so classes with equal rows have equal centroids.
                Layout::Blobs { separation, offset } => {
                    let scale = f64::from(1 << 30);
                    ((offset + separation * center + deviation) * scale).round() / scale
                }
            };
            if self.storage.is_float32(feature_index) { f64::from(value as f32) } else { value }
        };
        center.iter().enumerate().map(sample_coordinate).collect()
    }

    fn sample_label(&self, cluster_index: usize, rng: &mut Rng) -> u32 {
        let Self { row_count, class_count, probabilities, .. } = *self;
        let tiny_class_count =
            1 + (row_count as f64 * probabilities.tiny_class).min(200.0) as usize / 2;
        let edge_cases = [
            (probabilities.missing, MISSING),
            (probabilities.noise, NOISE),
            (probabilities.tiny_class, Self::to_class_code(rng.usize(..tiny_class_count)) - 2),
            (probabilities.mislabeled, Self::to_class_code(rng.usize(..class_count))),
        ];
        let edge_case = edge_cases.into_iter().find(|&(probability, _)| rng.f64() < probability);
        edge_case.map_or(Self::to_class_code(cluster_index), |(_, label)| label)
    }
}

impl Storage {
    pub fn is_float32(&self, feature_index: usize) -> bool {
        self.float32_columns[feature_index / self.max_column_width % 2]
    }
}
