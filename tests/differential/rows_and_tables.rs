//! Compares each per-row result and each table with its reference.

use polars_cvi::Neighbors;
use proptest::prelude::*;

use crate::dataset_spec::DatasetSpec;
use crate::harness::{check_engines, check_property_at_all_sizes};
use crate::options::{
    generate_dbcv_options, generate_dcsi_options, generate_disco_options, generate_neighbor_counts,
    generate_silhouette_options,
};
use crate::reference;
use crate::reference::neighbors::find_nearest;

#[test]
fn disco_samples_matches_reference() {
    check_property_at_all_sizes(generate_disco_options, |input, options| {
        let frame = input.to_frame();
        let scores = reference::compute_disco_samples(&frame, options);
        let expected = frame.scatter_to_rows(input.len(), scores);
        check_engines(&expected, || input.with_dataset(|data| data.disco_samples(options)))
    });
}

#[test]
fn silhouette_samples_matches_reference() {
    check_property_at_all_sizes(generate_silhouette_options, |input, options| {
        let frame = input.to_frame().without_noise();
        let scores = reference::compute_silhouette_samples(&frame, options);
        let expected = frame.scatter_to_rows(input.len(), scores);
        check_engines(&expected, || input.with_dataset(|data| data.silhouette_samples(options)))
    });
}

#[test]
fn dcsi_core_matches_reference() {
    check_property_at_all_sizes(generate_dcsi_options, |input, options| {
        let frame = input.to_frame().without_noise();
        let core_flags = reference::dcsi::compute_core_flags(&frame, options);
        let expected = frame.scatter_to_rows(input.len(), core_flags);
        check_engines(&expected, || input.with_dataset(|data| data.dcsi_core(options)))
    });
}

#[test]
fn dcsi_pairs_matches_reference() {
    check_property_at_all_sizes(generate_dcsi_options, |input, options| {
        let frame = input.to_frame().without_noise();
        let expected = reference::dcsi::compute_pair_table(&frame, options);
        check_engines(&expected, || input.with_dataset(|data| data.dcsi_pairs(options)))
    });
}

#[test]
fn dbcv_clusters_matches_reference() {
    check_property_at_all_sizes(generate_dbcv_options, |input, options| {
        let frame = input.to_frame();
        prop_assume!(!reference::dbcv::is_ill_conditioned(&frame, options));
        let expected = reference::dbcv::compute_cluster_table(&frame, options);
        check_engines(&expected, || input.with_dataset(|data| data.dbcv_clusters(options)))
    });
}

#[test]
fn neighbors_matches_reference() {
    let generate_options = |&DatasetSpec { metric, .. }: &DatasetSpec| {
        generate_neighbor_counts().prop_map(move |k| Neighbors { k, metric, exact: true })
    };
    check_property_at_all_sizes(generate_options, |input, options| {
        let frame = input.to_frame();
        let distances = frame.compute_distances(options.metric);
        let ranks = frame.compute_ranks_by(|i| frame.get_sort_key(i));
        let list_neighbors = |i: usize| {
            let nearest = find_nearest(&distances[i], frame.list_other_rows(i), &ranks, options.k);
            Vec::from_iter(nearest.iter().map(|&j| (frame.rows[j].input_index, distances[i][j])))
        };
        let expected = Vec::from_iter((0..frame.len()).flat_map(list_neighbors));
        check_engines(&expected, || {
            let knn = input.with_dataset(|data| data.neighbors(options))?;
            Ok(Vec::from_iter(knn.rows.into_iter().zip(knn.distances)))
        })
    });
}
