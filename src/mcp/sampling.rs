//! A server's requests to the client's language model.

use std::collections::HashSet;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::handlers::{Context, handler};
use super::{Builder, Content, Tool};
use crate::error::RpcError;

/// A conversation that the server wants a model to continue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SamplingRequest {
    /// The conversation so far. Each use of a tool in it is followed by its result.
    #[serde(deserialize_with = "balanced")]
    pub messages: Vec<SamplingMessage>,
    /// The most tokens to generate.
    #[serde(deserialize_with = "crate::wire::number::whole")]
    pub max_tokens: u64,
    /// The system prompt that it suggests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// The temperature that it suggests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The tools that the model may use. See [`Builder::sampling_tools`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Tool>>,
    /// All other members, such as `modelPreferences`, `stopSequences` and `toolChoice`.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// One turn of a [`SamplingRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SamplingMessage {
    /// `user` or `assistant`.
    pub role: String,
    /// Its blocks.
    #[serde(deserialize_with = "one_or_many")]
    pub content: Vec<Content>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

impl SamplingMessage {
    /// The member `id` of each block of this kind.
    fn ids(&self, kind: &str, id: &str) -> Vec<Option<&Value>> {
        self.content
            .iter()
            .filter(|block| block.kind() == kind)
            .map(|block| block.get(id))
            .collect()
    }
}

/// Providers of models refuse a conversation whose uses of tools do not pair with their results.
fn balanced<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<SamplingMessage>, D::Error> {
    let messages = Vec::<SamplingMessage>::deserialize(from)?;
    let mut unanswered = Vec::new();
    for message in &messages {
        let results = message.ids("tool_result", "toolUseId");
        if !results.is_empty() && results.len() < message.content.len() {
            return Err(D::Error::custom("a message mixes tool results with other content"));
        }
        let answered: HashSet<_> = results.into_iter().collect();
        if !unanswered.iter().all(|id| answered.contains(id)) {
            break;
        }
        unanswered = message.ids("tool_use", "id");
    }
    if !unanswered.is_empty() {
        return Err(D::Error::custom("the result of a tool's use is missing"));
    }
    Ok(messages)
}

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Content>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a content block or an array of them")]
    enum Blocks {
        Many(Vec<Content>),
        One(Content),
    }

    Ok(match Blocks::deserialize(from)? {
        Blocks::Many(blocks) => blocks,
        Blocks::One(block) => vec![block],
    })
}

/// What the model said.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct SamplingResult {
    model: String,
    content: Vec<Content>,
    stop_reason: Option<String>,
}

impl SamplingResult {
    /// An answer of one block, by the model of this name.
    pub fn new(model: impl Into<String>, content: Content) -> Self {
        Self { model: model.into(), content: vec![content], stop_reason: None }
    }

    /// Adds a block. A server of a revision before 2025-11-25 takes only one.
    pub fn and(mut self, content: Content) -> Self {
        self.content.push(content);
        self
    }

    /// Why it stopped, such as `endTurn`, `maxTokens`, `stopSequence` or `toolUse`.
    pub fn stop_reason(mut self, reason: impl Into<String>) -> Self {
        self.stop_reason = Some(reason.into());
        self
    }

    fn into_result(self) -> Value {
        let content = match &self.content[..] {
            [block] => json!(block),
            blocks => json!(blocks),
        };
        let mut result = json!({ "role": "assistant", "model": self.model, "content": content });
        if let Some(reason) = self.stop_reason {
            result["stopReason"] = reason.into();
        }
        result
    }
}

impl Builder {
    /// Lets the server use a language model. [`Context`] says how handlers run.
    ///
    /// ```
    /// use steadfast::mcp::{Client, Content, SamplingResult};
    /// use steadfast::Process;
    ///
    /// let client = Client::builder(Process::new("mcp-server-everything"))
    ///     .on_sampling(|request, _context| {
    ///         let reply = format!("I read {} messages.", request.messages.len());
    ///         Ok(SamplingResult::new("counter-1", Content::from_text(reply)))
    ///     })
    ///     .build();
    /// ```
    pub fn on_sampling(
        mut self,
        answer: impl Fn(&SamplingRequest, &Context) -> Result<SamplingResult, RpcError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.protocol.handlers.sampling =
            handler(move |request, context| Ok(answer(request, context)?.into_result()));
        self
    }

    /// Whether the sampling handler takes requests that offer the model tools. By default it does not.
    pub fn sampling_tools(mut self, supported: bool) -> Self {
        self.protocol.handlers.sampling_tools = supported;
        self
    }
}
