//! A server's questions for the user.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Builder;
use super::handlers::{Context, handler};
use crate::error::RpcError;

/// A form that the server wants the user to fill in.
///
/// Like every request to a handler, it can be made from its JSON, as a test of the handler needs.
///
/// ```
/// use serde_json::json;
/// use steadfast::mcp::Elicitation;
///
/// let schema = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
/// let form: Elicitation =
///     serde_json::from_value(json!({ "message": "Who?", "requestedSchema": schema }))?;
/// assert_eq!(form.requested_schema["properties"]["name"]["type"], "string");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Elicitation {
    /// Why it asks.
    pub message: String,
    /// The JSON Schema of the form: an object with flat `properties`.
    pub requested_schema: Value,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// A page that the server wants the user to visit, for input that the client must not see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UrlElicitation {
    /// Why it asks.
    pub message: String,
    /// The page. Show it in full, and open it only with the user's consent.
    pub url: String,
    /// In the legacy era, what [`ElicitationComplete`](super::Notification::ElicitationComplete)
    /// will name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elicitation_id: Option<String>,
    /// All other members.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// What the user made of a question.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Elicited {
    /// They agreed, and filled in these fields of a form. A field that is left out or null gets
    /// the schema's default, if it has one.
    Accept(Map<String, Value>),
    /// They said no.
    Decline,
    /// They dismissed it without choosing.
    Cancel,
}

impl Elicited {
    fn into_result(self, form: Option<&Value>) -> Value {
        match (self, form) {
            (Self::Accept(mut fields), Some(schema)) => {
                fields.retain(|_, value| !value.is_null());
                for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                    if !field["default"].is_null() {
                        fields.entry(name).or_insert_with(|| field["default"].clone());
                    }
                }
                json!({ "action": "accept", "content": fields })
            }
            (Self::Accept(_), None) => json!({ "action": "accept" }),
            (Self::Decline, _) => json!({ "action": "decline" }),
            (Self::Cancel, _) => json!({ "action": "cancel" }),
        }
    }
}

impl Builder {
    /// Lets the server ask the user to fill in forms. [`Context`] says how handlers run.
    ///
    /// ```
    /// use steadfast::mcp::{Client, Elicited};
    /// use steadfast::Process;
    ///
    /// let client = Client::builder(Process::new("mcp-server-everything"))
    ///     .on_elicitation(|form, _context| {
    ///         println!("{}", form.message);
    ///         Ok(Elicited::Accept([("name".into(), "Ada".into())].into_iter().collect()))
    ///     })
    ///     .build();
    /// ```
    pub fn on_elicitation(
        mut self,
        answer: impl Fn(&Elicitation, &Context) -> Result<Elicited, RpcError> + Send + Sync + 'static,
    ) -> Self {
        self.protocol.handlers.form = handler(move |form: &Elicitation, context| {
            Ok(answer(form, context)?.into_result(Some(&form.requested_schema)))
        });
        self
    }

    /// Lets the server ask the user to visit a page. To accept is to consent, and takes no fields.
    pub fn on_url_elicitation(
        mut self,
        answer: impl Fn(&UrlElicitation, &Context) -> Result<Elicited, RpcError> + Send + Sync + 'static,
    ) -> Self {
        self.protocol.handlers.url =
            handler(move |page, context| Ok(answer(page, context)?.into_result(None)));
        self
    }
}
