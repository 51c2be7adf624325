//! Lists, as a JSON array or as one line an item.

use serde::Serialize;

use super::escape;
use crate::json;
use crate::status::{Failure, Outcome, Status};

/// One long name must not push every description off the screen.
const MAX_NAME_WIDTH: usize = 40;

pub fn json(items: &[impl Serialize]) -> Outcome {
    let array = serde_json::to_string(items)
        .map_err(|error| Failure::new(Status::Failed, format!("cannot print the list: {error}")))?;
    super::result(&json::line(&array))?;
    Ok(Status::Success)
}

/// Prints each name with the first line of its description.
pub fn plain<'a>(
    what: &str,
    items: impl Iterator<Item = (impl AsRef<str>, Option<&'a str>)>,
) -> Outcome {
    let rows: Vec<_> = items
        .map(|(name, description)| {
            let summary = description.and_then(|text| text.trim().lines().next());
            (escape::inline(name.as_ref()), escape::inline(summary.unwrap_or_default()))
        })
        .collect();
    if rows.is_empty() {
        super::message(&format!("the server has no {what}"));
    }
    let widths = rows.iter().map(|(name, _)| name.chars().count());
    let width = widths.filter(|width| *width <= MAX_NAME_WIDTH).max().unwrap_or(0);
    let lines = rows.iter().map(|(name, summary)| format!("{name:width$}  {summary}"));
    super::result(&lines.map(|line| format!("{}\n", line.trim_end())).collect::<String>())?;
    Ok(Status::Success)
}
