//! Data sets and point sets, the cached intermediate results that several indices share, and the
//! planner that schedules them.

mod cache;
mod cache_guard;
mod cache_key;
mod centroid_distances;
mod centroids;
mod cost;
mod dataset;
mod label_counts;
mod other_class;
mod plan;
mod point_set;
mod ranked_rows;
mod row_set;
mod scoring_context;
mod sparse_centroids;
mod votes;

pub(crate) use cache_guard::CacheGuard;
pub(crate) use cache_key::CacheKey;
pub(crate) use centroid_distances::{estimate_centroid_distances_cost, map_centroid_distances};
pub(crate) use centroids::{estimate_centroids_cost, get_centroids};
pub(crate) use dataset::Class;
pub use dataset::Dataset;
pub(crate) use label_counts::{ClassCount, PointLabelCounts, get_label_counts};
pub(crate) use other_class::{
    find_min_interclass_distance, get_other_class_distances, map_other_class_neighbors,
    split_points_by_class,
};
pub(crate) use plan::{Computation, ComputationSpec, Plan, PlanStep, run_computation};
pub(crate) use point_set::PointSet;
pub(crate) use ranked_rows::RankedRows;
pub(crate) use row_set::RowSet;
pub(crate) use scoring_context::{NoisePolicy, ScoringContext};
pub(crate) use votes::{NeighborVotes, map_votes};
