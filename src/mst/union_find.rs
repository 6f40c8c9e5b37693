//! A disjoint-set forest with union by size and path halving.

/// A partition of the elements `0..element_count` into disjoint sets.
pub(crate) struct UnionFind {
    /// The parent of each element, or the negated size of its set if it is a root. Sharing one word
    /// means that reading either costs one cache miss.
    entries: Vec<i32>,
}

impl UnionFind {
    /// Creates `element_count` singleton sets.
    pub fn new(element_count: usize) -> Self {
        Self { entries: vec![-1; element_count] }
    }

    /// Returns the root of the set that contains `element`.
    #[inline]
    pub fn find(&mut self, mut element: u32) -> u32 {
        while let Ok(parent) = u32::try_from(self.entries[element as usize]) {
            let Ok(grandparent) = u32::try_from(self.entries[parent as usize]) else {
                return parent;
            };
            self.entries[element as usize] = grandparent as i32;
            element = grandparent;
        }
        element
    }

    /// The number of edges whose endpoints to pass to one call of [`prefetch`](Self::prefetch).
    pub const PREFETCH_BATCH_SIZE: usize = 128;

    /// Loads into the CPU cache the entries of `elements`, and whatever `read_root_data` reads for
    /// their likely roots.
    ///
    /// Unions access memory in random order and each depends on the previous one, so without this
    /// their cache misses would not overlap.
    #[inline]
    pub fn prefetch(
        &self,
        elements: impl Iterator<Item = u32>,
        read_root_data: impl Fn(u32) -> u32,
    ) {
        std::hint::black_box(
            elements.fold(0, |bits, element| bits | read_root_data(self.get_grandparent(element))),
        );
    }

    /// Returns the grandparent of `element`, or its root if that is nearer, without branching or
    /// compressing the path.
    #[inline]
    fn get_grandparent(&self, element: u32) -> u32 {
        let get_parent = |child: u32| {
            let entry = self.entries[child as usize];
            std::hint::select_unpredictable(entry < 0, child, entry as u32)
        };
        get_parent(get_parent(element))
    }

    #[inline]
    pub fn get_set_size(&self, root: u32) -> u32 {
        self.entries[root as usize].unsigned_abs()
    }

    /// Merges the sets that contain `a` and `b`, or returns `None` if they are the same set.
    ///
    /// Returns the root of the larger set, the root of the smaller set, and the size of the smaller
    /// set, which the merge overwrites.
    #[inline]
    pub fn union(&mut self, a: u32, b: u32) -> Option<(u32, u32, u32)> {
        let (root_a, root_b) = (self.find(a), self.find(b));
        if root_a == root_b {
            return None;
        }
        let (larger_root, smaller_root) = if self.get_set_size(root_a) >= self.get_set_size(root_b)
        {
            (root_a, root_b)
        } else {
            (root_b, root_a)
        };
        let smaller_size = self.get_set_size(smaller_root);
        self.entries[larger_root as usize] -= smaller_size as i32;
        self.entries[smaller_root as usize] = larger_root as i32;
        Some((larger_root, smaller_root, smaller_size))
    }
}
