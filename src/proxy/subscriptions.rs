//! Changes to lists and resources. The client keeps them coming across restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Relay;
use super::host_requests::HostRequests;
use crate::mcp::{Era, ServerInfo, Subscription, Topic};
use crate::serve::{Call, Output};
use crate::wire::json::{Object, raw};
use crate::wire::mcp::SUBSCRIPTION_ID;
use crate::{Delivery, Error, ErrorKind};

const RESOURCES: &str = "resourceSubscriptions";
const MAX_RESOURCES: usize = 4096;

#[derive(Default)]
pub(super) struct Subscriptions {
    /// A legacy host's.
    resources: Resources,
    /// A modern host's, by the text of their ids.
    streams: BTreeMap<String, Stream>,
    /// Each subscription holds a clone, even while the server has yet to accept it, so the count
    /// of references is the count of subscriptions.
    permit: Permit,
}

type Permit = Arc<()>;
type Resources = BTreeMap<String, (Subscription, Permit)>;

pub(super) struct Stream {
    id: Box<RawValue>,
    lists: Vec<Topic>,
    resources: Resources,
}

pub(super) const LISTS: [Topic; 3] = [Topic::Tools, Topic::Prompts, Topic::Resources];

/// The lists and the resources that a `subscriptions/listen` asks for.
pub(super) fn filter_of(call: &Call) -> Result<(Vec<Topic>, Vec<String>), String> {
    let filter = Object::of(call.params.as_deref()).value("notifications");
    let uris = Option::<Vec<String>>::deserialize(&filter[RESOURCES]).ok();
    let Some(uris) = uris.filter(|_| filter.is_object()).map(Option::unwrap_or_default) else {
        return Err(format!("`notifications` must be an object, and its `{RESOURCES}` URIs"));
    };
    Ok((LISTS.into_iter().filter(|list| filter[member_for(list)] == true).collect(), uris))
}

fn member_for(list: &Topic) -> String {
    format!("{list}ListChanged")
}

/// Acknowledges one stream, of which each relay has a part. Returns when the host cancels it or leaves.
pub(super) fn hold(
    call: &Call,
    parts: Vec<(&Relay<'_>, Stream)>,
    output: &Output<'_>,
    host: &Arc<HostRequests>,
) -> Box<RawValue> {
    let (mut honoured, mut uris) = (json!({}), Vec::new());
    for (relay, stream) in &parts {
        stream.lists.iter().for_each(|list| honoured[member_for(list)] = true.into());
        uris.extend(stream.resources.keys().map(|uri| relay.upstream.public_uri(uri)));
    }
    if !uris.is_empty() {
        honoured[RESOURCES] = uris.into();
    }
    let mut on_stream = Object::default();
    on_stream.edit_meta(|meta| meta.set(SUBSCRIPTION_ID, &call.id));
    let result = raw(&on_stream);
    on_stream.set("notifications", honoured);
    let relays = Vec::from_iter(parts.iter().map(|(relay, _)| *relay));
    {
        // So that no change comes before the acknowledgment, and none after it is missed.
        let _in_order = Vec::from_iter(relays.iter().map(|it| it.notifications.to_host.lock()));
        output.queue_call(None, "notifications/subscriptions/acknowledged", Some(&raw(on_stream)));
        for (relay, stream) in parts {
            relay.subscriptions.lock().streams.insert(call.id.to_string(), stream);
        }
    }
    output.flush();
    _ = host.wait(&call.cancel, None, |open| open.is_closed.then_some(()));
    for relay in relays {
        let _in_order = relay.notifications.to_host.lock();
        let _ended = relay.subscriptions.lock().streams.remove(call.id.get());
    }
    result
}

/// An update may be about a part of the resource that was subscribed to.
fn covers(resources: &Resources, uri: &str) -> bool {
    let is_within = |whole: &String| {
        let rest = uri.strip_prefix(whole.as_str());
        rest.is_some_and(|rest| whole.ends_with('/') || rest.starts_with(['/', '#', '?']))
    };
    resources.contains_key(uri) || resources.keys().any(is_within)
}

pub(super) fn reported_lists(server: &ServerInfo) -> Vec<Topic> {
    let is_reported = |list: &Topic| {
        server.capabilities.get(&list.to_string()).is_some_and(|it| it["listChanged"] == true)
    };
    LISTS.into_iter().filter(is_reported).collect()
}

/// What the host asks for.
impl Relay<'_> {
    /// A legacy server reports its lists unasked, and a shared one was asked as it started.
    pub(super) fn watch(
        &self,
        server: &ServerInfo,
        lists: &[Topic],
        call: &Call,
    ) -> Result<(), Error> {
        if server.era == Era::Legacy || self.upstream.is_shared() || lists.is_empty() {
            return Ok(());
        }
        self.client().watch_lists(lists, &call.options())
    }

    pub(super) fn subscribe(&self, call: &Call) -> Result<(), Error> {
        let uri = self.uri(call)?;
        let permit = self.reserve(call, 1)?.remove(0);
        let held = self.client().subscribe_with(Topic::resource(&uri), &call.options())?;
        let _replaced = self.subscriptions.lock().resources.insert(uri, (held, permit));
        Ok(())
    }

    pub(super) fn unsubscribe(&self, call: &Call) -> Result<(), Error> {
        let uri = self.uri(call)?;
        let _ended = self.subscriptions.lock().resources.remove(&uri);
        Ok(())
    }

    pub(super) fn listen(&self, call: &Call) -> Result<Box<RawValue>, Error> {
        let (lists, uris) = filter_of(call).map_err(|why| self.invalid(call, why))?;
        let stream = self.open_stream(call, lists, uris)?;
        Ok(hold(call, vec![(self, stream)], &self.output, &self.host_requests))
    }

    /// The stream has only what the server honours.
    pub(super) fn open_stream(
        &self,
        call: &Call,
        mut lists: Vec<Topic>,
        uris: Vec<String>,
    ) -> Result<Stream, Error> {
        let permits = self.reserve(call, uris.len())?;
        if !self.upstream.is_merged() {
            let server = self.server(call)?;
            lists.retain(|list| reported_lists(&server).contains(list));
            self.watch(&server, &lists, call)?;
        }
        let (mut resources, mut follows_effect) = (Resources::new(), !lists.is_empty());
        for (uri, permit) in uris.into_iter().zip(permits) {
            let mut options = call.options();
            options.follows_effect = std::mem::replace(&mut follows_effect, true);
            match self.client().subscribe_with(Topic::resource(&uri), &options) {
                Ok(held) => _ = resources.insert(uri, (held, permit)),
                Err(declined) if declined.delivery() == Delivery::Answered => {}
                Err(declined) if declined.kind() == ErrorKind::Unsupported => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Stream { id: call.id.clone(), lists, resources })
    }

    fn uri(&self, call: &Call) -> Result<String, Error> {
        match Object::of(call.params.as_deref()).value("uri") {
            Value::String(uri) => Ok(uri),
            _ => Err(self.invalid(call, "`uri` must be a string")),
        }
    }

    fn reserve(&self, call: &Call, count: usize) -> Result<Vec<Permit>, Error> {
        let all = self.subscriptions.lock();
        if Arc::strong_count(&all.permit) - 1 + count <= MAX_RESOURCES {
            return Ok(vec![all.permit.clone(); count]);
        }
        drop(all);
        Err(self.invalid(call, format!("over the limit of {MAX_RESOURCES} subscriptions")))
    }
}

/// What the host is told.
impl Relay<'_> {
    pub(super) fn changed(&self, topic: &Topic, mut params: Object) {
        let method = match topic {
            Topic::Resource(uri) => {
                if self.upstream.is_merged() {
                    params.set("uri", self.upstream.public_uri(uri));
                }
                "notifications/resources/updated".to_owned()
            }
            list => {
                self.list_changes.fetch_add(1, SeqCst);
                format!("notifications/{list}/list_changed")
            }
        };
        for stream in self.audience(topic) {
            params.edit_meta(|meta| match stream {
                Some(id) => meta.set(SUBSCRIPTION_ID, id),
                None => meta.remove(SUBSCRIPTION_ID),
            });
            self.output.queue_call(
                None,
                &method,
                (!params.is_empty()).then(|| raw(&params)).as_deref(),
            );
        }
    }

    /// The ids of the streams that want to hear of `topic`, and `None` for a legacy host that does.
    fn audience(&self, topic: &Topic) -> Vec<Option<Box<RawValue>>> {
        let is_legacy = self.host_is_legacy();
        let all = self.subscriptions.lock();
        let those = |legacy: bool, wants: &dyn Fn(&Stream) -> bool| -> Vec<_> {
            let streams = all.streams.values().filter(|stream| wants(stream));
            streams.map(|stream| Some(stream.id.clone())).chain(legacy.then_some(None)).collect()
        };
        let Topic::Resource(uri) = topic else {
            return those(is_legacy, &|stream| stream.lists.contains(topic));
        };
        let subscribers = those(covers(&all.resources, uri), &|it| covers(&it.resources, uri));
        if !subscribers.is_empty() || self.upstream.is_shared() {
            return subscribers;
        }
        // A server may spell the URI in its own way, and nobody else can have asked.
        those(is_legacy, &|stream| !stream.resources.is_empty())
    }

    pub(super) fn lists_may_have_changed(&self) {
        for list in self.client().server_info().iter().flat_map(reported_lists) {
            self.changed(&list, Object::default());
        }
    }

    /// `None` stands for all that the host has subscribed to.
    pub(super) fn resource_may_have_changed(&self, only: Option<&String>) {
        let all = self.subscriptions.lock();
        let of_streams = all.streams.values().flat_map(|stream| stream.resources.keys());
        let uris = all.resources.keys().chain(of_streams);
        let uris: BTreeSet<_> =
            uris.filter(|uri| only.is_none_or(|it| it == *uri)).cloned().collect();
        drop(all);
        for uri in uris {
            let mut params = Object::default();
            params.set("uri", &uri);
            self.changed(&Topic::Resource(uri), params);
        }
    }
}
