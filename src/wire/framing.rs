//! Where one message ends and the next begins, on a stream of bytes.

use std::ops::Range;

use super::too_large;
use crate::error::Fault;

/// A buffer grown past this by one large message is given back.
const KEPT_CAPACITY: usize = 64 * 1024;
const CONTENT_LENGTH: &[u8] = b"content-length:";
/// Headers are short, so a message limit below this must not refuse them.
const MIN_HEADER_LIMIT: usize = 8 * 1024;

/// How messages are delimited on a stream of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// One message a line, as in MCP.
    Lines,
    /// A `Content-Length` header, an empty line and the message, as in LSP.
    ContentLength,
}

/// One message, ready for the wire.
#[derive(Debug)]
pub(crate) struct Frame {
    bytes: Vec<u8>,
    body: Range<usize>,
}

impl Frame {
    pub(crate) fn new(mut json: Vec<u8>, framing: Framing, limit: usize) -> Result<Self, Fault> {
        let length = json.len();
        if length > limit {
            return Err(too_large(&format!("a message of {length} bytes"), limit));
        }
        let start = match framing {
            Framing::Lines => {
                // In valid JSON a line break is only white space, as a `RawValue` may hold.
                let mut rest = &mut json[..];
                while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
                    rest[at] = b' ';
                    rest = &mut rest[at..];
                }
                json.push(b'\n');
                0
            }
            Framing::ContentLength => {
                json = [format!("Content-Length: {length}\r\n\r\n").as_bytes(), &json].concat();
                json.len() - length
            }
        };
        Ok(Self { bytes: json, body: start..start + length })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.bytes[self.body.clone()]
    }
}

pub(crate) enum Piece<'a> {
    Message(&'a [u8]),
    Noise(&'a [u8]),
}

/// Cuts a stream into messages, however it is chunked, holding at most one message's worth.
pub(crate) struct Splitter {
    limit: usize,
    expecting: Expecting,
    partial: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
enum Expecting {
    Line,
    Header {
        length: Option<usize>,
    },
    Body {
        length: usize,
    },
    /// The stream cannot be followed past an oversize message.
    Nothing,
}

impl Splitter {
    pub(crate) fn new(framing: Framing, limit: usize) -> Self {
        let expecting = match framing {
            Framing::Lines => Expecting::Line,
            Framing::ContentLength => Expecting::Header { length: None },
        };
        Self { limit, expecting, partial: Vec::new() }
    }

    /// Fails once, at the first message past the limit, and ignores all that follows.
    pub(crate) fn feed(
        &mut self,
        bytes: &[u8],
        each: &mut dyn FnMut(Piece<'_>),
    ) -> Result<(), Fault> {
        self.split(bytes, each).ok_or_else(|| {
            (self.expecting, self.partial) = (Expecting::Nothing, Vec::new());
            too_large("a message from the server", self.limit)
        })
    }

    /// What has come since the last whole message.
    pub(crate) fn partial(&self) -> &[u8] {
        &self.partial
    }

    fn split(&mut self, mut bytes: &[u8], each: &mut dyn FnMut(Piece<'_>)) -> Option<()> {
        while !bytes.is_empty() {
            let (end, delimiter, limit) = match self.expecting {
                Expecting::Nothing => break,
                Expecting::Line => (memchr::memchr(b'\n', bytes), 1, self.limit),
                Expecting::Header { .. } => {
                    (memchr::memchr(b'\n', bytes), 1, self.limit.max(MIN_HEADER_LIMIT))
                }
                Expecting::Body { length } => {
                    let missing = length - self.partial.len();
                    ((missing <= bytes.len()).then_some(missing), 0, length)
                }
            };
            let head = &bytes[..end.unwrap_or(bytes.len())];
            if self.partial.len() + head.len() > limit {
                return None;
            }
            if end.is_none() || !self.partial.is_empty() {
                self.partial.extend_from_slice(head);
            }
            let Some(end) = end else { break };
            let whole = if self.partial.is_empty() { head } else { &self.partial };
            self.expecting = self.expecting.next(whole, self.limit, each)?;
            self.partial.clear();
            self.partial.shrink_to(KEPT_CAPACITY);
            bytes = &bytes[end + delimiter..];
        }
        Some(())
    }
}

impl Expecting {
    /// Takes in a whole line or body. Returns `None` if a header announces more than `limit`.
    fn next(self, whole: &[u8], limit: usize, each: &mut dyn FnMut(Piece<'_>)) -> Option<Self> {
        let Self::Header { length } = self else {
            each(Piece::Message(whole));
            return Some(if matches!(self, Self::Line) {
                self
            } else {
                Self::Header { length: None }
            });
        };
        let line = whole.trim_ascii();
        if line.is_empty() {
            return Some(match length {
                Some(length @ 1..) => Self::Body { length },
                _ => Self::Header { length: None },
            });
        }
        let (noise, announced) = split_header(line);
        let is_header = noise.get(..8).is_some_and(|name| name.eq_ignore_ascii_case(b"content-"));
        if !noise.is_empty() && !is_header {
            each(Piece::Noise(noise));
        }
        let length = announced.or(length);
        length.is_none_or(|length| length <= limit).then_some(Self::Header { length })
    }
}

/// Splits a line into what comes before a closing `Content-Length: N`, and that length.
fn split_header(line: &[u8]) -> (&[u8], Option<usize>) {
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (label, number) = line.split_at(line.len() - digits);
    let label = label.trim_ascii_end();
    match label.split_at(label.len().saturating_sub(CONTENT_LENGTH.len())) {
        (noise, name) if digits > 0 && name.eq_ignore_ascii_case(CONTENT_LENGTH) => {
            (noise, Some(String::from_utf8_lossy(number).parse().unwrap_or(usize::MAX)))
        }
        _ => (line, None),
    }
}
