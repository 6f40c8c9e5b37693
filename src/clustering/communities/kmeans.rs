//! k-means, with greedy k-means++ seeding (Arthur and Vassilvitskii, 2007) and Lloyd's iterations.

use super::matrix::{Matrix, PackedMatrix};
use crate::clustering::components::Components;
use crate::clustering::sample::Generator;

const MAX_ITERATIONS: usize = 30;
/// The number of rows that are tried for each seed.
const TRIAL_COUNT: usize = 4;

/// Returns at most `cluster_count` clusters of the rows of `points`.
pub(super) fn run_kmeans(points: &PackedMatrix, cluster_count: usize, seed: usize) -> Components {
    let assign_rows =
        |centers: &Matrix| points.compute_squared_distances(centers).group_columns_by_argmin();
    let seeds = select_seeds(points, cluster_count, &mut Generator::new(seed));
    let mut clusters = assign_rows(&points.matrix.select_rows(&seeds));
    for _ in 0..MAX_ITERATIONS {
        let next = assign_rows(&points.matrix.compute_centroids(&clusters));
        if next.labels == clusters.labels {
            break;
        }
        clusters = next;
    }
    clusters
}

fn select_seeds(points: &PackedMatrix, seed_count: usize, generator: &mut Generator) -> Vec<usize> {
    // No squared distance of the MDS coordinates is near this, so the first seed is uniform.
    let mut min_distances = vec![f32::MAX; points.matrix.row_count()];
    Vec::from_fn(seed_count, |_| {
        let accumulate = |sum: &mut f64, &distance: &f32| {
            *sum += f64::from(distance);
            Some(*sum)
        };
        let cumulative: Vec<f64> = min_distances.iter().scan(0.0, accumulate).collect();
        let (&total, bounds) = cumulative.split_last().expect("there is a row");
        let trials = Vec::from_fn(TRIAL_COUNT, |_| {
            let target = generator.draw_fraction() * total;
            bounds.partition_point(|&bound| bound <= target)
        });
        let distances = points.compute_squared_distances(&points.matrix.select_rows(&trials));
        let costs: [f64; TRIAL_COUNT] = std::array::from_fn(|i| {
            let pairs = distances.get_row(i).iter().zip(&min_distances);
            pairs.map(|(new, &old)| f64::from(new.min(old))).sum()
        });
        let best =
            (0..TRIAL_COUNT).fold(0, |best, i| if costs[i] < costs[best] { i } else { best });
        for (&distance, min_distance) in distances.get_row(best).iter().zip(&mut min_distances) {
            *min_distance = min_distance.min(distance);
        }
        trials[best]
    })
}
