//! Lists, as a JSON array or as one line an item.

use serde_json::value::RawValue;

use super::escape;
use crate::json;
use crate::status::{Outcome, Status};

/// One long name must not push every description off the screen.
const MAX_NAME_WIDTH: usize = 60;

/// `raw` gives an item as the server wrote it. `row` gives its name and its description, of which
/// the first line is printed.
pub fn print<T>(
    what: &str,
    items: &[T],
    as_json: bool,
    raw: fn(&T) -> Option<&RawValue>,
    row: impl Fn(&T) -> (String, Option<&String>),
) -> Outcome {
    if as_json {
        let entries: Vec<_> = items.iter().filter_map(raw).map(RawValue::get).collect();
        super::result(&json::line(&format!("[{}]", entries.join(","))))?;
    } else if items.is_empty() {
        super::message(&format!("the server has no {what}"));
    } else {
        super::result(&table(items.iter().map(row)))?;
    }
    Ok(Status::Success)
}

fn table<'a>(rows: impl Iterator<Item = (String, Option<&'a String>)>) -> String {
    let rows: Vec<_> = rows
        .map(|(name, description)| {
            let summary = description.and_then(|text| text.trim().lines().next());
            (escape::inline(&name), escape::inline(summary.unwrap_or_default()))
        })
        .collect();
    let widths = rows.iter().map(|(name, _)| name.chars().count());
    let width = widths.filter(|width| *width <= MAX_NAME_WIDTH).max().unwrap_or(0);
    let lines = rows.iter().map(|(name, summary)| format!("{name:width$}  {summary}"));
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}
