//! The indices, one to a file.

mod calinski_harabasz;
mod cdbw;
mod cls_coef;
mod cvdd;
mod cvnn;
mod davies_bouldin;
mod dbcv;
mod dcsi;
mod density;
mod disco;
mod dsi;
mod dunn;
mod lccv;
mod lsc;
mod mmj_sc;
mod n1;
mod n2;
mod n3;
mod registry;
mod scorer;
mod scoring;
mod shared;
mod silhouette;

pub use calinski_harabasz::CalinskiHarabasz;
pub use cdbw::Cdbw;
pub use cls_coef::ClsCoef;
pub use cvdd::Cvdd;
pub use cvnn::Cvnn;
pub use davies_bouldin::DaviesBouldin;
pub use dbcv::internal_nodes::DbcvVariant;
pub use dbcv::{Dbcv, DbcvCluster};
pub use dcsi::{Aggregate, Dcsi, DcsiPair};
pub use density::Density;
pub use disco::Disco;
pub use dsi::Dsi;
pub use dunn::Dunn;
pub use lccv::Lccv;
pub use lsc::Lsc;
pub use mmj_sc::MmjSc;
pub use n1::N1;
pub use n2::N2;
pub use n3::N3;
pub use registry::{Index, IndexInfo};
pub use scoring::{Comparison, PairScores, compare};
pub(crate) use scoring::{
    IndexPlan, compute_scores, have_same_rows, score_class_pairs, score_labelings,
};
pub use shared::variant::Variant;
pub use silhouette::{Average, Silhouette};
