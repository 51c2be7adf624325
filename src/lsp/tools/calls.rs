//! Who calls a function, and what it calls.

use gen_lsp_types as lsp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Tool;
use super::call_site::{is_call, is_only_a_name};
use super::cursor::{Cursor, DEFINITION};
use super::imports::is_import;
use super::listing::{Listing, some_places};
use super::outline::{Described, Symbol};
use super::position::Position;
use super::syntax::{is_inside, is_word, word_at};
use super::uses::Coverage;
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Location, Pool, Role, ToolCall, or_nothing};
use crate::protocol::Fault;
use crate::{CallOptions, Error, RpcError};

const PREPARE: &str = "textDocument/prepareCallHierarchy";

macro_rules! direction {
    ($(#[$doc:meta])* $name:ident) => {
        request! {
            $(#[$doc])*
            pub struct $name {
                #[serde(flatten)]
                at: Position,
                #[serde(skip_serializing_if = "Option::is_none")]
                limit: Option<usize>,
            }
        }

        impl $name {
            /// For the function at this position.
            pub fn new(at: Position) -> Self {
                Self { at, limit: None }
            }

            /// The most results. The default is 200.
            pub fn limit(self, limit: usize) -> Self {
                Self { limit: Some(limit), ..self }
            }
        }
    };
}

direction! {
    /// Finds every call of a function in its repository.
    CallersRequest
}

direction! {
    /// Finds the calls that a function makes.
    CalleesRequest
}

/// One call in the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// Where the call is made.
    #[serde(flatten)]
    pub location: Location,
    /// The caller or the callee. A call outside any function has its file as the caller.
    pub function: Symbol,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edge {
    #[serde(alias = "from", alias = "to")]
    other: Described,
    from_ranges: Vec<lsp::Range>,
}

#[derive(Clone, Copy)]
enum Direction {
    Incoming,
    Outgoing,
}

pub(super) fn callers(
    pool: &Pool,
    tool: &CallersRequest,
    options: &CallOptions,
) -> Result<Listing<Call>, Error> {
    let target = tool.at.target(CallersRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/referencesProvider", "find callers")?;
        let cursor = call.cursor(&target, &tool.at)?;
        let mut uses = call.uses(&cursor, Role::Read, false)?;
        let mut calls = call.hierarchy(&cursor, Direction::Incoming)?.unwrap_or_default();
        // A server's hierarchy can cover less of the repository than its references do.
        let known = Coverage::of(calls.iter().map(|it| &it.location));
        uses.found.retain(|it| !known.covers(it));
        let (sites, mut others): (Vec<_>, Vec<_>) =
            uses.found.into_iter().partition(|it| call.is_between(it, is_call));
        for sites in sites.chunk_by(|a, b| a.file_path == b.file_path) {
            calls.extend(call.callers_at(sites)?);
        }
        others.retain(|it| {
            !is_import(call, it) && !call.is_between(it, |before, _| is_only_a_name(before))
        });
        if !others.is_empty() {
            let places = some_places(&others);
            call.remarks
                .push(format!("it is also used without a call, which may lead to one: {places}"));
        }
        Ok(call.list(sorted(calls), uses.unresolved, tool.limit))
    })
}

pub(super) fn callees(
    pool: &Pool,
    tool: &CalleesRequest,
    options: &CallOptions,
) -> Result<Listing<Call>, Error> {
    let target = tool.at.target(CalleesRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/definitionProvider", "find callees")?;
        let cursor = call.cursor(&target, &tool.at)?;
        call.show_project(&cursor)?;
        let calls = match call.hierarchy(&cursor, Direction::Outgoing)? {
            Some(calls) => calls,
            None => call.callees_in_text(&cursor)?,
        };
        call.require_symbol(&cursor, &calls)?;
        Ok(call.list(sorted(calls), Vec::new(), tool.limit))
    })
}

fn sorted(mut calls: Vec<Call>) -> Vec<Call> {
    calls.sort_by(|a, b| {
        (&a.location, &a.function.location).cmp(&(&b.location, &b.function.location))
    });
    calls.dedup();
    calls
}

impl ToolCall<'_, '_> {
    /// `None` if the server cannot be asked.
    fn hierarchy(
        &mut self,
        cursor: &Cursor,
        direction: Direction,
    ) -> Result<Option<Vec<Call>>, Fault> {
        if !self.can("/callHierarchyProvider") {
            return Ok(None);
        }
        let method = match direction {
            Direction::Incoming => "callHierarchy/incomingCalls",
            Direction::Outgoing => "callHierarchy/outgoingCalls",
        };
        let (items, mut calls) =
            (self.request_stable(Role::Read, PREPARE, &cursor.params)?, Vec::new());
        for item in self.items::<Value>(PREPARE, items)? {
            let edges = match self.request_stable(Role::Read, method, &json!({ "item": item })) {
                // clangd before version 20 declares both directions, and has only one.
                Err(fault)
                    if fault.rpc().is_some_and(|it| it.code == RpcError::METHOD_NOT_FOUND) =>
                {
                    return Ok(None);
                }
                edges => edges?,
            };
            for Edge { other, from_ranges } in self.items(method, edges)? {
                let uri = match direction {
                    Direction::Incoming => other.uri(),
                    Direction::Outgoing => item["uri"].as_str(),
                };
                let uri = uri.unwrap_or_default().to_owned();
                let Some(function) = self.symbol(other, &uri) else { continue };
                let callee = match direction {
                    Direction::Incoming => item["name"].as_str().unwrap_or_default(),
                    Direction::Outgoing => &function.name,
                };
                for range in from_ranges {
                    let Some(site) = self.locate(&uri, range) else { continue };
                    let location = self.name_within(&site, callee).unwrap_or(site);
                    calls.push(Call { location, function: function.clone() });
                }
            }
        }
        Ok(Some(calls))
    }

    /// For places in one file, each with the innermost function around it.
    fn callers_at(&mut self, sites: &[Location]) -> Result<Vec<Call>, Fault> {
        let file = &sites[0].file_path;
        let outline: Vec<_> = self.outline_if_able(file)?.into_iter().map(|it| it.symbol).collect();
        let top = Symbol {
            name: file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            kind: "file".to_owned(),
            container: None,
            location: self
                .text(file)
                .map_or(sites[0].clone(), |text| Location::of(file, &text, 0..0)),
            range: None,
        };
        let calls = sites.iter().filter(|site| !outline.iter().any(|it| it.location.touches(site)));
        let call = |site: &Location| {
            let around =
                outline.iter().filter(|it| it.holds(site)).max_by_key(|it| it.is_callable());
            Call { location: site.clone(), function: around.unwrap_or(&top).clone() }
        };
        Ok(calls.map(call).collect())
    }

    /// Asks for the definition of each name that the function's body calls.
    fn callees_in_text(&mut self, cursor: &Cursor) -> Result<Vec<Call>, Fault> {
        let defined = or_nothing(self.request(Role::Read, DEFINITION, &cursor.params))?;
        let (mut calls, mut places) = (Vec::new(), self.places(DEFINITION, defined)?);
        // At a definition, clangd goes to the declaration instead.
        places.push(cursor.at.clone());
        for place in places {
            let file = &place.file_path;
            let (Some(function), Some(text)) = (self.declared_at(&place)?, self.text(file)) else {
                continue;
            };
            let (Some(name), Some(whole)) =
                (function.location.span(&text), function.extent().span(&text))
            else {
                continue;
            };
            let prose = self.syntax(file).prose(text.body());
            let (body, mut at) = (text.body(), name.end);
            while let Some(gap) = body.get(at..whole.end).and_then(|rest| rest.find(is_word)) {
                let word = word_at(body, at + gap);
                at = word.end;
                if is_inside(&prose, word.start) || !is_call(&body[..word.start], &body[at..]) {
                    continue;
                }
                let (name, location) = (&body[word.clone()], Location::of(file, &text, word));
                calls.extend(self.definitions(&location)?.into_iter().map(|defined| {
                    let (name, kind) = (name.to_owned(), "function".to_owned());
                    let function =
                        Symbol { name, kind, container: None, location: defined, range: None };
                    Call { location: location.clone(), function }
                }));
            }
        }
        Ok(calls)
    }
}
