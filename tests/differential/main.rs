//! Differential tests, which compare every optimized code path with a brute-force reference
//! implementation on seeded random input that has many ties.
//!
//! To run more cases with another seed:
//! `PROPTEST_CASES=2000 PROPTEST_RNG_SEED=7 cargo test --test differential`.

mod approximate;
mod assertions;
mod audit;
mod clustering;
mod dataset_spec;
mod determinism;
mod embedding;
mod harness;
mod indices;
mod input;
mod inspection;
mod options;
mod reference;
mod rows_and_tables;
