//! Thread-safe memoization.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::Result;

/// A map that holds at most one value per key.
///
/// No lock is held while a value is computed, because rayon could run a stolen task that requests
/// the same value under that lock, and deadlock. Two threads may therefore both compute a value;
/// their results are equal.
pub(crate) struct Cache<V, K = ()>(Mutex<Vec<(K, Arc<V>)>>);

impl<V, K> Default for Cache<V, K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V> Cache<V> {
    /// Returns the cached value, or caches and returns the result of `compute`.
    pub fn get_or_init(&self, compute: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        self.get_or_compute((), compute)
    }
}

impl<V, K: PartialEq> Cache<V, K> {
    /// Returns the cached value for `key`, or caches and returns the result of `compute`.
    pub fn get_or_compute(&self, key: K, compute: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some(value) = self.find(|entry_key| *entry_key == key) {
            return Ok(value);
        }
        let value = Arc::new(compute()?);
        let mut entries = lock_mutex(&self.0);
        entries.retain(|(entry_key, _)| *entry_key != key);
        entries.push((key, value.clone()));
        Ok(value)
    }

    /// Returns the first value whose key satisfies `predicate`.
    pub fn find(&self, predicate: impl Fn(&K) -> bool) -> Option<Arc<V>> {
        lock_mutex(&self.0).iter().find(|(key, _)| predicate(key)).map(|(_, value)| value.clone())
    }

    /// Evicts the values whose keys do not satisfy `predicate`.
    pub fn retain(&self, predicate: impl Fn(&K) -> bool) {
        lock_mutex(&self.0).retain(|(key, _)| predicate(key));
    }
}

/// Locks `mutex` and ignores poisoning, since an interrupted call never leaves the guarded data
/// partially updated.
pub(crate) fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One [`Cache`] per pair of key and value types, so that the owner need not know those types.
#[derive(Default)]
pub(crate) struct TypedCache(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl TypedCache {
    /// Returns the cached value for `key`, or caches and returns the result of `compute`.
    pub fn get_or_compute<V: Any + Send + Sync, K: Any + Send + PartialEq>(
        &self,
        key: K,
        compute: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        self.get_cache().get_or_compute(key, compute)
    }

    /// Returns the value for `key`, if it is cached.
    pub fn find<V: Any + Send + Sync, K: Any + Send + PartialEq>(&self, key: K) -> Option<Arc<V>> {
        self.get_cache::<V, K>().find(|entry_key| *entry_key == key)
    }

    fn get_cache<V: Any + Send + Sync, K: Any + Send>(&self) -> Arc<Cache<V, K>> {
        let mut caches = lock_mutex(&self.0);
        caches.iter().find_map(|cache| cache.clone().downcast().ok()).unwrap_or_else(|| {
            let cache = Arc::new(Cache::default());
            caches.push(cache.clone());
            cache
        })
    }
}
