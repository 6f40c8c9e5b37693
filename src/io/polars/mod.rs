//! The Polars plugin: one plugin function, which runs the task that its keyword arguments name.
//!
//! Each input is imploded to one List per group, so a single call covers all groups. The Polars
//! crates are built without optimization, so any per-row work belongs in this crate.

mod adapter;
#[cfg(target_os = "linux")]
mod allocator;
mod call;
mod entry;
mod grouped;
mod import;
mod index_spec;
mod labels;
mod module;
mod output;
mod request;
mod roles;
mod scoring_plan;
mod sigint;
mod tasks;
mod wakeup;
