//! An RAII guard that pins cached results.

use std::sync::Arc;

use super::cache_key::CacheKey;
use super::point_set::PointSet;

/// Keeps a point set alive, and its results for `cache_keys` cached, until the guard is dropped.
pub(crate) struct CacheGuard<'a> {
    point_set: Arc<PointSet<'a>>,
    cache_keys: Vec<CacheKey>,
}

impl<'a> CacheGuard<'a> {
    pub fn new(point_set: &Arc<PointSet<'a>>, cache_keys: Vec<CacheKey>) -> Self {
        point_set.pin_keys(&cache_keys);
        Self { point_set: point_set.clone(), cache_keys }
    }
}

impl Clone for CacheGuard<'_> {
    fn clone(&self) -> Self {
        Self::new(&self.point_set, self.cache_keys.clone())
    }
}

impl Drop for CacheGuard<'_> {
    fn drop(&mut self) {
        self.point_set.unpin_keys(&self.cache_keys);
    }
}
