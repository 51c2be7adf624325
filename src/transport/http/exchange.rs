//! One message or stream in progress, and how to cut it off.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use crate::error::Delivery;
use crate::transport::net::Control;
use crate::transport::net::{Address, Response};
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
    pub(super) control: Arc<Control>,
    stage: Mutex<Stage>,
    over: Receiver<()>,
}

enum Stage {
    /// Dropping the sender wakes the exchange's waits.
    Open {
        _sender: Sender<()>,
        /// Whether its caller has given up, so that only a late reply is awaited.
        is_kept: bool,
    },
    /// Its outcome is known. The connection may still be read to its end, to be reused.
    Settled,
    /// It was stopped before that.
    Cut,
}

impl Exchange {
    pub(super) fn new(role: Role) -> Self {
        let (_sender, over) = bounded(0);
        let stage = Mutex::new(Stage::Open { _sender, is_kept: false });
        Self { role, control: Arc::default(), stage, over }
    }

    pub(super) fn id(&self) -> Option<RequestId> {
        match self.role {
            Role::Call(id) | Role::Subscription(id) => Some(id),
            Role::Other => None,
        }
    }

    /// Final only once the exchange is cut, or its own thread has stopped sending.
    pub(super) fn delivery(&self) -> Delivery {
        if self.control.exposure.is_unsent() { Delivery::NotSent } else { Delivery::Unknown }
    }

    /// Revokes the body and closes the connection. Returns whether the message is `NotSent`.
    pub(super) fn cut(&self) -> bool {
        // First, so that its thread does not take the cut for the server's doing.
        self.close(Stage::Cut);
        self.control.cut()
    }

    /// Cuts the exchange only if that makes it `NotSent`.
    pub(super) fn withdraw(&self) -> bool {
        self.control.exposure.withdraw() && self.cut()
    }

    /// Goes on reading for a late reply, if the server has the body. That is never sent again.
    pub(super) fn keep(&self) -> bool {
        let Stage::Open { is_kept, .. } = &mut *self.stage.lock() else { return false };
        *is_kept = self.control.exposure.keep();
        *is_kept
    }

    pub(super) fn is_kept(&self) -> bool {
        matches!(*self.stage.lock(), Stage::Open { is_kept: true, .. })
    }

    /// Whether it is a request that a caller still waits for.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(
            (self.role, &*self.stage.lock()),
            (Role::Call(_), Stage::Open { is_kept: false, .. })
        )
    }

    pub(super) fn settle(&self) {
        self.close(Stage::Settled);
    }

    fn close(&self, next: Stage) {
        if let stage @ Stage::Open { .. } = &mut *self.stage.lock() {
            *stage = next;
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(*self.stage.lock(), Stage::Open { .. })
    }

    pub(super) fn is_settled(&self) -> bool {
        matches!(*self.stage.lock(), Stage::Settled)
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

/// The response that ends a request's redirects.
pub(super) struct Fetched {
    pub(super) response: Response,
    /// Who answered.
    pub(super) address: Address,
    /// Whether the request stayed on the server's origin, and so had the credentials.
    pub(super) same_origin: bool,
    pub(super) had_session_id: bool,
}
