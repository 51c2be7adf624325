//! What derives from a type in other projects, and the members that it declares there.

use std::collections::BTreeSet;

use super::is_type;
use crate::lsp::tools::cursor::Cursor;
use crate::lsp::tools::uses::{Coverage, Uses};
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// A TypeScript project can derive from a type through another, and never name the first.
    pub(super) fn ask_down_the_heirs(
        &mut self,
        cursor: &Cursor,
    ) -> Result<(Vec<Location>, Uses), Fault> {
        let (mut found, mut uses) = self.ask_in_each_view(cursor)?;
        if !self.server.merges_open_documents() {
            return Ok((found, uses));
        }
        let (mut pending, mut asked) = (self.heirs(&uses.found)?, BTreeSet::new());
        let give_up_at = self.half_time();
        while let Some(heir) = pending.pop().filter(|_| self.has_time(give_up_at)) {
            if asked.insert(heir.clone())
                && let Some(cursor) = self.cursor_on(&heir)?
            {
                let (mut more, theirs) = self.ask_in_each_view(&cursor)?;
                more.retain(|it| !found.contains(it));
                found.extend(more);
                uses.unresolved.extend(theirs.unresolved);
                pending.extend(self.heirs(&theirs.found)?);
            }
        }
        uses.unresolved.sort();
        Ok((found, uses))
    }

    /// The types that have one of these uses as a base.
    fn heirs(&mut self, uses: &[Location]) -> Result<Vec<Location>, Fault> {
        let mut heirs = Vec::new();
        for places in uses.chunk_by(|a, b| a.file_path == b.file_path) {
            let file = &places[0].file_path;
            let has_bases = |it: &str| it.contains("extends") || it.contains("implements");
            let Some(text) = self.text(file).filter(|it| has_bases(it.body())) else { continue };
            for class in self.outline_if_able(file)?.into_iter().map(|it| it.symbol).filter(is_type)
            {
                let head = |place: &Location| {
                    text.body().get(class.location.span(&text)?.end..place.span(&text)?.start)
                };
                if places.iter().filter(|it| class.holds(it)).filter_map(head).any(is_before_base) {
                    heirs.push(class.location);
                }
            }
        }
        Ok(heirs)
    }

    fn cursor_on(&mut self, name: &Location) -> Result<Option<Cursor>, Fault> {
        self.show(std::slice::from_ref(&name.file_path))?;
        let Some(text) = self.text(&name.file_path) else { return Ok(None) };
        name.span(&text).map(|it| self.cursor_at(&name.file_path, text, it.start)).transpose()
    }

    /// A file can implement a member and never use it. Its class then implements the member's.
    pub(super) fn add_members(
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
        if !members.is_empty()
            && let Some(cursor) = self.cursor_on(owner)?
        {
            let classes = Coverage::of(&self.ask_down_the_heirs(&cursor)?.0);
            members.retain(|(_, class)| classes.covers(class));
            found.extend(members.into_iter().map(|(member, _)| member));
        }
        Ok(())
    }
}

/// Whether a base comes next, after text such as `<T> extends A<T>,` that follows a type's name.
fn is_before_base(head: &str) -> bool {
    let mut depth = 0;
    for (at, mark) in head.char_indices() {
        match mark {
            '{' if depth == 0 => return false,
            '<' | '(' => depth += 1,
            '>' | ')' if !head[..at].ends_with('=') => depth -= 1,
            _ => {}
        }
    }
    depth == 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_base_is_told_from_another_use() {
        for (head, expected) in [
            (" extends ", true),
            ("<T = { f: () => A }> extends a.B<T> implements ", true),
            (" extends Array<", false),
            (" { f() { return a > b || c > ", false),
        ] {
            assert_eq!(super::is_before_base(head), expected, "{head}");
        }
    }
}
