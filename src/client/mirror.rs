//! State that every server of a client must be told: open documents, subscriptions.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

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
pub struct Mirror<K, V>(Mutex<Ledger<K, V>>);

struct Ledger<K, V> {
    entries: BTreeMap<K, Sides<V>>,
    epoch: Epoch,
}

#[derive(Clone)]
struct Sides<V> {
    wanted: Option<V>,
    /// What the server of `epoch` has been told.
    held: Option<V>,
    /// Whether the last change may or may not have reached it.
    doubtful: bool,
}

// parking_lot's mutex lacks these traits, which users may rely on. A key whose change was cut
// short by a panic is offered again by the next `sync`.
impl<K, V> UnwindSafe for Mirror<K, V> {}
impl<K, V> RefUnwindSafe for Mirror<K, V> {}

impl<K, V> Default for Mirror<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Ledger { entries: BTreeMap::new(), epoch: 0 }))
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
        self.0.lock().change(key, |sides| sides.wanted = value);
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
            .begin_sync(&attempt.call.deadline)
            .map_err(|fault| attempt.interrupt(fault))?;
        let Some(differences) = self.0.lock().differences(connection.epoch) else {
            return Err(attempt.interrupt(Fault::lost("the server was replaced")));
        };
        for (key, Sides { held, wanted, .. }) in differences {
            let told =
                attempt.preparing(|attempt| tell(attempt, &key, held.as_ref(), wanted.as_ref()));
            let mut ledger = self.0.lock();
            if ledger.epoch == connection.epoch {
                ledger.change(key, |sides| match told {
                    Ok(()) => (sides.held, sides.doubtful) = (wanted, false),
                    Err(_) => sides.doubtful |= attempt.last_in_doubt,
                });
            }
            told?;
        }
        Ok(())
    }
}

impl<K: Ord + Clone, V: PartialEq + Clone> Ledger<K, V> {
    fn change(&mut self, key: K, change: impl FnOnce(&mut Sides<V>)) {
        let blank = Sides { wanted: None, held: None, doubtful: false };
        let mut sides = self.entries.remove(&key).unwrap_or(blank);
        change(&mut sides);
        if sides.wanted.is_some() || sides.held.is_some() || sides.doubtful {
            self.entries.insert(key, sides);
        }
    }

    /// Removals come first. `None` is for a call that lags so far that a newer server is synced.
    fn differences(&mut self, epoch: Epoch) -> Option<Vec<(K, Sides<V>)>> {
        if epoch < self.epoch {
            return None;
        }
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.entries.retain(|_, sides| {
                (sides.held, sides.doubtful) = (None, false);
                sides.wanted.is_some()
            });
        }
        let (mut gone, mut changed): (Vec<_>, Vec<_>) = (self.entries.iter())
            .filter(|(_, sides)| sides.doubtful || sides.held != sides.wanted)
            .map(|(key, sides)| (key.clone(), sides.clone()))
            .partition(|(_, sides)| sides.wanted.is_none());
        gone.append(&mut changed);
        Some(gone)
    }
}
