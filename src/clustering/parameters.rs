//! The thresholds of the clustering method, which were fitted to data.
//!
//! Those of the density tests were set on Gaussians, squares and rings of 30 to 50,000 rows, and on
//! planted clusters. The others were set on public tables and embeddings. `make bench-quality`
//! measures their effect. A field named `errors` is a margin in standard errors.

pub(super) const PARAMETERS: Parameters = Parameters {
    observed_error_weight: 0.6,
    gap: DepthThreshold { planar: 1.2, linear: 3.5, errors: 2.0, errors_per_trial: 2.0 },
    high_dimensional_gap: 2.0,
    min_strip_growth: 2.8,
    boundary_sparsity: 0.25,
    boundary_depth_sparsity: 0.17,
    boundary_max_log_ratio: 0.35,
    boundary_planar_fraction: 0.4,
    boundary_depth: 0.205,
    boundary_depth_per_trial: 0.01,
    boundary_errors: 0.9,
    candidate_valley: DepthThreshold {
        planar: 0.0,
        linear: 0.0,
        errors: 0.8,
        errors_per_trial: 0.8,
    },
    certain_valley: DepthThreshold { planar: 1.0, linear: 2.0, errors: 0.0, errors_per_trial: 1.0 },
    width_ratio: 2.0,
    width_slack: 0.15,
    width_errors: 1.1,
    width_errors_per_trial: 0.1,
    width_evidence: 5.0,
    width_penalty: 2.0,
    background_excess: 2.0,
    background_errors: 1.0,
    background_width_errors: 2.5,
    background_prior_errors: 1.0,
    max_manifold_dimension: 2.5,
    max_curve_dimension: 1.7,
    min_cut_ratio: 0.12,
    score_exponent: 4,
};

pub(super) struct Parameters {
    /// The weight of the observed differences between neighbors in a log radius's standard error.
    pub observed_error_weight: f32,
    /// The depth of a gap under the fine density estimate.
    pub gap: DepthThreshold,
    /// The factor on a gap's planar depth in high dimensions, where real classes have shallow gaps.
    pub high_dimensional_gap: f32,
    /// The factor by which a geodesic ball on a thin strip grows to hold four times as many points.
    pub min_strip_growth: f32,

    /// The weight of the log density in the linkage distance, beside the unshared neighbors.
    pub boundary_sparsity: f32,
    /// The weight of the log density ratio in a boundary's depth.
    pub boundary_depth_sparsity: f32,
    /// The cap on that log ratio, since a boundary through outliers is sparse but is no valley.
    pub boundary_max_log_ratio: f32,
    /// The fraction of unshared neighbors in a uniform plane. A curve has fewer, but its random gaps
    /// have as many.
    pub boundary_planar_fraction: f32,
    /// The depth that a boundary must exceed on both sides.
    pub boundary_depth: f32,
    /// The additional depth per unit of the logarithm of the number of such regions.
    pub boundary_depth_per_trial: f32,
    pub boundary_errors: f32,

    /// The depth, under the smoothed estimate, at which a valley's width is tested.
    pub candidate_valley: DepthThreshold,
    /// The depth at which a wide valley needs no pooled evidence.
    pub certain_valley: DepthThreshold,
    /// The width ratio that a valley's two sides must exceed on average.
    pub width_ratio: f32,
    /// The amount by which one side may fall short of it.
    pub width_slack: f32,
    pub width_errors: f32,
    pub width_errors_per_trial: f32,
    /// The total of standard errors that the wide valleys of a region need.
    pub width_evidence: f32,
    /// The standard errors that each candidate that fails subtracts from that total.
    pub width_penalty: f32,

    /// A background has this many times as many points beyond a window as within it.
    pub background_excess: f32,
    /// The margin on that excess, and on the rise of the histogram to its second mode.
    pub background_errors: f32,
    /// The margin by which that mode is narrower than a Gaussian tail.
    pub background_width_errors: f32,
    /// The reduction of the margins on the rise and the width if there are several clusters. Around
    /// a single cluster, sparse points are more probably its tail.
    pub background_prior_errors: f32,

    /// The largest local intrinsic dimension in which density alone determines the clusters.
    pub max_manifold_dimension: f32,
    /// The largest coarse-scale dimension of a component that communities must not divide.
    pub max_curve_dimension: f32,
    /// The threshold of the structure test, on the mean log ratio of cut weights.
    pub min_cut_ratio: f64,
    /// The power of its score by which a partition is weighted in the consensus.
    pub score_exponent: i32,
}

/// The depth that each side of a valley must exceed. The depth is the mean difference between the
/// log radius at the saddle and that of the side's points, in units of their standard errors.
#[derive(Clone, Copy)]
pub(super) struct DepthThreshold {
    /// The depth at which a uniform sample of the plane disconnects, whatever its size.
    pub planar: f32,
    /// The additional depth on a curve, which a single random gap disconnects.
    pub linear: f32,
    /// The margin, in standard errors of the side's mean.
    pub errors: f32,
    /// The multiple-testing correction: the additional standard errors per unit of the logarithm
    /// of the number of such sides that the component could hold.
    pub errors_per_trial: f32,
}
