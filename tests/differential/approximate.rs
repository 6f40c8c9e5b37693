//! Tests of the k-NN search on high-dimensional data: the prefilter loses no neighbor, and
//! `exact: false` meets its documented recall and error bounds.

use fastrand::Rng;
use fearless_simd::Level;
use polars_cvi::runtime::{Engine, SearchAlgorithm};
use polars_cvi::{
    Column, Dataset, Dcsi, Disco, Index, Metric, N1, N2, N3, Neighbors, Result, Values,
};

const K: usize = 10;

const ROW_COUNT: usize = 4000;
const FEATURE_COUNT: usize = 40;

struct Table {
    /// The features and the label of each row.
    rows: Vec<(Vec<f32>, u32)>,
}

impl Table {
    /// Generates `cluster_count` clusters of `intrinsic_dimension` dimensions each, whose centers
    /// are scaled by `separation`.
    fn new(cluster_count: usize, separation: f32, intrinsic_dimension: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut sample_vector = |len: usize| Vec::from_fn(len, |_| rng.f32() + rng.f32() - 1.0);
        let centers = Vec::from_fn(cluster_count, |_| sample_vector(FEATURE_COUNT));
        let axes = Vec::from_fn(intrinsic_dimension, |_| sample_vector(FEATURE_COUNT));
        let sample_row = |row_index: usize| {
            let cluster_index = row_index % cluster_count;
            let latent = sample_vector(intrinsic_dimension);
            let compute_feature = |i: usize| {
                let terms = axes.iter().zip(&latent).map(|(axis, weight)| axis[i] * weight);
                separation * centers[cluster_index][i] + terms.sum::<f32>()
            };
            let label = (cluster_index % 3) as u32 + 3 * u32::from(latent[0] + latent[1] > 0.0);
            (Vec::from_fn(FEATURE_COUNT, compute_feature), label)
        };
        Self { rows: Vec::from_fn(ROW_COUNT, sample_row) }
    }

    fn with_dataset<T: Send>(
        &self,
        engine: Engine,
        compute: impl Fn(&Dataset) -> Result<T> + Sync,
    ) -> T {
        let values = Vec::from_iter(self.rows.iter().flat_map(|row| &row.0).copied());
        let labels = Vec::from_iter(self.rows.iter().map(|row| row.1));
        let columns =
            [Column { name: "x", width: self.rows[0].0.len(), values: Values::F32(&values) }];
        engine.run(|| compute(&Dataset::new(&columns, &labels)?)).unwrap()
    }

    /// Returns the distances from each row to its [`K`] nearest neighbors, in row-major order.
    fn compute_knn_distances(&self, engine: Engine, metric: Metric, exact: bool) -> Vec<f64> {
        let options = Neighbors { k: K, metric, exact };
        self.with_dataset(engine, |data| data.neighbors(&options)).distances
    }

    fn compute_scores(&self, engine: Engine, exact: bool) -> Vec<f64> {
        let metric = Metric::Euclidean;
        let indices: [Index; 5] = [
            Disco { metric, exact, ..Disco::default() }.into(),
            Dcsi { metric, exact, ..Dcsi::default() }.into(),
            N1 { metric, exact }.into(),
            N2 { metric, exact, ..N2::default() }.into(),
            N3 { metric, exact }.into(),
        ];
        self.with_dataset(engine, |data| data.scores(&indices))
            .into_iter()
            .map(|score| score.unwrap())
            .collect()
    }

    /// Returns the fraction of the approximate neighbors that lie within the exact k-th distance.
    fn compute_recall(&self, metric: Metric) -> f64 {
        let [actual, expected] = [false, true].map(|exact| {
            let engine = Engine { small_tasks: !exact, ..build_brute_force_engine() };
            self.compute_knn_distances(engine, metric, exact)
        });
        let is_true_neighbor = |&i: &usize| actual[i] <= expected[i / K * K + K - 1];
        assert!(actual.iter().zip(&expected).all(|(actual, expected)| actual >= expected));
        (0..actual.len()).filter(is_true_neighbor).count() as f64 / actual.len() as f64
    }
}

/// Returns an engine on which `exact: false` takes effect. The k-d tree is always exact, and so is
/// a brute-force search of this few rows unless `small_tasks` is set.
fn build_brute_force_engine() -> Engine {
    Engine { algorithm: Some(SearchAlgorithm::BruteForce), small_tasks: true, ..Engine::default() }
}

#[test]
fn approximate_neighbors_reach_target_recall() {
    let (single_cluster, separated_clusters) = (Table::new(1, 0.0, 12), Table::new(3, 100.0, 12));
    for (table, metric) in [
        (&single_cluster, Metric::Cosine),
        (&single_cluster, Metric::Gower),
        (&separated_clusters, Metric::Euclidean),
    ] {
        let recall = table.compute_recall(metric);
        assert!((0.98..1.0).contains(&recall), "{metric:?}: recall is {recall}");
    }
    let mut rng = Rng::with_seed(2);
    let uniform_rows = Vec::from_fn(ROW_COUNT / 4, |_| (Vec::from_fn(200, |_| rng.f32()), 0));
    assert_eq!(Table { rows: uniform_rows }.compute_recall(Metric::Euclidean), 1.0);
}

#[test]
fn approximate_scores_are_within_error_bound() {
    for table in [Table::new(1, 0.0, 12), Table::new(100, 2.0, 12), Table::new(3, 100.0, 12)] {
        let [actual, expected] = [false, true].map(|exact| {
            let engine = Engine { small_tasks: !exact, ..build_brute_force_engine() };
            table.compute_scores(engine, exact)
        });
        assert_ne!(actual, expected);
        let is_close = actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.005);
        assert!(is_close, "approximate scores are {actual:?}, exact scores are {expected:?}");
    }
}

#[test]
fn approximate_search_is_independent_of_thread_count_and_row_order() {
    let mut table = Table::new(30, 2.0, 12);
    // Integer features create ties, and some rows are duplicated with another label.
    table.rows.iter_mut().flat_map(|row| &mut row.0).for_each(|value| *value = value.round());
    table.rows.extend(table.rows[..500].iter().map(|row| (row.0.clone(), 0)).collect::<Vec<_>>());
    let compute_results = |table: &Table, thread_count| {
        let engine = Engine { thread_count: Some(thread_count), ..build_brute_force_engine() };
        let distances = table.compute_knn_distances(engine, Metric::Euclidean, false);
        let mut knn_distances = Vec::from_iter(distances.chunks(K).map(Vec::from));
        knn_distances.sort_by(|a, b| a.partial_cmp(b).unwrap());
        (table.compute_scores(engine, false), knn_distances)
    };
    let (scores, knn_distances) = compute_results(&table, 1);
    assert_eq!(compute_results(&table, 5).0, scores);
    Rng::with_seed(3).shuffle(&mut table.rows);
    let (shuffled_scores, shuffled_knn_distances) = compute_results(&table, 2);
    assert!(shuffled_knn_distances == knn_distances);
    // As with exact neighbors, the per-row scores may be summed in a different order.
    assert!(shuffled_scores.iter().zip(&scores).all(|(a, b)| (a - b).abs() < 1e-15));
}

#[test]
fn prefilter_loses_no_neighbor_on_numeric_edge_cases() {
    /// Samples the value in row `i` and feature `j`.
    type SampleValue = fn(rng: &mut Rng, i: usize, j: usize) -> f32;
    let edge_cases: [(&str, SampleValue); 8] = [
        ("maximal dot products", |rng, i, _| {
            [1.0, -1.0][i % 2] * if rng.f32() < 0.05 { -1.0 } else { 1.0 }
        }),
        ("heavy tails", |rng, _, _| (rng.f32() - 0.5).recip().clamp(-1e6, 1e6)),
        ("mixed magnitudes", |rng, i, _| (rng.f32() - 0.5) * 10_f32.powi(i as i32 % 70 - 35)),
        ("subnormal values", |rng, _, _| rng.f32() * 1e-40),
        ("large offset", |rng, _, j| if j == 0 { 3e38 } else { 1e4 + rng.f32() }),
        ("one large value", |rng, i, j| if i + j == 0 { 1e30 } else { rng.f32() }),
        ("one large feature", |rng, _, j| rng.f32() * if j == 1 { 1e4 } else { 1.0 }),
        ("near-duplicates", |rng, i, j| ((i % 7 * j) as f32).cos() + 2e-7 * rng.f32()),
    ];
    let mut rng = Rng::with_seed(4);
    let kd_tree_engine = Engine { algorithm: Some(SearchAlgorithm::KdTree), ..Engine::default() };
    for (name, sample_value) in edge_cases {
        for feature_count in [33, 397] {
            let sample_row = |i| (Vec::from_fn(feature_count, |j| sample_value(&mut rng, i, j)), 0);
            let table = Table { rows: Vec::from_fn(100, sample_row) };
            for metric in [Metric::Euclidean, Metric::Cosine] {
                let expected = table.compute_knn_distances(kd_tree_engine, metric, true);
                for simd in [Level::baseline(), Level::new()] {
                    let engine = Engine { simd: Some(simd), ..build_brute_force_engine() };
                    let actual = table.compute_knn_distances(engine, metric, true);
                    assert!(
                        actual == expected,
                        "{name}, {feature_count} features, {metric:?}, {simd:?}"
                    );
                }
            }
        }
    }
}
