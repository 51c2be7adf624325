//! The built-in definitions, with the user's config file laid over them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::definition::Definition;
use super::files::read_bytes;
use crate::error::Fault;
use crate::lsp::client::overlay;
use crate::lsp::{caused, invalid};
use crate::transport::process::lookup;

static BUILT_IN: LazyLock<Result<[Value; 2], String>> = LazyLock::new(|| {
    Ok([parse(include_str!("servers.toml"))?, parse(include_str!("more_servers.toml"))?])
});
const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    servers: BTreeMap<String, Definition>,
}

/// The enabled definitions, the preferred ones first. A file that does not exist adds nothing.
pub(crate) fn load(file: Option<&Path>, tools: &[&str]) -> Result<Vec<Definition>, Fault> {
    let name = file.unwrap_or(Path::new("lsp.toml")).display();
    let bytes = match file.map(read_bytes) {
        Some(Ok(bytes)) => bytes,
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
            return Err(caused(name, error));
        }
        _ => Vec::new(),
    };
    let not_text = |error| invalid(format!("{name}: it is not UTF-8")).with_source(error);
    combine(str::from_utf8(&bytes).map_err(not_text)?, tools)
        .map_err(|why| invalid(format!("{name}: {why}")))
}

fn combine(user: &str, tools: &[&str]) -> Result<Vec<Definition>, String> {
    let changes: Value = parse(user)?;
    if let Some(version) = changes["version"].as_u64().filter(|n| *n != u64::from(VERSION)) {
        return Err(format!("it has version {version}, and this release reads only {VERSION}"));
    }
    // Checked before the merge, after which a mistake would have no line number.
    parse::<Config>(user)?;
    let [mut merged, mut extra] = BUILT_IN.clone()?;
    // A user's whole definition was not written as a change to one that came with a later release.
    if let Some(extra) = extra["servers"].as_object_mut() {
        let is_whole =
            |entry: &Value| entry["command"].is_array() && entry["extensions"].is_object();
        extra.retain(|id, _| !is_whole(&changes["servers"][id]));
    }
    overlay(&mut merged, extra.clone());
    overlay(&mut merged, changes);
    let config: Config = serde_json::from_value(merged).map_err(|error| error.to_string())?;
    let mut definitions = Vec::new();
    for (id, definition) in config.servers.into_iter().filter(|(_, entry)| !entry.disabled) {
        let definition =
            Definition { is_extra: extra["servers"].get(&id).is_some(), id, ..definition };
        check(&definition, tools).map_err(|why| format!("server {:?}: {why}", definition.id))?;
        definitions.push(definition);
    }
    definitions.sort_by_key(|definition| Reverse(definition.priority));
    Ok(definitions)
}

/// The parser's own error quotes the line or the value, which may hold a secret. So it is neither
/// shown nor kept as a source.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start).min(text.len())];
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        let mismatch = error.message().strip_prefix("invalid type: ");
        match mismatch.and_then(|rest| rest.rsplit_once(", expected ")) {
            Some((_, expected)) => format!("line {line}: expected {expected}"),
            None => format!("line {line}: {}", error.message()),
        }
    })
}

fn check(definition: &Definition, tools: &[&str]) -> Result<(), String> {
    let Definition { id, extensions, file_names, interpreters, skip_tools, .. } = definition;
    let program = definition.program();
    // An id names a file of saved decisions.
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        Err("an id is made of ASCII letters, digits, - and _".to_owned())
    } else if program.is_empty() {
        Err("it needs a command, such as [\"my-server\", \"--stdio\"]".to_owned())
    } else if lookup::is_path(program) && !Path::new(program).is_absolute() {
        Err("its program must be a name on PATH or an absolute path".to_owned())
    } else if extensions.is_empty() && file_names.is_empty() && interpreters.is_empty() {
        Err("it needs extensions, such as { py = \"python\" }, file_names or interpreters"
            .to_owned())
    } else if let Some(dotted) = extensions.keys().find(|extension| extension.contains('.')) {
        Err(format!("the extension {dotted:?} must be only what follows the last dot"))
    } else if let Some(tool) = skip_tools.iter().find(|tool| !tools.contains(&&***tool)) {
        Err(format!("skip_tools names {tool:?}, and the tools are {}", tools.join(", ")))
    } else {
        Ok(())
    }
}
