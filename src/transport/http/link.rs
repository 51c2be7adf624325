//! What the client calls: each message becomes an exchange, which runs on another thread unless it
//! is over at once.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::http::{HeaderMap, Method};
use crossbeam_channel::{RecvTimeoutError, bounded};

use super::exchange::{Exchange, Role};
use super::fetch::without_body;
use super::post::{Post, is_modern};
use super::threads::{MAX_CALLS, MAX_SUBSCRIPTIONS, MAX_THREADS};
use super::{Fault, Link, LinkState, POLL_INTERVAL, cut_off, listen};
use crate::error::{Delivery, ErrorKind};
use crate::transport::{Outgoing, SendError, Stop};
use crate::wire::RequestId;

/// How long a handshake waits for the GET stream, whose head some servers hold back.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the outbox waits for the server to accept an answer or a cancel notice. Other such
/// messages, and health probes, wait behind it.
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(2);
/// The most streams that stay open for a late reply. Each holds a connection.
const MAX_KEPT: usize = 32;
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);
/// Only a thread that cannot be interrupted, as in a DNS lookup, takes this long. It is left
/// behind, which is safe, since its exchange was cut and can send nothing.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct HttpLink(pub(super) Arc<LinkState>);

impl Link for HttpLink {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        let post = Arc::new(Post::new(&self.0, message).map_err(SendError::Refused)?);
        match (post.id, post.method.as_str()) {
            (Some(id), _) => self.request(message, &post, id)?,
            // A modern server is cancelled by closing the call's stream, which `abandon` has done.
            (None, "notifications/cancelled") if post.is_modern() => return Ok(0),
            (None, method) => {
                self.notify(message, &post)?;
                if method == "notifications/initialized" && self.0.endpoint.get().is_none() {
                    self.listen();
                }
            }
        }
        Ok(message.body().len())
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        let link = &self.0;
        *link.closed.write() = true;
        let (cause, grace_period) = match (link.end.lock().clone(), stop) {
            (Some((cause, grace_period)), _) => (Fault::lost(cause.message()), grace_period),
            (None, Stop::Graceful) => {
                (link.inbox.fault().unwrap_or_else(Fault::shut_down), Duration::ZERO)
            }
            (None, Stop::Abort) => (Fault::lost("the connection was given up"), Duration::ZERO),
        };
        // What is still pending after this, the client calls `Unknown`.
        let clear = |id| link.inbox.fail_request(id, Delivery::NotSent, cause.clone());

        let exchanges = link.threads.exchanges();
        exchanges.iter().filter_map(|it| it.id().filter(|_| it.withdraw())).for_each(clear);
        let until = Instant::now() + grace_period;
        for call in exchanges.iter().filter(|it| it.is_awaited()) {
            call.outlasts(until.saturating_duration_since(Instant::now()));
        }
        exchanges.iter().filter(|it| it.cut()).filter_map(|it| it.id()).for_each(clear);

        if stop == Stop::Graceful && link.id.get().is_some() {
            self.delete();
        }
        link.threads.close(JOIN_TIMEOUT);
        link.tokens.iter().for_each(|it| it.await_provider(Instant::now() + PROVIDER_TIMEOUT));
        None
    }

    fn is_serial(&self) -> bool {
        false
    }

    fn abandon(&self, id: RequestId) -> bool {
        self.0.threads.find(id).is_some_and(|exchange| exchange.cut())
    }

    fn keep_open(&self, id: RequestId) -> bool {
        let link = &self.0;
        // A modern server is cancelled only by closing the stream.
        if is_modern(link.version.lock().as_ref())
            || !link.threads.find(id).is_some_and(|it| it.keep())
        {
            return false;
        }
        let kept = link.threads.exchanges().into_iter().rev().filter(|it| it.is_kept());
        for (oldest, id) in kept.skip(MAX_KEPT).filter_map(|it| it.id().map(|id| (it, id))) {
            oldest.cut();
            link.inbox.fail_request(id, Delivery::Unknown, cut_off());
        }
        true
    }
}

impl HttpLink {
    fn request(
        &self,
        message: &Outgoing<'_>,
        post: &Arc<Post>,
        id: RequestId,
    ) -> Result<(), SendError> {
        let (role, limit) = match post.method.as_str() {
            "subscriptions/listen" => {
                self.admit_subscription()?;
                (Role::Subscription(id), MAX_THREADS)
            }
            "ping" | "server/discover" => (Role::Call(id), MAX_THREADS),
            _ => (Role::Call(id), MAX_CALLS),
        };
        let (admitted, post) = (self.admit(message, role, limit)?, post.clone());
        let exchange = admitted.0.clone();
        // The others are not urgent, and their senders have more to do.
        let is_quick = limit == MAX_CALLS && post.begin(&self.0, &exchange, message);
        let started = self.0.run(admitted, is_quick, move |link, exchange| {
            post.run(link, exchange, |outcome| {
                let Err(fault) = outcome else { return };
                let delivery = fault.rpc().map_or(exchange.delivery(), |_| Delivery::Answered);
                link.inbox.fail_request(id, delivery, fault);
            });
        });
        started.map(drop).map_err(|it| {
            if exchange.cut() { SendError::Refused(it) } else { SendError::InDoubt(it) }
        })
    }

    /// Refuses at the limit instead of waiting, since subscriptions do not end by themselves.
    fn admit_subscription(&self) -> Result<(), SendError> {
        let exchanges = self.0.threads.exchanges();
        let open = exchanges.iter().filter(|it| it.role.is_subscription() && it.is_open());
        if open.count() < MAX_SUBSCRIPTIONS {
            return Ok(());
        }
        let flaw = format!("the limit is {MAX_SUBSCRIPTIONS} subscriptions at once");
        Err(SendError::Refused(Fault::new(ErrorKind::TooLarge, flaw)))
    }

    /// Waits until the server has taken the message, so that no later one overtakes it.
    fn notify(&self, message: &Outgoing<'_>, post: &Arc<Post>) -> Result<(), SendError> {
        let may_be_overtaken = matches!(post.method.as_str(), "" | "notifications/cancelled");
        let (post, (report, outcome), began) = (post.clone(), bounded(1), Instant::now());
        let admitted = self.admit(message, Role::Other, MAX_THREADS)?;
        let started = self.0.run(admitted, false, move |link, exchange| {
            post.run(link, exchange, |outcome| _ = report.send(outcome));
        });
        let exchange = started.map_err(SendError::Refused)?;
        let fault = loop {
            match outcome.recv_timeout(POLL_INTERVAL) {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(fault)) => break Some(fault),
                Err(RecvTimeoutError::Timeout) if !message.is_abandoned() => {
                    let has_left = exchange.delivery() != Delivery::NotSent;
                    if may_be_overtaken && has_left && began.elapsed() >= RECEIPT_TIMEOUT {
                        // It goes on as a lingering exchange, of which only a few are kept.
                        exchange.settle();
                        return Ok(());
                    }
                }
                Err(_) => break None,
            }
        };
        Err(match (exchange.cut(), fault) {
            (true, Some(fault)) => SendError::Refused(fault),
            (true, None) => SendError::Abandoned,
            (false, fault) => SendError::InDoubt(fault.unwrap_or_else(cut_off)),
        })
    }

    /// Waits until there is room for one more exchange.
    fn admit(
        &self,
        message: &Outgoing<'_>,
        role: Role,
        limit: usize,
    ) -> Result<(Arc<Exchange>, u64), SendError> {
        loop {
            let closed = self.0.closed.read();
            if *closed || message.is_abandoned() {
                return Err(SendError::Abandoned);
            } else if let Some(admitted) = self.0.admit(role, limit) {
                return Ok(admitted);
            }
            drop(closed);
            self.0.threads.await_room(role, limit, POLL_INTERVAL);
        }
    }

    /// Opens the GET stream before the first call, since servers drop what they cannot send on it.
    fn listen(&self) {
        let (trying, tried) = bounded(0);
        match self.0.start_stream(|link, exchange| listen::keep_open(link, exchange, trying)) {
            Ok(_) => _ = tried.recv_timeout(LISTEN_TIMEOUT),
            Err(fault) => self.0.inbox.skipped(fault.context("the GET stream")),
        }
    }

    /// Ends the session. The server's answer does not matter, since the link closes anyway.
    fn delete(&self) {
        let Some(admitted) = self.0.admit(Role::Other, usize::MAX) else { return };
        let started = self.0.run(admitted, false, |link, exchange| {
            _ = without_body(link, exchange, Method::DELETE, HeaderMap::new());
        });
        if let Ok(exchange) = started {
            exchange.outlasts(DELETE_TIMEOUT);
            exchange.cut();
        }
    }
}
