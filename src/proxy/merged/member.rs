//! One of the merged servers.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::lists::{Entries, Kind, Lists};
use super::names;
use super::uris::Uris;
use crate::mcp::{self, Origin};
use crate::proxy::Relay;
use crate::proxy::upstream::{Exclusive, Feed, Upstream};
use crate::serve::{Call, Output};
use crate::sync::Wake;
use crate::wire::json::{Object, raw};

pub(super) struct Member<'a> {
    pub(super) name: String,
    /// What stands for it in names and URIs.
    pub(super) prefix: String,
    pub(super) relay: Relay<'a>,
    pub(super) lists: Arc<Lists>,
}

struct MergedUpstream {
    own: Exclusive,
    prefix: String,
    uris: Arc<Uris>,
}

impl<'a> Member<'a> {
    pub(super) fn new(
        (name, prefix): (String, String),
        client: mcp::Client,
        uris: Arc<Uris>,
        output: Arc<Output<'a>>,
        last_id: Arc<AtomicU64>,
    ) -> Self {
        client.watch_lists_from_start();
        let upstream = MergedUpstream { own: Exclusive::new(client), prefix: prefix.clone(), uris };
        Self {
            name,
            prefix,
            relay: Relay::new(Arc::new(upstream), output, last_id),
            lists: Arc::default(),
        }
    }

    pub(super) fn await_list(
        &self,
        kind: Kind,
        ticket: u64,
        grace: Duration,
        deadline: Instant,
        call: &Call,
    ) {
        call.cancel.watch(Arc::downgrade(&self.lists) as Weak<dyn Wake>);
        self.lists.wait(kind, ticket, grace, deadline, &call.cancel);
    }

    /// `None` until it has been greeted.
    pub(super) fn has_resources(&self) -> Option<bool> {
        Some(self.relay.client().server_info()?.capabilities.contains_key("resources"))
    }

    /// The name or URI that the host sees, for each entry.
    pub(super) fn public_keys(&self, kind: Kind, entries: &Entries) -> Vec<String> {
        let keys = entries.iter().map(|(key, _)| key.as_str());
        match kind {
            Kind::Tools | Kind::Prompts => names::public(&self.prefix, &Vec::from_iter(keys)),
            _ => keys.map(|uri| self.relay.upstream.public_uri(uri)).collect(),
        }
    }

    pub(super) fn public_entries(&self, kind: Kind, entries: &Entries) -> Vec<Box<RawValue>> {
        let renamed =
            entries.iter().zip(self.public_keys(kind, entries)).map(|((_, entry), key)| {
                let mut entry = Object::of(Some(entry));
                entry.set(kind.words()[2], key);
                entry.remove("execution");
                raw(entry)
            });
        renamed.collect()
    }

    /// The server's own name for a tool or prompt in its last list.
    pub(super) fn own_name(&self, kind: Kind, public: &str) -> Option<String> {
        let entries = self.lists.last(kind)?;
        let index = self.public_keys(kind, &entries).iter().position(|key| key == public)?;
        Some(entries[index].0.clone())
    }
}

impl Upstream for MergedUpstream {
    fn client(&self) -> &mcp::Client {
        self.own.client()
    }

    fn feed(&self) -> &Feed {
        self.own.feed()
    }

    fn introduce(&self, host: &Origin) {
        self.own.introduce(host);
    }

    fn is_merged(&self) -> bool {
        true
    }

    fn public_uri(&self, uri: &str) -> String {
        self.uris.public(&self.prefix, uri)
    }
}
