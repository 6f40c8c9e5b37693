//! The tasks that a request can name.
//!
//! Each returns one value for each group: a scalar, or a List of per-row results or table rows.
//! It must also accept zero groups, which is how the schema of its result is determined.

mod audit;
mod clustering;
mod embedding;
mod inspection;
mod per_row;
mod preprocessing;
mod scoring;
mod tables;

use polars_core::prelude::Series;
use serde::Deserialize;

use self::audit::AuditTask;
use self::clustering::ClusteringTask;
use self::embedding::EmbeddingTask;
use self::inspection::InspectionTask;
use self::preprocessing::{RowStatusOptions, StandardizeOptions};
use self::scoring::CompareOptions;
use super::call::PluginCall;
use super::index_spec::{ClassOptions, IndexSpec};
use crate::indices::{Dbcv, Dcsi, Disco, Silhouette};
use crate::io::reader::Result;
use crate::neighbor_lists::Neighbors;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Score(IndexSpec),
    Scores(Vec<IndexSpec>),
    ByPair(Vec<IndexSpec>),
    Compare(CompareOptions),
    DiscoSamples(Disco),
    SilhouetteSamples(Silhouette),
    DcsiCore(Dcsi, ClassOptions),
    Neighbors(Neighbors),
    Audit(AuditTask),
    Inspection(InspectionTask),
    Embedding(EmbeddingTask),
    #[serde(rename = "choice")]
    Clustering(ClusteringTask),
    DcsiPairs(Dcsi, ClassOptions),
    DbcvClusters(Dbcv),
    #[serde(rename = "features")]
    SelectFeatures(()),
    #[serde(rename = "cut")]
    SplitLists(()),
    #[serde(rename = "examine")]
    RowStatus(RowStatusOptions),
    Standardize(StandardizeOptions),
}

impl Task {
    /// Validates the options when an expression is built. Those of an index are validated by
    /// [`Index::validate`](crate::Index::validate) instead.
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Neighbors(options) => Ok(options.validate()?),
            Self::Audit(task) => Ok(task.validate()?),
            Self::Inspection(task) => Ok(task.validate()?),
            Self::Embedding(task) => Ok(task.validate()?),
            Self::Clustering(task) => Ok(task.validate()?),
            _ => Err("check_task does not support this task; use check_index for an index".into()),
        }
    }

    pub fn run(&self, call: &PluginCall) -> Result<Series> {
        match self {
            Self::Score(spec) => scoring::compute_score(call, spec),
            Self::Scores(specs) => scoring::compute_scores(call, specs),
            Self::ByPair(specs) => scoring::score_class_pairs(call, specs),
            Self::Compare(options) => scoring::compare_labelings(call, options),
            Self::DiscoSamples(disco) => {
                per_row::score_rows(call, disco.metric, |data| data.disco_samples(disco))
            }
            Self::SilhouetteSamples(silhouette) => per_row::compute_silhouettes(call, silhouette),
            Self::DcsiCore(dcsi, by_class) => per_row::flag_core_rows(call, dcsi, by_class),
            Self::Neighbors(options) => per_row::find_neighbors(call, options),
            Self::Audit(task) => task.run(call),
            Self::Inspection(task) => task.run(call),
            Self::Embedding(task) => task.run(call),
            Self::Clustering(task) => task.run(call),
            Self::DcsiPairs(dcsi, by_class) => tables::compute_dcsi_pairs(call, dcsi, by_class),
            Self::DbcvClusters(dbcv) => tables::compute_dbcv_clusters(call, dbcv),
            Self::SelectFeatures(()) => preprocessing::select_features(call),
            Self::SplitLists(()) => preprocessing::split_lists(call),
            Self::RowStatus(options) => preprocessing::compute_row_status(call, options),
            Self::Standardize(options) => preprocessing::standardize_features(call, options),
        }
    }
}
