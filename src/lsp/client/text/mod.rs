//! The text of a source file, and positions in it.

use std::ops::Range;

use gen_lsp_types::{self as lsp, TextEdit};

const BOM: &str = "\u{feff}";
/// The bytes between two [`ColumnMark`]s, which bound the cost of a position in a long line.
const STRIDE: usize = 64;
/// The most characters of a line that a result quotes.
const MAX_EXCERPT: usize = 240;

/// What a position's `character` counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16,
    /// Unicode characters, which is what users count.
    Utf32,
}

impl Encoding {
    fn width(self, character: char) -> usize {
        match self {
            Self::Utf8 => character.len_utf8(),
            Self::Utf16 => character.len_utf16(),
            Self::Utf32 => 1,
        }
    }

    fn count(self, text: &str) -> usize {
        text.chars().map(|character| self.width(character)).sum()
    }
}

/// A place inside a long line, from which counting can go on.
#[derive(Debug, PartialEq, Eq)]
struct ColumnMark {
    offset: usize,
    /// Its `character` in each [`Encoding`].
    columns: [usize; 3],
}

impl ColumnMark {
    fn along(body: &str, line: &Range<usize>) -> impl Iterator<Item = Self> {
        let (mut from, mut columns) = (line.start, [0; 3]);
        let offsets = line.clone().step_by(STRIDE).skip(1);
        offsets.filter_map(|near| (near..line.end).find(|at| body.is_char_boundary(*at))).map(
            move |offset| {
                for encoding in [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32] {
                    columns[encoding as usize] += encoding.count(&body[from..offset]);
                }
                from = offset;
                Self { offset, columns }
            },
        )
    }
}

/// A file's contents. The byte order mark is no part of what servers see or positions count.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Text {
    pub(crate) bom: bool,
    body: String,
    /// Each line, without its ending. There is always at least one.
    lines: Vec<Range<usize>>,
    marks: Vec<ColumnMark>,
}

impl Text {
    pub(crate) fn new(contents: &str) -> Self {
        let body = contents.strip_prefix(BOM);
        Self::from_parts(body.is_some(), body.unwrap_or(contents).to_owned())
    }

    fn from_parts(bom: bool, body: String) -> Self {
        let (mut lines, mut start) = (Vec::new(), 0);
        for end in memchr::memchr2_iter(b'\r', b'\n', body.as_bytes()) {
            if end >= start {
                lines.push(start..end);
                start = end + if body[end..].starts_with("\r\n") { 2 } else { 1 };
            }
        }
        lines.push(start..body.len());
        let long = lines.iter().filter(|line| line.len() > 4 * STRIDE);
        let marks = long.flat_map(|line| ColumnMark::along(&body, line)).collect();
        Self { bom, body, lines, marks }
    }

    pub(crate) fn body(&self) -> &str {
        &self.body
    }

    /// What belongs on disk.
    pub(crate) fn contents(&self) -> String {
        [if self.bom { BOM } else { "" }, &self.body].concat()
    }

    /// The offset of a user's position, which must exist. Lines count from 1, characters from 0.
    pub(crate) fn locate(&self, line: u32, character: u32) -> Result<usize, String> {
        let Some(span) = (line as usize).checked_sub(1).and_then(|line| self.lines.get(line))
        else {
            let last = self.body.lines().count().max(1);
            return Err(format!("line {line} is out of range: the lines are 1 to {last}"));
        };
        let text = &self.body[span.clone()];
        let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
        offsets.nth(character as usize).map(|offset| span.start + offset).ok_or_else(|| {
            let length = text.chars().count();
            format!("the position is past the end of line {line}, which has {length} characters")
        })
    }

    pub(crate) fn position(&self, offset: usize, encoding: Encoding) -> lsp::Position {
        let line = self.lines.partition_point(|span| span.start <= offset) - 1;
        let span = &self.lines[line];
        let (from, column) = self.last_known(span, encoding, |at, _| at <= offset);
        let character = column + encoding.count(&self.body[from..offset.min(span.end)]);
        lsp::Position { line: line as u32, character: character as u32 }
    }

    /// The offset and column of the last mark of `line` that is `passed`, or of its start.
    fn last_known(
        &self,
        line: &Range<usize>,
        encoding: Encoding,
        passed: impl Fn(usize, usize) -> bool,
    ) -> (usize, usize) {
        let rest = &self.marks[self.marks.partition_point(|it| it.offset < line.start)..];
        let column = |it: &ColumnMark| it.columns[encoding as usize];
        let count =
            rest.partition_point(|it| it.offset < line.end && passed(it.offset, column(it)));
        rest[..count].last().map_or((line.start, 0), |it| (it.offset, column(it)))
    }

    /// The offset of a server's position. As LSP demands, one past its line's end means the end.
    pub(crate) fn offset(&self, at: lsp::Position, encoding: Encoding) -> Result<usize, String> {
        let Some(span) = self.lines.get(at.line as usize) else {
            // Both are common ways to say "the end of the file".
            if at.line as usize == self.lines.len() || at.line >= i32::MAX as u32 {
                return Ok(self.body.len());
            }
            return Err(format!("line {} is past the end of the file", at.line + 1));
        };
        let wanted = at.character as usize;
        let (from, column) = self.last_known(span, encoding, |_, column| column <= wanted);
        let mut left = wanted - column;
        for (offset, character) in self.body[from..span.end].char_indices() {
            if left == 0 {
                return Ok(from + offset);
            }
            left = left.checked_sub(encoding.width(character)).ok_or_else(|| {
                format!("a position on line {} is inside a character", at.line + 1)
            })?;
        }
        Ok(span.end)
    }

    pub(crate) fn span(&self, range: lsp::Range, of: Encoding) -> Result<Range<usize>, String> {
        let (start, end) = (self.offset(range.start, of)?, self.offset(range.end, of)?);
        let line = u64::from(range.start.line) + 1;
        if range.start > range.end {
            return Err(format!("a range on line {line} ends before it starts"));
        }
        if range.start != range.end && self.is_past_the_end(range) {
            return Err(format!("a range on line {line} is past the end of the file"));
        }
        // One more is allowed, for servers that count the CR of a CRLF as a character.
        let missed = range.start.character > self.position(start, of).character + 1;
        if missed && range.start != range.end && start == end {
            return Err(format!("a range on line {line} is past the end of that line"));
        }
        Ok(start..end)
    }

    /// Whether `range` starts on no line, or names characters after the last line ending.
    fn is_past_the_end(&self, lsp::Range { start, end }: lsp::Range) -> bool {
        let names_characters = start.line == end.line && end.character < i32::MAX as u32;
        let line = self.lines.get(start.line as usize);
        line.is_none_or(|line| line.start == self.body.len() && names_characters)
    }

    /// The line of `offset`, or of a long one the part around it.
    pub(crate) fn excerpt(&self, offset: usize) -> &str {
        let line = self.whole_lines(offset..offset);
        let is_long = self.body[line.clone()].chars().nth(MAX_EXCERPT).is_some();
        let before =
            self.body[line.start..offset.min(line.end)].char_indices().nth_back(MAX_EXCERPT / 3);
        let from = line.start + before.filter(|_| is_long).map_or(0, |(at, _)| at);
        let rest = &self.body[from..line.end];
        rest.char_indices().nth(MAX_EXCERPT).map_or(rest, |(at, _)| &rest[..at])
    }

    /// Widens a span to the start of its first line and the end of its last.
    pub(crate) fn whole_lines(&self, span: Range<usize>) -> Range<usize> {
        let line = |offset| &self.lines[self.lines.partition_point(|it| it.start <= offset) - 1];
        line(span.start).start..line(span.end).end
    }

    /// Applies edits that all refer to this text. New lines end as their neighbours do.
    pub(crate) fn edited(&self, edits: &[TextEdit], encoding: Encoding) -> Result<Self, String> {
        let mut spans = Vec::with_capacity(edits.len());
        for edit in edits {
            spans.push((self.span(edit.range, encoding)?, edit));
        }
        // The sort is stable, so insertions at one place stay in the server's order.
        spans.sort_by_key(|(span, _)| (span.start, span.end));
        // Servers repeat a replacement that they scope in two ways.
        spans.dedup_by(|next, previous| !next.0.is_empty() && next == previous);
        let (mut body, mut done) = (String::with_capacity(self.body.len()), 0);
        for (span, edit) in spans {
            let line = self.position(span.start, encoding).line as usize;
            if span.start < done {
                return Err(format!("two edits overlap on line {}", line + 1));
            }
            body += &self.body[done..span.start];
            // A server that counts CR as a character may end an edit between it and its LF.
            let splits = self.body[span.end..].starts_with("\r\n");
            let added =
                edit.new_text.strip_suffix('\r').filter(|_| splits).unwrap_or(&edit.new_text);
            match self.ending(line).or_else(|| self.ending(line.checked_sub(1)?)) {
                Some(ending) => body += &added.replace("\r\n", "\n").replace('\n', ending),
                None => body += added,
            }
            done = span.end;
        }
        body += &self.body[done..];
        Ok(Self::from_parts(self.bom, body))
    }

    fn ending(&self, line: usize) -> Option<&str> {
        Some(&self.body[self.lines[line].end..self.lines.get(line + 1)?.start])
    }
}

#[cfg(test)]
mod tests;
