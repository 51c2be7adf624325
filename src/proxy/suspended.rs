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

use super::Relay;
use super::forward::Forward;
use super::host_requests::{ANSWER_TIMEOUT, HostRequests, Outstanding, Stage};
use super::server_requests::can_answer;
use crate::error::Fault;
use crate::serve::Call;
use crate::sync::{self, JoinHandle};
use crate::wire::json::{self, Object, raw};
use crate::{CancelToken, Error, ErrorKind};

const CARRIERS: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];
const MAX_SUSPENDED: usize = 256;

type Outcome = Result<Box<RawValue>, Error>;

pub(super) struct SuspendedCalls {
    /// How this proxy's states begin. No server's do, and no other proxy's.
    prefix: String,
    calls: Mutex<BTreeMap<u64, (Instant, SuspendedCall)>>,
}

/// A call to the server. Dropping it cancels the call, and refuses the server's requests that it carries.
struct SuspendedCall {
    forward: Forward,
    host_requests: Arc<HostRequests>,
    cancel: CancelToken,
    /// `None` while the server's requests from before the call are being answered.
    thread: Option<JoinHandle<()>>,
    outcome: Arc<Mutex<Option<Outcome>>>,
    carried: Vec<u64>,
}

enum Step {
    Ended(Outcome),
    Ask(Object),
    Begin,
}

impl Default for SuspendedCalls {
    fn default() -> Self {
        let prefix = format!("steadfast-{:x}-", RandomState::new().hash_one(()));
        Self { prefix, calls: Mutex::default() }
    }
}

impl SuspendedCalls {
    pub(super) fn is_empty(&self) -> bool {
        self.calls.lock().is_empty()
    }

    /// Gives up the calls that the host has not come back for.
    pub(super) fn expire(&self) {
        // Declared first, so that their threads are joined only after the lock is released.
        let mut abandoned = Vec::new();
        let mut calls = self.calls.lock();
        while calls.len() > MAX_SUSPENDED
            || calls.values().next().is_some_and(|(since, _)| since.elapsed() > ANSWER_TIMEOUT)
        {
            abandoned.push(calls.pop_first());
        }
    }

    fn take(&self, key: &str, retry: &Forward) -> Option<SuspendedCall> {
        let subject = |forward: &Forward| {
            (forward.operation.clone(), ["name", "uri"].map(|name| param(forward, name)))
        };
        let (key, mut calls) = (key.parse().ok()?, self.calls.lock());
        calls.get(&key).filter(|(_, suspended)| subject(&suspended.forward) == subject(retry))?;
        Some(calls.remove(&key)?.1)
    }
}

fn param(forward: &Forward, name: &str) -> Value {
    forward.request.get(name).map(json::value).unwrap_or_default()
}

impl Relay<'_> {
    pub(super) fn run_or_suspend(&self, call: &Call, forward: &Forward) -> Outcome {
        let (state, capabilities) =
            (param(forward, "requestState"), forward.origin.capabilities.clone());
        let may_be_asked = !self.upstream.host_is_client()
            && CARRIERS.contains(&call.method.as_str())
            && ["elicitation", "sampling", "roots"].iter().any(|it| capabilities[it].is_object());
        let mut suspended =
            match state.as_str().and_then(|it| it.strip_prefix(&self.suspended.prefix)) {
                Some(key) => self.resume(key, forward)?,
                None if may_be_asked => SuspendedCall::new(forward.clone(), &self.host_requests),
                None => {
                    let outcome = forward.send().map(|(result, _)| result);
                    self.end_call(&forward.token, &outcome);
                    return outcome;
                }
            };
        let outcome = loop {
            let step = self
                .host_requests
                .wait(&call.cancel, None, |open| suspended.step(open, &capabilities));
            match step {
                Ok(Step::Ended(outcome)) => break outcome,
                Ok(Step::Ask(requests)) => return Ok(self.suspend(suspended, requests)),
                Ok(Step::Begin) => suspended.begin()?,
                Err(cancelled) => break Err(suspended.forward.refuse(cancelled)),
            }
        };
        self.end_call(&suspended.forward.token, &outcome);
        outcome
    }

    fn suspend(&self, suspended: SuspendedCall, requests: Object) -> Box<RawValue> {
        let key = self.host_requests.lock().next_id();
        let mut result = Object::default();
        result.set("resultType", "input_required");
        result.set("inputRequests", requests);
        result.set("requestState", format!("{}{key}", self.suspended.prefix));
        self.queue_for_host();
        *suspended.forward.token.lock() = None;
        self.suspended.calls.lock().insert(key, (Instant::now(), suspended));
        self.suspended.expire();
        raw(result)
    }

    fn resume(&self, key: &str, retry: &Forward) -> Result<SuspendedCall, Error> {
        let suspended = self.suspended.take(key, retry).ok_or_else(|| {
            let why = "its requestState was used before, has expired or is another call's";
            retry.refuse(Fault::new(ErrorKind::InvalidRequest, why))
        })?;
        *suspended.forward.token.lock() = retry.token.lock().take();
        let responses = Object::of(retry.request.get("inputResponses"));
        for id in &suspended.carried {
            let Some(response) = responses.get(&id.to_string()) else { continue };
            let Some(asked) = self.host_requests.lock().server_requests.remove(id) else {
                continue;
            };
            asked.answer(Ok(response.to_owned()));
        }
        Ok(suspended)
    }
}

impl SuspendedCall {
    fn new(forward: Forward, host_requests: &Arc<HostRequests>) -> Self {
        let (host_requests, cancel, outcome) =
            (host_requests.clone(), CancelToken::new(), Arc::default());
        Self { forward, host_requests, cancel, thread: None, outcome, carried: Vec::new() }
    }

    fn begin(&mut self) -> Result<(), Error> {
        let mut forward = self.forward.clone();
        forward.options = forward.options.cancel_token(&self.cancel);
        if !self.carried.is_empty() {
            // The host's first request has had its answer, and this is its retry.
            forward.options.began = None;
        }
        let (host_requests, slot) = (self.host_requests.clone(), self.outcome.clone());
        let thread = sync::spawn("suspended", move || {
            let outcome = forward.send().map(|(result, _)| result);
            host_requests.update(|_| *slot.lock() = Some(outcome));
        });
        let no_thread = |error| Fault::lost(format!("cannot spawn a thread: {error}"));
        self.thread = Some(thread.map_err(|error| self.forward.refuse(no_thread(error)))?);
        self.forward.options.follows_effect = true;
        Ok(())
    }

    /// A server does not say which call a request belongs to, so the first that can takes it.
    fn step(&mut self, open: &mut Outstanding, capabilities: &Value) -> Option<Step> {
        if let Some(outcome) = self.outcome.lock().take() {
            return Some(Step::Ended(outcome));
        }
        let mut requests = Object::default();
        for (id, asked) in &mut open.server_requests {
            if asked.stage == Stage::Held && can_answer(capabilities, asked) {
                asked.stage = Stage::Carried;
                self.carried.push(*id);
            }
            // Also those that the host's retry left unanswered.
            if self.carried.contains(id) {
                let mut request = Object::default();
                request.set("method", &asked.method);
                asked.params.iter().for_each(|params| request.set("params", params));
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

impl Drop for SuspendedCall {
    fn drop(&mut self) {
        self.cancel.cancel();
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
        for id in &self.carried {
            let Some(asked) = self.host_requests.lock().server_requests.remove(id) else {
                continue;
            };
            asked.refuse("the host gave up the call");
        }
    }
}
