//! A client joined to a fault server, and short ways to call it and to judge the outcome.

use std::fmt::Debug;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::Receiver;
use rustix::process::Signal;
use serde_json::{Value, json};
use steadfast::mcp::{self, ToolResult};
use steadfast::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport};
use steadfast::{CallOptions, Delivery, Error, ErrorKind, Event, Process, State};

use crate::support::{Kind, PATIENCE, Rig, eventually};

/// For a wait that nothing will end early.
pub const BRIEF: Duration = Duration::from_millis(50);
pub const NEVER: Duration = Duration::MAX;

pub type Outcome = Result<ToolResult, Error>;

pub struct Bench {
    pub client: mcp::Client,
    pub rig: Rig,
    pub events: Receiver<Event>,
    writes: Arc<Writes>,
}

pub fn process(rig: &Rig) -> Process {
    Process::new(rig.program()).args(rig.args())
}

impl Bench {
    pub fn new(flags: &[&str]) -> Self {
        Self::with(flags, |builder| builder)
    }

    pub fn with(flags: &[&str], settings: impl FnOnce(mcp::Builder) -> mcp::Builder) -> Self {
        Self::on(Rig::new(flags), settings)
    }

    pub fn on(rig: Rig, settings: impl FnOnce(mcp::Builder) -> mcp::Builder) -> Self {
        Self::through(process(&rig), rig, settings)
    }

    /// Its servers read nothing until `start` is released.
    pub fn held(settings: impl FnOnce(mcp::Builder) -> mcp::Builder) -> Self {
        Self::on(Rig::new(&[]).with_held("hold-start", "start"), settings)
    }

    pub fn through(
        transport: impl Transport,
        rig: Rig,
        settings: impl FnOnce(mcp::Builder) -> mcp::Builder,
    ) -> Self {
        let writes = Arc::<Writes>::default();
        let builder = mcp::Client::builder(Spy(transport, writes.clone()));
        let client = settings(builder.timeout(PATIENCE)).build();
        Self { events: client.events(), client, rig, writes }
    }

    pub fn call(&self, tool: &str, key: &str) -> Outcome {
        self.call_with(tool, key, &CallOptions::new())
    }

    pub fn call_with(&self, tool: &str, key: &str, options: &CallOptions) -> Outcome {
        self.client.call_tool_with(tool, json!({ "key": key }), options)
    }

    /// The fault fires on every attempt.
    pub fn faulty(&self, tool: &str, key: &str, fault: &str) -> Outcome {
        self.client.call_tool(tool, json!({ "key": key, "fault": fault }))
    }

    #[track_caller]
    pub fn assert_serves(&self, key: &str) {
        assert_eq!(self.call("charge", key).unwrap().text(), format!("charge {key}"));
        assert_eq!(self.rig.runs(key), 1);
    }

    pub fn spawn(&self, tool: &str, arguments: Value, options: CallOptions) -> JoinHandle<Outcome> {
        let (client, tool) = (self.client.clone(), tool.to_owned());
        thread::spawn(move || client.call_tool_with(&tool, arguments, &options))
    }

    /// Returns once the server has executed a call that it answers when `key` is released.
    pub fn begin(&self, tool: &str, key: &str, options: CallOptions) -> JoinHandle<Outcome> {
        let call = self.spawn(tool, json!({ "key": key, "until": self.rig.path(key) }), options);
        self.await_runs(key, 1);
        call
    }

    /// The server reads nothing more until `reading` is released.
    pub fn stop_reading(&self) {
        self.faulty("read", "-", &format!("hold-reading={}", self.rig.path("reading"))).unwrap();
    }

    /// Returns once a call's whole frame is on its way to the server.
    pub fn write(&self, key: &str) -> JoinHandle<Outcome> {
        let before = self.writes.ended.load(SeqCst);
        let call = self.spawn("charge", json!({ "key": key }), CallOptions::new());
        eventually("the call is written", || self.writes.ended.load(SeqCst) > before);
        call
    }

    /// Returns once the link has been given a call that is too large for a pipe to hold.
    pub fn write_half(&self, key: &str, options: CallOptions) -> JoinHandle<Outcome> {
        let before = self.writes.begun.load(SeqCst);
        let arguments = json!({ "key": key, "padding": "x".repeat(2 << 20) });
        let call = self.spawn("charge", arguments, options);
        eventually("the write has begun", || self.writes.begun.load(SeqCst) > before);
        call
    }

    pub fn signal(&self, signal: Signal) {
        self.rig.signal(*self.rig.starts().last().unwrap(), signal);
    }

    #[track_caller]
    pub fn await_state(&self, state: State) {
        eventually(&format!("the client is {state}"), || self.client.state() == state);
    }

    #[track_caller]
    pub fn await_runs(&self, key: &str, runs: usize) {
        eventually(&format!("`{key}` has run {runs} times"), || self.rig.runs(key) == runs);
    }

    /// How often servers have read this method.
    pub fn received(&self, method: &str) -> usize {
        self.rig.details(Kind::Method).iter().filter(|read| *read == method).count()
    }

    /// The states entered since the events were last looked at.
    pub fn states(&self) -> Vec<State> {
        let entered = |event| match event {
            Event::Transition(transition) => Some(transition.to),
            _ => None,
        };
        self.events.try_iter().filter_map(entered).collect()
    }
}

pub fn briefly() -> CallOptions {
    CallOptions::new().timeout(BRIEF)
}

/// Asserts how a call failed, and that the error's text has all these parts.
#[track_caller]
pub fn failure<T: Debug>(
    outcome: Result<T, Error>,
    delivery: Delivery,
    kind: ErrorKind,
    parts: &[&str],
) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!((error.delivery(), error.kind()), (delivery, kind), "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?} in: {error}");
    error
}

/// Lets a call that gets no reply time out after its write, however long that write takes.
#[track_caller]
pub fn time_out(client: &mcp::Client, tool: &str, arguments: Value) -> Error {
    let mut timeout = BRIEF;
    loop {
        let outcome = client.call_tool_with(tool, &arguments, &CallOptions::new().timeout(timeout));
        if timeout > PATIENCE || !matches!(&outcome, Err(e) if e.delivery() == Delivery::NotSent) {
            return failure(outcome, Delivery::Unknown, ErrorKind::Timeout, &["limit"]);
        }
        timeout *= 2;
    }
}

/// Counts the writes of tool calls, which a server that is not reading cannot report.
struct Spy<T>(T, Arc<Writes>);

#[derive(Default)]
struct Writes {
    begun: AtomicUsize,
    ended: AtomicUsize,
}

impl<T: Transport> Transport for Spy<T> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        Ok(Box::new(Spy(self.0.connect(inbox)?, self.1.clone())))
    }
}

impl Link for Spy<Box<dyn Link>> {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        let calls = usize::from(message.method() == Some("tools/call"));
        self.1.begun.fetch_add(calls, SeqCst);
        let sent = self.0.send(message);
        self.1.ended.fetch_add(calls, SeqCst);
        sent
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        self.0.close(stop)
    }

    fn unread(&self) -> Option<u64> {
        self.0.unread()
    }

    fn pid(&self) -> Option<u32> {
        self.0.pid()
    }
}
