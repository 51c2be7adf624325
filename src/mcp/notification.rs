//! Typed access to what a server announces.

use serde_json::value::RawValue;

use super::{LogMessage, Topic, salvage};
use crate::client::Event;
use crate::wire::json::value;

/// One of MCP's own notifications.
///
/// ```
/// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
/// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
/// use steadfast::mcp::{Notification, Topic};
///
/// let events = client.events();
/// let _subscription = client.subscribe(Topic::resource("file:///notes.txt"))?;
/// let first = events.iter().find_map(|event| Notification::from_event(&event));
/// assert_eq!(first, Some(Notification::Changed(Topic::resource("file:///notes.txt"))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notification {
    /// A list or a resource has changed.
    Changed(Topic),
    /// The server logged something.
    Log(LogMessage),
    /// The user has finished with the page of the [`UrlElicitation`](super::UrlElicitation) that
    /// had this id. Ignore an id that you do not know, or have heard of before.
    ElicitationComplete(String),
}

impl Notification {
    /// `None` for any other event, and for a notification that lacks what its kind must have.
    #[inline]
    pub fn from_event(event: &Event) -> Option<Self> {
        let Event::Notification { method, params } = event else { return None };
        let params = params.as_deref().unwrap_or(RawValue::NULL);
        let text = |name: &str| value(params)[name].as_str().map(str::to_owned);
        Some(match method.strip_prefix("notifications/")? {
            "tools/list_changed" => Self::Changed(Topic::Tools),
            "prompts/list_changed" => Self::Changed(Topic::Prompts),
            "resources/list_changed" => Self::Changed(Topic::Resources),
            "resources/updated" => Self::Changed(Topic::Resource(text("uri")?)),
            "message" => Self::Log(salvage::decode_rest(|| value(params)).ok()?.0),
            "elicitation/complete" => Self::ElicitationComplete(text("elicitationId")?),
            _ => return None,
        })
    }
}
