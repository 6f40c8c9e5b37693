//! The label audit: per-row diagnostics, duplicate detection, label-noise estimation and
//! permutation baselines.

mod baseline;
mod budget;
mod diagnose;
mod duplicates;
mod intrinsic_dimension;
mod label_noise;
mod neighborhoods;
mod noise_density;
mod run;

pub(crate) use baseline::compute_baselines;
pub use baseline::{Baseline, NullDistribution, PermutationOptions};
pub use budget::IndexBudget;
pub(crate) use budget::compute_affordable_baselines;
pub use diagnose::{Diagnose, Diagnosis};
pub(crate) use diagnose::{compute_agreements, diagnose_rows};
pub use duplicates::Duplicate;
pub(crate) use duplicates::{group_duplicates, remove_duplicates, search_duplicates};
pub use label_noise::NoiseRate;
pub use neighborhoods::Neighborhood;
pub(crate) use noise_density::is_noise_dense;
pub(crate) use run::run_audit;
pub use run::{Audit, AuditOptions};
