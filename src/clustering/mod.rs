//! Clustering, the selection among clusterings, and their comparison with a ground truth.
//!
//! [`Cluster`] returns the partition that the data supports. `solver` removes the effects of
//! near-duplicates and discrete features, and `partition` combines the clusters of `density` with
//! those of `communities`. `selection` ranks other labelings by their agreement with that partition.

mod agreement;
mod cluster;
mod communities;
mod components;
mod dbscan;
mod density;
mod discrete;
mod near_duplicates;
mod parameters;
mod partition;
mod propagation;
mod sample;
mod selection;
mod solver;
mod sweep;
mod table;

pub use agreement::{ContingencyTable, NoiseAs};
pub use cluster::Cluster;
pub(crate) use cluster::find_clusters;
pub(crate) use selection::select_labeling;
pub use selection::{Rejection, Selection, SelectionOptions, SelectionScore};
pub use sweep::Cut;
pub(crate) use sweep::sweep_eps;
