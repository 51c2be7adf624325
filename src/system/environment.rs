//! A set of variables. It may hold secrets, so it is not `Debug`.

use std::collections::{BTreeMap, btree_map};
use std::ffi::{OsStr, OsString};

/// The variable that holds the user's home.
pub(crate) const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
/// What stands between the entries of `PATH`.
pub(crate) const PATH_SEPARATOR: &str = if cfg!(windows) { ";" } else { ":" };

/// Names are compared as the system compares them: on Windows, `Path` is `PATH`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// The one spelling under which a variable is kept.
    pub(crate) fn key(name: impl AsRef<OsStr>) -> OsString {
        if cfg!(windows) { name.as_ref().to_ascii_uppercase() } else { name.as_ref().to_owned() }
    }

    pub(crate) fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsString> {
        self.0.get(&Self::key(name))
    }

    pub(crate) fn insert(&mut self, name: OsString, value: OsString) {
        self.0.insert(Self::key(name), value);
    }

    pub(crate) fn remove(&mut self, name: impl AsRef<OsStr>) -> Option<OsString> {
        self.0.remove(&Self::key(name))
    }

    pub(crate) fn iter(&self) -> btree_map::Iter<'_, OsString, OsString> {
        self.0.iter()
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (Self::key(name), value)).collect())
    }
}
