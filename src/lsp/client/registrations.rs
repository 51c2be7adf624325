//! The sources of diagnostics that a server lets us pull from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

const MAX_SOURCES: usize = 64;

/// The options of each registration, by its id.
#[derive(Default)]
pub(crate) struct Pulls(BTreeMap<String, Value>);

impl Pulls {
    pub(crate) fn register(&mut self, id: &Value, options: &Value) {
        if self.0.len() < MAX_SOURCES {
            self.0.insert(id.to_string(), options.clone());
        }
    }

    pub(crate) fn unregister(&mut self, id: &Value) {
        self.0.remove(&id.to_string());
    }

    /// The `identifier` for each request that a file of this language needs.
    pub(crate) fn sources(&self, language: &str) -> BTreeSet<Option<String>> {
        let allows = |wanted: &Value, own| wanted.is_null() || wanted == "*" || wanted == own;
        let fits = |it: &Value| allows(&it["language"], language) && allows(&it["scheme"], "file");
        let selects = |options: &&Value| {
            options["documentSelector"].as_array().is_none_or(|filters| filters.iter().any(fits))
        };
        let identifier = |options: &Value| options["identifier"].as_str().map(str::to_owned);
        self.0.values().filter(selects).map(identifier).collect()
    }
}
