//! Proptest strategies for every option of every index.

use polars_cvi::{
    Aggregate, Average, CalinskiHarabasz, Cdbw, ClsCoef, Cvdd, Cvnn, DaviesBouldin, Dbcv,
    DbcvVariant, Dcsi, Density, Disco, Dsi, Dunn, Index, Lccv, Lsc, Metric, MmjSc, N1, N2, N3,
    Silhouette, Variant,
};
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::dataset_spec::DatasetSpec;

/// Generates neighbor counts. Most are typical, and some exceed the leaf size or the row count.
pub fn generate_neighbor_counts() -> impl Strategy<Value = usize> + Clone {
    prop_oneof![6 => 1..=10_usize, 2 => 11..=80_usize, 1 => Just(500)]
}

/// Generates radii for `metric`. Most of them equal a pairwise distance of some grid layout.
fn generate_radii(metric: Metric) -> impl Strategy<Value = f64> + Clone {
    select_radius(metric, &[0.0, 0.03, 0.15, 0.25, 0.5, 1.0, 2.0, 5.0, 30.0])
}

/// Selects one of the `radii` that are valid for `metric`.
pub fn select_radius(metric: Metric, radii: &[f64]) -> impl Strategy<Value = f64> + Clone + use<> {
    let is_valid = |&radius: &f64| metric != Metric::Haversine || radius <= std::f64::consts::PI;
    select(Vec::from_iter(radii.iter().copied().filter(is_valid)))
}

pub fn generate_dcsi_options(spec: &DatasetSpec) -> impl Strategy<Value = Dcsi> + use<> {
    use Aggregate::{Mean, Median, Min, PooledMean, PooledMedian, PooledWorst};
    let metric = spec.metric;
    let generate_min_pts = || prop_oneof![8 => generate_neighbor_counts(), 1 => Just(0)];
    let generate_eps = || weighted(0.2, generate_radii(metric));
    let aggregate = select(vec![Mean, Median, Min, PooledMean, PooledMedian, PooledWorst]);
    let eps_quantile = select(vec![0.5, 0.5, 0.0, 0.25, 0.8125, 1.0]);
    let class_overrides = (weighted(0.2, generate_min_pts()), generate_eps());
    (generate_min_pts(), generate_eps(), eps_quantile, aggregate, class_overrides).prop_map(
        move |(min_pts, eps, eps_quantile, aggregate, (class_min_pts, class_eps))| Dcsi {
            min_pts,
            eps,
            eps_quantile,
            aggregate,
            metric,
            exact: true,
            class_min_pts: class_min_pts
                .map_or_default(|value| vec![(DatasetSpec::to_class_code(1), value)]),
            class_eps: class_eps
                .map_or_default(|value| vec![(DatasetSpec::to_class_code(0), value)]),
        },
    )
}

pub fn generate_disco_options(spec: &DatasetSpec) -> impl Strategy<Value = Disco> + use<> {
    let metric = spec.metric;
    (generate_neighbor_counts(), any::<bool>()).prop_map(move |(min_pts, normalize)| Disco {
        min_pts,
        metric,
        exact: true,
        normalize,
    })
}

pub fn generate_dbcv_options(spec: &DatasetSpec) -> impl Strategy<Value = Dbcv> + use<> {
    use DbcvVariant::{Canonical, Hdbscan, Matlab, Permetrics};
    let (metric, has_coordinates) = (spec.metric, spec.has_coordinates());
    let is_precomputed = metric == Metric::Precomputed;
    let variant = select(vec![Canonical, Canonical, Matlab, Hdbscan, Permetrics]);
    (variant, any::<[bool; 2]>(), weighted(0.25, generate_neighbor_counts())).prop_map(
        move |(variant, [use_default_metric, normalize], core_min_pts)| Dbcv {
            variant,
            metric: (!use_default_metric || metric != Metric::Euclidean).then_some(metric),
            dimensions: is_precomputed.then_some(3),
            // Core rows are selected by Euclidean distance, which is undefined for categories.
            core_only: core_min_pts.is_some() && (has_coordinates || is_precomputed),
            min_pts: core_min_pts.unwrap_or(5),
            exact: true,
            normalize,
        },
    )
}

pub fn generate_silhouette_options(
    spec: &DatasetSpec,
) -> impl Strategy<Value = Silhouette> + use<> {
    let metric = spec.metric;
    (select(vec![Average::Micro, Average::Macro]), any::<bool>()).prop_map(
        move |(average, normalize)| Silhouette { average, metric, exact: true, normalize },
    )
}

/// Generates options for all indices that apply to `spec`. The Euclidean-only indices require
/// coordinates.
pub fn generate_all_indices(spec: &DatasetSpec) -> impl Strategy<Value = Vec<Index>> + use<> {
    let (metric, has_coordinates) = (spec.metric, spec.has_coordinates());
    let variant = select(vec![Variant::Paper, Variant::Ecol]);
    let index_options = (
        generate_dcsi_options(spec),
        generate_disco_options(spec),
        generate_dbcv_options(spec),
        generate_silhouette_options(spec),
    );
    (index_options, generate_neighbor_counts(), generate_radii(metric), variant, any::<bool>())
        .prop_map(move |((dcsi, disco, dbcv, silhouette), k, eps, variant, normalize)| {
            let mut indices = vec![
                Index::Dcsi(dcsi),
                Index::Disco(disco),
                Index::Dbcv(dbcv),
                Index::Dunn(Dunn { metric, normalize }),
                Index::Silhouette(silhouette),
                Index::Cvnn(Cvnn { k, metric }),
                Index::Dsi(Dsi { metric }),
                Index::N1(N1 { metric, exact: true }),
                Index::N2(N2 { variant, metric, exact: true }),
                Index::N3(N3 { metric, exact: true }),
                Index::Lsc(Lsc { metric }),
                Index::Density(Density { eps, variant, metric }),
                Index::ClsCoef(ClsCoef { eps, variant, metric }),
                Index::Lccv(Lccv { metric, normalize }),
                Index::MmjSc(MmjSc { metric, normalize }),
                Index::Cvdd(Cvdd { k, metric, normalize }),
            ];
            if has_coordinates {
                indices.push(Index::Cdbw(Cdbw { representatives: k.min(40), normalize }));
                indices.push(Index::CalinskiHarabasz(CalinskiHarabasz { normalize }));
                indices.push(Index::DaviesBouldin(DaviesBouldin { normalize }));
            }
            indices
        })
}

/// Generates options for the index called `name`, or `None` if it does not apply to `spec`.
pub fn generate_named_index(
    name: &'static str,
    spec: &DatasetSpec,
) -> impl Strategy<Value = Option<Index>> + use<> {
    generate_all_indices(spec)
        .prop_map(move |indices| indices.into_iter().find(|index| index.info().name == name))
}

/// Generates lists of up to `max_count` indices in random order. An index may recur with different
/// options or a different metric.
pub fn generate_index_subsets(
    spec: &DatasetSpec,
    max_count: usize,
) -> impl Strategy<Value = Vec<Index>> + use<> {
    // Manhattan ties are exact on every layout.
    let metric = if spec.has_coordinates() { Metric::Manhattan } else { spec.metric };
    let other_spec = DatasetSpec { metric, ..spec.clone() };
    (generate_all_indices(spec), generate_all_indices(spec), generate_all_indices(&other_spec))
        .prop_flat_map(move |(a, b, c)| {
            subsequence([a, b, c].concat(), 1..=max_count).prop_shuffle()
        })
}
