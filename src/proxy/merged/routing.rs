//! Finds the server that a request is for, and gives it the request under its own names.

use std::time::{Duration, Instant};

use super::lists::Kind;
use super::member::Member;
use super::{Merged, names, uris};
use crate::ErrorKind;
use crate::error::Fault;
use crate::proxy::subscriptions::{filter_of, hold};
use crate::serve::{Answer, Call, Service};
use crate::sync::{after, threads};
use crate::wire::json::{Object, raw};

/// A server, and its own name or URI for something.
type Route<'m, 'a> = Result<(&'m Member<'a>, String), Fault>;

fn invalid(why: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::InvalidRequest, why)
}

impl<'a> Merged<'a> {
    pub(super) fn forward(&self, call: &Call) -> Answer {
        let mut params = Object::of(call.params.as_deref());
        // Nobody could collect it, since `tasks/get` names no server.
        params.remove("task");
        let member = match call.method.as_str() {
            "tools/call" => self.rename(call, &mut params, Kind::Tools),
            "prompts/get" => self.rename(call, &mut params, Kind::Prompts),
            "completion/complete" => {
                let mut target = Object::of(params.get("ref"));
                let kind =
                    if target.get("uri").is_some() { Kind::Resources } else { Kind::Prompts };
                self.rename(call, &mut target, kind).inspect(|_| params.set("ref", &target))
            }
            _ => self.rename(call, &mut params, Kind::Resources),
        };
        let member = member.map_err(|fault| self.refuse(call, fault))?;
        let result = member.relay.answer(&Call { params: Some(raw(params)), ..call.clone() })?;
        for other in self.members.iter().filter(|_| uris::has_any(&result)) {
            if other.has_resources() == Some(false) {
                self.uris.note_known(&other.prefix);
            }
        }
        Ok(self.uris.translate(&member.prefix, &result).unwrap_or(result))
    }

    pub(super) fn listen(&self, call: &Call) -> Answer {
        let (lists, uris) = filter_of(call).map_err(|why| self.refuse(call, invalid(why)))?;
        let routes = Vec::from_iter(uris.iter().filter_map(|uri| self.by_uri(call, uri).ok()));
        let hurried =
            Call { deadline: Some(after(Instant::now(), super::LIST_GRACE)), ..call.clone() };
        let parts = threads::each("listen", &self.members, |member| {
            let own =
                routes.iter().filter(|(to, _)| to.prefix == member.prefix).map(|it| it.1.clone());
            // The acknowledgment leaves out the resources of a server that is broken or slow.
            let open = |uris| member.relay.open_stream(&hurried, lists.clone(), uris);
            open(own.collect()).or_else(|_| open(Vec::new())).ok()
        });
        let parts = self.relays().zip(parts).filter_map(|(relay, part)| Some((relay, part?)));
        Ok(hold(call, parts.collect(), &self.output, &self.host))
    }

    fn rename(&self, call: &Call, object: &mut Object, kind: Kind) -> Result<&Member<'a>, Fault> {
        let key = kind.words()[2];
        let public = object.value(key);
        let public = public.as_str().ok_or_else(|| invalid(format!("`{key}` must be a string")))?;
        let (member, own) = match kind {
            Kind::Tools | Kind::Prompts => self.by_name(call, public, kind),
            _ => self.by_uri(call, public),
        }?;
        object.set(key, own);
        Ok(member)
    }

    fn member(&self, prefix: &str) -> Result<&Member<'a>, Fault> {
        self.members.iter().find(|it| it.prefix == prefix).ok_or_else(|| {
            match self.unusable.iter().find(|it| it.prefix == prefix) {
                Some(unusable) => Fault::new(ErrorKind::StartFailed, &unusable.why),
                None => {
                    let all = Vec::from_iter(self.members.iter().map(|it| &it.prefix));
                    invalid(format!(
                        "expected a name of the form SERVER__NAME; the servers are {all:?}"
                    ))
                }
            }
        })
    }

    fn by_name(&self, call: &Call, public: &str, kind: Kind) -> Route<'_, 'a> {
        let (prefix, part) = public.split_once(names::SEPARATOR).unwrap_or_default();
        let member = self.member(prefix)?;
        if !names::may_be_derived(part) {
            return Ok((member, part.to_owned()));
        }
        // The host may know the name from an earlier run.
        if member.own_name(kind, public).is_none() {
            let (ticket, deadline) =
                (member.lists.ask(kind, &member.relay), call.ends_at(member.relay.timeout()));
            member.await_list(kind, ticket, Duration::MAX, deadline, call);
            if let (_, Some(why)) = member.lists.take(kind, ticket)
                && member.own_name(kind, public).is_none()
            {
                return Err(Fault::new(
                    ErrorKind::StartFailed,
                    format!("the list of {prefix} is needed for this name: {why}"),
                ));
            }
        }
        Ok((member, member.own_name(kind, public).unwrap_or_else(|| part.to_owned())))
    }

    fn by_uri(&self, call: &Call, public: &str) -> Route<'_, 'a> {
        let is_new = self.uris.resolve(public).is_none();
        let missing = if is_new { self.gather(call, Kind::Resources).1 } else { Vec::new() };
        if let Some((prefix, uri)) = self.uris.resolve(public) {
            return Ok((self.member(&prefix)?, uri.to_owned()));
        }
        match Vec::from_iter(self.members.iter().filter(|it| it.has_resources() == Some(true)))[..]
        {
            [only] if missing.iter().all(|it| it["server"] == only.name) => {
                Ok((only, public.to_owned()))
            }
            _ => Err(invalid(
                "it is not certain whose resource this is; name its server, as in steadfast:SERVER/URI",
            )),
        }
    }
}
