//! Minimum spanning trees (MSTs), and the single-linkage dendrograms that they define.
//!
//! Under the mutual reachability distance, these are the MST and the cluster hierarchy of HDBSCAN.

mod approximate;
mod boruvka;
mod component_edges;
mod dendrogram;
mod edge;
mod mutual_reachability;
mod prim;
mod row_mst;
mod union_find;

pub(crate) use boruvka::{build_mst, select_seed_count};
pub(crate) use dendrogram::{Dendrogram, DendrogramNode};
pub(crate) use edge::Edge;
pub(crate) use mutual_reachability::{DensityHierarchy, MutualReachabilityMst};
pub(crate) use prim::{reattach_to_lowest_indices, run_prim};
pub(crate) use row_mst::RowMst;
pub(crate) use union_find::UnionFind;
