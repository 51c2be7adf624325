//! The list that most tools return.

use serde::{Deserialize, Serialize};

pub(super) const DEFAULT_LIMIT: usize = 200;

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
}

impl<T> Listing<T> {
    pub(super) fn new(mut items: Vec<T>, limit: usize, mut notes: Vec<String>) -> Self {
        let total = items.len();
        items.truncate(limit);
        if total > limit {
            notes.push(format!("capped: this lists {limit} of {total}"));
        }
        Self { items, total, capped: total > limit, notes }
    }
}
