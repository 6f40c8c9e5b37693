//! Approximate k-NN search in an inverted-file (IVF) index, with adaptive probing.

pub(super) mod index;
pub(super) mod knn;
mod probing;
