//! The file that `envFile` names, read as the editors read it.
//!
//! A dotenv library would expand the `$` in a password, and refuse a space outside quotes.

use super::entry::Entry;
use super::error::Flaw;
use super::text;

impl Entry<'_> {
    pub(super) fn env_file(&self) -> Result<Vec<(String, String)>, Flaw> {
        let Some(field) = self.keys.get("envFile")? else { return Ok(Vec::new()) };
        let path = self.in_workspace(&self.path(&field)?);
        let text = text::read_named(&path).map_err(|what| field.flaw(what))?;
        parse(&text).map_err(|what| field.flaw(format!("{}: {what}", path.display())))
    }
}

/// Errors give the line's number, and never its text.
pub(super) fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut variables = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let line = first_line(rest);
        let flawed = |what| {
            let number = text[..text.len() - rest.len()].matches('\n').count() + 1;
            format!("line {number} {what}")
        };
        let used = if line.starts_with('#') {
            line.len()
        } else {
            let (name, start) = assignment(line).ok_or_else(|| flawed("is not NAME=VALUE"))?;
            let (value, length) = value(&rest[start..]).map_err(flawed)?;
            variables.push((name.into(), value));
            start + length
        };
        rest = rest[used..].trim_start();
    }
    Ok(variables)
}

/// The name, and where the value starts.
fn assignment(line: &str) -> Option<(&str, usize)> {
    let (name, value) = line.split_once(['=', ':'])?;
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    let is_name =
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_.-".contains(it));
    is_name.then_some((name, line.len() - value.trim_start().len()))
}

/// The value at the start of `text`, and the bytes that it takes up with its comment.
fn value(text: &str) -> Result<(String, usize), &'static str> {
    let Some(quote) = text.chars().next().filter(|first| "\"'`".contains(*first)) else {
        let line = first_line(text);
        return Ok((line[..comment_start(line)].trim_end().into(), line.len()));
    };
    let body = &text[1..];
    let mut closers = body.match_indices(quote).map(|(index, _)| index);
    let end = closers.find(|end| !body[..*end].ends_with('\\')).ok_or("has an unclosed quote")?;
    let tail = first_line(&body[end + 1..]);
    if !tail[..comment_start(tail)].trim().is_empty() {
        return Err("has text after its closing quote");
    }
    let value = match quote {
        '"' => body[..end].replace("\\n", "\n").replace("\\r", "\r"),
        _ => body[..end].into(),
    };
    Ok((value, end + 2 + tail.len()))
}

/// The first `#` outside quotes, or else the end.
fn comment_start(line: &str) -> usize {
    let mut open = None;
    let found = line.find(|character| {
        match (open, character) {
            (None, '"' | '\'' | '`') => open = Some(character),
            (Some(quote), _) if quote == character => open = None,
            _ => {}
        }
        open.is_none() && character == '#'
    });
    found.unwrap_or(line.len())
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}
