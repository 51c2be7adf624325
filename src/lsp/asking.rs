//! Requests to a server, and when an answer is worth asking for again.

use std::time::Duration;

use gen_lsp_types as lsp;

use super::documents::MAX_OPENED;
use super::readiness::not_ready;
use super::session::Session;
use super::text::Text;
use super::{decode, uri};
use crate::protocol::Fault;
use crate::{ErrorKind, Request, RpcError};

const CONTENT_MODIFIED: i64 = -32801;
const SERVER_CANCELLED: i64 = -32802;
const MAX_ASKS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// What a request means for its call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It only prepares the call.
    Lookup,
    Read,
    Write,
}

impl Session<'_, '_> {
    /// Sends a notification that only prepares the call.
    pub(super) fn tell(&mut self, notification: &Request) -> Result<(), Fault> {
        self.attempt.preparing(|attempt| attempt.notify(notification))
    }

    /// Sends a request, and sends it again a few times if the server asks for that.
    pub(super) fn send<R: lsp::Request>(
        &mut self,
        role: Role,
        params: &R::Params,
    ) -> Result<R::Result, Fault> {
        let method = R::METHOD.as_str();
        let mut request = Request::new(method).params(params);
        request.set_idempotent(role != Role::Write);
        let mut asks = 0;
        loop {
            let reply = match role {
                Role::Lookup => self.attempt.lookup(&request),
                Role::Read | Role::Write => self.attempt.request(&request),
            };
            asks += 1;
            match reply {
                Err(fault) if fault.rpc().is_some_and(invites_again) => {
                    if asks == MAX_ASKS {
                        let context = format!("not ready: the server gave up {asks} times");
                        return Err(fault.with_kind(ErrorKind::NotReady).context(context));
                    }
                    self.attempt.pause(FIRST_PAUSE * (1 << (asks - 1)))?;
                    self.await_idle()?;
                }
                reply => return decode(method, &reply?),
            }
        }
    }

    /// Like [`send`](Self::send), but distrusts an answer from a server that turns out to be busy.
    pub(super) fn ask<R: lsp::Request<Result: PartialEq>>(
        &mut self,
        role: Role,
        params: &R::Params,
    ) -> Result<R::Result, Fault> {
        let mut previous = None;
        for _ in 0..MAX_ASKS {
            let reloads = self.server.heard.lock().reloads;
            let answer = self.send::<R>(role, params)?;
            let heard = self.server.heard.lock();
            // Some servers report progress for every request, and are never idle as they answer.
            let steady = heard.busy(self.reach).is_none() || previous.as_ref() == Some(&answer);
            if steady && heard.reloads == reloads {
                return Ok(answer);
            }
            drop(heard);
            previous = Some(answer);
            self.await_idle()?;
        }
        Err(not_ready("the server's answer keeps changing"))
    }

    /// Like [`ask`](Self::ask), for an answer with positions in `files` that may be closed.
    ///
    /// Servers differ on whether a byte order mark that they read from disk counts as a character.
    /// The text of an open document has none.
    pub(super) fn ask_widely<R: lsp::Request<Result: PartialEq>>(
        &mut self,
        role: Role,
        params: &R::Params,
        places: impl Fn(R::Result) -> Vec<lsp::Location>,
    ) -> Result<Vec<lsp::Location>, Fault> {
        let found = places(self.ask::<R>(role, params)?);
        if self.open_marked(found.iter())? {
            return Ok(places(self.ask::<R>(role, params)?));
        }
        Ok(found)
    }

    /// Opens the closed files in which a byte order mark could shift one of `places`.
    pub(super) fn open_marked<'p>(
        &mut self,
        places: impl Iterator<Item = &'p lsp::Location>,
    ) -> Result<bool, Fault> {
        let first_lines = places.filter(|place| place.range.start.line == 0);
        let mut files: Vec<_> = first_lines
            .filter_map(|place| uri::to_nearby_path(&place.uri, &self.lsp.launch.root))
            .collect();
        files.sort();
        files.dedup();
        files.retain(|file| {
            self.lsp.documents.get(file).is_none() && Text::read(file).is_ok_and(|text| text.bom)
        });
        files.truncate(MAX_OPENED);
        if !files.is_empty() {
            self.open(&files)?;
            self.settle()?;
        }
        Ok(!files.is_empty())
    }
}

/// Whether the server gave up on a request, and may do better with the same one.
fn invites_again(error: &RpcError) -> bool {
    let declines = error.data.as_ref().is_some_and(|data| data["retriggerRequest"] == false);
    error.code == CONTENT_MODIFIED || error.code == SERVER_CANCELLED && !declines
}
