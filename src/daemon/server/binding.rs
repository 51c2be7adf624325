//! Ties a session to the one server that it was last started with.
//!
//! Every call carries that server's epoch as its guard, so the lifecycle keeps it from any other.
//! The transport also starts nothing unasked, so that no unused server is left running.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::daemon::sessions::{SessionState, gone};
use crate::transport::{Fault, Inbox, Link, Transport};
use crate::{CallOptions, Delivery, Error, ErrorKind, State, mcp};

pub(super) struct Binding {
    pub(super) name: String,
    /// No server has the epoch 0.
    epoch: AtomicU64,
    is_starting: AtomicBool,
}

impl Binding {
    /// It counts as starting until the first [`start`](Self::start) has ended.
    pub(super) fn new(name: String) -> Arc<Self> {
        Arc::new(Self { name, epoch: 0.into(), is_starting: true.into() })
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub(super) fn is_starting(&self) -> bool {
        self.is_starting.load(SeqCst)
    }

    pub(super) fn state(&self, client: &mcp::Client) -> SessionState {
        match client.state() {
            _ if self.is_starting() => SessionState::Starting,
            State::Running if client.epoch() == self.epoch() => SessionState::Running,
            _ => SessionState::Lost,
        }
    }

    pub(super) fn start(&self, client: &mcp::Client) -> Result<(), Error> {
        let started = client.restart().and_then(|()| client.same_server());
        started.iter().for_each(|guard| self.epoch.store(guard.epoch, SeqCst));
        self.is_starting.store(false, SeqCst);
        started.map(drop)
    }

    pub(super) fn restart(&self, client: &mcp::Client) -> Result<(), Error> {
        if self.is_starting.swap(true, SeqCst) {
            let fault =
                Fault::new(ErrorKind::StillStarting, "the session is being started already");
            return Err(CallOptions::new().unsent(&self.name, "restart", fault.permanent()));
        }
        self.start(client)
    }

    /// The same verdict, in words that tell the user what to do.
    pub(super) fn explain(&self, error: &Error) -> Error {
        let mut error = error.clone();
        let gone = || gone(&self.name, "server");
        error.fault = match error.kind() {
            ErrorKind::ServerReplaced if self.is_starting() => {
                Fault::new(error.kind(), "the session is being restarted, and its state is gone")
                    .permanent()
            }
            ErrorKind::ServerReplaced => Fault::new(error.kind(), gone()).permanent(),
            ErrorKind::ShutDown => {
                Fault::lost("the session was stopped, and its state is gone").permanent()
            }
            ErrorKind::ConnectionLost if error.delivery() == Delivery::Unknown => {
                error.fault.remark(gone())
            }
            _ => error.fault,
        };
        error
    }
}

pub(super) struct BoundTransport(pub(super) Box<dyn Transport>, pub(super) Arc<Binding>);

impl Transport for BoundTransport {
    fn name(&self) -> String {
        self.0.name()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        if !self.1.is_starting() {
            return Err(
                Fault::new(ErrorKind::ServerReplaced, gone(&self.1.name, "server")).permanent()
            );
        }
        self.0.connect(inbox)
    }

    fn carries_headers(&self) -> bool {
        self.0.carries_headers()
    }
}
