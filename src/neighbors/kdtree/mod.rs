//! A k-d tree with a bounding box per node, whose leaves are blocks of 32 points.

mod build;
pub(super) mod far_field;
mod node;
pub(super) mod query;
mod radius;
mod rare_categories;
pub(super) mod tree;
