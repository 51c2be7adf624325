//! Reads and edits JSON that is kept as text, including the JSON that a [`Value`] cannot hold.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::{Members, Request, scan};
use crate::error::{ErrorKind, Fault};

/// The server's own text for a value. It takes no part in comparing that value.
#[derive(Clone, Default)]
pub(crate) struct Verbatim(pub(crate) Option<Arc<RawValue>>);

impl PartialEq for Verbatim {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Verbatim {}

impl fmt::Debug for Verbatim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Half a surrogate pair, which JavaScript leaves when it cuts a string, becomes replacement
/// characters. A number beyond the range of `f64` becomes null, as does JSON past the depth limit.
pub(crate) fn value(raw: &RawValue) -> Value {
    let json = raw.get();
    let piecewise = |_| match json.as_bytes().first() {
        _ if scan::is_too_deep(json.as_bytes()) => Ok(Value::Null),
        Some(b'"') => serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy),
        Some(b'[') => serde_json::from_str(json)
            .map(|items: Vec<&RawValue>| items.into_iter().map(value).collect()),
        _ => serde_json::from_str(json).map(|members: Members<'_>| {
            object(members.into_iter().map(|(name, member)| (name, value(member)))).into()
        }),
    };
    serde_json::from_str(json).or_else(piecewise).unwrap_or_default()
}

/// `collect` would bring a sort of its own into the program, for each type of iterator.
pub(crate) fn object(
    members: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
) -> Map<String, Value> {
    let mut object = Map::new();
    object.extend(members.into_iter().map(|(name, value)| (name.into(), value.into())));
    object
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(String::from_utf8_lossy(bytes).into())
    }
}

pub(crate) fn decode<T: DeserializeOwned>(result: &RawValue) -> Result<T, Fault> {
    serde_json::from_value(value(result)).map_err(undecodable)
}

/// Like [`decode`], for a type that keeps parts of the server's own text.
pub(crate) fn split<'a, T: Deserialize<'a>>(result: &'a RawValue) -> Result<T, Fault> {
    serde_json::from_str(result.get()).map_err(undecodable)
}

/// What a path of names leads to, through nested objects.
pub(crate) fn member<'a>(json: &'a RawValue, path: &[&str]) -> Option<&'a RawValue> {
    path.iter().try_fold(json, |object, name| present(&split(object).ok()?, name))
}

/// A member that is there and not null.
pub(crate) fn present<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    members.get(name).copied().filter(|member| member.get() != "null")
}

pub(crate) fn text_param(request: &Request, name: &str) -> Option<String> {
    serde_json::from_str(request.get(name)?.get()).ok()
}

fn undecodable(error: serde_json::Error) -> Fault {
    Fault::new(ErrorKind::InvalidReply, format!("cannot decode the server's result: {error}"))
        .with_source(error)
}

/// An object whose members can be changed, leaving the text of all others as it is.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Object(BTreeMap<String, Box<RawValue>>);

impl Object {
    pub(crate) fn parse(json: &RawValue) -> Option<Self> {
        serde_json::from_str(json.get()).ok()
    }

    /// Empty for anything but an object.
    pub(crate) fn of(json: Option<&RawValue>) -> Self {
        json.and_then(Self::parse).unwrap_or_default()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.get(name).map(Box::as_ref)
    }

    pub(crate) fn value(&self, name: &str) -> Value {
        self.get(name).map(value).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Serialize) {
        self.0.insert(name.to_owned(), raw(value));
    }

    pub(crate) fn set_if_absent(&mut self, name: &str, value: impl Serialize) {
        self.0.entry(name.to_owned()).or_insert_with(|| raw(value));
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// A `_meta` that ends up empty is left out.
    pub(crate) fn edit_meta(&mut self, edit: impl FnOnce(&mut Self)) {
        let mut meta = Self::of(self.get("_meta"));
        edit(&mut meta);
        if meta.is_empty() { self.remove("_meta") } else { self.set("_meta", meta) }
    }
}

/// For values that are JSON already, and so cannot fail to serialize.
pub(crate) fn raw(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).unwrap_or_default()
}
