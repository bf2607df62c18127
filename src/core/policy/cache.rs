//! A cache of bounded size, for what depends on a request's entities alone.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::core::error::Result;

/// The cache is emptied when its values weigh this much. One unit is about a kilobyte.
const MAX_WEIGHT: usize = 32_000;

#[derive(Debug)]
pub struct Cache<K, T>(Mutex<Cached<K, T>>);

#[derive(Debug)]
struct Cached<K, T> {
    values: HashMap<K, Arc<T>>,
    weight: usize,
}

impl<K, T> Default for Cache<K, T> {
    fn default() -> Self {
        Self(Mutex::new(Cached {
            values: HashMap::new(),
            weight: 0,
        }))
    }
}

impl<K: Clone + Eq + Hash, T> Cache<K, T> {
    /// The value for `key`. If there is none yet, `make` gives it and its weight.
    pub fn get(&self, key: &K, make: impl FnOnce() -> Result<(T, usize)>) -> Result<Arc<T>> {
        if let Some(value) = self.lock().values.get(key) {
            return Ok(value.clone());
        }
        let (value, weight) = make()?;
        let value = Arc::new(value);
        let mut cached = self.lock();
        if cached.weight + weight > MAX_WEIGHT {
            *cached = Cached {
                values: HashMap::new(),
                weight: 0,
            };
        }
        cached.weight += weight;
        cached.values.insert(key.clone(), value.clone());
        Ok(value)
    }

    fn lock(&self) -> MutexGuard<'_, Cached<K, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
