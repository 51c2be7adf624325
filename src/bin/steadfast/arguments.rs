//! Turns words of the form `JSON`, `KEY=TEXT` and `KEY:=JSON` into one object.

use std::collections::BTreeSet;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, Object};
use crate::status::Failure;

/// A tool's arguments, in all three forms.
pub fn values(words: &[String]) -> Result<Box<RawValue>, Failure> {
    object(words, Members::add_word)
}

/// A prompt's arguments, which MCP allows to be text only.
pub fn texts(words: &[String]) -> Result<Box<RawValue>, Failure> {
    object(words, |members, word| match word.split_once('=') {
        Some((key, _)) if !key.ends_with(':') && as_json(word).is_none() => members.add_word(word),
        _ => Err("is not KEY=TEXT".into()),
    })
}

/// Errors give a word's position and never the word, which may be a secret.
fn object(
    words: &[String],
    add: impl Fn(&mut Members, &str) -> Result<(), String>,
) -> Result<Box<RawValue>, Failure> {
    let mut members = Members::default();
    for (position, word) in (1..).zip(words) {
        add(&mut members, word)
            .map_err(|why| Failure::usage(format!("argument {position} {why}")))?;
    }
    RawValue::from_string(format!("{{{}}}", members.written.join(",")))
        .map_err(|error| Failure::usage(format!("the arguments are not valid JSON: {error}")))
}

#[derive(Default)]
struct Members {
    names: BTreeSet<String>,
    written: Vec<String>,
}

impl Members {
    fn add_word(&mut self, word: &str) -> Result<(), String> {
        if let Some(json) = as_json(word) {
            let value = raw(json).map_err(|error| format!("is not valid JSON: {error}"))?;
            let Object(members) = Object::of(value).ok_or("is JSON, but not an object")?;
            return members.into_iter().try_for_each(|(key, value)| {
                self.add(json::text(key).unwrap_or_default(), key.get(), value.get())
            });
        }
        let (key, text) =
            word.split_once('=').ok_or("is not KEY=TEXT, KEY:=JSON or a JSON object")?;
        let (key, value) = match key.strip_suffix(':') {
            Some(key) => {
                let invalid =
                    |error| format!("has no valid JSON after `:=` (`=` takes text): {error}");
                (key, raw(text).map_err(invalid)?.get().to_owned())
            }
            None => (key, Value::from(text).to_string()),
        };
        if key.is_empty() || key.trim() != key {
            return Err("has an empty key, or one with space around it".into());
        }
        self.add(key.to_owned(), &Value::from(key).to_string(), &value)
    }

    fn add(&mut self, name: String, key: &str, value: &str) -> Result<(), String> {
        if !self.names.insert(name) {
            return Err(format!("repeats the key {key}"));
        }
        self.written.push(format!("{key}:{value}"));
        Ok(())
    }
}

/// The word, if it is meant as JSON. `"$(cat FILE)"` brings a file's byte order mark along.
fn as_json(word: &str) -> Option<&str> {
    let json = word.trim_start_matches('\u{feff}');
    json.trim_start().starts_with(['{', '[', '"', '\'']).then_some(json)
}

fn raw(json: &str) -> serde_json::Result<&RawValue> {
    serde_json::from_str(json)
}
