//! Links the parameters of Python methods that override each other. A call passes a keyword to
//! whichever of them it reaches.

use super::Uses;
use super::classes::head;
use super::mentions::Mentions;
use super::overrides::Members;
use crate::lsp::tools::syntax::is_inside;
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// Empty unless `definitions` declare a parameter of a Python method.
    pub(crate) fn related_parameters(
        &mut self,
        mentions: &Mentions,
        definitions: &[Location],
    ) -> Result<Uses, Fault> {
        let Some(home) = definitions.first().filter(|it| self.is_in("python", it)) else {
            return Ok(Uses::default());
        };
        let outline = self.outline_if_able(&home.file_path)?.into_iter().map(|it| it.symbol);
        // A call of a class names the class whose constructor it reaches.
        let method = outline
            .filter(|it| it.kind == "method" && it.holds(home))
            .filter(|it| !["__init__", "__new__"].contains(&it.name.as_str()))
            .find(|it| self.is_parameter(home, &it.location));
        let Some(method) = method else { return Ok(Uses::default()) };
        let methods = self.mentions_in(mentions.sources.clone(), &method.name, &home.file_path)?;
        let related = Members::of(self, &methods, &[method.location])?.related(self)?;
        let [found, unresolved] = [related.found, related.unresolved].map(|methods| {
            let parameter = |method: &Location| {
                let all = mentions.in_code.get(&method.file_path)?;
                all.iter().find(|it| self.is_parameter(it, method)).cloned()
            };
            methods.iter().filter_map(parameter).collect()
        });
        Ok(Uses { found, unresolved })
    }

    /// Whether it is one after the first, which is never passed by keyword, and has no star.
    fn is_parameter(&mut self, name: &Location, method: &Location) -> bool {
        let Some(text) = self.text(&method.file_path) else { return false };
        let (Some(name), Some(from)) = (name.span(&text), method.span(&text)) else { return false };
        let Some(length) = name.start.checked_sub(from.end) else { return false };
        let Some(before) = head(text.body(), from.end).get(..length) else { return false };
        let (prose, mut depth, mut last) = (self.syntax(&method.file_path).prose(before), 0, ' ');
        for (_, character) in before.char_indices().filter(|(at, _)| !is_inside(&prose, *at)) {
            match character {
                ')' if depth == 1 => return false,
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth -= 1,
                _ => {}
            }
            last = if character.is_whitespace() { last } else { character };
        }
        depth == 1 && last == ','
    }
}
