//! Decodes what a server sent, leaving out the optional members that have the wrong shape.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Fault;
use crate::protocol::Peer;
use crate::wire::json::{decode, value};

/// The members that hold further members which the typed results have.
const NESTED: [&str; 4] = ["annotations", "arguments", "completion", "contents"];

/// Also returns a report on each member that was left out.
pub(super) fn decode_rest<T: DeserializeOwned>(
    json: impl Fn() -> Value,
) -> serde_json::Result<(T, Vec<String>)> {
    serde_json::from_value(json()).map(|whole| (whole, Vec::new())).or_else(|error| {
        let (mut json, mut left_out) = (json(), Vec::new());
        remove_odd_members(&mut json, "", &mut left_out);
        // If a required member was removed, the first error names its flaw.
        Ok((serde_json::from_value(json).map_err(|_| error)?, left_out))
    })
}

/// Decodes a result of `method`, with an event for what was left out.
pub(super) fn reporting<T: DeserializeOwned>(
    peer: &Peer,
    method: &str,
    result: &RawValue,
) -> Result<T, Fault> {
    let Ok((rest, left_out)) = decode_rest(|| value(result)) else { return decode(result) };
    if !left_out.is_empty() {
        peer.skipped(format!("a part of {method}: {}", left_out.join("; ")));
    }
    Ok(rest)
}

fn remove_odd_members(json: &mut Value, path: &str, left_out: &mut Vec<String>) {
    match json {
        Value::Array(items) => {
            items.iter_mut().for_each(|it| remove_odd_members(it, path, left_out))
        }
        Value::Object(members) => members.retain(|name, member| {
            let (shape, fits) = expected(name, member);
            if fits && NESTED.contains(&name.as_str()) {
                remove_odd_members(member, &format!("{path}{name}."), left_out);
            }
            let report =
                (!fits && !member.is_null()).then(|| format!("`{path}{name}` is not {shape}"));
            left_out.extend(report.filter(|it| !left_out.contains(it)));
            fits
        }),
        _ => {}
    }
}

/// The shape that a member of this name has throughout MCP, and whether this one has it.
fn expected(name: &str, member: &Value) -> (&'static str, bool) {
    let is_named = |item: &Value| item["name"].is_string();
    match name {
        "description" | "logger" | "message" | "mimeType" | "name" | "title" | "uri" => {
            ("a string", member.is_string())
        }
        "destructiveHint" | "hasMore" | "idempotentHint" | "openWorldHint" | "readOnlyHint"
        | "required" => ("a boolean", member.is_boolean()),
        "total" => ("a number", member.is_number()),
        "annotations" => ("an object", member.is_object()),
        "arguments" => {
            ("a list of arguments", member.as_array().is_some_and(|all| all.iter().all(is_named)))
        }
        _ => ("", true),
    }
}
