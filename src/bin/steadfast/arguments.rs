//! Turns words of the form `JSON`, `KEY=TEXT` and `KEY:=JSON`, and files, into one object.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};

use clap::Args;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, Object};
use crate::status::Failure;

const STDIN: &str = "-";

#[derive(Args, Default)]
pub struct Files {
    /// A string argument that is exactly this file's text, or stdin's for -; repeatable
    #[arg(long, value_name = "KEY=PATH")]
    arg_file: Vec<String>,

    /// A JSON object of arguments from this file, or from stdin for -; repeatable
    #[arg(long, value_name = "PATH")]
    args_file: Vec<String>,
}

impl Files {
    /// How many of them are stdin.
    pub fn stdin_uses(&self) -> usize {
        let paths = self.arg_file.iter().filter_map(|it| Some(it.split_once('=')?.1));
        paths.chain(self.args_file.iter().map(String::as_str)).filter(|path| *path == STDIN).count()
    }

    fn add_to(&self, members: &mut Members, limit: usize) -> Result<(), String> {
        if self.stdin_uses() > 1 {
            return Err("only one argument can come from stdin".into());
        }
        for path in &self.args_file {
            let added = read(path, limit)
                .and_then(|json| members.add_object(json.trim_start_matches('\u{feff}')));
            added.map_err(|why| format!("--args-file {path} {why}"))?;
        }
        for word in &self.arg_file {
            let (key, path) = word.split_once('=').ok_or("--arg-file takes KEY=PATH")?;
            let added = read(path, limit)
                .and_then(|text| members.add_named(key, &Value::from(text).to_string()));
            added.map_err(|why| format!("--arg-file {word} {why}"))?;
        }
        Ok(())
    }
}

fn read(path: &str, limit: usize) -> Result<String, String> {
    let source: io::Result<Box<dyn Read>> = if path == STDIN {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(path).map(|it| Box::new(it) as _)
    };
    let mut bytes = Vec::new();
    let read =
        source.and_then(|it| it.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot be read: {error}"))? > limit {
        return Err(format!("is over the --max-message-size of {limit} bytes"));
    }
    String::from_utf8(bytes).map_err(|error| format!("is not UTF-8, which JSON needs: {error}"))
}

/// A tool's arguments, in all forms. No file may have more than `limit` bytes.
pub fn values(words: &[String], files: &Files, limit: usize) -> Result<Box<RawValue>, Failure> {
    object(words, files, limit, Members::add_word)
}

/// A prompt's arguments, which MCP allows to be text only.
pub fn texts(words: &[String], files: &Files, limit: usize) -> Result<Box<RawValue>, Failure> {
    object(words, files, limit, |members, word| match word.split_once('=') {
        Some((key, _)) if !key.ends_with(':') && as_json(word).is_none() => members.add_word(word),
        _ => Err("is not KEY=TEXT".into()),
    })
}

/// Errors give a word's position and never the word, which may be a secret.
fn object(
    words: &[String],
    files: &Files,
    limit: usize,
    add: impl Fn(&mut Members, &str) -> Result<(), String>,
) -> Result<Box<RawValue>, Failure> {
    let mut members = Members::default();
    for (position, word) in (1..).zip(words) {
        add(&mut members, word)
            .map_err(|why| Failure::usage(format!("argument {position} {why}")))?;
    }
    files.add_to(&mut members, limit).map_err(Failure::usage)?;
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
            return self.add_object(json);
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
        self.add_named(key, &value)
    }

    fn add_object(&mut self, json: &str) -> Result<(), String> {
        let value = raw(json).map_err(|error| format!("is not valid JSON: {error}"))?;
        let Object(members) = Object::of(value).ok_or("is JSON, but not an object")?;
        members.into_iter().try_for_each(|(key, value)| {
            self.add(json::text(key).unwrap_or_default(), key.get(), value.get())
        })
    }

    fn add_named(&mut self, key: &str, value: &str) -> Result<(), String> {
        if key.is_empty() || key.trim() != key {
            return Err("has an empty key, or one with space around it".into());
        }
        self.add(key.to_owned(), &Value::from(key).to_string(), value)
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
