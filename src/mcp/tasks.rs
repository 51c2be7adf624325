//! A tool call that the server runs as a task, in the form of either era.
//!
//! Each poll is a read of its own. So it is replayed, and between two polls the call holds no turn.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::listing::if_listed;
use super::rounds::{input_request, result_type};
use super::{Builder, Client, Era, Mcp, Tool, ToolResult};
use crate::client::CallOptions;
use crate::error::{Delivery, Error, ErrorKind, Fault, RpcError};
use crate::protocol::Attempt;
use crate::sync::after;
use crate::wire::json::{decode, member, split, text_param, value};
use crate::wire::{Members, Request};

pub(super) const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// How long a legacy server is asked to keep a task, so that another process can collect it.
const TTL: Duration = Duration::from_secs(24 * 3600);
/// The pause doubles from this up to the server's interval, which may be seconds for any task.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// The most questions that one task may ask.
const MAX_QUESTIONS: usize = 256;

impl Builder {
    /// Lets the server run tool calls as tasks, whose results outlast a lost connection. The call
    /// then polls until the task has ended, within its timeout.
    ///
    /// This is off by default, since a server may run a task again after its own crash and not say
    /// so. A call that times out leaves its task running, and a cancelled one cancels it.
    pub fn tasks(mut self, allowed: bool) -> Self {
        self.protocol.uses_tasks = allowed;
        self
    }
}

pub(crate) struct Task {
    pub(super) id: String,
    interval: Duration,
    /// The answer to each of its questions, until that has been sent.
    answers: BTreeMap<String, Option<Box<RawValue>>>,
}

enum Status {
    Working,
    Ended(Result<Box<RawValue>, Fault>),
    Cancelled,
}

/// The task that a result announces in place of an outcome.
pub(super) fn created(result: &RawValue) -> Result<Option<Task>, Fault> {
    let task = match result_type(result) {
        Some(kind) => Some(result).filter(|_| kind == "task"),
        // The result of another method may have a member of this name too.
        None => member(result, &["task"]).filter(|task| {
            member(task, &["taskId"]).is_some() && member(result, &["content"]).is_none()
        }),
    };
    let Some(task) = task else { return Ok(None) };
    let Some(Value::String(id)) = member(task, &["taskId"]).map(value) else {
        return Err(Fault::new(ErrorKind::InvalidReply, "the call became a task without an id"));
    };
    let mut created = Task::new(&id);
    created.note_interval(task);
    Ok(Some(created))
}

/// Fails for a late result that is not the call's outcome.
pub(super) fn is_complete(result: &RawValue) -> Result<(), Fault> {
    let unfinished = |why| Fault::new(ErrorKind::Timeout, why);
    match (created(result)?, result_type(result)) {
        (Some(task), _) => {
            Err(unfinished("the server's late reply is no result").with_task(&task.id))
        }
        (_, Some(kind)) if kind != "complete" => {
            Err(unfinished("the server's late reply asks for more"))
        }
        _ => Ok(()),
    }
}

impl Task {
    pub(crate) fn new(id: &str) -> Self {
        Self { id: id.to_owned(), interval: USUAL_INTERVAL, answers: BTreeMap::new() }
    }

    fn note_interval(&mut self, task: &RawValue) {
        let asked = member(task, &["pollIntervalMs"]).or_else(|| member(task, &["pollInterval"]));
        if let Some(ms) = asked.and_then(|it| value(it).as_f64()) {
            self.interval = Duration::from_millis(ms as u64).clamp(FIRST_PAUSE, LONGEST_INTERVAL);
        }
    }

    fn request(&self, method: &'static str) -> Request {
        Request::new(method).param("taskId", &self.id)
    }

    fn poll(&mut self, mcp: &Mcp, attempt: &mut Attempt<'_>) -> Result<Status, Fault> {
        let is_modern = mcp.server()?.info.era == Era::Modern;
        let task = mcp.step(attempt, &mut self.request("tasks/get"), false)?;
        self.note_interval(&task);
        let field = |name| member(&task, &[name]);
        let lacks = |name| Fault::new(ErrorKind::InvalidReply, format!("the task has no `{name}`"));
        let status = field("status").map(value).ok_or_else(|| lacks("status"))?;
        Ok(match (status.as_str().unwrap_or_default(), is_modern) {
            ("cancelled", _) => Status::Cancelled,
            ("completed", true) => {
                Status::Ended(Ok(field("result").ok_or_else(|| lacks("result"))?.to_owned()))
            }
            ("failed", true) => {
                let error = field("error").ok_or_else(|| lacks("error"))?;
                Status::Ended(Err(Fault::from(decode::<RpcError>(error)?).with_verbatim(error)))
            }
            ("input_required", true) => {
                self.answer(mcp, attempt, field("inputRequests"))?;
                Status::Working
            }
            // A legacy server asks its questions while this request is open.
            (status @ ("completed" | "failed" | "input_required"), false) => {
                match mcp.step(attempt, &mut self.request("tasks/result"), false) {
                    // The next poll shows whether that was the task's own error.
                    Err(fault) if status == "input_required" && fault.rpc().is_some() => {
                        Status::Working
                    }
                    Err(fault) if status != "failed" || fault.rpc().is_none() => return Err(fault),
                    outcome => Status::Ended(outcome),
                }
            }
            _ => Status::Working,
        })
    }

    /// Each question is put to its handler once, however often it is listed.
    fn answer(
        &mut self,
        mcp: &Mcp,
        attempt: &mut Attempt<'_>,
        asked: Option<&RawValue>,
    ) -> Result<(), Fault> {
        let mut asked = asked.map_or(Ok(Members::new()), split)?;
        asked.retain(|key, _| !self.answers.contains_key(key));
        if self.answers.len() + asked.len() > MAX_QUESTIONS {
            let why = format!("the task asks more than the limit of {MAX_QUESTIONS} questions");
            return Err(Fault::new(ErrorKind::TooLarge, why));
        } else if !asked.is_empty() {
            let requests = asked.values().map(|it| input_request(it)).collect::<Result<_, _>>()?;
            let answers = mcp.run_handlers(attempt, requests)?;
            self.answers.extend(asked.into_keys().zip(answers.into_iter().map(Some)));
        }
        let mut unsent = Members::new();
        unsent.extend(
            self.answers.iter().filter_map(|(key, it)| Some((key.clone(), it.as_deref()?))),
        );
        if !unsent.is_empty() {
            // A server ignores a second answer to a question, so this may be replayed too.
            let mut update = self.request("tasks/update").param("inputResponses", unsent);
            mcp.step(attempt, &mut update, false)?;
            self.answers.values_mut().for_each(|answer| *answer = None);
        }
        Ok(())
    }
}

/// Whether the server knows no such task, which may be because it has run and expired.
fn is_gone(fault: &Fault) -> bool {
    fault.rpc().is_some_and(|error| error.code == RpcError::INVALID_PARAMS)
}

/// Whether a later poll may fare better.
fn is_transient(fault: &Fault) -> bool {
    use ErrorKind::*;
    let is_internal = fault.rpc().is_some_and(|error| error.code == RpcError::INTERNAL_ERROR);
    is_internal
        || matches!(
            fault.kind(),
            ConnectionLost
                | RateLimited
                | RecoveryFailed
                | RecoveryTimeout
                | StartFailed
                | StillStarting
                | Timeout
        )
}

impl Mcp {
    /// In the legacy era it is the client that asks for a task, of a tool that supports one.
    pub(super) fn offer_task(
        &self,
        attempt: &mut Attempt<'_>,
        call: &mut Request,
    ) -> Result<(), Fault> {
        call.remove("task");
        let info = &self.server()?.info;
        let declared = info.capabilities.get("tasks").map(|it| &it["requests"]["tools"]["call"]);
        if info.era == Era::Modern || declared.is_none_or(Value::is_null) {
            return Ok(());
        }
        let name = text_param(call, "name");
        let is_called = |tool: &Tool| Some(&tool.name) == name.as_ref();
        let tools = if_listed(self.list_with(attempt, is_called))?;
        let execution =
            tools.iter().find(|it| is_called(it)).and_then(|it| it.extra.get("execution"));
        if matches!(
            execution.and_then(|it| it["taskSupport"].as_str()),
            Some("optional" | "required")
        ) {
            call.set("task", json!({ "ttl": TTL.as_millis() }));
        }
        Ok(())
    }
}

impl Client {
    /// Waits for the result of the task that an earlier call [became](Error::task_id), in this
    /// process or another. The client must allow [tasks](Builder::tasks).
    ///
    /// A failure is never `NotSent`, even if the server knows no such task.
    pub fn task_result(&self, id: &str) -> Result<ToolResult, Error> {
        self.task_result_with(id, &CallOptions::new())
    }

    /// Like [`task_result`](Self::task_result), with options.
    pub fn task_result_with(&self, id: &str, options: &CallOptions) -> Result<ToolResult, Error> {
        let (operation, options) = ("task", &options.for_steps());
        let raw = self.await_task(operation, Task::new(id), options)?;
        self.read_result(operation, raw)
            .map_err(|fault| options.error(self.name(), operation, Delivery::Answered, fault))
    }

    pub(crate) fn await_task(
        &self,
        operation: &str,
        mut task: Task,
        options: &CallOptions,
    ) -> Result<Box<RawValue>, Error> {
        let (mcp, mut options) = (self.protocol(), options.clone().idempotent(true));
        options.follows_effect = true;
        // An idle stop between two polls would take the task with it.
        let (_pin, mut pause) = (mcp.uses_tasks.then(|| self.pin()), FIRST_PAUSE);
        // A pin does not reach the server behind a relay, which only calls keep up.
        let longest_pause =
            mcp.relayed_idle_timeout.map_or(LONGEST_INTERVAL, |it| LONGEST_INTERVAL.min(it / 2));
        let (delivery, fault) = loop {
            let mut remaining = None;
            let polled = match mcp.uses_tasks {
                true => self
                    .run(operation, &options, |attempt| {
                        let status = task.poll(mcp, attempt);
                        remaining = Some(attempt.remaining_options());
                        status
                    })
                    .map_err(|error| error.fault),
                false => {
                    Err(Fault::new(ErrorKind::Unsupported, "this client does not allow tasks"))
                }
            };
            options = remaining.unwrap_or(options);
            let failure = match polled {
                Ok(Status::Working) => None,
                Ok(Status::Ended(Ok(result))) => return Ok(result),
                Ok(Status::Ended(Err(fault))) => break (Delivery::Answered, fault),
                Ok(Status::Cancelled) => {
                    let why = "its task was cancelled, which does not undo what it had done";
                    break (Delivery::Unknown, Fault::new(ErrorKind::Cancelled, why));
                }
                Err(fault) if is_gone(&fault) => {
                    break (Delivery::Unknown, fault.context("the server no longer has its task"));
                }
                Err(fault) if is_transient(&fault) => Some(fault),
                Err(fault) => break (Delivery::Unknown, self.leave(&task, fault)),
            };
            let asked = failure.as_ref().and_then(Fault::retry).unwrap_or_default();
            let until = after(Instant::now(), pause.min(task.interval).max(asked));
            if let Err(end) = self.pause(until, &options) {
                let cause = failure.filter(|_| end.kind() == ErrorKind::Timeout).unwrap_or(end);
                break (Delivery::Unknown, self.leave(&task, cause));
            }
            pause = (pause * 2).min(longest_pause);
        };
        Err(options.error(self.name(), operation, delivery, fault))
    }

    /// Stops waiting for a task. Only a cancellation asks the server to stop it.
    fn leave(&self, task: &Task, cause: Fault) -> Fault {
        const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
        if cause.kind() == ErrorKind::Cancelled {
            let options = CallOptions::new().timeout(CANCEL_TIMEOUT);
            // The task may end either way, whatever the server says to this.
            _ = self.request_with(task.request("tasks/cancel"), &options);
        }
        cause.with_task(&task.id)
    }
}
