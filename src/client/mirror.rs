//! State that every server of a client must be told: open documents, subscriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::Attempt;
use crate::error::Fault;
use crate::lifecycle::Epoch;
use crate::sync::Mutex;

/// Keeps a server equal to a wanted state, across restarts.
///
/// Record a change with [`set`](Self::set), then [`sync`](Self::sync) inside a call. Call `sync`
/// at the end of the handshake too, where it replays everything. Since only the difference from
/// what the current server holds is sent, under one gate, a change made during a restart is
/// neither lost nor applied twice.
///
/// ```
/// use steadfast::Request;
/// use steadfast::protocol::{Attempt, Fault, Mirror};
///
/// fn sync(settings: &Mirror<String, bool>, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
///     settings.sync(attempt, |attempt, name, _held, wanted| {
///         attempt.notify(&Request::new("configure").param("name", name).param("value", wanted))
///     })
/// }
/// ```
pub struct Mirror<K, V>(Mutex<Sides<K, V>>);

struct Sides<K, V> {
    wanted: BTreeMap<K, V>,
    /// What the server of `epoch` has been told.
    held: BTreeMap<K, V>,
    /// Keys whose last change may or may not have reached it.
    doubtful: BTreeSet<K>,
    epoch: Epoch,
}

impl<K, V> Default for Mirror<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Sides {
            wanted: BTreeMap::new(),
            held: BTreeMap::new(),
            doubtful: BTreeSet::new(),
            epoch: 0,
        }))
    }
}

/// Its values may be whole documents.
impl<K, V> fmt::Debug for Mirror<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mirror").finish_non_exhaustive()
    }
}

impl<K: Ord + Clone, V: PartialEq + Clone> Mirror<K, V> {
    /// Records that `key` should have this value, or with `None` should not exist. The change
    /// stays wanted even if the next `sync` fails.
    pub fn set(&self, key: K, value: Option<V>) {
        put(&mut self.0.lock().wanted, key, value);
    }

    /// Calls `tell` with the key, the held value and the wanted value of each difference.
    ///
    /// What `tell` sends does not count towards the call's delivery, so a call whose purpose is
    /// the change should begin with [`Attempt::assume_effect`]. A key for which `tell` fails is
    /// offered again by the next `sync`. If its message may have arrived, that is so even when
    /// the two values have become equal.
    pub fn sync(
        &self,
        attempt: &mut Attempt<'_>,
        mut tell: impl FnMut(&mut Attempt<'_>, &K, Option<&V>, Option<&V>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let connection = attempt.connection;
        let _gate = connection
            .begin_sync(&attempt.course.patience)
            .map_err(|fault| attempt.interrupt(fault))?;
        let Some(differences) = self.differences(connection.epoch) else {
            return Err(attempt.interrupt(Fault::lost("the server was replaced")));
        };
        for (key, held, wanted) in differences {
            let told =
                attempt.preparing(|attempt| tell(attempt, &key, held.as_ref(), wanted.as_ref()));
            let mut sides = self.0.lock();
            match told {
                _ if sides.epoch != connection.epoch => {}
                Ok(()) => {
                    sides.doubtful.remove(&key);
                    put(&mut sides.held, key, wanted);
                }
                Err(_) => sides.doubtful.extend(attempt.last_in_doubt.then_some(key)),
            }
            told?;
        }
        Ok(())
    }

    /// `None` for a call that lags so far that a newer server has been synced.
    fn differences(&self, of: Epoch) -> Option<Vec<Difference<K, V>>> {
        let Sides { wanted, held, doubtful, epoch } = &mut *self.0.lock();
        if of < *epoch {
            return None;
        }
        if std::mem::replace(epoch, of) != of {
            held.clear();
            doubtful.clear();
        }
        let known: BTreeSet<&K> = held.keys().chain(&*doubtful).collect();
        let gone = known.into_iter().filter(|key| !wanted.contains_key(key));
        let changed = gone
            .chain(wanted.keys())
            .filter(|key| doubtful.contains(key) || held.get(key) != wanted.get(key));
        Some(
            changed
                .map(|key| (key.clone(), held.get(key).cloned(), wanted.get(key).cloned()))
                .collect(),
        )
    }
}

type Difference<K, V> = (K, Option<V>, Option<V>);

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
