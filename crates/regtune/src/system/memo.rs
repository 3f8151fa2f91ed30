//! Results that are worked out once, however many threads ask at the same time.

use anyhow::Result;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

pub struct Memo<K, V>(Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Others wait while `work` runs, so it must hand nothing to rayon. An error is not remembered.
    pub fn get(&self, key: K, work: impl FnOnce() -> Result<V>) -> Result<V> {
        let slot = self.0.lock().expect("no holder panics").entry(key).or_default().clone();
        let mut known = slot.lock().expect("no holder panics");
        match &*known {
            Some(value) => Ok(value.clone()),
            None => Ok(known.insert(work()?).clone()),
        }
    }
}
