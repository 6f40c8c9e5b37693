//! The nodes of the k-d tree, which are stored in preorder.

use std::ops::Range;

/// A subtree that covers the blocks `first_block..end_block`. A leaf covers exactly one block.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Node {
    pub first_block: u32,
    /// The first block of the right child.
    pub middle_block: u32,
    pub end_block: u32,
    /// The feature in which the left child lies below `split_value`, and the right child above it.
    pub split_feature: u32,
    pub split_value: f64,
}

impl Node {
    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.end_block - self.first_block == 1
    }

    #[inline]
    pub fn block_range(&self) -> Range<usize> {
        self.first_block as usize..self.end_block as usize
    }

    /// Returns the indices of the left and right child, given this node's own `node_index`.
    #[inline]
    pub fn get_children(&self, node_index: usize) -> [usize; 2] {
        [node_index + 1, node_index + 2 * (self.middle_block - self.first_block) as usize]
    }
}
