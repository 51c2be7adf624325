//! Tells an import from a definition or a use, by the text before the name.

use super::syntax::is_word;
use crate::lsp::workspace::{Location, ToolCall};

/// How far before a name the start of its import is looked for, in bytes.
const MAX_IMPORT: usize = 16 << 10;

/// Whether a name is one that a statement imports as it is, and not as an alias of another.
pub(super) fn is_import(call: &mut ToolCall<'_, '_>, at: &Location) -> bool {
    let Some(text) = call.text(&at.file_path) else { return false };
    let Some(span) = at.span(&text) else { return false };
    let line = text.excerpt(span.start);
    line.contains("require(")
        || line.contains("import(")
        || ends_in_import(&text.body()[..span.start])
}

fn ends_in_import(before: &str) -> bool {
    let (mut rest, mut in_braces) = (before, false);
    if before.trim_end().ends_with(" as") {
        return false;
    }
    while before.len() - rest.len() < MAX_IMPORT {
        let trimmed = rest.trim_end();
        // Only a list goes on past the end of a line.
        if rest[trimmed.len()..].contains('\n') && !trimmed.ends_with([',', '{', '(', '\\']) {
            break;
        }
        rest = trimmed.trim_end_matches(|it| is_word(it) || it == '$');
        match &trimmed[rest.len()..] {
            "import" | "use" | "using" => return true,
            "export" => return in_braces,
            "" => match rest.strip_suffix([',', '{', '(', '\\', '*', '.', ':']) {
                Some(shorter) => (in_braces, rest) = (rest.ends_with('{'), shorter),
                None => break,
            },
            "type" => {}
            _ => in_braces = false,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_import_is_told_from_a_definition() {
        for before in [
            "from a import ",
            "from a import (\r\n    b as c,\r\n    ",
            "import d, { type b,\n ",
            "export type {",
            "import { $a, b$, ",
            "use a::{b, ",
        ] {
            assert!(super::ends_in_import(before), "{before}");
        }
        for before in [
            "",
            "import os\ndef ",
            "from a import b as ",
            "import a from 'a'\nfunction ",
            "export function ",
            "export class A { ",
            "export type ",
        ] {
            assert!(!super::ends_in_import(before), "{before}");
        }
    }
}
