//! One message or stream in progress. This is where `NotSent` is proved.
//!
//! A body can leave only through [`Exchange::body`], which marks the exchange as exposed under the
//! lock that [`Exchange::cut`] takes. So either the cut sees the mark, or no byte ever leaves.

use std::io::{self, Read};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::{Mutex, MutexGuard};
use ureq::Agent;

use crate::error::Delivery;
use crate::wire::RequestId;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A request whose reply somebody awaits.
    Call(RequestId),
    /// A request that stays open for notifications.
    Subscription(RequestId),
    /// A notification, an answer, a GET or a DELETE.
    Other,
}

impl Role {
    pub(super) fn is_subscription(self) -> bool {
        matches!(self, Self::Subscription(_))
    }
}

pub(super) struct Exchange {
    pub(super) role: Role,
    state: Mutex<ExchangeState>,
    over: Receiver<()>,
}

struct ExchangeState {
    /// Whether the server may act on the body.
    exposed: bool,
    /// Whether a server got the body and redirected it. It may have acted on it, whatever the
    /// next one says.
    redirected: bool,
    /// Whether the whole body has left.
    is_sent: bool,
    /// Whether its caller has given up, so that only a late reply is awaited.
    is_kept: bool,
    /// A cut takes it away, after which nothing more can be sent.
    agent: Option<Agent>,
    /// Dropped once the exchange is settled or cut, which wakes its waits.
    open: Option<Sender<()>>,
}

impl Exchange {
    pub(super) fn new(role: Role, agent: Agent) -> Self {
        let (open, over) = bounded(0);
        let state = ExchangeState {
            exposed: false,
            redirected: false,
            is_sent: false,
            is_kept: false,
            agent: Some(agent),
            open: Some(open),
        };
        Self { role, state: Mutex::new(state), over }
    }

    pub(super) fn id(&self) -> Option<RequestId> {
        match self.role {
            Role::Call(id) | Role::Subscription(id) => Some(id),
            Role::Other => None,
        }
    }

    pub(super) fn agent(&self) -> Option<Agent> {
        self.state.lock().agent.clone()
    }

    /// Gives up the agent for another exchange to use, unless it was cut.
    pub(super) fn release(&self) -> Option<Agent> {
        self.state.lock().agent.take()
    }

    pub(super) fn body<'a>(&'a self, bytes: &'a [u8]) -> impl Read + 'a {
        RevocableBody { exchange: self, rest: bytes }
    }

    /// Notes a redirect, after which the body stays exposed.
    pub(super) fn redirected(&self) {
        let mut state = self.state.lock();
        state.redirected = state.exposed;
    }

    /// Notes that the last server's refusal proves that it did not act on the body.
    pub(super) fn mark_not_run(&self) {
        let mut state = self.state.lock();
        state.exposed = state.redirected;
    }

    /// Final only once the exchange is cut, or its own thread has stopped sending.
    pub(super) fn delivery(&self) -> Delivery {
        if self.state.lock().exposed { Delivery::Unknown } else { Delivery::NotSent }
    }

    /// Revokes the body and closes the connection. Returns whether the message is `NotSent`.
    pub(super) fn cut(&self) -> bool {
        Self::cut_locked(self.state.lock())
    }

    /// Cuts the exchange only if that makes it `NotSent`.
    pub(super) fn withdraw(&self) -> bool {
        let state = self.state.lock();
        !state.exposed && Self::cut_locked(state)
    }

    fn cut_locked(mut state: MutexGuard<'_, ExchangeState>) -> bool {
        let (agent, exposed) = (state.agent.take(), state.exposed);
        state.open = None;
        drop(state);
        if let Some(agent) = agent {
            agent.shutdown();
        }
        !exposed
    }

    /// Goes on reading for a late reply, if the server has the body. That is never sent again.
    pub(super) fn keep(&self) -> bool {
        let mut state = self.state.lock();
        state.is_kept = state.exposed && state.is_sent && state.open.is_some();
        state.is_kept
    }

    pub(super) fn is_kept(&self) -> bool {
        self.state.lock().is_kept
    }

    /// Whether it is a request that a caller still waits for.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.role, Role::Call(_)) && self.is_open() && !self.is_kept()
    }

    /// Notes that the outcome is known. The connection may still be read to its end, to be reused.
    pub(super) fn settle(&self) {
        self.state.lock().open = None;
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.lock().open.is_some()
    }

    /// Whether it is settled, and still holds a connection.
    pub(super) fn is_lingering(&self) -> bool {
        let state = self.state.lock();
        state.open.is_none() && state.agent.is_some()
    }

    /// Disconnects when the exchange is no longer open.
    pub(super) fn over(&self) -> &Receiver<()> {
        &self.over
    }

    /// Waits for `span`, and returns whether the exchange is still open.
    pub(super) fn outlasts(&self, span: Duration) -> bool {
        self.over.recv_timeout(span) == Err(RecvTimeoutError::Timeout)
    }
}

struct RevocableBody<'a> {
    exchange: &'a Exchange,
    rest: &'a [u8],
}

impl Read for RevocableBody<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.exchange.state.lock();
        if state.agent.is_none() || (state.is_kept && !self.rest.is_empty()) {
            return Err(io::Error::other("the request was withdrawn"));
        }
        (state.exposed, state.is_sent) = (true, self.rest.len() <= buffer.len());
        drop(state);
        self.rest.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exchange() -> Exchange {
        Exchange::new(Role::Call(1), Agent::new_with_defaults())
    }

    #[test]
    fn a_body_cannot_be_read_after_a_cut() {
        let exchange = exchange();
        let mut body = exchange.body(b"{}");
        assert!(exchange.cut());
        assert!(body.read(&mut [0; 2]).is_err());
        assert_eq!(exchange.delivery(), Delivery::NotSent);
    }

    #[test]
    fn one_byte_read_is_too_late_to_withdraw() {
        let exchange = exchange();
        exchange.body(b"{}").read_exact(&mut [0]).unwrap();
        assert!(!exchange.withdraw() && exchange.is_open());
        assert!(!exchange.cut());
    }
}
