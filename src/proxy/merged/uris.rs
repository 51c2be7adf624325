//! Which server a resource's URI belongs to.
//!
//! The first server in the file that uses an origin, such as `notes://work`, keeps its URIs as they
//! are. The host sees another server's URIs of that origin as `steadfast:SERVER/URI`. So it does while
//! an earlier server's are not known, or a URI could mean another resource than in the last run.

use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::wire::json::{Object, raw};

const SCHEME: &str = "steadfast:";
/// Beyond these, URIs get the longer form, which needs no memory.
const MAX_CLAIMS: usize = 1024;
const MAX_ORIGIN: usize = 256;

pub(super) struct Uris(Mutex<Claims>);

struct Claims {
    /// No two servers' plain ones overlap.
    all: Vec<Claim>,
    /// The prefixes in the file's order, each with whether the server's origins are known.
    servers: Vec<(String, bool)>,
}

struct Claim {
    /// The start of an origin.
    start: String,
    server: String,
    is_plain: bool,
}

pub(super) fn has_any(json: &RawValue) -> bool {
    memchr::memmem::find(json.get().as_bytes(), b"\"uri\"").is_some()
}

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
    pub(super) fn new(servers: impl Iterator<Item = String>) -> Self {
        Self(Mutex::new(Claims {
            all: Vec::new(),
            servers: servers.map(|it| (it, false)).collect(),
        }))
    }

    /// Notes that all which this server lists has been through [`public`](Self::public).
    pub(super) fn note_known(&self, server: &str) {
        self.0.lock().servers.iter_mut().filter(|it| it.0 == server).for_each(|it| it.1 = true);
    }

    /// What the host is told for a server's URI or template. It stays so for the whole run.
    pub(super) fn public(&self, server: &str, uri: &str) -> String {
        let (start, Claims { all, servers }) = (origin(uri), &mut *self.0.lock());
        let is_rival = |it: &Claim| {
            it.is_plain
                && it.server != server
                && (start.starts_with(&it.start) || it.start.starts_with(&start))
        };
        let is_kept =
            match all.iter().find(|it| it.server == server && start.starts_with(&it.start)) {
                Some(own) => own.is_plain,
                None if all.len() >= MAX_CLAIMS || start.len() > MAX_ORIGIN => false,
                None => {
                    let is_next = servers.iter().take_while(|it| it.0 != server).all(|it| it.1);
                    let is_plain = is_next && !all.iter().any(is_rival);
                    all.push(Claim { start, server: server.to_owned(), is_plain });
                    is_plain
                }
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
            .all
            .iter()
            .find(|it| it.is_plain && origin.starts_with(&it.start))
            .map(|it| (it.server.clone(), uri))
    }

    /// A result with the public URIs in its links and contents, or `None` if it has them already.
    pub(super) fn translate(&self, server: &str, json: &RawValue) -> Option<Box<RawValue>> {
        has_any(json).then_some(())?;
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
            // A host may open a link to the web by itself, so that stays unless it would lead to another server.
            let is_web_link = object.value("type") == "resource_link"
                && (uri.starts_with("https://") || uri.starts_with("http://"));
            if public != uri && (!is_web_link || self.resolve(uri).is_some()) {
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
        let uris = Uris::new(["a", "b"].map(String::from).into_iter());
        assert_eq!(uris.public("b", "early://x"), "steadfast:b/early://x");
        uris.note_known("a");
        for (server, uri, public) in [
            ("b", "early://x", "steadfast:b/early://x"),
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
