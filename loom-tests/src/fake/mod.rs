//! The shipped client, joined to a fake server through the same traits that users implement.

mod server;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

pub use server::{Manner, Process, Server};

use crate::client::{
    Attempt, Builder, CallOptions, Client, Greeting, Incoming, Mirror, Peer, Protocol,
};
use crate::error::{Delivery, Fault};
use crate::explore::actor;
use crate::invariant::Invariant::*;
use crate::wire::{Request, RequestId};
use crate::world::settle;

/// Any span will do, since time is virtual.
pub const TICK: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Dialect {
    pub settings: Mirror<&'static str, ()>,
    /// Makes the next handshake ask for a fresh server.
    pub wants_respawn: parking_lot::Mutex<bool>,
    pub ended_streams: parking_lot::Mutex<usize>,
}

impl Dialect {
    pub fn sync(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.settings.sync(attempt, |attempt, key, _, _| attempt.notify(&Request::new(*key)))
    }
}

impl Protocol for Dialect {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        attempt.request(&Request::new("hello"))?;
        if std::mem::take(&mut *self.wants_respawn.lock()) {
            return Ok(Greeting::Respawn);
        }
        self.sync(attempt).map(|()| Greeting::Ready)
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        match message {
            Incoming::StreamEnded { .. } => *self.ended_streams.lock() += 1,
            Incoming::Notification { method, .. } => {
                peer.progress(method.parse().unwrap(), Default::default())
            }
            _ => {}
        }
    }

    fn probe(&self) -> Request {
        Request::new("ping")
    }

    fn cancel_notice(&self, _: RequestId) -> Option<Request> {
        Some(Request::new("cancel"))
    }
}

#[derive(Clone)]
pub struct Rig {
    pub client: Client<Dialect>,
    pub server: Server,
    ended: Arc<parking_lot::Mutex<Vec<Ended>>>,
}

struct Ended {
    method: &'static str,
    /// `None` for a success.
    failure: Option<Delivery>,
}

impl Deref for Rig {
    type Target = Client<Dialect>;

    fn deref(&self) -> &Self::Target {
        &self.client
    }
}

impl Rig {
    /// A client with no server yet, and no timer unless `configure` sets one.
    pub fn cold(
        script: &[Manner],
        configure: impl FnOnce(Builder<Dialect>) -> Builder<Dialect>,
    ) -> Self {
        let server = Server::default();
        server.ledger().script.extend(script);
        let client = configure(Client::builder(server.clone()).health_interval(None)).build();
        Self { client, server, ended: Arc::default() }
    }

    pub fn running(
        script: &[Manner],
        configure: impl FnOnce(Builder<Dialect>) -> Builder<Dialect>,
    ) -> Self {
        let rig = Self::cold(script, configure);
        rig.start().unwrap();
        rig
    }

    /// Makes `work` ready to be run on another thread.
    pub fn task<T, F: FnOnce(&Self) -> T>(&self, work: F) -> impl FnOnce() -> T + use<T, F> {
        let rig = self.clone();
        move || work(&rig)
    }

    pub fn call(&self, method: &'static str) -> String {
        self.call_with(method, &CallOptions::new())
    }

    /// Calls a method, which is idempotent only if it is `read`, and names the verdict.
    pub fn call_with(&self, method: &'static str, options: &CallOptions) -> String {
        let mut request = Request::new(method);
        request.set_idempotent(method == "read");
        let outcome = self.request_with(request, options);
        self.ended
            .lock()
            .push(Ended { method, failure: outcome.as_ref().err().map(|error| error.delivery()) });
        match outcome {
            Ok(result) => {
                SettledOnce
                    .holds(result.get().trim_matches('"') == method, "a call got another's reply");
                "ok".to_owned()
            }
            Err(error) => format!("{:?}/{:?}", error.kind(), error.delivery()),
        }
    }

    /// Makes a call on another thread, and returns once that sleeps.
    pub fn begin(
        &self,
        method: &'static str,
        options: CallOptions,
    ) -> impl FnOnce() -> String + use<> {
        let caller = actor(self.task(move |rig| rig.call_with(method, &options)));
        settle();
        || caller.join().unwrap()
    }

    pub fn spawns(&self) -> usize {
        self.server.ledger().processes.len()
    }

    /// Shuts down, and checks what must hold the moment that returns.
    pub fn close(&self) {
        self.shutdown();
        let mut ledger = self.server.ledger();
        ledger.client_closed = true;
        OneOpenEpoch.holds(ledger.all_stopped(), "a server outlived the shutdown");
        drop(ledger);
        CloseIsFinal.holds(self.is_shut_down(), "the client left ShuttingDown");
    }

    /// Ends every model: lets the server run whatever it still can, and audits each verdict.
    pub fn finish(self, outcome: impl ToString) -> String {
        while self.server.run_next().is_some() {}
        self.close();
        let ledger = self.server.ledger();
        for Ended { method, failure } in self.ended.lock().iter() {
            let runs = ledger.runs(method);
            AtMostOnce.holds(
                *failure != Some(Delivery::NotSent) || runs == 0,
                "a call that was NotSent ran",
            );
            AtMostOnce.holds(*method == "read" || runs <= 1, "a mutating call ran twice");
            SettledOnce.holds(failure.is_some() || runs > 0, "a call succeeded without running");
        }
        SettledOnce.holds(self.in_flight() == 0, "a call kept its lease");
        outcome.to_string()
    }
}
