//! One tool in full: what it does, what it takes, and how to call it.

use std::fmt::Write;

use steadfast::mcp::Tool;

use super::escape;
use crate::schema::{Schema, argument, quoted};

pub fn describe(tool: &Tool) -> String {
    let mut text = escape::inline(&tool.name);
    let title = tool.title.as_ref().or(tool.annotations.as_ref().and_then(|it| it.title.as_ref()));
    title.iter().for_each(|title| _ = write!(text, ": {}", escape::inline(title)));
    text.push('\n');
    indent(&mut text, 1, tool.description.as_deref());

    let schema = Schema::of(&tool.input_schema);
    text.push_str(if schema.parameters().is_empty() {
        "\nIt has no parameters.\n"
    } else {
        "\nParameters:\n"
    });
    parameters(&mut text, 1, schema);

    let hints = tool.annotations.iter().flat_map(|it| {
        [
            it.read_only_hint.map(|is| if is { "read-only" } else { "not read-only" }),
            it.destructive_hint.map(|is| if is { "destructive" } else { "not destructive" }),
            it.idempotent_hint.map(|is| if is { "idempotent" } else { "not idempotent" }),
            it.open_world_hint.map(|is| if is { "open world" } else { "closed world" }),
        ]
    });
    let hints = Vec::from_iter(hints.flatten());
    if !hints.is_empty() {
        _ = write!(text, "\nHints: {}\n", hints.join(", "));
    }
    let required = schema.parameters().into_iter().filter(|it| it.is_required);
    let arguments = String::from_iter(
        required.map(|it| format!(" {}", argument(it.name, &it.schema.example()))),
    );
    let call = escape::inline(&format!("steadfast call {}{arguments}", quoted(&tool.name)));
    text + &format!("\nExample, to which you add the server:\n  {call}\n")
}

fn parameters(text: &mut String, level: usize, schema: Schema<'_>) {
    for it in schema.parameters() {
        let mut line = format!("{}: {}", it.name, it.schema.in_words());
        line.push_str(if it.is_required { ", required" } else { "" });
        if !it.schema.get("default").is_null() {
            _ = write!(line, ", default {}", it.schema.get("default"));
        }
        indent(text, level, Some(&escape::inline(&line)));
        indent(text, level + 2, it.schema.get("description").as_str());
        parameters(text, level + 1, it.schema);
        parameters(text, level + 1, it.schema.items());
    }
}

fn indent(text: &mut String, level: usize, words: Option<&str>) {
    for line in escape::lines(words.unwrap_or_default().trim()).lines() {
        _ = writeln!(text, "{}", format!("{}{line}", "  ".repeat(level)).trim_end());
    }
}
