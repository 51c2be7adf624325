//! Listing and getting prompts.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::listing::listed;
use super::{Client, Content, salvage};
use crate::client::CallOptions;
use crate::error::Error;
use crate::protocol::Protocol;
use crate::wire::Request;
use crate::wire::json::{Verbatim, object};

/// A template for messages that a server offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prompt {
    /// What to get it by.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// What it can be given.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<PromptArgument>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
    #[serde(skip)]
    raw: Verbatim,
}

listed!(Prompt, prompts, "prompts/list", "prompts", Prompts);

/// A text that a [`Prompt`] can be given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PromptArgument {
    /// What to give it by.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it means.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Whether it must be given.
    #[serde(default, deserialize_with = "null_as_default")]
    pub required: bool,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

fn null_as_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PromptMessage {
    /// `user` or `assistant`.
    pub role: String,
    /// What it says.
    pub content: Content,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// A prompt with its arguments filled in.
#[derive(Clone, Debug)]
pub struct PromptResult {
    parts: PromptParts,
    raw: Box<RawValue>,
}

#[derive(Clone, Debug, Deserialize)]
struct PromptParts {
    description: Option<String>,
    messages: Vec<PromptMessage>,
}

impl PromptResult {
    /// What the prompt is for.
    pub fn description(&self) -> Option<&str> {
        self.parts.description.as_deref()
    }

    /// The messages, in order.
    pub fn messages(&self) -> &[PromptMessage] {
        &self.parts.messages
    }

    /// The whole result, exactly as the server wrote it.
    pub fn raw(&self) -> &RawValue {
        &self.raw
    }
}

impl Client {
    /// All the server's prompts, listed as [`list_tools`](Self::list_tools) does.
    #[inline]
    pub fn list_prompts(&self) -> Result<Vec<Prompt>, Error> {
        self.list_prompts_with(&CallOptions::new())
    }

    /// Like [`list_prompts`](Self::list_prompts), with options.
    #[inline]
    pub fn list_prompts_with(&self, options: &CallOptions) -> Result<Vec<Prompt>, Error> {
        Ok(self.list(options)?.0)
    }

    /// Gets a prompt, with the names and values of its arguments.
    ///
    /// ```
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// let prompt = client.get_prompt("review", &[("language", "Rust")])?;
    /// assert_eq!(prompt.messages()[0].content.text(), Some("Review this Rust code."));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn get_prompt(
        &self,
        name: &str,
        arguments: &[(&str, &str)],
    ) -> Result<PromptResult, Error> {
        self.get_prompt_with(name, arguments, &CallOptions::new())
    }

    /// Like [`get_prompt`](Self::get_prompt), with options.
    #[inline]
    pub fn get_prompt_with(
        &self,
        name: &str,
        arguments: &[(&str, &str)],
        options: &CallOptions,
    ) -> Result<PromptResult, Error> {
        let arguments = Value::from(object(arguments.iter().copied()));
        let mut request =
            Request::new("prompts/get").param("name", name).param("arguments", arguments);
        self.run(&format!("prompt {name}"), options, |attempt| {
            self.protocol().server()?.require("prompts")?;
            let raw = self.protocol().exchange(attempt, &mut request)?;
            Ok(PromptResult {
                parts: salvage::reporting(&attempt.peer(), "prompts/get", &raw)?,
                raw,
            })
        })
    }
}
