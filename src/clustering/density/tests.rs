//! Brute-force references for the spanning forest, the three valley tests and the noise rule.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::boundary::split_at_boundaries;
use super::depth::{DepthTest, MIN_ERROR, is_isolated, test_depths};
use super::graph::{DensityEstimate, DensityGraph, Saddle};
use super::width::test_widths;
use super::{Sparsity, classify_sparsity};
use crate::clustering::components::Components;
use crate::clustering::dbscan::ClusteringGraph;
use crate::clustering::parameters::PARAMETERS;
use crate::clustering::table::{TableColumn, for_each_test_set, with_point_set};
use crate::context::PointSet;
use crate::data::Rank;
use crate::distance::Metric;
use crate::mst::UnionFind;
use crate::runtime;

fn build_graph(point_set: &PointSet) -> DensityGraph {
    let graph = ClusteringGraph::new(point_set, 5, DensityGraph::count_neighbors(5)).unwrap();
    let count_rows = |point_index| graph.unique_points.multiplicity(point_index) as u32;
    DensityGraph::new(&graph, &point_set.fitted_metric, count_rows).unwrap()
}

#[test]
fn forest_has_the_weights_of_prims_tree() {
    for_each_test_set(2, |point_set| {
        let graph = build_graph(point_set);
        let density = graph.estimate_fine_density();
        let listed = (0..graph.len()).flat_map(|node| {
            graph.knn.get_edges(node)[..density.k].iter().map(move |&edge| (node as Rank, edge))
        });
        let edges: Vec<_> = listed.chain(graph.bridges.iter().copied()).collect();
        let mut is_reached = Vec::from_fn(graph.len(), |node| node == 0);
        let mut expected = Vec::from_fn(graph.len() - 1, |_| {
            let crossing = edges.iter().filter(|(source, edge)| {
                is_reached[*source as usize] != is_reached[edge.target as usize]
            });
            let weighted = crossing.map(|&(source, edge)| {
                (graph.compute_reachability(&density, source, edge), [source, edge.target])
            });
            let (weight, endpoints) = weighted.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            endpoints.into_iter().for_each(|node| is_reached[node as usize] = true);
            weight
        });
        expected.sort_by(f32::total_cmp);
        let forest = graph.build_forest(&density, &vec![0; graph.len()]);
        assert_eq!(Vec::from_iter(forest.iter().map(|saddle| saddle.log_radius)), expected);
    });
}

/// Evaluates the depth test's formula on `nodes`.
fn is_deep(graph: &DensityGraph, density: &DensityEstimate, nodes: &[Rank], height: f32) -> bool {
    let (size, threshold) = (nodes.len() as f32, PARAMETERS.gap);
    let average = |values: &[f32], offset: f32| {
        nodes.iter().map(|&node| values[node as usize] - offset).sum::<f32>() / size
    };
    let depth = -average(&density.log_radii, height);
    let linearity = (2.0 - average(&graph.inverse_dimensions, 0.0).recip()).clamp(0.0, 1.0);
    let errors = threshold.errors + threshold.errors_per_trial * (graph.len() as f32 / size).ln();
    let min_depth = threshold.planar + threshold.linear * linearity + errors / size.sqrt();
    nodes.len() >= 3
        && (depth > min_depth * average(&density.errors, 0.0).max(MIN_ERROR)
            || is_isolated(depth, nodes.len() - 1, graph.len()))
}

#[test]
fn depth_test_matches_reference() {
    let gap_count = AtomicUsize::new(0);
    for_each_test_set(2, |point_set| {
        let graph = build_graph(point_set);
        let (density, root) = (graph.estimate_fine_density(), Components::single(graph.len()));
        let forest = graph.build_forest(&density, &root.labels);
        let join_nodes = |saddles: &[Saddle]| {
            Components::from_edges(graph.len(), saddles.iter().map(|saddle| saddle.endpoints))
        };
        let mut expected = Vec::new();
        for (i, &Saddle { log_radius, endpoints, .. }) in forest.iter().enumerate() {
            let sides = join_nodes(&forest[..i]);
            let lower_count = forest.partition_point(|saddle| saddle.log_radius < log_radius);
            let children = join_nodes(&forest[..lower_count]).list_members();
            expected.push(endpoints.iter().all(|&endpoint| {
                let is_inside = |node| sides.get_label(node) == sides.get_label(endpoint);
                let is_deep_child = |nodes: &Vec<Rank>| {
                    is_inside(nodes[0]) && is_deep(&graph, &density, nodes, log_radius)
                };
                (0..i).any(|j| expected[j] && is_inside(forest[j].endpoints[0]))
                    || children.iter().any(is_deep_child)
            }));
        }
        let test = DepthTest { threshold: PARAMETERS.gap, min_point_count: 3, min_row_count: 0 };
        let valleys = test_depths(&graph, &density, &forest, &root, [test]);
        assert_eq!(Vec::from_iter(valleys.iter().map(|valley| valley.passes[0])), expected);
        let count = expected.iter().filter(|&&is_gap| is_gap).count();
        gap_count.fetch_add(count, Relaxed);
    });
    assert!(gap_count.into_inner() > 5);
}

/// The number of some directed edges, and their totals of unshared neighbors and of log radii.
type EdgeTotals = [u64; 3];

/// Agglomerates a connected `graph` as the boundary test does, but recounts all edges in each round.
fn agglomerate_regions(graph: &DensityGraph, density: &DensityEstimate) -> Components {
    let (p, dimension) = (&PARAMETERS, graph.mean_inverse_dimension.recip().min(50.0));
    let get_edges = |node: Rank| &graph.knn.get_edges(node as usize)[..12];
    let nodes = 0..graph.len() as Rank;
    let edges = nodes.clone().flat_map(|node| get_edges(node).iter().map(move |edge| (node, edge)));
    let edges = Vec::from_iter(edges.map(|(node, &edge)| {
        let is_shared = |other| other == node || get_edges(node).iter().any(|e| e.target == other);
        let unshared = get_edges(edge.target).iter().filter(|e| !is_shared(e.target)).count();
        let log_radius = graph.compute_reachability(density, node, edge) * 65536.0;
        ([node, edge.target], [1, unshared as u64, log_radius as u64])
    }));
    let get_unshared = |[count, unshared, _]: EdgeTotals| unshared as f32 / (13 * count) as f32;
    let get_log_radius = |[count, _, log_radii]: EdgeTotals| (log_radii / count) as f32 / 65536.0;
    let get_linkage = |totals: EdgeTotals| {
        let sparsity = p.boundary_sparsity * dimension * get_log_radius(totals);
        (get_unshared(totals) + sparsity + p.boundary_errors / (totals[0] as f32).sqrt()).to_bits()
    };
    let is_deep = |boundary: EdgeTotals, inside: EdgeTotals| {
        let size = (inside[0] / 12) as f32;
        let log_ratio = dimension * (get_log_radius(boundary) - get_log_radius(inside));
        let depth = get_unshared(boundary) - get_unshared(inside).max(p.boundary_planar_fraction)
            + p.boundary_depth_sparsity * log_ratio.min(p.boundary_max_log_ratio);
        let margin = p.boundary_errors / (boundary[0].min(400) as f32).sqrt();
        let trial_depth = p.boundary_depth_per_trial * (graph.len() as f32 / size).ln();
        size >= 20.0 && depth > p.boundary_depth + trial_depth + margin
    };

    let mut sets = UnionFind::new(graph.len());
    for list in edges.chunks(12) {
        let shortest = list.iter().min_by_key(|&&(pair, totals)| (get_linkage(totals), pair));
        let [a, b] = shortest.unwrap().0;
        sets.union(a, b);
    }
    loop {
        let mut totals = BTreeMap::<[Rank; 2], EdgeTotals>::new();
        for (endpoints, terms) in &edges {
            let [a, b] = endpoints.map(|node| sets.find(node));
            // The key `[a, a]` holds all edges from the region `a`.
            for key in [[a, a]].into_iter().chain((a != b).then_some([a.min(b), a.max(b)])) {
                totals.entry(key).or_default().iter_mut().zip(terms).for_each(|(a, b)| *a += b);
            }
        }
        let weak = totals.iter().filter(|&(pair, &boundary)| {
            pair[0] != pair[1] && !pair.iter().all(|&a| is_deep(boundary, totals[&[a, a]]))
        });
        let mut weak = Vec::from_iter(weak.map(|(&pair, &totals)| (get_linkage(totals), pair)));
        weak.sort_unstable();
        let is_weakest = |&i: &usize| {
            weak[i].1.iter().any(|root| weak[..i].iter().all(|(_, pair)| !pair.contains(root)))
        };
        let weakest = Vec::from_iter((0..weak.len()).filter(is_weakest));
        if weakest.is_empty() {
            return Components::from_keys(nodes.map(|node| sets.find(node)));
        }
        for &i in &weakest[..weakest.len().div_ceil(6)] {
            sets.union(weak[i].1[0], weak[i].1[1]);
        }
    }
}

#[test]
fn boundary_test_matches_reference() {
    let split_count = AtomicUsize::new(0);
    let check_regions = |point_set: &PointSet| {
        let graph = build_graph(point_set);
        if graph.len() >= 40 {
            let (density, root) =
                (graph.estimate_smooth_density(), Components::single(graph.len()));
            let (regions, edges) = split_at_boundaries(&graph, &density, &[], &root, 1);
            assert_eq!(regions.labels, agglomerate_regions(&graph, &density).labels);
            split_count.fetch_add(edges.len(), Relaxed);
        }
        Ok(())
    };
    for_each_test_set(2, |point_set| check_regions(point_set).unwrap());
    // Two rectangles, with a narrow gap between their long sides.
    for gap in 0..8 {
        let mut rng = fastrand::Rng::with_seed(gap);
        let columns = [(400, 0), (50, 54 + 2 * gap)].map(|(side, offset)| {
            let values =
                Vec::from_fn(800, |row| (rng.u64(..side) + row as u64 % 2 * offset) as f64);
            TableColumn { values, is_categorical: false }
        });
        runtime::run(|| with_point_set(&columns, Metric::Euclidean, true, check_regions)).unwrap();
    }
    assert!(split_count.into_inner() > 0);
}

/// Returns the width test's margin for the region `inner`, by the Bellman–Ford algorithm.
fn compute_width_margin(graph: &DensityGraph, labels: &[u32], [inner, outer]: [u32; 2]) -> f32 {
    let listed = (0..graph.len())
        .flat_map(|node| graph.knn.get_edges(node).iter().map(move |&edge| (node as Rank, edge)));
    let edges = listed.chain(graph.bridges.iter().copied());
    let mut distances =
        Vec::from_iter(labels.iter().map(|&label| if label == outer { 0.0 } else { f64::MAX }));
    for (source, edge) in std::iter::repeat_n(edges, graph.len()).flatten() {
        let [a, b] = [source, edge.target].map(|node| node as usize);
        for (from, to) in [(a, b), (b, a)].into_iter().filter(|&(_, to)| labels[to] == inner) {
            distances[to] = distances[to].min(distances[from] + f64::from(edge.length));
        }
    }
    let members = (0..graph.len()).filter(|&node| labels[node] == inner);
    let values = Vec::from_iter(
        members.map(|node| distances[node] - f64::from(graph.knn.get_edges(node)[0].length) / 2.0),
    );
    let (p, size, mean) = (&PARAMETERS, values.len() as f32, crate::math::mean(&values));
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / f64::from(size);
    let errors = p.width_errors + p.width_errors_per_trial * (graph.len() as f32 / size).ln();
    (mean / variance.sqrt()) as f32 - p.width_ratio - errors / size.sqrt()
}

#[test]
fn width_test_matches_reference() {
    let outcome_counts = [0, 0].map(AtomicUsize::new);
    for_each_test_set(2, |point_set| {
        let graph = build_graph(point_set);
        let root = Components::single(graph.len());
        let forest = graph.build_forest(&graph.estimate_smooth_density(), &root.labels);
        for (i, &saddle) in forest.iter().enumerate() {
            let others = forest[..i].iter().chain(&forest[i + 1..]).map(|other| other.endpoints);
            let sides = Components::from_edges(graph.len(), others);
            let size = sides.sizes[0].min(sides.sizes[1]);
            if size >= 10 {
                let margins =
                    [[0, 1], [1, 0]].map(|pair| compute_width_margin(&graph, &sides.labels, pair));
                let margin = margins[0] + margins[1];
                let is_wide = margin > 0.0 && margins.iter().all(|&m| m > -PARAMETERS.width_slack);
                let score = test_widths(&graph, sides, &[saddle])[0];
                assert_eq!(score.is_some(), is_wide);
                assert!(score.is_none_or(|s| (s - margin * (size as f32).sqrt()).abs() < 1e-2));
                outcome_counts[usize::from(is_wide)].fetch_add(1, Relaxed);
            }
        }
    });
    assert!(outcome_counts.into_iter().all(|count| count.into_inner() > 5));
}

/// Applies the noise rule to one cluster, and counts the nodes in each range of bins directly.
fn classify_by_counting(graph: &DensityGraph) -> Vec<Sparsity> {
    let (p, bin_width) = (&PARAMETERS, graph.mean_inverse_dimension.max(0.5) / 16.0);
    let bins = graph.knn.map_nodes(|i| (graph.compute_weighted_log_radius(i) / bin_width) as u32);
    let count = |first: u32, last: u32| {
        bins.iter().filter(|bin| (first..=last).contains(bin)).count() as f32
    };
    let count_window = |last: u32| count(last - 7, last);
    let count_beyond = |bin: u32| count(bin + 1, u32::MAX);
    let starts =
        crate::math::find_median(&mut bins.clone()).unwrap() + 12..*bins.iter().max().unwrap();
    let outlier_start = starts.clone().skip(24).find(|&bin| count(bin - 31, bin) == 0.0);
    let compute_excess = |bin: u32| {
        let (beyond, expected) = (count_beyond(bin), p.background_excess * count_window(bin));
        beyond - expected - p.background_errors * (beyond + p.background_excess * expected).sqrt()
    };
    let has_second_mode = |&start: &u32| {
        let peak = (start + 8..starts.end + 9).map(count_window).fold(0.0, f32::max);
        let (trough, half) = (count_window(start), count_beyond(start) / 2.0);
        let median = (start + 1..).find(|&bin| count(start + 1, bin) > half).unwrap();
        let tail_fraction = (-1.0_f32).exp();
        let error = (half * tail_fraction * (1.0 - tail_fraction)).sqrt();
        peak - trough > p.background_errors * (peak + trough).sqrt()
            && half * tail_fraction - count_beyond(median + 16) > p.background_width_errors * error
    };
    let candidates = starts.clone().rev().filter(|&bin| compute_excess(bin) > 0.0);
    let background_start =
        candidates.max_by_key(|&bin| compute_excess(bin).to_bits()).filter(has_second_mode);
    let classify_bin = |&bin: &u32| match [outlier_start, background_start] {
        [Some(start), _] if bin + 8 > start => Sparsity::Outlier,
        [_, Some(start)] if bin + 8 > start => Sparsity::Background,
        _ => Sparsity::Inlier,
    };
    bins.iter().map(classify_bin).collect()
}

#[test]
fn noise_rule_matches_reference() {
    let mut counts = [0; 3];
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (noise_count, noise_width) = (rng.usize(1..120), [40.0, 200.0, 4e4][seed as usize % 3]);
        let columns = Vec::from_fn(2, |_| {
            let values = Vec::from_fn(400, |row| match row < noise_count {
                true => (rng.f64() * noise_width * 8.0).round(),
                false => ((rng.f64() + rng.f64()) * 16.0).round(),
            });
            TableColumn { values, is_categorical: false }
        });
        let classify_nodes = |point_set: &PointSet| {
            let graph = build_graph(point_set);
            let actual = classify_sparsity(&graph, &Components::single(graph.len()));
            assert!(actual == classify_by_counting(&graph), "{seed}");
            Ok(actual)
        };
        let sparsities =
            runtime::run(|| with_point_set(&columns, Metric::Euclidean, true, classify_nodes));
        sparsities.unwrap().into_iter().for_each(|sparsity| counts[sparsity as usize] += 1);
    }
    assert!(counts.iter().all(|&count| count > 20), "{counts:?}");
}
