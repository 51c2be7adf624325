//! The upkeep thread, which reopens broken streams and ends unwanted ones.
//!
//! A server has at most one, and only while there is such work. It holds no lease, so it neither
//! starts a server nor keeps one up.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::Subscriber;
use super::state::SubscriptionState;
use crate::error::Fault;
use crate::protocol::{Attempt, Peer};

/// Longer than any pause between two tries.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

impl Subscriber {
    pub(super) fn request_upkeep(&self, mut state: MutexGuard<'_, SubscriptionState>) {
        let Some(server) = &mut state.server else { return };
        server.has_changed = true;
        let (peer, needs_thread) =
            (server.peer.clone(), !std::mem::replace(&mut server.has_thread, true));
        drop(state);

        peer.wake();
        if needs_thread && !peer.is_gone() {
            let (subscriber, its_peer) = (self.clone(), peer.clone());
            if let Err(fault) = peer.spawn(move || subscriber.run_upkeep(&its_peer)) {
                if let Some(server) = self.state.lock().server(peer.epoch()) {
                    server.has_thread = false;
                }
                peer.skipped(format!("the upkeep of subscriptions: {fault}"));
            }
        }
    }

    fn run_upkeep(&self, peer: &Peer) {
        loop {
            match peer.without_lease(STEP_TIMEOUT, |attempt| self.upkeep_step(attempt)) {
                Some(Ok(true)) => {}
                // The step ran out of time, on a server that is slow to read.
                Some(Err(_)) if !peer.is_gone() => {}
                _ => return,
            }
        }
    }

    /// Does what is due, and waits for what is not. Returns whether the thread is still needed.
    fn upkeep_step(&self, attempt: &mut Attempt<'_>) -> Result<bool, Fault> {
        let (epoch, now) = (attempt.epoch(), Instant::now());
        {
            let mut state = self.state.lock();
            let Some(server) = state.server(epoch) else { return Ok(false) };
            server.has_changed = false;
            let due = server.retries().filter(|(_, at)| *at <= now).map(|(topic, _)| topic.clone());
            for topic in due.collect::<Vec<_>>() {
                if state.interests.contains_key(&topic) {
                    self.renew(&mut state, &topic);
                } else if let Some(server) = state.server(epoch) {
                    server.streams.remove(&topic);
                }
            }
        }
        self.sync(attempt)?;
        let next = {
            let mut state = self.state.lock();
            let Some(server) = state.server(epoch) else { return Ok(false) };
            let next = server.retries().map(|(_, at)| at).min();
            server.has_thread = next.is_some() || server.has_changed;
            let Some(next) = next else { return Ok(server.has_thread) };
            next
        };
        attempt.pause_unless(next, || {
            self.state.lock().server(epoch).is_none_or(|it| it.has_changed)
        })?;
        Ok(true)
    }
}
