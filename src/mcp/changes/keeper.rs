//! The thread that reopens broken streams and ends unwanted ones.
//!
//! A server has at most one, and only while there is such work. It holds no lease, so it neither
//! starts a server nor keeps one up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::Changes;
use super::book::Book;
use crate::error::Fault;
use crate::protocol::{Attempt, Peer};

/// Longer than any pause between two tries.
const PASS_TIMEOUT: Duration = Duration::from_secs(60);

impl Changes {
    pub(super) fn alert_keeper(self: &Arc<Self>, mut book: MutexGuard<'_, Book>) {
        let Some(server) = &mut book.server else { return };
        server.has_news = true;
        let (peer, vacant) =
            (server.peer.clone(), !std::mem::replace(&mut server.has_keeper, true));
        drop(book);

        peer.wake();
        if vacant && !peer.is_gone() {
            let (changes, its_peer) = (self.clone(), peer.clone());
            if let Err(fault) = peer.spawn(move || changes.keep(&its_peer)) {
                if let Some(server) = self.book.lock().server(peer.epoch()) {
                    server.has_keeper = false;
                }
                peer.skipped(format!("the upkeep of subscriptions: {fault}"));
            }
        }
    }

    fn keep(self: &Arc<Self>, peer: &Peer) {
        loop {
            match peer.without_lease(PASS_TIMEOUT, |attempt| self.pass(attempt)) {
                Some(Ok(true)) => {}
                // The pass ran out of time, on a server that is slow to read.
                Some(Err(_)) if !peer.is_gone() => {}
                _ => return,
            }
        }
    }

    /// Does what is due, and waits for what is not. Returns whether the keeper is still needed.
    fn pass(self: &Arc<Self>, attempt: &mut Attempt<'_>) -> Result<bool, Fault> {
        let (epoch, now) = (attempt.epoch(), Instant::now());
        {
            let mut book = self.book.lock();
            let Some(server) = book.server(epoch) else { return Ok(false) };
            server.has_news = false;
            let due = server.retries().filter(|(_, at)| *at <= now).map(|(topic, _)| topic.clone());
            for topic in due.collect::<Vec<_>>() {
                if book.interests.contains_key(&topic) {
                    self.renew(&mut book, &topic);
                } else if let Some(server) = book.server(epoch) {
                    server.streams.remove(&topic);
                }
            }
        }
        self.sync(attempt)?;
        let next = {
            let mut book = self.book.lock();
            let Some(server) = book.server(epoch) else { return Ok(false) };
            let next = server.retries().map(|(_, at)| at).min();
            server.has_keeper = next.is_some() || server.has_news;
            let Some(next) = next else { return Ok(server.has_keeper) };
            next
        };
        attempt
            .pause_unless(next, || self.book.lock().server(epoch).is_none_or(|it| it.has_news))?;
        Ok(true)
    }
}
