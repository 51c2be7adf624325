//! The list that most tools return.

use serde::{Deserialize, Serialize};

use crate::lsp::workspace::{Location, ToolCall, first_few};

pub(super) const DEFAULT_LIMIT: usize = 200;
const MAX_UNRESOLVED: usize = 1000;

/// Results of one kind, in a stable order.
///
/// ```
/// use steadfast::lsp::{Pool, StatusRequest};
///
/// let servers = Pool::builder().command(["my-server"]).build().call(&StatusRequest::new())?;
/// assert_eq!((servers.total, servers.capped), (1, false));
/// assert_eq!(servers.items[0].id, "my-server");
/// # Ok::<(), steadfast::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The results, up to the tool's limit.
    pub items: Vec<T>,
    /// How many were found.
    pub total: usize,
    /// Whether `items` was cut short at the limit.
    pub capped: bool,
    /// What a reader must know before trusting the list, such as files that were not checked.
    pub notes: Vec<String>,
    /// Mentions of the symbol's name in code that the server could not account for, so that each
    /// may be a use that `items` lacks. A note gives their number, and this lists up to 1,000.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unresolved: Vec<Location>,
}

impl<T> Listing<T> {
    pub(super) fn new(mut items: Vec<T>, limit: usize, mut notes: Vec<String>) -> Self {
        let total = items.len();
        items.truncate(limit);
        if total > limit {
            notes.push(format!("capped: this lists {limit} of {total}"));
        }
        Self { items, total, capped: total > limit, notes, unresolved: Vec::new() }
    }

    pub(super) fn with_unresolved(mut self, mut unresolved: Vec<Location>) -> Self {
        if !unresolved.is_empty() {
            let places = some_places(&unresolved);
            self.notes.push(format!("this may be incomplete: the name is also in code that the server did not account for: {places}"));
        }
        unresolved.truncate(MAX_UNRESOLVED);
        Self { unresolved, ..self }
    }
}

impl ToolCall<'_, '_> {
    pub(super) fn list<T>(
        &self,
        items: Vec<T>,
        unresolved: Vec<Location>,
        limit: Option<usize>,
    ) -> Listing<T> {
        Listing::new(items, limit.unwrap_or(DEFAULT_LIMIT), self.notes())
            .with_unresolved(unresolved)
    }
}

pub(super) fn some_places(all: &[Location]) -> String {
    first_few(&Vec::from_iter(all.iter().map(Location::place))).join(", ")
}
