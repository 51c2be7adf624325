//! Reads a call from a line. A line that may not mean what it says is refused.

use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::input::InputLine;
use crate::json::{self, Object};

const KEYS: [&str; 6] = ["id", "tool", "arguments", "timeout_ms", "_meta", "key"];

pub struct Call<'a> {
    pub tool: String,
    pub arguments: Option<&'a RawValue>,
    pub timeout: Option<Duration>,
    pub meta: Map<String, Value>,
    pub key: Option<&'a RawValue>,
}

/// The line's id, which is `null` if none can be read, and its call or what is wrong with it.
pub fn parse(line: &InputLine) -> (&RawValue, Result<Call<'_>, String>) {
    match object(line) {
        Ok(members) => (members.get("id").unwrap_or(RawValue::NULL), call(&members)),
        Err(why) => (line.oversize_id.as_deref().unwrap_or(RawValue::NULL), Err(why)),
    }
}

fn object(line: &InputLine) -> Result<Object<'_>, String> {
    serde_json::from_str(line.text.as_ref()?).map_err(|error| {
        if error.is_data() {
            return "not a JSON object".into();
        }
        // The parser saw this line alone, so its own line number would mislead.
        format!("not valid JSON: {error}").replace(" at line 1 column ", " at column ")
    })
}

fn call<'a>(members: &Object<'a>) -> Result<Call<'a>, String> {
    let mut seen = [false; KEYS.len()];
    for (key, _) in &members.0 {
        let name = json::text(key).unwrap_or_default();
        let Some(known) = KEYS.iter().position(|known| *known == name) else {
            return Err(format!("unknown key {key}; the keys are {}", KEYS.join(", ")));
        };
        if std::mem::replace(&mut seen[known], true) {
            return Err(format!("the key {key} is repeated"));
        }
    }
    let tool = members.get("tool").ok_or("`tool` is missing")?;
    let tool = serde_json::from_str(tool.get()).map_err(|_| "`tool` must be a string")?;
    let arguments = members.get("arguments");
    if arguments.is_some_and(|arguments| !arguments.get().starts_with('{')) {
        return Err("`arguments` must be a JSON object".into());
    }
    let timeout = members
        .get("timeout_ms")
        .map(|ms| milliseconds(ms).ok_or("`timeout_ms` must be a number above zero"))
        .transpose()?;
    let meta = serde_json::from_str(members.get("_meta").map_or("{}", RawValue::get));
    let meta = meta.map_err(|_| "`_meta` must be a JSON object")?;
    Ok(Call { tool, arguments, timeout, meta, key: members.get("key") })
}

/// What a journal knows a call by. A number counts as it is written.
pub fn key(key_or_id: &RawValue) -> Result<String, String> {
    let text = key_or_id.get();
    match text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        true => Ok(text.to_owned()),
        false => serde_json::from_str(text).map_err(|_| {
            "with --journal, a line needs a `key` or an `id` that is a string or a number".into()
        }),
    }
}

fn milliseconds(number: &RawValue) -> Option<Duration> {
    let ms = number.get().parse::<f64>().ok().filter(|ms| *ms > 0.0)?;
    Some(Duration::try_from_secs_f64(ms / 1000.0).unwrap_or(Duration::MAX))
}
