//! Masks secrets in those of the server's words that would end up in an error, an event or a log.
//!
//! Results, requests and notifications are the server's data, and stay as they are.

use serde_json::Value;

/// Its data holds URLs for the user to open, which may well name the session or the tenant.
const URL_ELICITATION_REQUIRED: i64 = -32042;
/// Masking anything shorter would garble ordinary words.
const SHORTEST_SECRET: usize = 4;

/// The longest first, so that one which holds another is masked whole.
pub(crate) struct KnownSecrets(Vec<String>);

impl KnownSecrets {
    pub(crate) fn new(all: impl Iterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = all.filter(|secret| secret.len() >= SHORTEST_SECRET).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    /// A JSON-RPC error response without its secrets, or `None` if it is none or quotes none.
    pub(super) fn mask_error(&self, json: &[u8]) -> Option<Vec<u8>> {
        let mut response: Value = serde_json::from_slice(json).ok()?;
        let error = response.get_mut("error")?;
        let is_for_the_user = error["code"] == URL_ELICITATION_REQUIRED;
        let words = if is_for_the_user { error.get_mut("message")? } else { error };
        self.mask_strings(words).then(|| response.to_string().into_bytes())
    }

    /// What is no message at all, without its secrets, or `None` if it quotes none.
    pub(super) fn mask_noise(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut json = serde_json::from_slice(bytes).unwrap_or_default();
        let given = String::from_utf8_lossy(bytes);
        let text = if self.mask_strings(&mut json) { &json.to_string() } else { &*given };
        Some(self.mask(text)).filter(|clean| *clean != given).map(String::into_bytes)
    }

    /// Masks string by string, since in JSON text a secret may be escaped, or match a keyword such
    /// as `true`. Returns whether there was any.
    fn mask_strings(&self, json: &mut Value) -> bool {
        let (mut pending, mut changed) = (vec![json], false);
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => pending.extend(members.values_mut()),
                Value::String(text) => {
                    let clean = self.mask(text);
                    changed |= clean != *text;
                    *text = clean;
                }
                _ => {}
            }
        }
        changed
    }
}
