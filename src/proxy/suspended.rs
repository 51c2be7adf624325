//! A modern host's call. What a legacy server asks meanwhile is put to the host as `input_required`.
//!
//! The server's call stays open, on a thread of its own. The host's retry names it in
//! `requestState` and takes it up again, so a retry never runs anything a second time.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::desk::{ANSWER_TIMEOUT, Desk, Papers, Stage};
use super::forward::Forward;
use super::questions::can_answer;
use super::relay::Relay;
use crate::error::Fault;
use crate::serve::Call;
use crate::sync::{self, JoinHandle};
use crate::wire::json::{self, Object, raw};
use crate::{CancelToken, Error, ErrorKind};

const CARRIERS: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];
const MAX_SUSPENDED: usize = 256;

type Outcome = Result<Box<RawValue>, Error>;

pub(super) struct Suspended {
    /// How this proxy's states begin. No server's do, and no other proxy's.
    prefix: String,
    flights: Mutex<BTreeMap<u64, (Instant, Flight)>>,
}

/// A call to the server. Dropping it cancels the call, and refuses the questions that it carries.
struct Flight {
    forward: Forward,
    desk: Arc<Desk>,
    cancel: CancelToken,
    /// `None` while questions from before the call are being answered.
    thread: Option<JoinHandle<()>>,
    outcome: Arc<Mutex<Option<Outcome>>>,
    carried: Vec<u64>,
}

enum Step {
    Ended(Outcome),
    Ask(Object),
    Begin,
}

impl Default for Suspended {
    fn default() -> Self {
        let prefix = format!("steadfast-{:x}-", RandomState::new().hash_one(()));
        Self { prefix, flights: Mutex::default() }
    }
}

impl Suspended {
    pub(super) fn is_empty(&self) -> bool {
        self.flights.lock().is_empty()
    }

    /// Gives up the calls that the host has not come back for.
    pub(super) fn tidy(&self) {
        let mut abandoned = Vec::new();
        let mut flights = self.flights.lock();
        while flights.len() > MAX_SUSPENDED
            || flights.values().next().is_some_and(|(since, _)| since.elapsed() > ANSWER_TIMEOUT)
        {
            abandoned.push(flights.pop_first());
        }
    }

    fn take(&self, key: &str, retry: &Forward) -> Option<Flight> {
        let subject = |forward: &Forward| {
            (forward.operation.clone(), ["name", "uri"].map(|name| param(forward, name)))
        };
        let (key, mut flights) = (key.parse().ok()?, self.flights.lock());
        flights.get(&key).filter(|(_, flight)| subject(&flight.forward) == subject(retry))?;
        Some(flights.remove(&key)?.1)
    }
}

fn param(forward: &Forward, name: &str) -> Value {
    forward.request.get(name).map(json::value).unwrap_or_default()
}

impl Relay<'_> {
    pub(super) fn run_or_suspend(&self, call: &Call, forward: &Forward) -> Outcome {
        let (state, capabilities) =
            (param(forward, "requestState"), forward.origin.capabilities.clone());
        let may_be_asked = self.seat.is_none()
            && CARRIERS.contains(&call.method.as_str())
            && ["elicitation", "sampling", "roots"].iter().any(|it| capabilities[it].is_object());
        let mut flight = match state.as_str().and_then(|it| it.strip_prefix(&self.suspended.prefix))
        {
            Some(key) => self.resume(key, forward)?,
            None if may_be_asked => Flight::new(forward.clone(), &self.desk),
            None => {
                let outcome = forward.send(&call.cancel);
                self.end_progress(&forward.token, &outcome);
                return outcome;
            }
        };
        let outcome = loop {
            let step =
                self.desk.wait(&call.cancel, None, |papers| flight.step(papers, &capabilities));
            match step {
                Ok(Step::Ended(outcome)) => break outcome,
                Ok(Step::Ask(requests)) => return Ok(self.suspend(flight, requests)),
                Ok(Step::Begin) => flight.begin().map_err(|error| {
                    let fault = Fault::lost(format!("cannot spawn a thread: {error}"));
                    self.client.refuse(&flight.forward.operation, fault)
                })?,
                Err(fault) => break Err(self.broken_off(&flight.forward.operation, fault)),
            }
        };
        self.end_progress(&flight.forward.token, &outcome);
        outcome
    }

    fn suspend(&self, flight: Flight, requests: Object) -> Box<RawValue> {
        let key = self.desk.lock().next_id();
        let mut result = Object::default();
        result.set("resultType", "input_required");
        result.set("inputRequests", requests);
        result.set("requestState", format!("{}{key}", self.suspended.prefix));
        self.tell_host();
        *flight.forward.token.lock() = None;
        self.suspended.flights.lock().insert(key, (Instant::now(), flight));
        self.suspended.tidy();
        raw(result)
    }

    fn resume(&self, key: &str, retry: &Forward) -> Result<Flight, Error> {
        let flight = self.suspended.take(key, retry).ok_or_else(|| {
            let why = "its requestState was used before, has expired or is another call's";
            self.broken_off(&retry.operation, Fault::new(ErrorKind::InvalidRequest, why))
        })?;
        *flight.forward.token.lock() = retry.token.lock().take();
        let responses = Object::of(retry.request.get("inputResponses"));
        for id in &flight.carried {
            let Some(response) = responses.get(&id.to_string()) else { continue };
            let question = self.desk.lock().questions.remove(id);
            question.into_iter().for_each(|question| question.answer(Ok(response.to_owned())));
        }
        Ok(flight)
    }
}

impl Flight {
    fn new(forward: Forward, desk: &Arc<Desk>) -> Self {
        let (desk, cancel, outcome) = (desk.clone(), CancelToken::new(), Arc::default());
        Self { forward, desk, cancel, thread: None, outcome, carried: Vec::new() }
    }

    fn begin(&mut self) -> std::io::Result<()> {
        let (forward, cancel) = (self.forward.clone(), self.cancel.clone());
        let (desk, slot) = (self.desk.clone(), self.outcome.clone());
        self.thread = Some(sync::spawn("flight", move || {
            let outcome = forward.send(&cancel);
            desk.update(|_| *slot.lock() = Some(outcome));
        })?);
        Ok(())
    }

    /// A server does not say which call a question belongs to, so the first that can takes it.
    fn step(&mut self, papers: &mut Papers, capabilities: &Value) -> Option<Step> {
        if let Some(outcome) = self.outcome.lock().take() {
            return Some(Step::Ended(outcome));
        }
        let mut requests = Object::default();
        for (id, question) in &mut papers.questions {
            if question.stage == Stage::Held && can_answer(capabilities, question) {
                question.stage = Stage::Carried;
                self.carried.push(*id);
            }
            // Also those that the host's retry left unanswered.
            if self.carried.contains(id) {
                let mut request = Object::default();
                request.set("method", &question.method);
                question.params.iter().for_each(|params| request.set("params", params));
                requests.set(&id.to_string(), request);
            }
        }
        if requests.is_empty() {
            self.thread.is_none().then_some(Step::Begin)
        } else {
            Some(Step::Ask(requests))
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.cancel.cancel();
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
        for id in &self.carried {
            let question = self.desk.lock().questions.remove(id);
            question.into_iter().for_each(|question| question.refuse("the host gave up the call"));
        }
    }
}
