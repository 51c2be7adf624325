//! The keys of a server at a URL.

use std::collections::BTreeMap;

use super::entry::Entry;
use super::error::Flaw;
use super::spec::Target;
use super::summary::Summary;
use super::tree::Field;
use crate::Http;

impl Entry<'_> {
    pub(super) fn remote(&self, field: &Field<'_>, summary: &mut Summary) -> Result<Target, Flaw> {
        let url = self.expand(field)?;
        let scheme = url.value.trim().split_once("://").map(|it| it.0.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err(field.flaw("must begin with http:// or https://"));
        }
        Http::new(&url.value).check().map_err(|fault| field.flaw(fault.to_string()))?;
        summary.show_url(&url);

        // By lower-case name, so that a later key replaces a header rather than repeats it.
        let mut headers = BTreeMap::new();
        let mut set = |name: &str, field: &Field<'_>, value: &str| {
            if name.is_empty() || !name.bytes().all(is_token) {
                return Err(field.flaw("is not a header's name"));
            } else if value.trim().contains(|it: char| it.is_control() && it != '\t') {
                return Err(field.flaw("holds a line break or a control character"));
            }
            let alone = Http::new(&url.value).header(name, value);
            alone.check().map_err(|fault| field.flaw(fault.to_string()))?;
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
            Ok(())
        };
        for key in ["headers", "http_headers"] {
            for (name, field) in self.keys.members_of(key)? {
                set(name, &field, &self.expand(&field)?.value)?;
            }
        }
        for (name, field) in self.keys.members_of("env_http_headers")? {
            set(name, &field, self.value_named_by(&field)?)?;
        }
        if let Some(field) = self.keys.get("bearer_token_env_var")? {
            set("Authorization", &field, &format!("Bearer {}", self.value_named_by(&field)?))?;
        }
        summary.show_headers(headers.keys());
        Ok(Target::Remote { url: url.value, headers })
    }
}

/// Whether HTTP allows it in a header's name.
fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
}
