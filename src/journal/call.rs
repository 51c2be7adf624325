//! A call with a key: claim the key, make the call, and record what became of it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::value::RawValue;

use super::key::Outcome;
use super::store::{Claim, Grant, Intent, Store, is_unused, random};
use super::{Journal, answer, digest};
use crate::client::CallOptions;
use crate::error::{Delivery, Error, ErrorKind, Fault};
use crate::mcp::{Client, Step, Task, ToolCall, ToolResult};
use crate::sync::Deadline;
use crate::wire::json::member;

const MAX_KEY: usize = 1024;
/// The pause between two looks at a key that another call has. It doubles up to the second.
const BUSY_PAUSE: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));
/// How long a call that has its outcome waits for that to be synced.
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);

type Answer = Result<Box<RawValue>, Error>;

impl Journal {
    /// Calls a tool, unless a call with this `key` has been made before.
    ///
    /// | The key's call | This call |
    /// |---|---|
    /// | There is none, or it was not sent | Runs |
    /// | It is running | Waits for its outcome |
    /// | It was answered | Gets that answer, and starts no server |
    /// | Its outcome is unknown | Collects its task, or is replayed if that is safe. Else it is `Unknown`, as [`ErrorKind::Unresolved`] |
    /// | It had another tool, other arguments or a server of another name | Is refused as [`ErrorKind::InvalidInput`] |
    ///
    /// A key has 1 to 1,024 bytes. If the intent cannot be stored, nothing is sent, and the error is
    /// `Unknown` if an earlier call with the key may have run. If the outcome cannot, you still get it.
    pub fn call_tool(
        &self,
        client: &Client,
        key: &str,
        tool: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        self.call_tool_with(client, key, tool, arguments, &CallOptions::new())
    }

    /// Like [`call_tool`](Self::call_tool), with options.
    pub fn call_tool_with(
        &self,
        client: &Client,
        key: &str,
        tool: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> Result<ToolResult, Error> {
        let (options, operation) = (options.for_steps(), ["tool ", tool].concat());
        let raw = self.call_tool_raw(client, key, tool, arguments, &options)?;
        client
            .read_result(&operation, raw)
            .map_err(|fault| options.error(client.name(), &operation, Delivery::Answered, fault))
    }

    /// Like [`call_tool_with`](Self::call_tool_with), and gives the result as the server wrote it, even if it
    /// is no [`ToolResult`].
    pub fn call_tool_raw(
        &self,
        client: &Client,
        key: &str,
        tool: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> Result<Box<RawValue>, Error> {
        let (call, mcp) = (ToolCall::new(tool, arguments), client.protocol());
        let intent = Intent {
            key: key.to_owned(),
            server: client.given_name().map(Into::into),
            tool: tool.to_owned(),
            digest: digest::of(key, call.request.get("arguments").unwrap_or(RawValue::NULL)),
            run: random(),
            idempotency_argument: mcp.idempotency_argument(tool).map(Into::into),
            needs_key: mcp.lacks_idempotency_argument(&call.request).is_some(),
            is_idempotent: options.idempotent.or(mcp.is_declared_idempotent(tool)) == Some(true),
            may_replay: options.idempotent != Some(false),
        };
        let (operation, options) = (call.operation.clone(), options.for_steps());
        KeyedCall { journal: self, client, operation, intent, options }.run(call)
    }
}

struct KeyedCall<'a> {
    journal: &'a Journal,
    client: &'a Client,
    operation: String,
    intent: Intent,
    options: CallOptions,
}

impl KeyedCall<'_> {
    fn run(mut self, call: ToolCall) -> Answer {
        self.check(&call).map_err(|fault| self.refuse_unclaimed(fault))?;
        let (mut pause, key) = (BUSY_PAUSE.0, self.intent.key.clone());
        loop {
            match self.claim().map_err(|fault| self.refuse_unclaimed(fault))? {
                Claim::Granted(grant) => return self.make(call, grant),
                Claim::Answered(stored) => {
                    return answer::decode(&stored, |delivery, fault| self.error(delivery, fault));
                }
                Claim::Mismatch(what) => {
                    let why = format!("the key {key:?} was used for {what}");
                    // That was another call, whatever became of it.
                    self.options.follows_effect = false;
                    return Err(self.refuse(Fault::new(ErrorKind::InvalidInput, why)));
                }
                Claim::Busy => {
                    self.options.follows_effect = true;
                    self.client.pause(Instant::now() + pause, &self.options).map_err(|fault| {
                        self.refuse(fault.context(format_args!("another call has the key {key:?}")))
                    })?;
                    pause = (pause * 2).min(BUSY_PAUSE.1);
                }
                Claim::Unresolved => {
                    self.options.follows_effect = true;
                    if self.intent.is_idempotent || !self.is_hinted_idempotent()? {
                        let why = format!(
                            "an earlier call with the key {key:?} may have run; check, and resolve the key"
                        );
                        return Err(self.refuse(Fault::new(ErrorKind::Unresolved, why)));
                    }
                    self.intent.is_idempotent = true;
                }
            }
        }
    }

    fn check(&self, call: &ToolCall) -> Result<(), Fault> {
        if !(1..=MAX_KEY).contains(&self.intent.key.len()) {
            let why = format!("a key must have 1 to {MAX_KEY} bytes");
            return Err(Fault::new(ErrorKind::InvalidInput, why));
        } else if call.request.get("arguments").is_none() {
            // They could not be serialized, and this says why.
            call.request.encode(None)?;
        }
        call.check(self.client)
    }

    fn claim(&self) -> Result<Claim, Fault> {
        let (writer, intent) = (&self.journal.writer, self.intent.clone());
        let claimed = writer.run(&self.client.deadline(&self.options), move |it| it.claim(&intent));
        claimed.map_err(|fault| {
            if matches!(fault.kind(), ErrorKind::Timeout | ErrorKind::Cancelled) {
                // The claim may yet be granted, with nobody to use it.
                let (key, run) = (self.intent.key.clone(), self.intent.run);
                writer.post(move |store| store.finish(&key, run, &Outcome::NotSent));
            }
            fault.context(self.journal.path.display())
        })
    }

    fn is_hinted_idempotent(&self) -> Result<bool, Error> {
        let (mcp, tool) = (self.client.protocol(), &self.intent.tool);
        if !self.intent.may_replay || mcp.is_declared_idempotent(tool).is_some() {
            return Ok(false);
        }
        self.client.run(&self.operation, &self.options, |attempt| mcp.is_idempotent(attempt, tool))
    }

    fn make(mut self, call: ToolCall, grant: Grant) -> Answer {
        self.options.follows_effect = grant.follows_doubt;
        // A task that is collected may be an earlier replay's.
        let is_replay = Cell::new(grant.follows_doubt && grant.may_send);
        let answer = self.collect_or_send(call, grant, &is_replay);
        let is_replay = is_replay.get();
        self.record(outcome(&answer, is_replay));
        if let Err(error) = &answer {
            let (writer, Intent { key, run, .. }) =
                (Arc::downgrade(&self.journal.writer), self.intent);
            error.on_late_reply(move |late| {
                if let Some(writer) = writer.upgrade() {
                    let outcome = outcome(&late, is_replay);
                    writer.post(move |store| store.finish(&key, run, &outcome));
                }
            });
        }
        answer
    }

    fn collect_or_send(&self, mut call: ToolCall, grant: Grant, is_replay: &Cell<bool>) -> Answer {
        if let Some(id) = &grant.task {
            let collected = self.client.await_task(&self.operation, Task::new(id), &self.options);
            let is_lost = |it: &Error| it.delivery() == Delivery::Unknown && it.task_id().is_none();
            if !grant.may_send || !collected.as_ref().is_err_and(is_lost) {
                return collected;
            }
        }
        let key = || grant.idempotency_key.unwrap_or_default();
        let filled = self.client.protocol().fill_idempotency_argument(&mut call.request, key);
        filled.map_err(|fault| self.refuse(fault))?;
        let on_step = |step: Step<'_>| match step {
            Step::Replay => is_replay.set(true),
            Step::Task(id) => self.record(Outcome::Task(id.to_owned())),
        };
        call.run(self.client, &self.options, &on_step, &Ok)
    }

    /// If this fails, the key stays with this process until a later try succeeds.
    fn record(&self, outcome: Outcome) {
        let (writer, record) =
            (&self.journal.writer, Arc::new((self.intent.key.clone(), self.intent.run, outcome)));
        let finish = move |store: &Store| store.finish(&record.0, record.1, &record.2);
        if writer.run(&Deadline::at(Instant::now() + RECORD_TIMEOUT), finish.clone()).is_err() {
            writer.post(finish);
        }
    }

    /// For a call that has sent nothing, which is `Unknown` if its key is.
    fn refuse(&self, fault: Fault) -> Error {
        self.client.refuse(&self.operation, &self.options, fault)
    }

    /// The verdict is about the key, which an earlier call may have used.
    fn refuse_unclaimed(&mut self, fault: Fault) -> Error {
        self.options.follows_effect =
            !is_unused(&self.journal.path, &self.intent.key, self.intent.run);
        self.refuse(fault)
    }

    fn error(&self, delivery: Delivery, fault: Fault) -> Error {
        self.options.error(self.client.name(), &self.operation, delivery, fault)
    }
}

fn outcome(answer: &Answer, is_replay: bool) -> Outcome {
    let is_error =
        |result: &RawValue| member(result, &["isError"]).is_some_and(|it| it.get() == "true");
    match answer.as_ref().map_err(|error| (error.delivery(), error.task_id())) {
        Err((Delivery::NotSent, _)) => Outcome::NotSent,
        Err((Delivery::Unknown, task)) => Outcome::Unknown(task.map(Into::into)),
        // It may say no more than that the first run is still in progress.
        _ if is_replay && answer.as_deref().map_or(true, is_error) => Outcome::Unknown(None),
        _ => Outcome::Answered(answer::encode(answer.as_deref())),
    }
}
