//! Linear scans over JSON text that a parser does not offer.

use super::MAX_DEPTH;

/// Whether valid JSON nests past the limit. serde_json does not check inside a `RawValue`.
pub(super) fn is_too_deep(json: &[u8]) -> bool {
    if json.len() <= 2 * MAX_DEPTH {
        return false;
    }
    let (mut depth, mut at) = (0usize, 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => at = end_of_string(json, at),
            _ => {}
        }
    }
    false
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found;
        if json[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    json.len()
}

/// The members of the object, or the elements of the array, that `json` begins with. They need not
/// be valid. Each comes with whether it reached its end, which the last may not.
pub(super) fn parts(json: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    let mut rest = json.get(1..);
    std::iter::from_fn(move || {
        let json = rest.take()?;
        let (mut depth, mut at) = (0usize, 0);
        while let Some(byte) = json.get(at) {
            at += 1;
            match byte {
                b',' | b'}' | b']' if depth == 0 => {
                    rest = json.get(at..).filter(|_| *byte == b',');
                    return Some((json[..at - 1].trim_ascii(), true));
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                b'"' => at = end_of_string(json, at),
                _ => {}
            }
        }
        Some((json.trim_ascii(), false))
    })
}

/// Where the object that ends `line` begins. Scanning backwards needs no guess about the noise in
/// front, which may itself hold braces and quotes.
pub(super) fn start_of_last_object(line: &[u8]) -> Option<usize> {
    if line.last() != Some(&b'}') {
        return None;
    }
    let (mut depth, mut in_string) = (0usize, false);
    for (at, byte) in line.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let backslashes =
                    line[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
                in_string ^= backslashes % 2 == 0;
            }
            b'}' if !in_string => depth += 1,
            b'{' if !in_string && depth == 1 => return Some(at),
            b'{' if !in_string => depth -= 1,
            _ => {}
        }
    }
    None
}
