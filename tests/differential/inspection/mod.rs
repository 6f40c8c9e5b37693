//! Compares prediction, stability, intervals and descriptions with brute-force references.

mod description;
mod prediction;
mod resampling;
