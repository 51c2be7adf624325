//! What implements an interface, a trait or one of their methods.

use super::Tool;
use super::cursor::{Cursor, IMPLEMENTATION};
use super::listing::Listing;
use super::outline::Symbol;
use super::position::Position;
use super::syntax::word_at;
use super::uses::{Coverage, Members, Uses};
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

impl ToolCall<'_, '_> {
    fn implementations(&mut self, cursor: &Cursor) -> Result<Uses, Fault> {
        let (mut found, mut uses) = self.ask_in_each_view(cursor)?;
        let own = self.definitions(&cursor.at)?;
        let Some(home) = own.first() else { return Ok(Uses { found, ..uses }) };
        let outline = self.outline_if_able(&home.file_path)?.into_iter().map(|it| it.symbol);
        let outline = Vec::from_iter(outline);
        let is_type = |it: &&Symbol| ["class", "interface"].contains(&it.kind.as_str());
        match outline.iter().filter(is_type).rfind(|it| it.holds(home)) {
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

    /// A file can implement a member and never use it. Its class then implements the member's.
    fn add_members(
        &mut self,
        found: &mut Vec<Location>,
        uses: &[Location],
        home: &Location,
        owner: &Location,
    ) -> Result<(), Fault> {
        let (covered, mut members) = (Coverage::of(found.iter().chain([home])), Vec::new());
        let give_up_at = self.half_time();
        for places in uses.chunk_by(|a, b| a.file_path == b.file_path) {
            if places.iter().all(|it| covered.covers(it)) || !self.has_time(give_up_at) {
                continue;
            }
            let outline = self.outline_if_able(&places[0].file_path)?;
            for place in places.iter().filter(|it| !covered.covers(it)) {
                let symbols = || outline.iter().map(|it| &it.symbol);
                if symbols().any(|it| it.location.touches(place)) {
                    let class = symbols().rfind(|it| it.kind == "class" && it.holds(place));
                    members.extend(class.map(|it| (place.clone(), it.location.clone())));
                }
            }
        }
        let text = self.text(&owner.file_path).filter(|_| !members.is_empty());
        let Some((name, text)) = text.and_then(|it| Some((owner.span(&it)?, it))) else {
            return Ok(());
        };
        let cursor = self.cursor_at(&owner.file_path, text, name.start)?;
        let classes = Coverage::of(&self.ask_in_each_view(&cursor)?.0);
        found.extend(members.into_iter().filter(|(_, class)| classes.covers(class)).map(|it| it.0));
        Ok(())
    }

    /// A type of Go does not name its interfaces. So each that has one method of this interface is
    /// asked what it implements, or that method is.
    fn add_other_platforms(
        &mut self,
        found: &mut Vec<Location>,
        home: &Location,
        method: &Symbol,
        is_member: bool,
    ) -> Result<(), Fault> {
        let mentions = self.mentions(&method.name, &home.file_path)?;
        let (mut covered, give_up_at) = (Coverage::of(&*found), self.half_time());
        for place in mentions.in_code.values().flatten() {
            let Some(receiver) = self.receiver(place) else { continue };
            if covered.covers(place) || !self.has_time(give_up_at) {
                continue;
            }
            self.show(std::slice::from_ref(&place.file_path))?;
            let (asked, declared) = match is_member {
                true => (place, vec![place.clone()]),
                false => (&receiver, self.definitions(&receiver)?),
            };
            let Some(declared) = declared.into_iter().find(|it| !covered.covers(it)) else {
                continue;
            };
            if self.implementations_at(asked)?.iter().any(|it| it.touches(home)) {
                covered.add(&declared);
                found.push(declared);
            }
        }
        Ok(())
    }

    /// The place of `Type`, if this is that of `name` in `func (it *Type[T]) name`.
    fn receiver(&mut self, name: &Location) -> Option<Location> {
        let text = self.text(&name.file_path)?;
        let start = name.span(&text)?.start;
        let line = text.whole_lines(start..start).start;
        let receiver = text.body()[line..start].trim_end().strip_suffix(')')?;
        let end = line + receiver.find('[').unwrap_or(receiver.len());
        receiver
            .starts_with("func (")
            .then(|| Location::of(&name.file_path, &text, word_at(text.body(), end)))
    }

    /// pyright cannot be asked. These are the overrides of a member, or the subclasses of a class.
    fn python_implementations(&mut self, cursor: &Cursor) -> Result<Uses, Fault> {
        self.require("/referencesProvider", "find implementations")?;
        let uses = self.uses(cursor, Role::Read, true)?;
        let own = self.definitions(&cursor.at)?;
        let mentions = self.mentions(&cursor.word, &cursor.at.file_path)?;
        let mut below = Members::of(self, &mentions, &own)?.below();
        let bases = Vec::from_iter(own.iter().flat_map(|it| self.base_names(it)));
        if bases.iter().any(|it| self.spelling(it).as_deref() == Some("Protocol")) {
            let why = "a class can fit a Protocol without naming it, so ask about its methods";
            self.gaps.push(why.to_owned());
        }
        for uses in uses.found.chunk_by(|a, b| a.file_path == b.file_path) {
            let outline = self.outline_if_able(&uses[0].file_path)?.into_iter();
            for class in outline.map(|it| it.symbol).filter(|it| it.kind == "class") {
                if self.base_names(&class.location).iter().any(|it| uses.contains(it)) {
                    self.remarks.push(
                        "these are the direct subclasses, which may have their own".to_owned(),
                    );
                    below.found.push(class.location);
                }
            }
        }
        below.unresolved.extend(uses.unresolved);
        below.unresolved.sort();
        Ok(below)
    }
}
