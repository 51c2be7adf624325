//! Takes secrets out of the server's words that would end up in an error, an event or a log.
//!
//! Results, requests and notifications are the server's data, and stay as they are.

use serde_json::Value;

use super::Session;

/// Its data holds URLs for the user to open, which may well name the session or the tenant.
const URL_ELICITATION_REQUIRED: i64 = -32042;

/// A JSON-RPC error response without its secrets, or `None` if it is none or quotes none.
pub(super) fn error_response(session: &Session, json: &[u8]) -> Option<Vec<u8>> {
    let mut response: Value = serde_json::from_slice(json).ok()?;
    let error = response.get_mut("error")?;
    let is_for_the_user = error["code"] == URL_ELICITATION_REQUIRED;
    let words = if is_for_the_user { error.get_mut("message")? } else { error };
    redact_strings(session, words).then(|| response.to_string().into_bytes())
}

/// What is no message at all, without its secrets, or `None` if it quotes none.
pub(super) fn noise(session: &Session, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut json = serde_json::from_slice(bytes).unwrap_or_default();
    let given = String::from_utf8_lossy(bytes);
    let text = if redact_strings(session, &mut json) { &json.to_string() } else { &*given };
    Some(session.redact(text)).filter(|clean| *clean != given).map(String::into_bytes)
}

/// One by one, since a secret may be escaped, or be a word of JSON such as `true`. Returns whether
/// there was any.
fn redact_strings(session: &Session, json: &mut Value) -> bool {
    let (mut pending, mut changed) = (vec![json], false);
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.values_mut()),
            Value::String(text) => {
                let clean = session.redact(text);
                changed |= clean != *text;
                *text = clean;
            }
            _ => {}
        }
    }
    changed
}
