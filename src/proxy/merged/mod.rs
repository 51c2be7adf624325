//! One host in front of all servers of a registry, with a [`Relay`] for each.
//!
//! This answers the greeting and the listings by itself. All else is one relay's work.
//!
//! | Module | Its job |
//! |---|---|
//! | [`member`] | One server, and how its relay differs |
//! | [`lists`] | Fetches one server's lists, and says when it has come back |
//! | [`names`], [`uris`] | What the host calls each thing |
//! | [`routing`] | Which server a request is for |

mod lists;
mod member;
mod names;
mod routing;
mod uris;

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::bounded;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::greeting::modernize;
use super::host_requests::HostRequests;
use super::{Relay, failure};
use crate::error::Fault;
use crate::mcp::is_later_round;
use crate::registry::{Registry, ServerStatus};
use crate::serve::{self, Answer, Call, ErrorObject, Outcome, Output, Service};
use crate::sync::{after, threads::named};
use crate::wire::json::{Object, raw};
use crate::wire::{mcp::identity, our_id};
use crate::{Request, RpcError, State};
use lists::Kind;
use member::Member;

/// How long a silent server is waited for: for its instructions, and for its part of a list.
const GREETING_GRACE: Duration = Duration::from_secs(2);
const LIST_GRACE: Duration = Duration::from_secs(5);
const MISSING: &str = "steadfast/missing";

struct Merged<'a> {
    members: Vec<Member<'a>>,
    unusable: Vec<Unusable>,
    uris: Arc<uris::Uris>,
    output: Arc<Output<'a>>,
    /// Only tells when the host has left.
    host: Arc<HostRequests>,
    has_initialized: AtomicBool,
}

/// A server whose entry in the file has a flaw.
struct Unusable {
    name: String,
    prefix: String,
    why: String,
}

pub(super) fn serve(
    registry: &Registry,
    input: impl BufRead,
    output: impl Write + Send,
    limit: usize,
) -> io::Result<()> {
    let merged = &Merged::new(registry, Arc::new(Output::new(output)));
    let (serving, ended) = bounded::<()>(0);
    thread::scope(|scope| {
        // Moved here, so that the relays' threads end when the serving does.
        let _serving = serving;
        let spawned = merged.members.iter().try_for_each(|member| {
            member.relay.spawn(scope, &ended)?;
            named("lists").spawn_scoped(scope, || member.lists.run(&member.relay)).map(drop)
        });
        let served = spawned.and_then(|()| serve::run(merged, input, &merged.output, limit));
        merged.members.iter().for_each(|member| member.lists.close());
        served
    })
}

impl<'a> Merged<'a> {
    fn new(registry: &Registry, output: Arc<Output<'a>>) -> Self {
        let (all, last_id) = (registry.statuses(), Arc::<AtomicU64>::default());
        let prefixes = names::prefixes(&Vec::from_iter(all.iter().map(|(name, _)| name.as_str())));
        let usable =
            all.iter().zip(&prefixes).filter(|((name, _), _)| registry.client(name).is_ok());
        let uris = Arc::new(uris::Uris::new(usable.map(|(_, prefix)| prefix.clone())));
        let (mut members, mut unusable) = (Vec::new(), Vec::new());
        for ((name, status), prefix) in all.into_iter().zip(prefixes) {
            match (registry.client(&name), status) {
                (Ok(client), _) => members.push(Member::new(
                    (name, prefix),
                    client,
                    uris.clone(),
                    output.clone(),
                    last_id.clone(),
                )),
                (_, ServerStatus::Misconfigured(why)) => {
                    unusable.push(Unusable { name, prefix, why: why.to_string() })
                }
                _ => {}
            }
        }
        let host = Arc::new(HostRequests::new(last_id));
        Self { members, unusable, uris, output, host, has_initialized: false.into() }
    }

    fn relays(&self) -> impl Iterator<Item = &Relay<'a>> {
        self.members.iter().map(|member| &member.relay)
    }

    /// Asks all servers at once, and returns their tickets when each has answered or had its time.
    fn ask_all(&self, call: &Call, kinds: &[Kind], grace: Duration) -> Vec<Vec<(Kind, u64)>> {
        let ask = |member: &Member<'_>| {
            Vec::from_iter(kinds.iter().map(|it| (*it, member.lists.ask(*it, &member.relay))))
        };
        let (tickets, deadline) =
            (Vec::from_iter(self.members.iter().map(ask)), after(Instant::now(), grace));
        for (member, tickets) in self.members.iter().zip(&tickets) {
            tickets.iter().for_each(|(kind, ticket)| {
                member.await_list(*kind, *ticket, grace, deadline, call)
            });
        }
        tickets
    }

    /// All entries in the file's order, and the servers whose part is missing or may be out of date.
    fn gather(&self, call: &Call, wanted: Kind) -> (Vec<Box<RawValue>>, Vec<Value>) {
        let missing = |name: &str, why: &str| json!({ "server": name, "reason": why });
        let mut flaws = Vec::from_iter(self.unusable.iter().map(|it| missing(&it.name, &it.why)));
        // Only both lists together tell which origins a server uses.
        let has_uris = Kind::WITH_URIS.contains(&wanted);
        let (kinds, mut all) =
            (if has_uris { &Kind::WITH_URIS[..] } else { &[wanted] }, Vec::new());
        for (member, tickets) in self.members.iter().zip(self.ask_all(call, kinds, LIST_GRACE)) {
            let is_known = has_uris && kinds.iter().all(|kind| member.lists.was_answered(*kind));
            for (kind, ticket) in tickets {
                let (entries, flaw) = member.lists.take(kind, ticket);
                let entries = member.public_entries(kind, &entries);
                if kind == wanted {
                    all.extend(entries);
                    flaws.extend(flaw.map(|why| missing(&member.name, &why)));
                }
            }
            if is_known {
                self.uris.note_known(&member.prefix);
            }
        }
        (all, flaws)
    }

    fn list(&self, call: &Call, kind: Kind) -> Box<RawValue> {
        let ((entries, missing), mut result) = (self.gather(call, kind), Object::default());
        result.set(kind.words()[1], entries);
        if !missing.is_empty() {
            result.edit_meta(|meta| meta.set(MISSING, missing));
        }
        raw(result)
    }

    /// Declares all that a server may turn out to have, since one may come at any time.
    fn greet(&self, call: &Call) -> Box<RawValue> {
        self.ask_all(call, &[Kind::Tools], GREETING_GRACE);
        let mut result = json!({ "capabilities": {
            "tools": { "listChanged": true },
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
        } });
        let instructions = Vec::from_iter(self.members.iter().filter_map(|member| {
            let text = member.relay.client().server_info()?.instructions?;
            Some(format!(
                "For the names that begin with {}{}:\n\n{}",
                member.prefix,
                names::SEPARATOR,
                text.trim()
            ))
        }));
        if !instructions.is_empty() {
            result["instructions"] = instructions.join("\n\n").into();
        }
        if call.method == "initialize" {
            result["protocolVersion"] =
                serve::legacy_version(&call.params_value()["protocolVersion"]).into();
            result["serverInfo"] = identity();
        } else {
            result["supportedVersions"] = serve::versions().into();
        }
        raw(result)
    }
}

impl Service for Merged<'_> {
    fn timeout(&self) -> Duration {
        self.relays().map(Relay::timeout).max().unwrap_or(LIST_GRACE)
    }

    fn answer(&self, call: &Call) -> Answer {
        let (method, is_modern) = (call.method.as_str(), call.is_modern()?);
        let result = match (method, is_modern) {
            ("initialize", _) => return Ok(self.greet(call)),
            ("tools/call" | "prompts/get" | "resources/read" | "completion/complete", _)
            | ("resources/subscribe" | "resources/unsubscribe", false) => {
                return self.forward(call);
            }
            ("server/discover", true) => self.greet(call),
            ("subscriptions/listen", true) => self.listen(call)?,
            ("logging/setLevel", false) => {
                self.relays().try_for_each(|relay| relay.answer(call).map(drop))?;
                raw(json!({}))
            }
            ("ping", _) => raw(json!({})),
            _ => match Kind::ALL.into_iter().find(|kind| kind.words()[0] == method) {
                Some(kind) => self.list(call, kind),
                None => return Err(RpcError::method_not_found(method).into()),
            },
        };
        Ok(if is_modern { modernize(method, result, || Some(identity())) } else { result })
    }

    fn refuse(&self, call: &Call, fault: Fault) -> ErrorObject {
        let (mut options, request) =
            (call.options(), Request::new(call.method.clone()).params(&call.params));
        // A modern host may have put the state of an earlier round in what was not read.
        options.follows_effect =
            is_later_round(&request) || (call.is_oversize && !self.has_initialized.load(Relaxed));
        failure::encode(&options.unsent("proxy", &call.method, fault))
    }

    fn before_call(&self, call: &Call) {
        self.has_initialized.fetch_or(call.method == "initialize", Relaxed);
        self.relays().for_each(|relay| relay.before_call(call));
    }

    /// It starts no server, and progress goes only to one that awaits an answer.
    fn on_notification(&self, method: String, params: Option<Box<RawValue>>) {
        let is_concerned = |relay: &&Relay<'_>| match method.as_str() {
            "notifications/initialized" => true,
            "notifications/progress" => !relay.host_requests.lock().server_requests.is_empty(),
            _ => matches!(relay.client().state(), State::Starting | State::Running),
        };
        self.relays()
            .filter(is_concerned)
            .for_each(|it| it.on_notification(method.clone(), params.clone()));
    }

    fn on_response(&self, id: &RawValue, outcome: Outcome) {
        let Some(number) = our_id(id) else { return };
        let has_asked = |relay: &&Relay<'_>| {
            let open = relay.host_requests.lock();
            open.server_requests.contains_key(&number) || open.answers.contains_key(&number)
        };
        if let Some(relay) = self.relays().find(has_asked) {
            relay.on_response(id, outcome);
        }
    }

    fn on_end_of_input(&self) {
        self.host.close();
        self.relays().for_each(Relay::on_end_of_input);
    }
}
