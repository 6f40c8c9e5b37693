//! The questions that follow a clustering: whether it is stable, whether two feature spaces really
//! differ, what each class contains, and where new rows belong.

mod comparison;
mod description;
mod prediction;
mod stability;
mod subsampling;
mod validation;

pub use comparison::{IntervalOptions, SpaceScore, compare_features};
pub use description::{
    ClassDescription, Contrast, DescriptionOptions, NullableColumn, Summary, describe_clusters,
};
pub(crate) use prediction::predict_labels;
pub use prediction::{Prediction, PredictionOptions};
pub(crate) use stability::measure_stability;
pub use stability::{ClusterStability, StabilityOptions, match_refits};
