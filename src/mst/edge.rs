//! The edge type that all spanning tree algorithms share.

use crate::data::PointIndex;

/// A weighted edge between two points.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    /// The reduced distance, or the mutual reachability distance if the points have core distances.
    pub weight: f64,
    pub endpoints: [PointIndex; 2],
}

impl Edge {
    /// Returns the edge between `a` and `b` with its endpoints in ascending order, so that it is
    /// the same whichever endpoint found it.
    pub fn new(weight: f64, a: PointIndex, b: PointIndex) -> Self {
        Self { weight, endpoints: [a.min(b), a.max(b)] }
    }
}
