//! What implements an interface, a trait or one of their methods.

mod go;
mod heirs;
mod python;

use super::Tool;
use super::cursor::{Cursor, IMPLEMENTATION};
use super::listing::Listing;
use super::outline::Symbol;
use super::position::Position;
use super::uses::{Coverage, Uses};
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Location, Pool, Role, ToolCall, or_nothing};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

request! {
    /// Finds what implements or overrides a symbol.
    pub struct ImplementationsRequest {
        #[serde(flatten)]
        at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl ImplementationsRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at, limit: None }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &ImplementationsRequest,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target(ImplementationsRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        let is_python = call.launch.definition.language(&target.file) == Some("python");
        let is_native = call.can("/implementationProvider");
        if !is_python {
            call.require("/implementationProvider", "find implementations")?;
        }
        let cursor = call.cursor(&target, &tool.at)?;
        let Uses { mut found, unresolved } = match is_native {
            true => call.implementations(&cursor)?,
            false => call.python_implementations(&cursor)?,
        };
        found.sort();
        Ok(call.list(found, unresolved, tool.limit))
    })
}

fn is_type(symbol: &Symbol) -> bool {
    ["class", "interface"].contains(&symbol.kind.as_str())
}

impl ToolCall<'_, '_> {
    fn implementations(&mut self, cursor: &Cursor) -> Result<Uses, Fault> {
        let (mut found, mut uses) = self.ask_down_the_heirs(cursor)?;
        self.show(std::slice::from_ref(&cursor.at.file_path))?;
        let own = self.definitions(&cursor.at)?;
        let Some(home) = own.first() else { return Ok(Uses { found, ..uses }) };
        let outline = self.outline_if_able(&home.file_path)?.into_iter().map(|it| it.symbol);
        let outline = Vec::from_iter(outline);
        match outline.iter().rfind(|it| is_type(it) && it.holds(home)) {
            Some(owner) if self.is_in("go", home) && owner.kind == "interface" => {
                let is_method = |it: &&Symbol| it.kind == "method" && owner.holds(&it.location);
                let mut methods = outline.iter().filter(is_method);
                let is_member = !owner.location.touches(home);
                if let Some(method) = methods.find(|it| !is_member || it.location.touches(home)) {
                    self.add_other_platforms(&mut found, home, method, is_member)?;
                }
            }
            Some(owner) if !owner.location.touches(home) => {
                self.add_members(&mut found, &uses.found, home, &owner.location)?;
            }
            _ => {}
        }
        let covered = Coverage::of(&found);
        uses.unresolved.retain(|it| !covered.covers(it));
        Ok(Uses { found, ..uses })
    }

    /// A server answers for the project or the platform of the file that it is asked about. So it
    /// is also asked at one use in each file that it has not named. Returns the uses too.
    fn ask_in_each_view(&mut self, cursor: &Cursor) -> Result<(Vec<Location>, Uses), Fault> {
        // The first question makes the call count as answered, even if no symbol is here.
        or_nothing(self.request(Role::Read, IMPLEMENTATION, &cursor.params))?;
        let uses = self.uses(cursor, Role::Lookup, true)?;
        let mut found = self.request_places(Role::Read, IMPLEMENTATION, &cursor.params)?;
        let own = Coverage::of(self.definitions(&cursor.at)?.iter().chain([&cursor.at]));
        let (mut covered, give_up_at) = (Coverage::of(&found), self.half_time());
        for places in uses.found.chunk_by(|a, b| a.file_path == b.file_path) {
            let file = &places[0].file_path;
            for place in places {
                if *file == cursor.at.file_path
                    || covered.reaches(file)
                    || !self.has_time(give_up_at)
                {
                    break;
                }
                self.show(std::slice::from_ref(file))?;
                // The uses of a method include those of what it implements.
                let defined = self.definitions(place)?;
                if !defined.is_empty() && defined.iter().all(|it| own.covers(it)) {
                    let mut more = self.implementations_at(place)?;
                    more.retain(|it| !found.contains(it) && !own.covers(it));
                    more.iter().for_each(|it| covered.add(it));
                    found.extend(more);
                    break;
                }
            }
        }
        Ok((found, uses))
    }
}
