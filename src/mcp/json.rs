//! Reads what a server wrote, including the JSON that a [`Value`] cannot hold.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::{ErrorKind, Fault};
use crate::wire::{Members, Request};

/// The server's own text for a value. It takes no part in comparing that value.
#[derive(Clone, Default)]
pub(super) struct Verbatim(pub(super) Option<Arc<RawValue>>);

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
/// characters. A number beyond the range of `f64` becomes null.
pub(crate) fn value(raw: &RawValue) -> Value {
    let json = raw.get();
    let piecewise = |_| match json.as_bytes().first() {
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
pub(super) fn object(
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

pub(super) fn decode<T: DeserializeOwned>(result: &RawValue) -> Result<T, Fault> {
    serde_json::from_value(value(result)).map_err(undecodable)
}

/// Like [`decode`], for a type that keeps parts of the server's own text.
pub(super) fn split<'a, T: Deserialize<'a>>(result: &'a RawValue) -> Result<T, Fault> {
    serde_json::from_str(result.get()).map_err(undecodable)
}

/// What a path of names leads to, through nested objects.
pub(super) fn member<'a>(json: &'a RawValue, path: &[&str]) -> Option<&'a RawValue> {
    path.iter().try_fold(json, |object, name| present(&split(object).ok()?, name))
}

/// A member that is there and not null.
pub(super) fn present<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    members.get(name).copied().filter(|member| member.get() != "null")
}

pub(super) fn text_param(request: &Request, name: &str) -> Option<String> {
    serde_json::from_str(request.get(name)?.get()).ok()
}

fn undecodable(error: serde_json::Error) -> Fault {
    Fault::new(ErrorKind::InvalidReply, format!("cannot decode the server's result: {error}"))
        .with_source(error)
}
