//! Brute-force references for the stages of community detection.

use super::kmeans::run_kmeans;
use super::leiden::{compute_modularity, find_communities};
use super::reference::make_spacings_increase;
use super::sample_graph::SampleGraph;
use crate::clustering::components::Components;
use crate::clustering::table::for_each_test_set;
use crate::graph::WeightedGraph;

fn for_each_sample(task: impl Fn(&SampleGraph) + Sync) {
    for_each_test_set(5, |point_set| task(&SampleGraph::new(point_set, 32).unwrap()));
}

fn compute_squared_distance(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum()
}

fn to_dense(graph: &WeightedGraph) -> Vec<Vec<f64>> {
    Vec::from_fn(graph.len(), |a| {
        let mut row = vec![0.0; graph.len()];
        graph.get_edges(a).iter().for_each(|&(b, weight)| row[b as usize] = weight.into());
        row
    })
}

fn compute_dense_modularity(adjacency: &[Vec<f64>], labels: &[u32]) -> f64 {
    let degrees: Vec<f64> = adjacency.iter().map(|row| row.iter().sum()).collect();
    let total: f64 = degrees.iter().sum();
    let pairs = (0..labels.len()).flat_map(|a| (0..labels.len()).map(move |b| (a, b)));
    let internal_pairs = pairs.filter(|&(a, b)| labels[a] == labels[b]);
    internal_pairs.map(|(a, b)| adjacency[a][b] - degrees[a] * degrees[b] / total).sum::<f64>()
        / total
}

#[test]
fn mds_preserves_euclidean_distances_up_to_scale() {
    for_each_test_set(5, |point_set| {
        let rows = &point_set.rows;
        let landmarks = Vec::from_iter(0..rows.len().min(32));
        let get_features = |row| {
            Vec::from_iter(point_set.features.flattened.iter().map(|f| f.get_value(row) as f32))
        };
        for coordinates in [
            super::mds::embed_distances(point_set, rows, &landmarks).unwrap(),
            super::mds::embed_coordinates(&point_set.gather_points(rows).unwrap(), &landmarks),
        ] {
            let pairs = Vec::from_fn(rows.len(), |i| {
                let actual =
                    compute_squared_distance(coordinates.get_row(0), coordinates.get_row(i));
                (actual, compute_squared_distance(&get_features(rows[0]), &get_features(rows[i])))
            });
            let (max_actual, max_expected) =
                *pairs.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            for (actual, expected) in pairs {
                assert!((actual / max_actual - expected / max_expected).abs() < 1e-4);
            }
        }
    });
}

#[test]
fn diffusion_matches_dense_product() {
    for_each_sample(|SampleGraph { graph, coordinates }| {
        let actual = coordinates.matrix.clone().diffuse_rows(graph, 1);
        for (node, weights) in to_dense(graph).iter().enumerate() {
            for (column, &actual) in actual.get_row(node).iter().enumerate() {
                let terms = weights.iter().zip(coordinates.matrix.iter_rows());
                let sum: f64 = terms.map(|(weight, row)| weight * f64::from(row[column])).sum();
                assert!((f64::from(actual) - sum / weights.iter().sum::<f64>()).abs() < 1e-5);
            }
        }
    });
}

#[test]
fn kmeans_assigns_each_row_to_its_nearest_centroid() {
    for_each_sample(|SampleGraph { coordinates, .. }| {
        let clusters = run_kmeans(coordinates, 19, 0);
        assert_eq!(clusters.count(), coordinates.matrix.row_count().min(19));
        let centroids = coordinates.matrix.compute_centroids(&clusters);
        for (row, &label) in coordinates.matrix.iter_rows().zip(&clusters.labels) {
            let own = compute_squared_distance(row, centroids.get_row(label as usize));
            assert!(
                centroids
                    .iter_rows()
                    .all(|other| own <= compute_squared_distance(row, other) + 1e-7)
            );
        }
    });
}

#[test]
fn leiden_communities_are_connected_and_no_merge_improves_them() {
    for_each_sample(|SampleGraph { graph, .. }| {
        let (adjacency, communities) = (to_dense(graph), find_communities(graph, 1.0));
        let labels = &communities.labels;
        let modularity = compute_dense_modularity(&adjacency, labels);
        assert!((compute_modularity(graph, &communities) - modularity).abs() < 1e-9);

        let edges = (0..graph.len())
            .flat_map(|a| graph.get_edges(a).iter().map(move |edge| [a as u32, edge.0]));
        let internal_edges = edges.filter(|&[a, b]| labels[a as usize] == labels[b as usize]);
        assert_eq!(&Components::from_edges(graph.len(), internal_edges).labels, labels);
        for a in 0..communities.count() as u32 {
            for b in 0..a {
                let merged =
                    Vec::from_iter(labels.iter().map(|&label| if label == a { b } else { label }));
                assert!(compute_dense_modularity(&adjacency, &merged) <= modularity + 1e-6);
            }
        }
    });
}

#[test]
fn partition_score_matches_all_pairs_reference() {
    for_each_sample(|sample| {
        let points = &sample.coordinates.matrix;
        let clusters = run_kmeans(&sample.coordinates, 3, 0);
        let members = clusters.list_members();
        let silhouettes = points.iter_rows().zip(&clusters.labels).map(|(row, &label)| {
            let mut distances = Vec::from_iter(members.iter().map(|nodes| {
                let squares = nodes
                    .iter()
                    .map(|&node| compute_squared_distance(row, points.get_row(node as usize)));
                (squares.sum::<f64>() / nodes.len() as f64).sqrt()
            }));
            let own = distances.remove(label as usize);
            let nearest = distances.into_iter().fold(f64::INFINITY, f64::min);
            (nearest - own) / nearest.max(own)
        });
        let silhouette = silhouettes.sum::<f64>() / points.row_count() as f64;
        let modularity = compute_dense_modularity(&to_dense(&sample.graph), &clusters.labels);
        let expected = silhouette.max(0.0) * modularity.max(0.0).sqrt();
        assert!((sample.score_partition(&clusters, &sample.coordinates) - expected).abs() < 1e-4);
    });
}

#[test]
fn spacings_match_min_max_formula_of_isotonic_regression() {
    let mut rng = fastrand::Rng::with_seed(0);
    for count in 2..40 {
        let mut values = Vec::from_fn(count, |_| f64::from(rng.u32(0..30)));
        values.sort_by(f64::total_cmp);
        let mut actual = values.clone();
        make_spacings_increase(&mut actual);
        for i in 0..count - 1 {
            let find_min_slope = |a: usize| {
                let slopes = (i + 1..count).map(|b| (values[b] - values[a]) / (b - a) as f64);
                slopes.fold(f64::INFINITY, f64::min)
            };
            let expected = (0..=i).map(find_min_slope).fold(0.0, f64::max);
            assert!((actual[i + 1] - actual[i] - expected).abs() < 1e-9);
        }
    }
}
