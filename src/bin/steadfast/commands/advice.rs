//! What a server's list of tools says about a mistake.

use serde_json::value::RawValue;
use steadfast::mcp::Tool;

use crate::json::{self, Object};
use crate::schema::{Schema, argument};

const MAX_SUGGESTED: usize = 3;
/// Of Jaro's similarity, from 0 to 1.
const MIN_SIMILARITY: f64 = 0.75;
/// No tool has so long a name, and comparing takes quadratic time.
const MAX_NAME: usize = 256;

/// `prefix` is what the user writes in front of each name. `name` is not repeated, since a header
/// that lacks its quotes leaves a secret there.
pub fn no_such_tool(prefix: &str, name: &str, tools: &[Tool]) -> String {
    let plain = |name: &str| {
        String::from_iter(name.to_lowercase().replace('-', "_").chars().take(MAX_NAME))
    };
    let similarity = |tool: &Tool| {
        let (given, known) = (plain(name), plain(&tool.name));
        let floor = if given.len() > 2 && known.contains(&given) { MIN_SIMILARITY } else { 0.0 };
        strsim::jaro(&given, &known).max(floor)
    };
    let mut near = Vec::from_iter(
        tools.iter().map(|it| (similarity(it), it)).filter(|it| it.0 >= MIN_SIMILARITY),
    );
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let near = Vec::from_iter(
        near.iter().take(MAX_SUGGESTED).map(|(_, tool)| format!("{prefix}{}", tool.name)),
    );
    match near.is_empty() {
        true => "the server lists no such tool; `steadfast tools` shows those that it has".into(),
        false => {
            format!("the server lists no such tool; did you mean {}?", near.join(" or "))
        }
    }
}

/// A line for each argument that is text where the tool wants something else.
pub fn on_types(tool: &Tool, arguments: &RawValue) -> Vec<String> {
    let given = Object::of(arguments).unwrap_or_default();
    let mistaken = Schema::of(&tool.input_schema).parameters().into_iter().filter_map(|it| {
        let text = json::text(given.get(it.name)?).filter(|_| !it.schema.takes_text())?;
        // Other text is not repeated, since it may be a secret.
        let is_plain = |value: &serde_json::Value| {
            value.is_boolean() || (value.is_number() && text.len() <= 5)
        };
        let value = serde_json::from_str(&text)
            .ok()
            .filter(is_plain)
            .unwrap_or_else(|| it.schema.example());
        Some(format!(
            "{} takes {}, and `=` gives text; use `:=`, as in {}",
            it.name,
            it.schema.in_words(),
            argument(it.name, &value)
        ))
    });
    mistaken.collect()
}
