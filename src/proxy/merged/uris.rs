//! Which server a resource's URI belongs to.
//!
//! The first server to use an origin, such as `notes://work`, keeps its URIs as they are. The host
//! sees another server's URIs of that origin as `steadfast:SERVER/URI`.

use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::wire::json::{Object, raw};

const SCHEME: &str = "steadfast:";
/// Beyond these, URIs get the longer form, which needs no memory.
const MAX_CLAIMS: usize = 1024;
const MAX_ORIGIN: usize = 256;

/// The starts of origins, each with its server's prefix. No two servers' overlap.
#[derive(Default)]
pub(super) struct Uris(Mutex<Vec<(String, String)>>);

/// Ends in a slash, unless it is cut short by a template's variable.
fn origin(uri: &str) -> String {
    let end = match uri.find("://") {
        Some(at) => uri[at + 3..].find(['/', '?', '#']).map(|length| at + 3 + length),
        None => uri.find(':'),
    };
    let origin = uri[..end.unwrap_or(uri.len())].to_ascii_lowercase();
    origin.split_once('{').map_or_else(|| format!("{origin}/"), |(fixed, _)| fixed.to_owned())
}

impl Uris {
    /// What the host is told for a server's URI or template.
    pub(super) fn public(&self, server: &str, uri: &str) -> String {
        let (origin, mut claims) = (origin(uri), self.0.lock());
        let is_own =
            |(start, owner): &(String, String)| owner == server && origin.starts_with(start);
        let is_rival = |(start, owner): &(String, String)| {
            owner != server && (origin.starts_with(start) || start.starts_with(&origin))
        };
        let has_room = claims.len() < MAX_CLAIMS && origin.len() <= MAX_ORIGIN;
        let is_kept = match claims.iter().any(is_own) {
            false if has_room && !claims.iter().any(is_rival) => {
                claims.push((origin, server.to_owned()));
                true
            }
            is_own => is_own,
        };
        if is_kept && !uri.starts_with(SCHEME) {
            uri.to_owned()
        } else {
            format!("{SCHEME}{server}/{uri}")
        }
    }

    /// The server's prefix, and its own URI.
    pub(super) fn resolve<'a>(&self, uri: &'a str) -> Option<(String, &'a str)> {
        if let Some(rest) = uri.strip_prefix(SCHEME) {
            return rest.split_once('/').map(|(server, uri)| (server.to_owned(), uri));
        }
        let (origin, claims) = (origin(uri), self.0.lock());
        claims
            .iter()
            .find(|(start, _)| origin.starts_with(start))
            .map(|(_, owner)| (owner.clone(), uri))
    }

    /// A result with the public URIs in its links and contents, or `None` if it has them already.
    pub(super) fn translate(&self, server: &str, json: &RawValue) -> Option<Box<RawValue>> {
        memchr::memmem::find(json.get().as_bytes(), b"\"uri\"")?;
        let mut is_changed = false;
        if let Ok(mut items) = serde_json::from_str::<Vec<Box<RawValue>>>(json.get()) {
            for item in &mut items {
                if let Some(translated) = self.translate(server, item) {
                    (*item, is_changed) = (translated, true);
                }
            }
            return is_changed.then(|| raw(items));
        }
        let mut object = Object::parse(json)?;
        for name in ["content", "contents", "messages", "resource"] {
            if let Some(translated) = object.get(name).and_then(|it| self.translate(server, it)) {
                object.set(name, translated);
                is_changed = true;
            }
        }
        if let Some(uri) = object.value("uri").as_str() {
            let public = self.public(server, uri);
            // A host may open a link to the web by itself.
            let is_web_link = object.value("type") == "resource_link"
                && (uri.starts_with("https://") || uri.starts_with("http://"));
            if public != uri && !is_web_link {
                object.set("uri", public);
                is_changed = true;
            }
        }
        is_changed.then(|| raw(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_public_uri_leads_back_to_its_server() {
        let uris = Uris::default();
        for (server, uri, public) in [
            ("a", "file:///x", "file:///x"),
            ("b", "file:///y", "steadfast:b/file:///y"),
            ("a", "users://{id}", "users://{id}"),
            ("b", "users://all", "steadfast:b/users://all"),
            ("a", "users://7", "users://7"),
            ("b", "ui://map/main", "ui://map/main"),
            ("a", "ui://mapper", "ui://mapper"),
            ("a", "ui://{app}", "steadfast:a/ui://{app}"),
            ("b", "steadfast:a/urn:x", "steadfast:b/steadfast:a/urn:x"),
        ] {
            assert_eq!(uris.public(server, uri), public);
            assert_eq!(uris.resolve(public), Some((server.to_owned(), uri)));
        }
        assert_eq!(uris.resolve("other://x"), None);
    }
}
