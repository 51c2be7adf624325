//! Calling a tool.

use serde::Serialize;
use serde_json::Map;
use serde_json::value::RawValue;

use super::tasks::{self, Task};
use super::{Client, ToolResult};
use crate::client::{CallHandle, CallOptions};
use crate::error::{Delivery, Error, ErrorKind, Fault};
use crate::protocol::Protocol;
use crate::wire::Request;

impl Client {
    /// Calls a tool. `arguments` must serialize to an object, or to `null` for none.
    ///
    /// ```
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// let result = client.call_tool("add", serde_json::json!({ "a": 2, "b": 3 }))?;
    /// assert_eq!(result.text(), "5");
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Added {
    ///     sum: f64,
    /// }
    /// assert_eq!(result.structured::<Added>()?.sum, 5.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Result<ToolResult, Error> {
        self.call_tool_with(name, arguments, &CallOptions::new())
    }

    /// Like [`call_tool`](Self::call_tool), with options.
    pub fn call_tool_with(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> Result<ToolResult, Error> {
        ToolCall::new(name, arguments).decoded(self, options)
    }

    /// Like [`call_tool_with`](Self::call_tool_with), and gives the result as the server wrote it,
    /// even if it is no [`ToolResult`].
    pub fn call_tool_raw(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> Result<Box<RawValue>, Error> {
        ToolCall::new(name, arguments).run(self, options, &|_| {}, &Ok)
    }

    /// Starts a tool call without blocking. See [`spawn`](Self::spawn).
    pub fn spawn_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> CallHandle<ToolResult> {
        let call = ToolCall::new(name, arguments);
        self.spawn(options, |client, options| call.decoded(client, options))
    }

    pub(crate) fn read_result(
        &self,
        operation: &str,
        raw: Box<RawValue>,
    ) -> Result<ToolResult, Fault> {
        ToolResult::read(raw, &|flaw| self.skipped(format!("a part of {operation}: {flaw}")))
    }
}

pub(crate) struct ToolCall {
    pub(crate) operation: String,
    pub(crate) request: Request,
}

/// What a call goes through on its way to an outcome.
#[cfg_attr(not(feature = "journal"), allow(dead_code))]
pub(crate) enum Step<'a> {
    /// It is sent, though it may have run before.
    Replay,
    /// It has become the task with this id, which is awaited next.
    Task(&'a str),
}

enum Reply<T> {
    Result(T),
    Task(Task, Box<CallOptions>),
}

impl ToolCall {
    pub(crate) fn new(name: &str, arguments: impl Serialize) -> Self {
        let mut request =
            Request::new("tools/call").param("name", name).param("arguments", arguments);
        if request.get("arguments").is_some_and(|it| it.get() == "null") {
            request.set("arguments", Map::new());
        }
        Self { operation: ["tool ", name].concat(), request }
    }

    /// Refuses what needs no server to be refused.
    pub(crate) fn check(&self, client: &Client) -> Result<(), Fault> {
        if self.request.get("arguments").is_some_and(|it| !it.get().starts_with('{')) {
            return Err(Fault::new(
                ErrorKind::InvalidRequest,
                "the arguments must be a JSON object",
            ));
        }
        client.protocol().refuse_hidden(&self.request)
    }

    fn decoded(self, client: &Client, options: &CallOptions) -> Result<ToolResult, Error> {
        let operation = self.operation.clone();
        self.run(client, options, &|_| {}, &|raw| client.read_result(&operation, raw))
    }

    pub(crate) fn run<T>(
        self,
        client: &Client,
        options: &CallOptions,
        on_step: &dyn Fn(Step<'_>),
        read: &dyn Fn(Box<RawValue>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.check(client).map_err(|fault| client.refuse(&self.operation, options, fault))?;
        let (Self { operation, mut request }, mcp) = (self, client.protocol());
        let reply = client.run(&operation, options, |attempt| {
            if mcp.uses_tasks {
                mcp.offer_task(attempt, &mut request)?;
            }
            if attempt.may_have_run() {
                on_step(Step::Replay);
            }
            let raw = mcp.exchange(attempt, &mut request)?;
            // Nothing is resent after an answer, so free the arguments before decoding the result.
            request.remove("arguments");
            let task = if mcp.uses_tasks { tasks::created(&raw) } else { Ok(None) };
            // A task that cannot be asked about has not given the call's outcome.
            match task.inspect_err(|_| attempt.assume_effect())? {
                Some(task) => Ok(Reply::Task(task, attempt.remaining_options().into())),
                None => read(raw).map(Reply::Result),
            }
        });
        let (task, options) = match reply? {
            Reply::Result(result) => return Ok(result),
            Reply::Task(task, options) => (task, *options),
        };
        on_step(Step::Task(&task.id));
        read(client.await_task(&operation, task, &options)?)
            .map_err(|fault| options.error(client.name(), &operation, Delivery::Answered, fault))
    }
}
