//! What Gemini CLI keeps outside a server's entry: lists of servers and tools, and a `.env` file.

use std::path::{Path, PathBuf};

use super::context::FileContext;
use super::error::Flaw;
use super::exclusions::Exclusions;
use super::tree::Field;
use crate::system::HOME;

/// Gemini CLI applies the lists of the user's settings and of the project's to the servers of both.
pub(super) fn exclusions(root: &Field<'_>, context: &FileContext) -> Result<Exclusions, Flaw> {
    let mut all = Exclusions::default();
    read_lists(&mut all, root, &context.file)?;
    let home = home(context);
    for folder in home.iter().chain([&context.workspace]) {
        let file = folder.join(".gemini/settings.json");
        all.add_file(&file, |all, settings| read_lists(all, settings, &file));
    }
    // `gemini mcp disable` writes this one.
    if let Some(file) = home.map(|home| home.join(".gemini/mcp-server-enablement.json")) {
        all.add_file(&file, |all, servers| {
            let mut disabled = Vec::new();
            for (name, state) in servers.members()? {
                if state.read("enabled", Field::flag)? == Some(false) {
                    disabled.push(name.to_owned());
                }
            }
            all.exclude(disabled, &file);
            Ok(())
        });
    }
    Ok(all)
}

/// Each list has a key in a group, and an older one at the top level.
fn read_lists(all: &mut Exclusions, settings: &Field<'_>, file: &Path) -> Result<(), Flaw> {
    let list = |group, key, older| -> Result<_, Flaw> {
        let grouped = settings.read(group, |it| it.texts_of(key))?.unwrap_or_default();
        Ok([grouped, settings.texts_of(older)?].concat())
    };
    all.exclude(list("mcp", "excluded", "excludeMCPServers")?, file);
    let allowed = list("mcp", "allowed", "allowMCPServers")?;
    if !allowed.is_empty() {
        all.allow_only(allowed, file);
    }
    all.tools.extend(list("tools", "exclude", "excludeTools")?);
    Ok(())
}

/// The one file from which Gemini CLI takes the variables that are not set.
pub(super) fn env_file(context: &FileContext) -> Option<PathBuf> {
    let home = home(context);
    let folders = context.workspace.ancestors().chain(home.as_deref());
    folders.flat_map(|it| [it.join(".gemini/.env"), it.join(".env")]).find(|file| file.is_file())
}

fn home(context: &FileContext) -> Option<PathBuf> {
    context.folder_in("GEMINI_CLI_HOME").or(context.folder_in(HOME))
}
