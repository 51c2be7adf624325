//! Tells comments and strings from code. In doubt text is code, since a mention in code is checked
//! and one in a comment is not.

use std::ops::Range;

/// Each list has its longer openings first.
#[derive(Default)]
pub(crate) struct Syntax {
    line_comments: &'static [&'static str],
    /// Comments and strings that can span lines and have no escapes, by their two ends.
    blocks: &'static [(&'static str, &'static str)],
    /// Strings that can span lines.
    long_quotes: &'static [&'static str],
    quotes: &'static [&'static str],
    /// What begins code in a string. After a bracket it runs to the matching one, and otherwise it
    /// is one word.
    holes: &'static [&'static str],
    /// If not empty, only a string with one of these in its prefix or its quote has holes.
    hole_marks: &'static str,
    /// Whether a `{` begins a hole of one word, as in Rust's format strings.
    has_word_holes: bool,
    has_regexes: bool,
    /// Whether the braces in a `/**` comment hold types and links.
    has_jsdoc: bool,
    /// Whether quotes may be only text between tags, where a `{` begins code.
    has_markup: bool,
    has_dollar_names: bool,
    pub(crate) ignores_case: bool,
}

pub(crate) fn is_word(character: char) -> bool {
    character.is_alphanumeric() || unicode_ident::is_xid_continue(character)
}

/// The word that touches `offset`, with any `$` that is part of it or marks it.
pub(crate) fn word_at(text: &str, offset: usize) -> Range<usize> {
    let is_part = |character| is_word(character) || character == '$';
    let (before, after) = text.split_at(offset);
    before.trim_end_matches(is_part).len()..text.len() - after.trim_start_matches(is_part).len()
}

/// The one of these sorted spans in which an offset lies.
pub(crate) fn span_around(spans: &[Range<usize>], offset: usize) -> Option<&Range<usize>> {
    spans.get(spans.partition_point(|it| it.end <= offset)).filter(|it| it.start <= offset)
}

pub(crate) fn is_inside(spans: &[Range<usize>], offset: usize) -> bool {
    span_around(spans, offset).is_some()
}

impl Syntax {
    /// For an LSP language id. All of an unknown language is code.
    pub(crate) fn of(language: &str) -> Self {
        const BLOCK: (&str, &str) = ("/*", "*/");
        let plain = || Self { quotes: &["\"", "'"], ..Self::default() };
        let c = Self { line_comments: &["//"], blocks: &[BLOCK], ..plain() };
        let hash = Self { line_comments: &["#"], ..plain() };
        let triple: &[&str] = &["\"\"\"", "'''"];
        match language {
            "c" | "cpp" => Self { blocks: &[BLOCK, ("R\"(", ")\"")], ..c },
            "go" => Self { blocks: &[BLOCK, ("`", "`")], ..c },
            "java" => Self { long_quotes: triple, has_dollar_names: true, ..c },
            "gleam" | "zig" => Self { long_quotes: triple, ..c },
            "csharp" => Self { holes: &["{"], hole_marks: "$", ..c },
            "swift" => Self { long_quotes: triple, holes: &["\\("], ..c },
            "dart" => Self { has_dollar_names: true, ..Self::of("kotlin") },
            "kotlin" | "scala" => Self { long_quotes: triple, holes: &["${", "$"], ..c },
            "php" => Self { holes: &["{", "$"], ..c },
            "css" | "less" | "scss" => Self { holes: &["#{", "@{"], ..c },
            "javascript" | "javascriptreact" | "typescript" | "typescriptreact" => Self {
                long_quotes: &["`"],
                holes: &["${"],
                hole_marks: "`",
                has_regexes: true,
                has_jsdoc: true,
                has_markup: language.ends_with("react"),
                has_dollar_names: true,
                ..c
            },
            "rust" => Self {
                blocks: &[
                    BLOCK,
                    ("r##\"", "\"##"),
                    ("r#\"", "\"#"),
                    ("br#\"", "\"#"),
                    ("r\"", "\""),
                    ("'\"", "'"),
                ],
                long_quotes: &["\""],
                quotes: &[],
                has_word_holes: true,
                ..c
            },
            "python" => Self { long_quotes: triple, holes: &["{"], hole_marks: "fFtT", ..hash },
            "elixir" | "ruby" => Self { holes: &["#{"], ..hash },
            "nix" | "shellscript" | "terraform" => Self { holes: &["${", "$(", "$"], ..hash },
            "cmake" => Self { holes: &["${"], ignores_case: true, ..hash },
            "r" => hash,
            "lua" => Self { line_comments: &["--"], blocks: &[("--[[", "]]")], ..plain() },
            "haskell" => Self { line_comments: &["-- "], blocks: &[("{-", "-}")], ..plain() },
            "fortran" => Self { line_comments: &["!"], ignores_case: true, ..plain() },
            _ => Self::default(),
        }
    }

    pub(crate) fn is_word(&self, character: char) -> bool {
        is_word(character) || character == '$' && self.has_dollar_names
    }

    /// Without the quotes or marks around it.
    pub(crate) fn bare<'a>(&self, name: &'a str) -> &'a str {
        name.trim_matches(|it| !self.is_word(it))
    }

    /// Where `name` stands as a whole word.
    pub(crate) fn whole_words<'a>(
        &self,
        text: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = Range<usize>> + use<'a> {
        // In Dart a `$` is part of names, but in a string it also stands before one.
        let dollar_joins = self.has_dollar_names && !self.holes.contains(&"$");
        let joins = move |it| is_word(it) || it == '$' && dollar_joins;
        let all = memchr::memmem::find_iter(text.as_bytes(), name).filter(|_| !name.is_empty());
        all.map(|at| at..at + name.len()).filter(move |it| {
            !text[..it.start].ends_with(joins) && !text[it.end..].starts_with(joins)
        })
    }

    /// Whether what stands at `offset` of a comment or a string may be code to a server, as a key,
    /// an exported name or a type is.
    pub(crate) fn may_be_code(&self, prose: &[u8], offset: usize) -> bool {
        /// It bounds the work for each mention.
        const LONGEST: usize = 1000;
        if self.has_jsdoc && prose.starts_with(b"/**") {
            let before = prose.iter().take(offset).rev().take(LONGEST);
            let count = |brace| before.clone().filter(|it| **it == brace).count();
            return count(b'{') > count(b'}');
        }
        let is_sentence = || {
            let is_letter = u8::is_ascii_alphanumeric;
            prose.windows(3).any(|it| is_letter(&it[0]) && it[1] == b' ' && is_letter(&it[2]))
        };
        (prose.first().is_some_and(|it| b"\"'`".contains(it)) || prose.starts_with(b"# type:"))
            && prose.len() <= LONGEST
            && (!is_sentence() || prose.contains(&b'{') && !prose.contains(&b'\n'))
    }

    /// The comments and the text of the strings, in order.
    pub(crate) fn prose(&self, text: &str) -> Vec<Range<usize>> {
        let (text, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
        while at < text.len() {
            // What never ends is not what it seemed to be, so the rest counts as code.
            let Some(next) = self.token(text, at, &mut found) else { break };
            at = next;
        }
        found
    }

    /// Reads what begins at `at`, and returns where it ends.
    fn token(&self, text: &[u8], at: usize, found: &mut Vec<Range<usize>>) -> Option<usize> {
        let (before, rest) = text.split_at(at);
        let previous = before.last().copied().unwrap_or(b' ');
        if rest[0].is_ascii_alphanumeric() && previous.is_ascii_alphanumeric() || rest[0] == b' ' {
            return Some(at + 1);
        }
        let begins = |opening: &&&str| rest.starts_with(opening.as_bytes());
        if let Some((open, close)) = self.blocks.iter().find(|(open, _)| begins(&open)) {
            let inside = memchr::memmem::find(&rest[open.len()..], close.as_bytes())?;
            let end = at + open.len() + inside + close.len();
            let is_format = self.has_word_holes && *open != "/*" && text[at..end].contains(&b'{');
            found.extend(Some(at..end).filter(|_| !is_format));
            return Some(end);
        }
        // Neither `$#` in a shell nor a URL in markup begins a comment.
        let is_comment = match self.line_comments.iter().find(begins) {
            Some(&"#") => previous.is_ascii_whitespace(),
            comment => comment.is_some() && previous != b':',
        };
        if is_comment {
            let end = at + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            found.push(at..end);
            return Some(end);
        }
        if let Some(quote) = self.long_quotes.iter().find(begins) {
            return self.string(text, at, quote, true, found);
        }
        // An apostrophe after a letter is one, unless the letter is a prefix such as Python's `f`.
        let prefix = before.iter().rev().take_while(|it| it.is_ascii_alphanumeric());
        let is_apostrophe =
            rest[0] == b'\'' && prefix.take(3).any(|it| !b"bfrtuBFLRTU".contains(it));
        if let Some(quote) = self.quotes.iter().find(begins).filter(|_| !is_apostrophe) {
            return self.string(text, at, quote, false, found);
        }
        if rest[0] == b'/' && self.has_regexes && expects_value(before) {
            return Some(regex_length(rest).map_or(at + 1, |length| {
                found.push(at..at + length);
                at + length
            }));
        }
        Some(at + if rest[0] == b'\\' { 2 } else { 1 })
    }

    fn string(
        &self,
        text: &[u8],
        start: usize,
        quote: &str,
        spans_lines: bool,
        found: &mut Vec<Range<usize>>,
    ) -> Option<usize> {
        let prefix = text[..start].iter().rev().take(2).take_while(|it| it.is_ascii_graphic());
        let prefix = prefix.take_while(|it| it.is_ascii_alphabetic() || b"$@".contains(it));
        let is_marked =
            prefix.chain(quote.as_bytes()).any(|it| self.hole_marks.as_bytes().contains(it));
        let holes = if is_marked || self.hole_marks.is_empty() { self.holes } else { &[] };
        let may_be_markup = self.has_markup && !spans_lines && !expects_value(&text[..start]);
        let (mut parts, mut from, mut at) = (Vec::new(), start, start + quote.len());
        while let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) {
            let hole = holes.iter().find(|hole| rest.starts_with(hole.as_bytes()));
            if rest.starts_with(quote.as_bytes()) {
                found.append(&mut parts);
                found.push(from..at + quote.len());
                return Some(at + quote.len());
            } else if rest.starts_with(b"{{") {
                at += 2;
            } else if hole.is_some() || self.has_word_holes && rest[0] == b'{' {
                parts.push(from..at);
                at += match hole.filter(|hole| hole.ends_with(['{', '('])) {
                    Some(hole) => hole.len() - 1 + bracket_length(&rest[hole.len() - 1..])?,
                    None => 1 + word_length(&rest[1..]),
                };
                from = at;
            } else if let Some(length) =
                may_be_markup.then(|| braces_in_line(rest, text[start])).flatten()
            {
                parts.push(from..at);
                at += length;
                from = at;
            } else if rest[0] == b'\n' && !spans_lines {
                return Some(start + 1);
            } else {
                at +=
                    if rest.starts_with(b"\\\r\n") { 3 } else { 1 + usize::from(rest[0] == b'\\') };
            }
        }
        None
    }
}

fn word_length(text: &[u8]) -> usize {
    text.iter()
        .take_while(|it| it.is_ascii_alphanumeric() || **it == b'_' || !it.is_ascii())
        .count()
}

/// Up to the bracket that matches the first byte.
fn bracket_length(text: &[u8]) -> Option<usize> {
    let (open, close, mut depth) = (text[0], if text[0] == b'{' { b'}' } else { b')' }, 0_isize);
    let end = text.iter().position(|byte| {
        depth += isize::from(*byte == open) - isize::from(*byte == close);
        depth == 0
    });
    end.map(|end| end + 1)
}

/// The length of the braces that begin here, if they end soon, on this line, and before the string
/// that `quote` would end.
fn braces_in_line(text: &[u8], quote: u8) -> Option<usize> {
    const LONGEST: usize = 1000;
    let near = text.starts_with(b"{").then(|| &text[..text.len().min(LONGEST)])?;
    let braces = &near[..bracket_length(near)?];
    let are_quotes_paired = memchr::memchr_iter(quote, braces).count().is_multiple_of(2);
    (are_quotes_paired && !braces.contains(&b'\n')).then_some(braces.len())
}

/// Whether a value comes next, so that a `/` begins a regular expression and does not divide.
fn expects_value(before: &[u8]) -> bool {
    let before = before.trim_ascii_end();
    before.last().is_none_or(|last| b"(,=:[!&|?{;".contains(last))
        || before.ends_with(b"=>")
        || before.ends_with(b"return")
}

fn regex_length(text: &[u8]) -> Option<usize> {
    /// It bounds the search from a slash that begins none.
    const LONGEST: usize = 1000;
    let (mut at, mut in_class) = (1, false);
    while at < LONGEST {
        match text.get(at)? {
            b'\n' => break,
            b'/' if !in_class => return Some(at + 1),
            b'\\' => at += 1,
            b'[' => in_class = true,
            b']' => in_class = false,
            _ => {}
        }
        at += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LANGUAGES: [&str; 8] =
        ["c", "go", "javascriptreact", "php", "python", "rust", "shellscript", "swift"];

    #[test]
    fn every_use_is_code_and_every_other_word_is_not() {
        for (language, text) in [
            ("python", "USE # NOT 'x\nUSE('NOT', \"NOT\\\"NOT\", USE)\n'''NOT\nNOT''' USE"),
            ("python", "f'NOT {USE['k']} {{NOT}}' '{NOT}' rf\"{USE:{USE}}\" if '{NOT' USE"),
            ("typescript", "`NOT ${USE({ a: `${USE}` })}\nNOT` '${NOT}' /* NOT\n */ USE // NOT"),
            ("typescript", "x = /[/'`]NOT\\/\\*/.test(USE) / USE / 2; USE"),
            ("typescriptreact", "<p>it's {USE} isn't http://a {USE}</p> <br /> {USE} <br />"),
            ("typescriptreact", "<p>a \"NOT {b.USE()}\"</p>; f('{NOT}' + '{'); USE // NOT }"),
            ("rust", "fn f<'a>(x: &'a USE) { '\"'; USE; '\\''; \"NOT\n{USE:?} {{NOT}}\" } // NOT"),
            ("rust", "r#\"NOT \" NOT\"# USE r\"NOT\\\" USE r\"{USE}\""),
            ("c", "1'000 + USE + 1'000; '\"'; USE; \"NOT\" /* NOT */\n#include \"NOT.h\""),
            ("go", "`NOT\\` + USE + \"NOT\""),
            ("shellscript", "echo $# USE \"NOT $USE ${USE} $(USE \"a\")\" # NOT"),
            ("c", "\"USE\nUSE /* USE"),
            ("unknown", "\"USE\" // USE"),
        ] {
            let prose = Syntax::of(language).prose(text);
            for (word, expected) in [("USE", false), ("NOT", true)] {
                for (at, _) in text.match_indices(word) {
                    let is_prose = prose.iter().any(|it| it.contains(&at));
                    assert_eq!(is_prose, expected, "{}", &text[..at + 3]);
                }
            }
        }
    }

    #[test]
    fn a_name_ends_where_its_language_ends_it() {
        for (language, text, name, count) in [
            ("typescript", "user user$ $user `${user}`", "user", 2),
            ("java", "user user$ a.user$", "user$", 2),
            ("dart", "'$user$user'", "user", 2),
            ("php", "$user", "user", 1),
            ("python", "नमस नमस्ते", "नमस", 1),
        ] {
            assert_eq!(Syntax::of(language).whole_words(text, name).count(), count, "{text}");
        }
    }

    proptest! {
        #[test]
        fn the_parts_are_in_order_and_inside_any_text(
            language in proptest::sample::select(&LANGUAGES[..]),
            text in "[\"'`/*#$(){}\\\\\r\n frRé]{0,40}",
        ) {
            let ends: Vec<_> =
                Syntax::of(language).prose(&text).iter().flat_map(|it| [it.start, it.end]).collect();
            prop_assert!(ends.is_sorted() && ends.iter().all(|end| *end <= text.len()));
        }
    }
}
