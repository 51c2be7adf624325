//! Which application a file belongs to. Most share the key `mcpServers`, and read it differently.

use std::path::Path;

use super::tree::{Field, Node};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Application {
    ClaudeCode,
    ClaudeDesktop,
    Cline,
    Codex,
    Gemini,
    Kiro,
    Opencode,
    Roo,
    VsCode,
    Windsurf,
    Zed,
    /// Cursor, or a file whose application cannot be told. It has the variables of Claude Code and
    /// of the editors, which do not collide. Whatever is in doubt is an error.
    Other,
}

impl Application {
    /// The application that would read `mcpServers` in this file. A file that was copied from its
    /// usual folder is known by its name together with a key that only that application has.
    pub(super) fn of(file: &Path, root: &Field<'_>) -> Self {
        let path = file.to_string_lossy().to_lowercase();
        let mut parts = path.rsplit(std::path::is_separator);
        let name = parts.next().unwrap_or_default();
        let folders = Vec::from_iter(parts.take(2));
        let is_in = |names: &[&str]| folders.iter().any(|folder| names.contains(folder));
        let a_server_has = |key| {
            let servers = root.members_of("mcpServers").unwrap_or_default();
            servers.iter().any(|(_, server)| matches!(server.get(key), Ok(Some(_))))
        };
        match name {
            _ if name.starts_with("claude_desktop_config") => Self::ClaudeDesktop,
            ".mcp.json" | ".claude.json" => Self::ClaudeCode,
            _ if folders.first() == Some(&".claude-plugin") => Self::ClaudeCode,
            "mcp.json" if is_in(&[".roo"]) => Self::Roo,
            "mcp.json" if is_in(&[".kiro"]) => Self::Kiro,
            _ if is_in(&["rooveterinaryinc.roo-cline"]) => Self::Roo,
            "mcp_settings.json" if a_server_has("alwaysAllow") => Self::Roo,
            "cline_mcp_settings.json" => Self::Cline,
            "mcp_config.json" if is_in(&[".codeium", ".windsurf", "windsurf", "devin"]) => {
                Self::Windsurf
            }
            "mcp_config.json" if a_server_has("serverUrl") => Self::Windsurf,
            "gemini-extension.json" => Self::Gemini,
            "settings.json" if is_in(&[".gemini"]) || a_server_has("httpUrl") => Self::Gemini,
            _ if has_gemini_lists(root) => Self::Gemini,
            _ => Self::Other,
        }
    }
}

/// In opencode's `mcp`, a server with one of these names would be an object.
pub(super) fn has_gemini_lists(root: &Field<'_>) -> bool {
    let settings = root.members_of("mcp").unwrap_or_default();
    settings.iter().any(|(key, it)| {
        matches!((*key, it.node), ("allowed" | "excluded", Node::List(_) | Node::Text(_)))
    })
}
