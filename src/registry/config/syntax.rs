//! JSON with comments, and TOML, into one kind of tree.

use std::ffi::OsStr;
use std::path::Path;

use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use toml::de::{DeTable, DeValue};

use super::ConfigError;
use super::tree::Node;

const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn parse(path: &Path, text: &str) -> Result<Node, ConfigError> {
    let is_json = match path.extension().and_then(OsStr::to_str) {
        Some("json" | "jsonc") => true,
        Some("toml") => false,
        _ => text.trim_start().starts_with(['{', '/']),
    };
    // Only the parsers' bare messages are used: their full errors quote the line.
    let parsed = if is_json {
        parse_to_ast(text, &CollectOptions::default(), &JSONC)
            .map(|parsed| parsed.value.map_or(Node::Object(Vec::new()), from_json))
            .map_err(|error| (error.range().start, format!("invalid JSON: {}", error.kind())))
    } else {
        DeTable::parse(text).map(|table| from_toml(DeValue::Table(table.into_inner()))).map_err(
            |error| {
                let offset = error.span().map_or(0, |span| span.start);
                (offset, format!("invalid TOML: {}", error.message()))
            },
        )
    };
    parsed.map_err(|(offset, what)| {
        let hint = left_by_pasting(text, offset).map(|it| format!(" (the line has {it})"));
        ConfigError::syntax(path, text, offset, what + &hint.unwrap_or_default())
    })
}

/// What a web page or a chat may have put in the line at `offset`. The parsers do not name it.
fn left_by_pasting(text: &str, offset: usize) -> Option<&'static str> {
    let line = text.lines().nth(text.get(..offset)?.matches('\n').count())?;
    let signs = [
        ("```", "a Markdown code fence"),
        ("\u{a0}", "a no-break space"),
        ("\u{201c}", "curly quotes"),
        ("\u{201d}", "curly quotes"),
    ];
    signs.into_iter().find(|(sign, _)| line.contains(sign)).map(|(_, name)| name)
}

fn from_json(value: ast::Value<'_>) -> Node {
    match value {
        ast::Value::NullKeyword(_) => Node::Null,
        ast::Value::BooleanLit(flag) => Node::Flag(flag.value),
        ast::Value::NumberLit(number) => Node::Number(number.value.into()),
        ast::Value::StringLit(text) => Node::Text(text.value.into()),
        ast::Value::Array(array) => Node::List(array.elements.into_iter().map(from_json).collect()),
        ast::Value::Object(object) => {
            let members = object.properties.into_iter();
            Node::Object(members.map(|it| (it.name.into_string(), from_json(it.value))).collect())
        }
    }
}

fn from_toml(value: DeValue<'_>) -> Node {
    match value {
        DeValue::Boolean(flag) => Node::Flag(flag),
        DeValue::Integer(number) => Node::Number(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Node::Number(number.as_str().into()),
        DeValue::String(text) => Node::Text(text.into()),
        DeValue::Datetime(time) => Node::Text(time.to_string()),
        DeValue::Array(array) => {
            Node::List(array.into_iter().map(|item| from_toml(item.into_inner())).collect())
        }
        DeValue::Table(table) => {
            let mut members: Vec<_> = table.into_iter().collect();
            members.sort_by_key(|(key, _)| key.span().start);
            let members = members.into_iter().map(|(key, value)| (key.into_inner(), value));
            Node::Object(
                members.map(|(key, it)| (key.into(), from_toml(it.into_inner()))).collect(),
            )
        }
    }
}
