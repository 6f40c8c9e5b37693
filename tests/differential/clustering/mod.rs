//! Tests of `cluster`, `sweep` and the external measures ARI, NMI and AMI.

mod reference;

use fastrand::Rng;
use polars_cvi::clustering::{Cluster, ContingencyTable, NoiseAs, SelectionOptions};
use polars_cvi::runtime::{Engine, SearchAlgorithm};
use polars_cvi::{Column, Dataset, MISSING, NOISE, Values};
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use crate::assertions::check_close;
use crate::dataset_spec::{DatasetSpec, generate_large_specs, generate_small_specs};
use crate::harness::{TOLERANCE, check_engines, check_property};
use crate::input::Input;
use crate::options::{generate_neighbor_counts, select_radius};

#[test]
fn ari_nmi_and_ami_match_reference() {
    let generate_options = |_: &DatasetSpec| {
        (select(vec![NoiseAs::Class, NoiseAs::Singletons, NoiseAs::Dropped]), 1..40_u32, 1..9_u32)
    };
    check_property(200, generate_small_specs(), generate_options, |input, options| {
        let &(noise_as, class_count, chunk_size) = options;
        let compute_true_label =
            |i: u32| if i % 11 == 10 { MISSING } else { i / chunk_size % class_count * 1000 };
        let true_labels: Vec<u32> = (0..input.len() as u32).map(compute_true_label).collect();
        let actual = ContingencyTable::new(&true_labels, &input.labels, noise_as)?.map(|table| {
            let ami = table.compute_ami().expect("the test is not cancelled");
            vec![table.compute_ari(), table.compute_nmi(), ami]
        });
        let expected = reference::compute_agreement(&true_labels, &input.labels, noise_as);
        check_close(&noise_as, &actual, &expected, TOLERANCE)
    });
}

#[test]
fn cluster_with_eps_matches_reference_dbscan() {
    let generate_options = |&DatasetSpec { metric, .. }: &DatasetSpec| {
        let eps = select_radius(metric, &[0.013, 0.11, 0.31, 0.77, 1.37, 4.3]);
        (generate_neighbor_counts(), eps).prop_map(move |(min_pts, eps)| Cluster {
            eps: Some(eps),
            min_pts,
            metric,
            ..Cluster::default()
        })
    };
    check_property(120, generate_small_specs(), generate_options, |input, options| {
        let frame = input.to_frame();
        let expected = frame.scatter_to_rows(input.len(), reference::run_dbscan(&frame, options));
        let to_option = |label: u32| (label != MISSING).then_some(label);
        check_engines(&expected, || {
            let labels = input.with_dataset(|data| data.cluster(options))?;
            Ok(Vec::from_iter(labels.into_iter().map(to_option)))
        })
    });
}

fn reverse_rows(input: &Input) -> Input {
    let mut reversed = input.clone();
    reversed.points.reverse();
    reversed.labels.reverse();
    reversed
}

#[test]
fn cluster_respects_n_clusters_and_is_independent_of_engine_and_row_order() {
    let generate_options = |&DatasetSpec { metric, .. }: &DatasetSpec| {
        let cluster_count = weighted(0.5, 1..6_usize);
        (generate_neighbor_counts(), cluster_count).prop_map(move |(min_pts, cluster_count)| {
            Cluster { min_pts, n_clusters: cluster_count, metric, ..Default::default() }
        })
    };
    let check_labels = |input: &Input, options: &Cluster| {
        let labels = input.with_dataset(|data| data.cluster(options))?;
        let max_label = labels.iter().filter(|&&label| label < NOISE).max();
        let cluster_count = max_label.map_or(0, |label| label + 1);
        if let Some(requested_count) = options.n_clusters {
            prop_assert!(cluster_count as usize <= requested_count);
        }
        prop_assert_eq!(cluster_count == 0, input.to_frame().len() == 0);
        if !input.is_precomputed {
            let mut actual = reverse_rows(input).with_dataset(|data| data.cluster(options))?;
            actual.reverse();
            prop_assert_eq!(&actual, &labels);
        }
        check_engines(&labels, || input.with_dataset(|data| data.cluster(options)))
    };
    check_property(100, generate_small_specs(), generate_options, check_labels);
    check_property(1, generate_large_specs(), generate_options, check_labels);
}

#[test]
fn sweep_cuts_match_dbscan_at_same_eps() {
    let generate_options = |&DatasetSpec { metric, .. }: &DatasetSpec| {
        generate_neighbor_counts().prop_map(move |min_pts| SelectionOptions {
            min_pts,
            metric,
            ..SelectionOptions::default()
        })
    };
    check_property(40, generate_small_specs(), generate_options, |input, options| {
        let cuts = input.with_dataset(|data| data.sweep(options, &[], Some(&input.labels)))?;
        prop_assert!(cuts.is_sorted_by(|a, b| a.eps < b.eps));
        let chosen_count = cuts.iter().filter(|cut| cut.is_chosen).count();
        prop_assert_eq!(
            chosen_count,
            usize::from(cuts.iter().any(|cut| cut.score.rejection.is_none()))
        );
        for cut in cuts.iter().step_by(5) {
            let &SelectionOptions { min_pts, metric, .. } = options;
            let dbscan_options =
                Cluster { eps: Some(cut.eps), min_pts, metric, ..Cluster::default() };
            let labels = input.with_dataset(|data| data.cluster(&dbscan_options))?;
            let expected =
                reference::compute_agreement(&input.labels, &labels, NoiseAs::Singletons);
            check_close(&cut.eps, &cut.ari, &expected.map(|measures| measures[0]), TOLERANCE)?;
        }
        Ok(())
    });
}

/// Returns the row-major features and the labels of `cluster_count` well-separated clusters.
fn generate_separated_clusters(
    row_count: u32,
    feature_count: usize,
    cluster_count: u32,
) -> (Vec<f64>, Vec<u32>) {
    let mut rng = Rng::with_seed(1);
    let labels: Vec<u32> = (0..row_count).map(|i| i % cluster_count).collect();
    let one_hot =
        labels.iter().flat_map(|&label| (0..feature_count).map(move |i| i == label as usize));
    (one_hot.map(|is_set| rng.f64() + 9.0 * f64::from(is_set)).collect(), labels)
}

#[test]
fn approximate_cluster_and_sweep_match_exact_on_separated_clusters() {
    let feature_count = 40;
    let (values, true_labels) = generate_separated_clusters(4000, feature_count, 8);
    let columns = [Column { name: "x", width: feature_count, values: Values::F64(&values) }];
    // Without `small_tasks`, this few rows would be searched exactly.
    let engine = Engine {
        algorithm: Some(SearchAlgorithm::BruteForce),
        small_tasks: true,
        ..Engine::default()
    };
    let [exact, approximate] = [true, false].map(|exact| {
        let compute_results = || {
            let data = Dataset::new(&columns, &true_labels)?;
            let options = SelectionOptions { exact, ..SelectionOptions::default() };
            let cuts = data.sweep(&options, &[], Some(&true_labels))?;
            let chosen_ari = cuts.iter().find(|cut| cut.is_chosen).and_then(|cut| cut.ari);
            Ok((data.cluster(&Cluster { exact, ..Cluster::default() })?, chosen_ari))
        };
        engine.run(compute_results).unwrap()
    });
    assert_eq!(exact, approximate);
    let (labels, chosen_ari) = exact;
    let table = ContingencyTable::new(&true_labels, &labels, NoiseAs::Singletons).unwrap().unwrap();
    assert_eq!((table.compute_ari(), chosen_ari), (1.0, Some(1.0)));
}
