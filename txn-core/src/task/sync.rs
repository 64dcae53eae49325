//! State that tasks share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::Notify;

/// Locks `mutex`. No user's code runs under our locks, so a panic cannot leave their data half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value whose changes tasks can wait for.
///
/// Unlike Tokio's `watch`, it wakes its waiters in the order in which they came. That lets a seeded
/// simulation repeat itself.
#[derive(Default)]
pub struct Signal<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T> Signal<T> {
    /// A signal that starts at `value`.
    pub fn new(value: T) -> Self {
        Signal {
            value: Mutex::new(value),
            changed: Notify::new(),
        }
    }

    /// The value, for a look or for a change that no waiter cares about.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        locked(&self.value)
    }

    /// Changes the value, and wakes the waiters.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_waiters();
        result
    }

    /// Waits until `look` finds something. It runs at once, and after each update.
    pub async fn wait_for<R>(&self, mut look: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&mut self.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

/// Values that are shared by key, for as long as somebody uses them.
pub struct Registry<K, V: ?Sized>(Mutex<Entries<K, V>>);

struct Entries<K, V: ?Sized> {
    by_key: HashMap<K, Weak<V>>,
    /// The size at which dead entries are next swept out. It doubles, so sweeping costs little.
    sweep_at: usize,
}

impl<K, V: ?Sized> Default for Registry<K, V> {
    fn default() -> Self {
        Registry(Mutex::new(Entries {
            by_key: HashMap::new(),
            sweep_at: 0,
        }))
    }
}

impl<K: Eq + Hash, V: ?Sized> Registry<K, V> {
    /// The value under `key`, if anyone still has it.
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        locked(&self.0).by_key.get(key)?.upgrade()
    }

    /// The value at `key` if it is still `usable`, and otherwise a new one.
    pub fn get_or_make(
        &self,
        key: K,
        usable: impl FnOnce(&V) -> bool,
        make: impl FnOnce() -> Arc<V>,
    ) -> Arc<V> {
        let mut entries = locked(&self.0);
        if let Some(found) = entries
            .by_key
            .get(&key)
            .and_then(Weak::upgrade)
            .filter(|found| usable(found))
        {
            return found;
        }
        if entries.by_key.len() >= entries.sweep_at {
            entries.by_key.retain(|_, value| value.strong_count() > 0);
            entries.sweep_at = 2 * entries.by_key.len() + 8;
        }
        let made = make();
        entries.by_key.insert(key, Arc::downgrade(&made));
        made
    }
}
