//! Tests of the label audit: `find_duplicates`, `diagnose`, `baseline` and `audit`.

mod duplicates;
mod label_noise;
mod reference;

use fastrand::Rng;
use polars_cvi::{
    AuditOptions, Baseline, Dcsi, Diagnose, Diagnosis, Duplicate, Index, MISSING, Metric, N3,
    Neighborhood, PermutationOptions,
};
use proptest::prelude::*;

use crate::assertions::{Tabular, check_close, impl_tabular};
use crate::dataset_spec::{DatasetSpec, generate_small_specs};
use crate::harness::{TOLERANCE, check_engines, check_property, check_property_at_all_sizes};
use crate::input::Input;
use crate::options::{generate_index_subsets, generate_neighbor_counts};

impl_tabular! {
    Diagnosis: |row| [
        row.disco,
        row.core_distance,
        row.is_noise,
        row.agreement,
        row.rival,
        row.rival_share,
        row.margin,
        // This value comes from 20 iterations of a fit, so its tolerance is 1,000 times as large.
        row.p_wrong.map(|p| p / 1e3),
        row.suggested,
        row.is_outvoted,
    ];
    Neighborhood: |row| [
        row.component,
        row.first_conflicting_row,
        row.noise_fraction,
        row.majority_class,
    ];
    Duplicate: |duplicate| [duplicate.row, duplicate.original];
    Baseline: |baseline| [
        baseline.value,
        baseline.null_distribution.map(|null| (null.mean, [null.low, null.high])),
        baseline.p_value,
    ];
}

fn generate_diagnose_options(spec: &DatasetSpec) -> impl Strategy<Value = Diagnose> + use<> {
    let metric = spec.metric;
    (generate_neighbor_counts(), generate_neighbor_counts())
        .prop_map(move |(min_pts, k)| Diagnose { min_pts, k, metric, exact: true })
}

fn build_audit_options(diagnose: &Diagnose) -> AuditOptions {
    let pairs = Dcsi { metric: diagnose.metric, ..Dcsi::default() };
    AuditOptions { diagnose: diagnose.clone(), pairs, ..AuditOptions::default() }
}

/// Returns `input` with its duplicates labeled `MISSING`, and those duplicates. The core finds
/// them, which `find_duplicates_matches_reference` tests separately.
fn remove_duplicates(input: &Input, metric: Metric) -> polars_cvi::Result<(Input, Vec<Duplicate>)> {
    let duplicates = input.with_dataset(|data| data.find_duplicates(metric, true))?;
    let mut deduplicated = input.clone();
    duplicates.iter().for_each(|duplicate| deduplicated.labels[duplicate.row as usize] = MISSING);
    Ok((deduplicated, duplicates))
}

/// Sets the entry of `results` for each of the `duplicates` to that of its original row.
fn copy_to_duplicates<T: Clone>(results: &mut [T], duplicates: &[Duplicate]) {
    for duplicate in duplicates {
        results[duplicate.row as usize] = results[duplicate.original as usize].clone();
    }
}

#[test]
fn find_duplicates_matches_reference() {
    let generate_options =
        |spec: &DatasetSpec| (Just(spec.metric), any::<Option<u64>>().no_shrink());
    check_property(
        200,
        generate_small_specs(),
        generate_options,
        |input, &(metric, jitter_seed)| {
            let mut input = input.clone();
            // Jitter turns equal rows into near-duplicates.
            if let Some(seed) =
                jitter_seed.filter(|_| matches!(metric, Metric::Euclidean | Metric::Manhattan))
            {
                let mut rng = Rng::with_seed(seed);
                input.storage.float32_columns = [false; 2];
                input.points.iter_mut().for_each(|point| point[0] += 1e-4 * rng.f64());
            }
            let expected = duplicates::find_duplicates(&input.to_frame(), metric);
            check_engines(&expected, || {
                input.with_dataset(|data| data.find_duplicates(metric, true))
            })
        },
    );
}

#[test]
fn diagnose_matches_reference() {
    check_property_at_all_sizes(generate_diagnose_options, |input, options| {
        let (deduplicated, duplicates) = remove_duplicates(input, options.metric)?;
        let frame = deduplicated.to_frame();
        let diagnoses = reference::compute_diagnoses(&frame, options);
        let mut expected = frame.scatter_to_rows(input.len(), diagnoses);
        copy_to_duplicates(&mut expected, &duplicates);
        let densities = reference::compute_densities(&input.to_frame(), options);
        for (row, (disco, core_distance)) in expected.iter_mut().flatten().zip(densities) {
            (row.disco, row.core_distance) = (disco, core_distance);
        }
        // With fewer than four rows per class, the fit amplifies any rounding error.
        let is_well_conditioned = frame.without_noise().len() >= 4 * frame.list_labels().len();
        let mask_unstable_fields = |mut rows: Vec<Option<Diagnosis>>| {
            for row in rows.iter_mut().flatten().filter(|_| !is_well_conditioned) {
                assert!(row.p_wrong.is_none_or(|p| (0.0..=1.0).contains(&p)));
                (row.p_wrong, row.suggested, row.is_outvoted) = (None, None, false);
            }
            rows
        };
        check_engines(&mask_unstable_fields(expected), || {
            input.with_dataset(|data| data.diagnose(options)).map(mask_unstable_fields)
        })
    });
}

#[test]
fn audit_neighborhoods_and_pair_fractions_match_reference() {
    check_property(120, generate_small_specs(), generate_diagnose_options, |input, options| {
        let (deduplicated, duplicates) = remove_duplicates(input, options.metric)?;
        let (frame, audit_options) = (deduplicated.to_frame(), build_audit_options(options));
        let neighborhoods = reference::compute_neighborhoods(&frame, options);
        let mut neighborhoods = frame.scatter_to_rows(input.len(), neighborhoods);
        copy_to_duplicates(&mut neighborhoods, &duplicates);
        let expected = (neighborhoods, reference::compute_pair_fractions(&frame, options));
        check_engines(&expected, || {
            let audit = input.with_dataset(|data| data.audit(&audit_options))?;
            Ok((audit.neighborhoods, audit.pair_fractions))
        })
    });
}

#[test]
fn audit_matches_separate_calls_of_diagnose_dcsi_pairs_and_scores() {
    let generate_options =
        |spec: &DatasetSpec| (generate_diagnose_options(spec), generate_index_subsets(spec, 4));
    check_property(60, generate_small_specs(), generate_options, |input, (diagnose, indices)| {
        let mut options = AuditOptions {
            budget: polars_cvi::IndexBudget::Unlimited,
            ..build_audit_options(diagnose)
        };
        options.indices = [indices, &[Index::from(options.pairs.clone())][..]].concat();
        let (audit, expected_rows, expected_pairs, expected_scores) =
            input.with_dataset(|data| {
                let deduplicated =
                    data.without_duplicates(&data.find_duplicates(diagnose.metric, true)?);
                let pairs = deduplicated.dcsi_pairs(&options.pairs)?;
                Ok((
                    data.audit(&options)?,
                    data.diagnose(diagnose)?,
                    pairs,
                    deduplicated.scores(&options.indices)?,
                ))
            })?;
        prop_assert_eq!((audit.rows, audit.pairs), (expected_rows, expected_pairs));
        let scores: Vec<_> = audit.baselines.iter().flatten().map(|row| row.value).collect();
        check_close(&"scores", &scores, &expected_scores, TOLERANCE)
    });
}

#[test]
fn label_posteriors_and_baseline_are_independent_of_row_order() {
    let generate_options =
        |spec: &DatasetSpec| (generate_diagnose_options(spec), any::<u64>().no_shrink());
    check_property(60, generate_small_specs(), generate_options, |input, (diagnose, seed)| {
        // In a precomputed matrix, ties are broken by row index.
        if input.is_precomputed {
            return Ok(());
        }
        let metric = diagnose.metric;
        let indices =
            [N3 { metric, exact: true }.into(), build_audit_options(diagnose).pairs.into()];
        let permutation_options = PermutationOptions { shuffles: 5, seed: *seed };
        let get_posterior =
            |row: Option<Diagnosis>| row.and_then(|row| row.p_wrong.zip(row.suggested));
        let compute_results = |input: &Input| {
            input.with_dataset(|data| {
                let posteriors =
                    Vec::from_iter(data.diagnose(diagnose)?.into_iter().map(get_posterior));
                Ok((posteriors, data.baseline(&indices, &permutation_options)?))
            })
        };
        let (mut expected_posteriors, expected_baselines) = compute_results(input)?;
        let mut shuffled = input.clone();
        Rng::with_seed(*seed).shuffle(&mut shuffled.points);
        Rng::with_seed(*seed).shuffle(&mut shuffled.labels);
        Rng::with_seed(*seed).shuffle(&mut expected_posteriors);
        let (posteriors, baselines) = compute_results(&shuffled)?;
        prop_assert_eq!(posteriors, expected_posteriors);
        check_close(&"baseline", &baselines, &expected_baselines, TOLERANCE)
    });
}
