//! Reads a server's answers item by item, so that a malformed one hides no other.

use gen_lsp_types as lsp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::ToolCall;
use super::locate::Location;
use super::requests::Role;
use crate::lsp::undecodable;
use crate::protocol::Fault;

/// How much of a malformed item a note quotes.
const MAX_QUOTED: usize = 300;

/// LSP's `Location` or `LocationLink`.
#[derive(Deserialize)]
struct Place {
    #[serde(alias = "targetUri")]
    uri: String,
    #[serde(alias = "targetSelectionRange")]
    range: lsp::Range,
}

impl ToolCall<'_, '_> {
    /// The items of a list, of a lone object or of `null`.
    pub(crate) fn items<T: DeserializeOwned>(
        &mut self,
        method: &str,
        answer: Value,
    ) -> Result<Vec<T>, Fault> {
        let all = match answer {
            Value::Object(_) => vec![answer],
            _ => serde_json::from_value::<Option<Vec<Value>>>(answer)
                .map_err(|error| undecodable(method, error))?
                .unwrap_or_default(),
        };
        let decode = |item: &Value| {
            let note = |error| {
                let quote: String = item.to_string().chars().take(MAX_QUOTED).collect();
                self.gaps.push(format!("an item of {method} cannot be decoded ({error}): {quote}"))
            };
            T::deserialize(item).map_err(note).ok()
        };
        Ok(all.iter().filter_map(decode).collect())
    }

    /// The places in an answer, sorted and without repeats.
    pub(crate) fn places(&mut self, method: &str, answer: Value) -> Result<Vec<Location>, Fault> {
        let places: Vec<Place> = self.items(method, answer)?;
        let mut found: Vec<_> =
            places.iter().filter_map(|it| self.locate(&it.uri, it.range)).collect();
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Asks for places that may lie in closed files.
    pub(crate) fn request_places(
        &mut self,
        role: Role,
        method: &'static str,
        params: &Value,
    ) -> Result<Vec<Location>, Fault> {
        let ask = |call: &mut Self| {
            let answer = call.request_stable(role, method, params)?;
            call.places(method, answer)
        };
        let found = ask(self)?;
        if self.open_marked(&found)? { ask(self) } else { Ok(found) }
    }

    /// Opens the closed files in which one of these places follows a byte order mark. Returns
    /// whether there were any, and so whether to ask again.
    ///
    /// Servers differ on whether a mark that they read from disk counts as a character. The text
    /// of an open document has none.
    pub(crate) fn open_marked<'a>(
        &mut self,
        places: impl IntoIterator<Item = &'a Location>,
    ) -> Result<bool, Fault> {
        let first_lines = places.into_iter().filter(|it| it.line == 1);
        let mut files: Vec<_> = first_lines.map(|it| it.file_path.clone()).collect();
        files.dedup();
        files.retain(|file| {
            self.lsp.documents.get(file).is_none() && self.text(file).is_some_and(|text| text.bom)
        });
        files.truncate(super::sync::MAX_OPENED);
        self.show(&files).map(|()| !files.is_empty())
    }
}
