//! The tools as an MCP server.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::catalogue::catalogue;
use crate::lsp::invalid;
use crate::lsp::workspace::Pool;
use crate::serve::{self, Call, Service};
use crate::{Delivery, Error, RpcError};

/// No tool has a use for long arguments.
const MAX_MESSAGE_SIZE: usize = 1 << 20;

impl Pool {
    /// Offers the tools to an MCP host of either era, one JSON-RPC message a line.
    ///
    /// Returns once `input` has ended and every call has been answered. If either stream fails,
    /// the calls are cancelled. The servers stay up until the pool is dropped.
    ///
    /// ```
    /// let pool = steadfast::lsp::Pool::builder().build();
    /// // A real host is on `stdin().lock()` and `stdout()`.
    /// let input = br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    /// let mut output = Vec::new();
    /// pool.serve(&input[..], &mut output)?;
    /// let answer: serde_json::Value = serde_json::from_slice(&output)?;
    /// assert_eq!(answer["result"]["tools"][0]["name"], "status");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn serve(&self, input: impl BufRead, output: impl Write + Send) -> io::Result<()> {
        serve::run(
            &ToolService { pool: self, tools: catalogue() },
            input,
            &serve::Output::new(output),
            MAX_MESSAGE_SIZE,
        )
    }
}

struct ToolService<'a> {
    pool: &'a Pool,
    tools: Vec<Value>,
}

impl Service for ToolService<'_> {
    const MAX_RUNNING: usize = 16;

    fn timeout(&self) -> Duration {
        self.pool.timeout
    }

    fn answer(&self, call: &Call) -> serve::Answer {
        call.is_modern()?;
        let result = match call.method.as_str() {
            "tools/list" => serve::cacheable(call, json!({ "tools": self.tools })),
            "tools/call" => self.call_tool(call)?,
            _ => return serve::answer_basics(call, json!({ "tools": {} }), INSTRUCTIONS),
        };
        serve::complete(call, result)
    }
}

impl ToolService<'_> {
    fn call_tool(&self, call: &Call) -> Result<Value, RpcError> {
        let params = call.params_value();
        let name = &params["name"];
        let unknown =
            || RpcError::new(RpcError::INVALID_PARAMS, format!("no tool is named {name}"));
        let tool = self.tools.iter().find(|tool| tool["name"] == *name).ok_or_else(unknown)?;
        let (name, arguments) = (name.as_str().unwrap_or_default(), params["arguments"].clone());
        let outcome = match misfit(&tool["inputSchema"], &arguments) {
            Some(why) => Err(Error::new("lsp", name, Delivery::NotSent, invalid(why))),
            None => self.pool.call_by_name(name, arguments, &call.options()).ok_or_else(unknown)?,
        };
        Ok(match outcome.map(|output| json!(output)) {
            Ok(output) => json!({
                "content": [{ "type": "text", "text": output.to_string() }],
                "structuredContent": output,
            }),
            Err(error) => serve::tool_error(&error, tool["annotations"]["readOnlyHint"] == true),
        })
    }
}

/// Names an argument of the wrong type, which serde's own error would not.
fn misfit(schema: &Value, arguments: &Value) -> Option<String> {
    arguments.as_object()?.iter().find_map(|(name, value)| {
        let expected = schema["properties"].get(name)?;
        let fits = match expected["type"].as_str() {
            Some("integer") => value.is_u64(),
            Some("boolean") => value.is_boolean(),
            Some("array") => value.as_array().is_some_and(|all| all.iter().all(Value::is_string)),
            _ => value.is_string(),
        };
        let why = || format!("invalid arguments: {name} does not fit {expected}");
        (!fits && !value.is_null()).then(why)
    })
}

const INSTRUCTIONS: &str = "Code tools backed by language servers. They work on files as saved on \
    disk. Lines count from 1 and characters from 0, in arguments and in results. Give a \
    position as filePath with line and character, or as filePath with symbol. \"Not ready\" means \
    that a server is still loading: call again. Read the notes of a result before trusting that \
    it is complete.";
