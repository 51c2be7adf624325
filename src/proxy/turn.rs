//! A call's turn at a shared server, which outlasts its caller's patience.
//!
//! A server may still be working on a call that has timed out or was cancelled. So it is told to
//! stop, and the next call waits until it answers all the same, or for [`LINGER`]: a server that
//! does stop says nothing.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use super::shared::Place;
use crate::mcp::Era;
use crate::protocol::{Attempt, Fault, Peer, RequestId};
use crate::sync::Wake;
use crate::sync::{self, JoinHandle};
use crate::{CallOptions, CancelToken, Error};

const LINGER: Duration = Duration::from_secs(5);

struct Turn {
    /// Really ends the call.
    end: CancelToken,
    stage: Mutex<Stage>,
    /// Disconnected when the call has ended.
    ended: Receiver<()>,
}

enum Stage {
    /// Or running, in a way that cannot linger.
    Queued,
    Running(Peer, RequestId),
    Lingering(JoinHandle<()>),
    Over,
}

impl Place {
    /// The timeout of `options` bounds the wait for the turn. `work` makes one request.
    pub(super) fn take_turn<T>(
        &self,
        operation: &str,
        options: CallOptions,
        cancel: &CancelToken,
        work: impl Fn(&mut Attempt<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let (running, ended): (Sender<()>, _) = bounded(0);
        let turn =
            Arc::new(Turn { end: CancelToken::new(), stage: Mutex::new(Stage::Queued), ended });
        cancel.watch(Arc::downgrade(&turn) as Weak<dyn Wake>);
        if cancel.is_cancelled() {
            turn.end.cancel();
        }
        let (client, options) = (&self.shared.client, options.cancel_token(&turn.end));
        let outcome = client.run(operation, &options, |attempt| {
            // A modern server over HTTP is told to stop only by closing the stream of its answer.
            let is_modern = || client.server_info().is_some_and(|it| it.era == Era::Modern);
            if !(attempt.carries_headers() && is_modern()) {
                attempt.prolong(LINGER);
                *turn.stage.lock() = Stage::Running(attempt.peer(), attempt.next_id());
            }
            self.during_turn(|| work(attempt))
        });
        drop(running);
        let stage = std::mem::replace(&mut *turn.stage.lock(), Stage::Over);
        if let Stage::Lingering(timer) = stage {
            _ = timer.join();
        }
        outcome
    }
}

/// The caller has cancelled, or is gone.
impl Wake for Turn {
    fn wake(&self) {
        let mut stage = self.stage.lock();
        if let Stage::Running(peer, id) = &*stage {
            peer.send_cancel_notice(*id);
            let (end, ended) = (self.end.clone(), self.ended.clone());
            let linger = move || {
                _ = ended.recv_timeout(LINGER);
                end.cancel();
            };
            if let Ok(timer) = sync::spawn("linger", linger) {
                *stage = Stage::Lingering(timer);
                return;
            }
        }
        // Under the lock, so that a call which gets its turn just now is not written.
        self.end.cancel();
    }
}
