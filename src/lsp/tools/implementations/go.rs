//! What implements a Go interface on another platform.

use crate::lsp::tools::outline::Symbol;
use crate::lsp::tools::syntax::word_at;
use crate::lsp::tools::uses::Coverage;
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// A type of Go does not name its interfaces. So each that has one method of this interface is
    /// asked what it implements, or that method is.
    pub(super) fn add_other_platforms(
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
}
