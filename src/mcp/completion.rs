//! Suggestions for an argument of a prompt or of a resource template.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Client, salvage};
use crate::client::CallOptions;
use crate::error::Error;
use crate::protocol::Protocol;
use crate::wire::Request;

/// An argument that the user has begun to type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct CompletionRequest(Value);

impl CompletionRequest {
    /// For an argument of the prompt with this name.
    pub fn prompt(name: &str, argument: &str, typed: &str) -> Self {
        Self::new(json!({ "type": "ref/prompt", "name": name }), argument, typed)
    }

    /// For a variable of this resource template.
    pub fn resource(uri_template: &str, variable: &str, typed: &str) -> Self {
        Self::new(json!({ "type": "ref/resource", "uri": uri_template }), variable, typed)
    }

    /// Adds another argument whose value is already chosen.
    pub fn given(mut self, argument: &str, value: &str) -> Self {
        self.0["context"]["arguments"][argument] = value.into();
        self
    }

    fn new(reference: Value, name: &str, value: &str) -> Self {
        Self(json!({ "ref": reference, "argument": { "name": name, "value": value } }))
    }
}

/// A server's suggestions.
#[derive(Clone, Debug)]
pub struct CompletionResult {
    parts: CompletionParts,
    raw: Box<RawValue>,
}

#[derive(Deserialize)]
struct CompletionReply {
    completion: CompletionParts,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CompletionParts {
    values: Vec<String>,
    #[serde(default, deserialize_with = "crate::wire::number::whole_or_none")]
    total: Option<u64>,
    has_more: Option<bool>,
}

impl CompletionResult {
    /// The suggestions, the best first.
    pub fn values(&self) -> &[String] {
        &self.parts.values
    }

    /// How many there are in all, if the server knows.
    pub fn total(&self) -> Option<u64> {
        self.parts.total
    }

    /// Whether the server says that it left some out.
    pub fn has_more(&self) -> bool {
        self.parts.has_more == Some(true)
    }

    /// The whole result, exactly as the server wrote it.
    pub fn raw(&self) -> &RawValue {
        &self.raw
    }
}

impl Client {
    /// Asks for suggestions.
    ///
    /// ```
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// use steadfast::mcp::CompletionRequest;
    ///
    /// let typed = CompletionRequest::prompt("review", "language", "Ru");
    /// assert_eq!(client.complete(&typed)?.values(), ["Ruby", "Rust"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn complete(&self, request: &CompletionRequest) -> Result<CompletionResult, Error> {
        self.complete_with(request, &CallOptions::new())
    }

    /// Like [`complete`](Self::complete), with options.
    #[inline]
    pub fn complete_with(
        &self,
        request: &CompletionRequest,
        options: &CallOptions,
    ) -> Result<CompletionResult, Error> {
        const METHOD: &str = "completion/complete";
        let mut request = Request::new(METHOD).params(&request.0);
        self.run(METHOD, options, |attempt| {
            let server = self.protocol().server()?;
            // The oldest revision has the method, but no capability for it.
            if server.info.protocol_version != "2024-11-05" {
                server.require("completions")?;
            }
            let raw = self.protocol().exchange(attempt, &mut request)?;
            let reply: CompletionReply = salvage::reporting(&attempt.peer(), METHOD, &raw)?;
            Ok(CompletionResult { parts: reply.completion, raw })
        })
    }
}
