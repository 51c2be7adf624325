//! Changes a message's outer members, and leaves the text of all others as it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::mcp::lenient_value;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Object(BTreeMap<String, Box<RawValue>>);

impl Object {
    pub(super) fn parse(json: &RawValue) -> Option<Self> {
        serde_json::from_str(json.get()).ok()
    }

    /// Empty for anything but an object.
    pub(super) fn of(json: Option<&RawValue>) -> Self {
        json.and_then(Self::parse).unwrap_or_default()
    }

    pub(super) fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.get(name).map(Box::as_ref)
    }

    pub(super) fn value(&self, name: &str) -> Value {
        self.get(name).map(lenient_value).unwrap_or_default()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, member)| (name.as_str(), member.as_ref()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn set(&mut self, name: &str, value: impl Serialize) {
        self.0.insert(name.to_owned(), raw(value));
    }

    pub(super) fn set_if_absent(&mut self, name: &str, value: impl Serialize) {
        self.0.entry(name.to_owned()).or_insert_with(|| raw(value));
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// A `_meta` that ends up empty is left out.
    pub(super) fn edit_meta(&mut self, edit: impl FnOnce(&mut Self)) {
        let mut meta = Self::of(self.get("_meta"));
        edit(&mut meta);
        if meta.is_empty() { self.remove("_meta") } else { self.set("_meta", meta) }
    }
}

/// For values that are JSON already, and so cannot fail to serialize.
pub(crate) fn raw(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).unwrap_or_default()
}
