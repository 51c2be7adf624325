//! Subclasses and overrides in Python.

use crate::lsp::tools::cursor::Cursor;
use crate::lsp::tools::uses::{Members, Uses};
use crate::lsp::workspace::{Role, ToolCall};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// pyright cannot be asked. These are the overrides of a member, or the subclasses of a class.
    pub(super) fn python_implementations(&mut self, cursor: &Cursor) -> Result<Uses, Fault> {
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
