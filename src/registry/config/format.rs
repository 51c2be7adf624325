//! Which application a file is for, and where its servers are.

use std::path::Path;

use super::error::Flaw;
use super::tree::{Field, Node};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    ClaudeDesktop,
    /// Their files look alike, and their variables do not collide.
    ClaudeCodeOrCursor,
    VsCode,
    Codex,
    Opencode,
}

/// One table of servers.
pub(super) struct Section<'a> {
    pub(super) format: Format,
    /// The whole file.
    pub(super) root: Field<'a>,
    /// The object that holds the table, and beside it what its servers share.
    pub(super) parent: Field<'a>,
    table: &'a [(String, Node)],
}

impl<'a> Section<'a> {
    pub(super) fn servers(&self) -> impl Iterator<Item = (&'a str, &'a Node)> {
        self.table.iter().map(|(name, node)| (name.as_str(), node))
    }
}

pub(super) fn sections<'a>(path: &Path, root: &Field<'a>) -> Result<Vec<Section<'a>>, Flaw> {
    if let Some(misplaced) = root.get("steadfast")? {
        return Err(misplaced.flaw("belongs inside a server"));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let claude = match name.starts_with("claude_desktop_config") {
        true => Format::ClaudeDesktop,
        false => Format::ClaudeCodeOrCursor,
    };
    let mut places = vec![
        (claude, root.clone(), "mcpServers"),
        (Format::VsCode, root.clone(), "servers"),
        (Format::Codex, root.clone(), "mcp_servers"),
    ];
    if let Some(mcp) = root.get("mcp")? {
        // VS Code's settings and opencode's second version both have `mcp.servers`.
        places.push(
            match mcp.get("servers")?.filter(|servers| !is_opencode_server(servers.node)) {
                None => (Format::Opencode, root.clone(), "mcp"),
                Some(servers) if mcp.object()?.iter().any(|(_, it)| is_opencode_server(it)) => {
                    return Err(servers.flaw("cannot stand beside servers directly under mcp"));
                }
                Some(servers) if servers.object()?.iter().any(|(_, it)| is_opencode_server(it)) => {
                    (Format::Opencode, mcp, "servers")
                }
                Some(_) => (Format::VsCode, mcp, "servers"),
            },
        );
    }
    let mut sections = Vec::new();
    for (format, parent, key) in places {
        if let Some(table) = parent.read(key, Field::object)? {
            sections.push(Section { format, root: root.clone(), parent, table });
        }
    }
    if sections.is_empty() {
        return Err(Flaw::new("has none of the keys mcpServers, servers, mcp_servers and mcp"));
    }
    Ok(sections)
}

fn is_opencode_server(node: &Node) -> bool {
    matches!(Field::root(node).read("type", Field::text), Ok(Some("local" | "remote")))
}
