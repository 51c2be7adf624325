//! Where a file has its servers.

use std::collections::BTreeSet;

use super::application::{Application, has_gemini_lists};
use super::claude;
use super::context::FileContext;
use super::error::Flaw;
use super::tree::{Field, Node};

const TABLES: [&str; 5] = ["mcpServers", "servers", "mcp_servers", "context_servers", "mcp"];

/// One table of servers.
pub(super) struct Section<'a> {
    pub(super) application: Application,
    /// The whole file.
    pub(super) root: Field<'a>,
    /// The object that holds the table, and beside it what its servers share.
    pub(super) parent: Field<'a>,
    pub(super) servers: Vec<(&'a str, &'a Node)>,
}

pub(super) fn all<'a>(root: &Field<'a>, context: &FileContext) -> Result<Vec<Section<'a>>, Flaw> {
    let owner = Application::of(&context.file, root);
    let section = |application, parent: &Field<'a>, table: &'a [(String, Node)]| {
        let servers = table.iter().map(|(name, node)| (name.as_str(), node)).collect();
        Section { application, root: root.clone(), parent: parent.clone(), servers }
    };
    if is_flat(root.object()?, context) {
        let mut flat = section(owner, root, root.object()?);
        flat.servers.retain(|(_, node)| matches!(node, Node::Object(_)));
        return Ok(vec![flat]);
    }
    if let Some(misplaced) = root.get("steadfast")? {
        return Err(misplaced.flaw("belongs inside a server"));
    }
    let mut tables = vec![
        (owner, root.clone(), "mcpServers"),
        (Application::VsCode, root.clone(), "servers"),
        (Application::Codex, root.clone(), "mcp_servers"),
        (Application::Zed, root.clone(), "context_servers"),
    ];
    if owner != Application::Gemini && !has_gemini_lists(root) {
        tables.extend(root.read("mcp", |mcp| table_under_mcp(root, mcp))?);
    }
    let mut sections = Vec::new();
    for (application, parent, key) in tables {
        sections
            .extend(parent.read(key, Field::object)?.map(|it| section(application, &parent, it)));
    }
    if context.is_named(".claude.json") {
        let project = claude::project_entry(root, context)?;
        let own = project.map(|it| it.read("mcpServers", Field::object)).transpose()?.flatten();
        let own = section(owner, root, own.unwrap_or_default());
        // A server of the project replaces the user's server of that name.
        let replaced = BTreeSet::from_iter(own.servers.iter().map(|it| it.0));
        sections.iter_mut().for_each(|it| it.servers.retain(|(name, _)| !replaced.contains(name)));
        sections.push(own);
    }
    if sections.is_empty() {
        return Err(Flaw::no_servers(format!("has none of the keys {}", TABLES.join(", "))));
    }
    Ok(sections)
}

/// Whether the servers are at the top level, as in a plugin's `.mcp.json`. Only a file of such a
/// name may have other members beside them, since any JSON file can hold an object with a `url`.
fn is_flat(members: &[(String, Node)], context: &FileContext) -> bool {
    let is_server = |node| {
        let has_text = |key| matches!(Field::root(node).read(key, Field::text), Ok(Some(_)));
        has_text("command") || has_text("url")
    };
    let allows_others = context.is_named(".mcp.json") || context.is_named("mcp.json");
    members.iter().any(|(_, node)| is_server(node))
        && members.iter().all(|(key, node)| {
            is_server(node) || (allows_others && !TABLES.contains(&key.as_str()))
        })
}

/// VS Code's settings and opencode's second version both have `mcp.servers`.
fn table_under_mcp<'a>(
    root: &Field<'a>,
    mcp: &Field<'a>,
) -> Result<(Application, Field<'a>, &'static str), Flaw> {
    match mcp.get("servers")?.filter(|servers| !is_opencode_server(servers.node)) {
        None => Ok((Application::Opencode, root.clone(), "mcp")),
        Some(servers) if mcp.object()?.iter().any(|(_, it)| is_opencode_server(it)) => {
            Err(servers.flaw("cannot stand beside servers directly under mcp"))
        }
        Some(servers) if servers.object()?.iter().any(|(_, it)| is_opencode_server(it)) => {
            Ok((Application::Opencode, mcp.clone(), "servers"))
        }
        Some(_) => Ok((Application::VsCode, mcp.clone(), "servers")),
    }
}

fn is_opencode_server(node: &Node) -> bool {
    matches!(Field::root(node).read("type", Field::text), Ok(Some("local" | "remote")))
}
