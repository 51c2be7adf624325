//! The blocks that a result is made of.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Resource, ResourceContents, salvage};
use crate::wire::json::object;

/// One block of a result: text, an image, audio, a resource, or a kind that MCP adds later.
///
/// It keeps every member that the server sent. Each accessor gives `None` for other kinds.
///
/// ```
/// use steadfast::mcp::Content;
///
/// let image = Content::from_image(b"GIF89a", "image/gif");
/// assert_eq!((image.kind(), image.mime_type()), ("image", Some("image/gif")));
/// assert_eq!(image.bytes().unwrap(), b"GIF89a");
/// assert_eq!(image.text(), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Content(Map<String, Value>);

impl Content {
    /// A text block. For a kind with no constructor, such as `tool_use`, deserialize its JSON.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self(object([("type", "text".to_owned()), ("text", text.into())]))
    }

    /// An image block.
    pub fn from_image(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("image", bytes, mime_type)
    }

    /// An audio block.
    pub fn from_audio(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("audio", bytes, mime_type)
    }

    /// Its `type`, such as `text`, `image`, `audio`, `resource` or `resource_link`.
    pub fn kind(&self) -> &str {
        self.get("type").and_then(Value::as_str).unwrap_or_default()
    }

    /// The text of a text block.
    pub fn text(&self) -> Option<&str> {
        self.get("text").filter(|_| self.kind() == "text")?.as_str()
    }

    /// The decoded data of an image or of audio, unless it is not Base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        let data = self.get("data").filter(|_| matches!(self.kind(), "image" | "audio"))?;
        BASE64_STANDARD.decode(data.as_str()?).ok()
    }

    /// The media type of an image, audio, a link or an embedded resource.
    pub fn mime_type(&self) -> Option<&str> {
        self.described_by("mimeType")
    }

    /// The URI of a link or of an embedded resource.
    pub fn uri(&self) -> Option<&str> {
        self.described_by("uri")
    }

    /// What a `resource` block embeds.
    #[inline]
    pub fn resource(&self) -> Option<ResourceContents> {
        let resource = self.get("resource").filter(|_| self.kind() == "resource")?;
        Some(salvage::decode_rest(|| resource.clone()).ok()?.0)
    }

    /// What a `resource_link` block points to.
    #[inline]
    pub fn link(&self) -> Option<Resource> {
        let link = Some(&self.0).filter(|_| self.kind() == "resource_link")?;
        Some(salvage::decode_rest(|| link.clone().into()).ok()?.0)
    }

    /// Any member, by its name in the protocol.
    pub fn get(&self, member: &str) -> Option<&Value> {
        self.0.get(member)
    }

    fn described_by(&self, member: &str) -> Option<&str> {
        self.get(member).or_else(|| self.get("resource")?.get(member))?.as_str()
    }

    fn media(kind: &str, bytes: &[u8], mime_type: &str) -> Self {
        let data = BASE64_STANDARD.encode(bytes);
        Self(object([
            ("type", kind.to_owned()),
            ("data", data),
            ("mimeType", mime_type.to_owned()),
        ]))
    }
}
