//! Compares the pairwise distance kernels with the processor's peak throughput, and the k-NN search
//! with kiddo.
//!
//! Each kernel is timed through a complete call of the public API, on all cores.

use std::f64::consts::TAU;
use std::hint::black_box;
use std::num::NonZero;
use std::time::Instant;

use fastrand::Rng;
use fearless_simd::{Level, dispatch, prelude::*};
use kiddo::{ImmutableKdTree, SquaredEuclidean};
use polars_cvi::{Column, Dataset, Dbcv, Index, Metric, N3, Silhouette, Values};
use rayon::prelude::*;

const CLASS_COUNT: usize = 10;

fn main() {
    let sqrt_peak = PeakThroughput { name: "square roots", per_second: measure_peak_sqrt() };
    let [f32_flops, f64_flops] = measure_peak_flops();
    // One int8 multiplication processes four bytes in each Float32 lane.
    let int8_peak = PeakThroughput { name: "int8 operations", per_second: 4.0 * f32_flops };
    let f64_peak = PeakThroughput { name: "Float64 flops", per_second: f64_flops };
    let silhouette = Index::Silhouette(Silhouette::default());
    let dbcv = Index::Dbcv(Dbcv::default());

    println!("| index | data | G distances/s | bound by | G/s | peak, G/s | fraction of peak |");
    println!("|---|---|---|---|---|---|---|");
    // Per feature, a direct distance takes a subtraction, a multiplication and an addition. A dot
    // product takes only the last two.
    report_kernel(&silhouette, 50_000, 4, &sqrt_peak, 1);
    report_kernel(&silhouette, 50_000, 16, &f64_peak, 3 * 16);
    report_kernel(&silhouette, 20_000, 384, &f64_peak, 2 * 384);
    report_kernel(&dbcv, 200_000, 4, &f64_peak, 3 * 4);
    report_kernel(&dbcv, 50_000, 384, &f64_peak, 2 * 384);
    report_kernel(&build_euclidean_n3(), 20_000, 384, &int8_peak, 2 * 384);

    println!("\n| nearest neighbors of | n3 | kiddo | ratio |\n|---|---|---|---|");
    compare_with_kiddo::<2>(1_000_000);
    compare_with_kiddo::<4>(500_000);
    compare_with_kiddo::<8>(100_000);
}

/// The throughput of a loop that executes only one kind of operation.
struct PeakThroughput {
    name: &'static str,
    per_second: f64,
}

/// Times `index` and prints its throughput as a table row. `operations_per_distance` counts the
/// operations of the kind that `peak` measures.
fn report_kernel(
    index: &Index,
    row_count: usize,
    feature_count: usize,
    peak: &PeakThroughput,
    operations_per_distance: usize,
) {
    // The classes overlap completely, so the index cannot prune any pair of rows.
    let blobs = Blobs::new(row_count, feature_count, 0.0);
    let (seconds, _) = measure_min_time(|| blobs.compute_score(index));
    let is_intraclass_only = matches!(index, Index::Dbcv(_));
    let group_size = if is_intraclass_only { row_count / CLASS_COUNT } else { row_count };
    let distances_per_second = (row_count * (group_size - 1) / 2) as f64 / seconds;
    let operations_per_second = distances_per_second * operations_per_distance as f64;
    println!(
        "| {} | {row_count} × {feature_count} | {:.2} | {} | {:.1} | {:.1} | {:.0}% |",
        index.info().name,
        distances_per_second / 1e9,
        peak.name,
        operations_per_second / 1e9,
        peak.per_second / 1e9,
        100.0 * operations_per_second / peak.per_second,
    );
}

/// Times N3 against the same score from kiddo's nearest neighbors, and prints a table row.
fn compare_with_kiddo<const FEATURE_COUNT: usize>(row_count: usize) {
    let blobs = Blobs::new(row_count, FEATURE_COUNT, 3.0);
    let (n3_seconds, n3_score) = measure_min_time(|| blobs.compute_score(&build_euclidean_n3()));
    let (kiddo_seconds, kiddo_score) = measure_min_time(|| {
        let (points, _) = blobs.values.as_chunks::<FEATURE_COUNT>();
        let tree = ImmutableKdTree::<f64, FEATURE_COUNT>::new_from_slice_parallel(points).unwrap();
        // The first neighbor of each query is the query itself.
        let k = NonZero::new(2).unwrap();
        let knn = tree.query_batch(points).nearest_n::<SquaredEuclidean<f64>>(k).execute();
        let has_same_label = |&i: &usize| blobs.labels[knn[i][1].item as usize] == blobs.labels[i];
        (0..row_count).into_par_iter().filter(has_same_label).count() as f64 / row_count as f64
    });
    assert!(
        (n3_score - kiddo_score).abs() < 1e-9,
        "n3 is {n3_score}, but kiddo's neighbors give {kiddo_score}"
    );
    println!(
        "| {row_count} × {FEATURE_COUNT} | {n3_seconds:.3} s | {kiddo_seconds:.3} s | {:.1}× |",
        kiddo_seconds / n3_seconds,
    );
}

fn build_euclidean_n3() -> Index {
    Index::N3(N3 { metric: Metric::Euclidean, exact: true })
}

/// Gaussian clusters of equal size and unit variance.
struct Blobs {
    values: Vec<f64>,
    feature_count: usize,
    labels: Vec<u32>,
}

impl Blobs {
    /// Generates clusters whose centers have the standard deviation `separation`.
    fn new(row_count: usize, feature_count: usize, separation: f64) -> Self {
        let mut rng = Rng::with_seed(0);
        // This is the Box-Muller transform.
        let mut sample_normal = || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
        let centers = Vec::from_fn(CLASS_COUNT * feature_count, |_| separation * sample_normal());
        let means = centers.iter().cycle().take(row_count * feature_count);
        let values = means.map(|mean| mean + sample_normal()).collect();
        let labels = (0..CLASS_COUNT as u32).cycle().take(row_count).collect();
        Self { values, feature_count, labels }
    }

    fn compute_score(&self, index: &Index) -> f64 {
        let columns =
            [Column { name: "x", width: self.feature_count, values: Values::F64(&self.values) }];
        Dataset::new(&columns, &self.labels).unwrap().score(index).unwrap().unwrap()
    }
}

/// Calls `compute` three times, and returns the seconds and the result of the fastest call.
fn measure_min_time<T>(compute: impl Fn() -> T) -> (f64, T) {
    let time_call = |_| {
        let start = Instant::now();
        let result = compute();
        (start.elapsed().as_secs_f64(), result)
    };
    (0..3).map(time_call).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

const ITERATION_COUNT: usize = 10_000_000;

/// Returns the throughput of `$operation` in lanes per second, summed over all cores. Twelve
/// independent dependency chains hide the latency of the operation.
macro_rules! measure_throughput {
    ($vector:ident, |$x:ident| $operation:expr) => {{
        /// Runs the loop, and returns the number of lanes that it processed.
        #[inline(always)]
        fn run_loop<S: Simd>(simd: S) -> usize {
            // Only copies pass through `black_box`, which would force the chains into memory.
            let mut chains = [0.5; 12].map(|start| S::$vector::splat(simd, black_box(start)));
            for _ in 0..ITERATION_COUNT {
                for chain in &mut chains {
                    let $x = *chain;
                    *chain = $operation;
                }
            }
            for chain in chains {
                black_box(chain + chain);
            }
            chains.len() * S::$vector::LEN * ITERATION_COUNT
        }
        let run_on_all_cores =
            || rayon::broadcast(|_| dispatch!(Level::new(), simd => run_loop(simd)));
        let (seconds, lane_counts) = measure_min_time(run_on_all_cores);
        lane_counts.into_iter().sum::<usize>() as f64 / seconds
    }};
}

fn measure_peak_sqrt() -> f64 {
    measure_throughput!(f64s, |x| (x + 1.0).sqrt())
}

/// Returns the Float32 and Float64 flops per second of fused multiply-adds, which bound the
/// throughput of any matrix product.
fn measure_peak_flops() -> [f64; 2] {
    let lanes_per_second = [
        measure_throughput!(f32s, |x| x.mul_add(x, 0.25)),
        measure_throughput!(f64s, |x| x.mul_add(x, 0.25)),
    ];
    lanes_per_second.map(|rate| 2.0 * rate)
}
