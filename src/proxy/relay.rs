//! One host's connection, and what is done with each of its messages.

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::thread;

use crossbeam_channel::bounded;
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;

use super::desk::Desk;
use super::failure::{Judge, Refusal};
use super::forward::{Forward, Tokens};
use super::logging::Logging;
use super::notices::{BACKLOG, Notices};
use super::shared::Place;
use super::subscriptions::Subscriptions;
use super::suspended::Suspended;
use crate::mcp::{self, Era, Origin};
use crate::protocol::Fault;
use crate::serve::{self, Call, Heard, Output, Service};
use crate::wire::json::raw;
use crate::{Error, ErrorKind, RpcError};

pub(super) struct Relay<'a> {
    pub(super) client: &'a mcp::Client,
    pub(super) output: Output<Box<dyn Write + Send + 'a>>,
    /// As of its `initialize`, or of its latest modern request. `None` before either.
    pub(super) host: Mutex<Option<Origin>>,
    pub(super) notices: Notices,
    pub(super) desk: Arc<Desk>,
    pub(super) tokens: Arc<Tokens>,
    pub(super) logging: Logging,
    pub(super) subscriptions: Mutex<Subscriptions>,
    pub(super) suspended: Suspended,
    /// These two are the daemon's, where the server has other hosts as well.
    pub(super) seat: Option<&'a Arc<Place>>,
    pub(super) judge: Option<Judge<'a>>,
}

impl<'a> Relay<'a> {
    pub(super) fn new(client: &'a mcp::Client, output: Box<dyn Write + Send + 'a>) -> Self {
        let notices = Notices::new(client, client.events(), bounded(BACKLOG));
        Self::with_notices(client, output, notices)
    }

    pub(super) fn seated(
        seat: &'a Arc<Place>,
        output: Box<dyn Write + Send + 'a>,
        judge: Judge<'a>,
    ) -> Self {
        let (client, questions) =
            (&seat.shared.client, (seat.asked.clone(), seat.questions.clone()));
        let notices = Notices::new(client, seat.events.clone(), questions);
        let mut relay = Self::with_notices(client, output, notices);
        (relay.seat, relay.judge) = (Some(seat), Some(judge));
        relay
    }

    fn with_notices(
        client: &'a mcp::Client,
        output: Box<dyn Write + Send + 'a>,
        notices: Notices,
    ) -> Self {
        Self {
            client,
            output: Output::new(output),
            host: Mutex::default(),
            notices,
            desk: Arc::default(),
            tokens: Arc::default(),
            logging: Logging::default(),
            subscriptions: Mutex::default(),
            suspended: Suspended::default(),
            seat: None,
            judge: None,
        }
    }

    pub(super) fn serve(&self, input: impl BufRead, max_message_size: usize) -> io::Result<()> {
        thread::scope(|scope| {
            // Dropped as this closure ends, which lets the two threads go.
            let (_serving, ended) = bounded::<()>(0);
            let also_ended = ended.clone();
            let named = |name: &str| thread::Builder::new().name(format!("steadfast-{name}"));
            named("to-host").spawn_scoped(scope, move || self.keep_telling_host(&ended))?;
            named("to-server")
                .spawn_scoped(scope, move || self.keep_telling_server(&also_ended))?;
            serve::run_on(self, input, &self.output, max_message_size)
        })
    }

    /// Whether the host takes requests and notifications that it did not ask for.
    pub(super) fn host_is_legacy(&self) -> bool {
        self.host.lock().as_ref().is_none_or(|host| host.legacy_version.is_some())
    }

    fn answer_legacy(&self, call: &Call, forward: &mut Forward) -> Result<Box<RawValue>, Error> {
        match call.method.as_str() {
            "logging/setLevel" => self.set_level(call)?,
            "resources/subscribe" => self.subscribe(call)?,
            "resources/unsubscribe" => self.unsubscribe(call)?,
            _ => {
                let _open = self.open_call(call, &forward.request, None)?;
                return self.all_rounds(call, forward);
            }
        }
        Ok(raw(json!({})))
    }

    fn answer_modern(&self, call: &Call, forward: &Forward) -> Result<Box<RawValue>, Error> {
        let result = match call.method.as_str() {
            "server/discover" => self.discover(call)?,
            "subscriptions/listen" => self.listen(call)?,
            "ping" => raw(json!({})),
            _ => {
                let _open = self.open_call(call, &forward.request, self.level_of(call)?)?;
                self.run_or_suspend(call, forward)?
            }
        };
        Ok(self.modernize(&call.method, result))
    }
}

impl Service<Refusal> for Relay<'_> {
    /// The limit on a server's load is the client's `max_in_flight`. This one bounds threads.
    const MAX_RUNNING: usize = 256;

    fn answer(&self, call: &Call) -> Result<Box<RawValue>, Refusal> {
        let is_modern = call.is_modern()?;
        let mut forward = self.forward(call, is_modern);
        let outcome = match (call.method.as_str(), is_modern) {
            // The daemon's client speaks both eras, and so gets the server's own.
            ("initialize" | "server/discover", _) if self.seat.is_some() => match self.server(call)
            {
                Ok(server) if is_modern != (server.era == Era::Modern) => {
                    return Err(RpcError::method_not_found(&call.method).into());
                }
                Ok(_) if is_modern => self.answer_modern(call, &forward),
                greeted => greeted.and_then(|_| self.initialize(call)),
            },
            ("initialize", _) => self.initialize(call),
            (_, true) => self.answer_modern(call, &forward),
            // A host's pings must neither wake an idle server nor fail during a restart.
            ("ping", false) => Ok(raw(json!({}))),
            (_, false) => self.answer_legacy(call, &mut forward),
        };
        outcome.map_err(|error| self.refusal(call, &forward.request, error))
    }

    fn turn_away(&self, call: &Call, why: String) -> Refusal {
        let Forward { operation, request, .. } = self.forward(call, false);
        let error = self.client.refuse(&operation, Fault::new(ErrorKind::TooLarge, why));
        self.refusal(call, &request, error)
    }

    fn takes_deadlines(&self) -> bool {
        self.seat.is_some()
    }

    fn hear(&self, heard: Heard<'_>) {
        match heard {
            Heard::Call(call) => self.meet(call),
            Heard::Notification { method, params } => self.host_notified(method, params),
            Heard::Response { id, outcome } => self.host_answered(&id, outcome),
            Heard::End => self.desk.close(),
        }
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        if self.seat.is_none() {
            self.client.set_proxied_host(None);
        }
    }
}
