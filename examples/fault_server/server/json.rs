//! JSON as text, so that ids and arguments go back exactly as they came, at any depth.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::{Value, value::RawValue};

/// An object whose members are still text. A member that is absent or of another type is `None`.
#[derive(Default)]
pub struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().map(Self)
    }

    pub fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get())
    }

    /// The member as an object, which is empty if it is anything else.
    pub fn object(&self, name: &str) -> Self {
        self.raw(name).and_then(|raw| Self::parse(raw.as_bytes())).unwrap_or_default()
    }

    pub fn string(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.raw(name)?).ok()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.raw(name)?.parse().ok()
    }
}

pub fn result(id: &str, result: impl Display) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n")
}

pub fn error(id: &str, code: i32, message: &str) -> String {
    error_with(id, serde_json::json!({ "code": code, "message": message }))
}

pub fn error_with(id: &str, error: Value) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{error}}}\n")
}

pub fn notification(method: &str, params: Value) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"method\":\"{method}\",\"params\":{params}}}\n")
}
