//! Listing and reading resources.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::exchange::McpAttempt;
use super::listing::listed;
use super::{Client, salvage};
use crate::client::CallOptions;
use crate::error::Error;
use crate::wire::Request;
use crate::wire::json::Verbatim;

/// Something that a server offers for reading.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resource {
    /// What to read it by.
    pub uri: String,
    /// Its name, or empty if it has none.
    #[serde(default)]
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its media type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Its size in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(default, deserialize_with = "crate::wire::number::whole_or_none")]
    pub size: Option<u64>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
    #[serde(skip)]
    raw: Verbatim,
}

listed!(Resource, resources, "resources/list", "resources", Resources);

/// A family of resources whose URIs follow a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceTemplate {
    /// The pattern, as in RFC 6570.
    pub uri_template: String,
    /// The family's name, or empty if it has none.
    #[serde(default)]
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What these resources hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The media type that they share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
    #[serde(skip)]
    raw: Verbatim,
}

listed!(ResourceTemplate, templates, "resources/templates/list", "resourceTemplates", Resources);

/// What one resource holds: text or binary data.
///
/// ```
/// use serde_json::json;
/// use steadfast::mcp::ResourceContents;
///
/// let contents: ResourceContents = serde_json::from_value(json!({ "blob": "R0lGODlh" }))?;
/// assert_eq!(contents.bytes().unwrap(), b"GIF89a");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceContents {
    /// Which resource it is, or empty if the server did not say.
    #[serde(default)]
    pub uri: String,
    /// Its media type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its binary data, in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

impl ResourceContents {
    /// The text as UTF-8, or the decoded blob. `None` if there is neither, or it is not Base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match &self.text {
            Some(text) => Some(text.clone().into_bytes()),
            None => BASE64_STANDARD.decode(self.blob.as_ref()?).ok(),
        }
    }
}

/// What reading a resource gave. One URI, such as a directory's, can give several contents.
#[derive(Clone, Debug)]
pub struct ResourceResult {
    parts: ResourceParts,
    raw: Box<RawValue>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceParts {
    contents: Vec<ResourceContents>,
    #[serde(default)]
    ttl_ms: Value,
}

impl ResourceResult {
    /// All contents.
    pub fn contents(&self) -> &[ResourceContents] {
        &self.parts.contents
    }

    /// The contents that are text, with a line break between them.
    pub fn text(&self) -> String {
        self.contents().iter().filter_map(|it| it.text.as_deref()).collect::<Vec<_>>().join("\n")
    }

    /// How long the server allows it to be reused. The client itself keeps no copy.
    ///
    /// It is zero if the server needed more than one round for it. Reuse it only under the same
    /// credentials, unless the `cacheScope` in [`raw`](Self::raw) is `public`.
    pub fn ttl(&self) -> Duration {
        Duration::from_millis(self.parts.ttl_ms.as_f64().unwrap_or(0.0) as u64)
    }

    /// The whole result, exactly as the server wrote it.
    pub fn raw(&self) -> &RawValue {
        &self.raw
    }
}

impl Client {
    /// All the server's resources, listed as [`list_tools`](Self::list_tools) does.
    ///
    /// ```
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// let resources = client.list_resources()?;
    /// assert_eq!(resources[0].uri, "file:///notes.txt");
    /// assert_eq!(client.read_resource(&resources[0].uri)?.text(), "Buy milk");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn list_resources(&self) -> Result<Vec<Resource>, Error> {
        self.list_resources_with(&CallOptions::new())
    }

    /// Like [`list_resources`](Self::list_resources), with options.
    #[inline]
    pub fn list_resources_with(&self, options: &CallOptions) -> Result<Vec<Resource>, Error> {
        Ok(self.list(options)?.0)
    }

    /// All the server's resource templates, listed as [`list_tools`](Self::list_tools) does.
    #[inline]
    pub fn list_resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        self.list_resource_templates_with(&CallOptions::new())
    }

    /// Like [`list_resource_templates`](Self::list_resource_templates), with options.
    #[inline]
    pub fn list_resource_templates_with(
        &self,
        options: &CallOptions,
    ) -> Result<Vec<ResourceTemplate>, Error> {
        Ok(self.list(options)?.0)
    }

    /// Reads a resource.
    #[inline]
    pub fn read_resource(&self, uri: &str) -> Result<ResourceResult, Error> {
        self.read_resource_with(uri, &CallOptions::new())
    }

    /// Like [`read_resource`](Self::read_resource), with options.
    #[inline]
    pub fn read_resource_with(
        &self,
        uri: &str,
        options: &CallOptions,
    ) -> Result<ResourceResult, Error> {
        // A URI may hold a secret, so errors do not name it.
        const METHOD: &str = "resources/read";
        let (mcp, mut request) =
            (self.protocol(), Request::new(METHOD).param("uri", uri).idempotent(true));
        self.run(METHOD, options, |attempt| {
            let server = mcp.server()?;
            server.require("resources")?;
            let (metadata, request) = (&server.metadata, &mut request);
            let (raw, is_later_round) =
                McpAttempt { mcp, attempt, metadata, request }.all_rounds()?;
            let mut parts: ResourceParts = salvage::reporting(&attempt.peer(), METHOD, &raw)?;
            if is_later_round {
                parts.ttl_ms = Value::Null;
            }
            Ok(ResourceResult { parts, raw })
        })
    }
}
