//! Tells servers of one name apart, by what differs between them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use super::ServerStatus;
use crate::error::secrets::{MASK, is_harmless};

const MAX_SHOWN: usize = 8;

/// What a server was started with: by its label, each value and whether it may be shown.
#[derive(Default)]
pub(super) struct Facts(BTreeMap<String, (String, bool)>);

impl Facts {
    pub(super) fn shown(&mut self, label: impl Into<String>, value: impl Display) {
        self.0.insert(label.into(), (value.to_string(), true));
    }

    pub(super) fn hidden(&mut self, label: impl Into<String>, value: impl Serialize) {
        self.0.insert(label.into(), (json!(value).to_string(), false));
    }

    /// Any text may be a secret, so only a flag, a path, a port or an origin is shown.
    pub(super) fn setting(&mut self, label: String, name: &str, value: &str) {
        let is_flag = name.is_empty() && value.starts_with("--") && !value.contains('=');
        self.0.insert(label, (value.to_owned(), is_flag || is_harmless(name, value)));
    }

    pub(super) fn variables<'a>(
        &mut self,
        whose: &str,
        all: impl Iterator<Item = (&'a OsString, &'a OsString)>,
    ) {
        for (name, value) in
            all.map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()))
        {
            self.setting(format!("{whose}variable {name}"), &name, &value);
        }
    }
}

/// Hidden values are numbered, so that it shows which servers have the same one.
pub(super) fn tell_apart(all: Vec<(ServerStatus, Facts)>) -> Vec<ServerStatus> {
    let described = all.iter().map(|(status, own)| {
        let twins = Vec::from_iter(
            all.iter()
                .filter(|it| it.0.name == status.name && it.0.session.is_none())
                .map(|it| &it.1.0),
        );
        let mut labels = Vec::from_iter(twins.iter().flat_map(|facts| facts.keys()));
        labels.sort();
        labels.dedup();
        labels.retain(|label| twins.iter().any(|facts| facts.get(*label) != own.0.get(*label)));
        let mut details =
            Vec::from_iter(labels.iter().take(MAX_SHOWN).map(|label| match own.0.get(*label) {
                None => format!("no {label}"),
                Some((value, true)) => format!("{label} {value:.200}"),
                value => {
                    let first = twins.iter().position(|facts| facts.get(*label) == value);
                    format!("{label} {MASK}{}", first.unwrap_or_default() + 1)
                }
            }));
        if labels.len() > MAX_SHOWN {
            details.push(format!("{} more", labels.len() - MAX_SHOWN));
        }
        ServerStatus {
            differences: if status.session.is_none() { details } else { Vec::new() },
            ..status.clone()
        }
    });
    described.collect()
}
