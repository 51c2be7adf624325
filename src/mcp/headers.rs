//! The parts of a request that the modern era repeats in HTTP headers.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{ErrorKind, Fault};
use crate::wire::Request;
use crate::wire::json::{member, text_param, value};

pub(super) type Header = (String, String);

pub(super) const VERSION: &str = "MCP-Protocol-Version";
const METHOD: &str = "Mcp-Method";
const NAME: &str = "Mcp-Name";
const PARAM: &str = "Mcp-Param-";
const ANNOTATION: &str = "x-mcp-header";
const MAX_SAFE_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;

/// Keywords that hold a schema or an array of them. Others, such as `default`, hold data.
const SUBSCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold schemas by name.
const NAMED_SUBSCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// An argument that a tool wants in a header.
pub(super) struct Mirrored<'a> {
    header: &'a str,
    path: Vec<&'a str>,
}

pub(super) fn is_ours(name: &str) -> bool {
    [VERSION, METHOD, NAME].iter().any(|ours| ours.eq_ignore_ascii_case(name))
        || name.get(..PARAM.len()).is_some_and(|start| start.eq_ignore_ascii_case(PARAM))
}

pub(super) fn standard(request: &Request) -> impl Iterator<Item = Header> + use<> {
    let name = match request.method() {
        "tools/call" | "prompts/get" => text_param(request, "name"),
        "resources/read" => text_param(request, "uri"),
        method if method.starts_with("tasks/") => text_param(request, "taskId"),
        _ => None,
    };
    let method = (METHOD.to_owned(), encode(request.method()));
    std::iter::once(method).chain(name.map(|name| (NAME.to_owned(), encode(&name))))
}

/// The headers for a call with these arguments, to a tool with this input schema.
pub(super) fn params(schema: &Value, arguments: &RawValue) -> Result<Vec<Header>, Fault> {
    let mut headers = Vec::new();
    for Mirrored { header, path } in mirrored(schema).unwrap_or_default() {
        let text = match member(arguments, &path).map(value) {
            Some(Value::String(text)) => encode(&text),
            Some(Value::Bool(flag)) => flag.to_string(),
            Some(Value::Number(number)) => match number.as_f64() {
                Some(number) if number.abs() <= MAX_SAFE_INTEGER => number.to_string(),
                _ => {
                    let name = path.join(".");
                    let message = format!("`{name}` goes in a header, where its limit is 2^53 - 1");
                    return Err(Fault::new(ErrorKind::InvalidRequest, message));
                }
            },
            _ => continue,
        };
        headers.push((format!("{PARAM}{header}"), text));
    }
    Ok(headers)
}

/// The annotations in an input schema, or the rule that one of them breaks.
pub(super) fn mirrored(root: &Value) -> Result<Vec<Mirrored<'_>>, String> {
    let (mut found, mut names) = (Vec::new(), HashSet::new());
    // A schema has a path only while nothing but `properties` leads to it.
    let mut pending = vec![(root, Some(Vec::new()))];
    while let Some((schema, path)) = pending.pop() {
        if let Some(annotation) = schema.get(ANNOTATION) {
            let flaw = |flaw| format!("its {ANNOTATION} {annotation} {flaw}");
            let header = annotation.as_str().filter(|name| is_token(name));
            let header = header.ok_or_else(|| flaw("is not a header's name"))?;
            let path = path.clone().filter(|path| !path.is_empty());
            let path = path.ok_or_else(|| flaw("is not reached through `properties` alone"))?;
            if !is_primitive(&schema["type"]) {
                return Err(flaw("is not on a string, an integer or a boolean"));
            } else if !names.insert(header.to_ascii_lowercase()) {
                return Err(flaw("is used twice"));
            }
            found.push(Mirrored { header, path });
        }
        for (keyword, held) in schema.as_object().into_iter().flatten() {
            if NAMED_SUBSCHEMAS.contains(&keyword.as_str()) {
                let path = path.as_deref().filter(|_| keyword == "properties");
                pending.extend(held.as_object().into_iter().flatten().map(|(name, schema)| {
                    (schema, path.map(|path| [path, &[name.as_str()]].concat()))
                }));
            } else if SUBSCHEMAS.contains(&keyword.as_str()) {
                pending.extend(one_or_many(held).iter().map(|schema| (schema, None)));
            }
        }
    }
    Ok(found)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// It may also be null, which leaves the header out.
fn is_primitive(types: &Value) -> bool {
    let mut types = one_or_many(types).iter().filter(|name| *name != "null").peekable();
    types.peek().is_some()
        && types.all(|name| matches!(name.as_str(), Some("string" | "integer" | "boolean")))
}

fn is_token(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(allowed)
}

fn encode(text: &str) -> String {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    if plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}
