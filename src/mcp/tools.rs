//! Tools, their list and their results.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::listing::{Listed, Listing, listed};
use super::{Client, Content};
use crate::client::CallOptions;
use crate::error::{Error, ErrorKind, Fault};
use crate::wire::Members;
use crate::wire::json::{Verbatim, decode, present, split};

/// A tool that a server offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tool {
    /// What to call it by.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub input_schema: Value,
    /// The JSON Schema of its structured content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// What the server claims about its effects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<ToolAnnotations>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
    #[serde(skip)]
    raw: Verbatim,
}

listed!(Tool, tools, "tools/list", "tools", Tools);

/// A server's claims about a tool. See [`TrustHints`](super::TrustHints).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolAnnotations {
    /// A name for people, for a tool with no [`title`](Tool::title) of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// It changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only_hint: Option<bool>,
    /// It may destroy or overwrite something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive_hint: Option<bool>,
    /// Repeating it with the same arguments has no further effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent_hint: Option<bool>,
    /// It deals with the outside world.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world_hint: Option<bool>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// What a tool returned. A tool that ran and failed gives one too: see [`is_error`](Self::is_error).
///
/// As JSON it is the server's own text, so it can be stored, or made up for a test.
///
/// ```
/// let json = r#"{"content":[{"type":"text","text":"No such file"}],"isError":true}"#;
/// let result: steadfast::mcp::ToolResult = serde_json::from_str(json)?;
/// assert_eq!((result.is_error(), result.text()), (true, "No such file".into()));
/// assert_eq!(serde_json::to_string(&result)?, json);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ToolResult {
    parts: ToolParts,
    raw: Box<RawValue>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolParts {
    content: Option<Vec<Content>>,
    structured_content: Option<Box<RawValue>>,
    is_error: Option<bool>,
}

impl Serialize for ToolResult {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.raw.serialize(to)
    }
}

impl<'de> Deserialize<'de> for ToolResult {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::read(Deserialize::deserialize(from)?, &|_| {}).map_err(de::Error::custom)
    }
}

impl ToolResult {
    pub(crate) fn read(raw: Box<RawValue>, report: &dyn Fn(&str)) -> Result<Self, Fault> {
        // The lenient way reads the text twice, and few results need it.
        let parts = split(&raw).or_else(|_| {
            let members = split(&raw)?;
            let blocks = present(&members, "content").map(decode::<Vec<Value>>).transpose()?;
            if !blocks.iter().flatten().all(Value::is_object) {
                report("a block of `content` is not an object");
            }
            let block = |block| serde_json::from_value(block).ok();
            // Leaving out an odd `isError` would pass a failure off as a success.
            let is_error = present(&members, "isError").map(|flag| {
                if !["true", "false"].contains(&flag.get()) {
                    report("`isError` is not a boolean");
                }
                !["false", "\"false\"", "0"].contains(&flag.get())
            });
            Ok::<_, Fault>(ToolParts {
                content: blocks.map(|blocks| blocks.into_iter().filter_map(block).collect()),
                structured_content: present(&members, "structuredContent").map(ToOwned::to_owned),
                is_error,
            })
        })?;
        // Go writes an empty list as null.
        let is_blank =
            matches!(parts, ToolParts { content: None, structured_content: None, is_error: None })
                && !split(&raw).is_ok_and(|members: Members<'_>| members.contains_key("content"));
        // serde would also read the parts from an array.
        if is_blank || !raw.get().starts_with('{') {
            return Err(Fault::new(ErrorKind::InvalidReply, "the tool's result has no `content`"));
        }
        Ok(Self { parts, raw })
    }

    /// The text blocks, with a line break between them.
    pub fn text(&self) -> String {
        self.content().iter().filter_map(Content::text).collect::<Vec<_>>().join("\n")
    }

    /// All blocks.
    pub fn content(&self) -> &[Content] {
        self.parts.content.as_deref().unwrap_or_default()
    }

    /// Decodes the structured content, straight from the server's text. If there is none, it is
    /// read as `null`, which suits an `Option`.
    pub fn structured<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(
            self.parts.structured_content.as_deref().unwrap_or(RawValue::NULL).get(),
        )
    }

    /// Whether the tool says that it failed.
    pub fn is_error(&self) -> bool {
        self.parts.is_error == Some(true)
    }

    /// The whole result, exactly as the server wrote it.
    pub fn raw(&self) -> &RawValue {
        &self.raw
    }
}

impl Client {
    /// All the server's tools, from every page. The answer comes from memory only if the server
    /// allowed that with `ttlMs`, and has neither restarted nor announced a change.
    ///
    /// An entry that cannot be used is left out, with an [`Event::Skipped`](crate::Event::Skipped).
    #[inline]
    pub fn list_tools(&self) -> Result<Vec<Tool>, Error> {
        self.list_tools_with(&CallOptions::new())
    }

    /// Like [`list_tools`](Self::list_tools), with options.
    #[inline]
    pub fn list_tools_with(&self, options: &CallOptions) -> Result<Vec<Tool>, Error> {
        Ok(self.list_visible_tools(options)?.0)
    }

    #[inline]
    pub(crate) fn list_visible_tools(
        &self,
        options: &CallOptions,
    ) -> Result<Listing<Vec<Tool>>, Error> {
        let mcp = self.protocol();
        self.run(Tool::METHOD, options, |attempt| {
            mcp.current_list(attempt).map(|(all, dead_end)| (mcp.visible(&all), dead_end))
        })
    }

    /// The tools as they were last listed. This starts nothing, so it works while Idle.
    #[inline]
    pub fn cached_tools(&self) -> Option<Vec<Tool>> {
        Some(self.protocol().visible(&self.protocol().tools.last()?))
    }
}
