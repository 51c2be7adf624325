//! Which of a server's tools a file hides.

use super::error::Flaw;
use super::format::{Format, Section};
use super::tree::{Field, Node};

/// Codex's keys, then those of other applications that share `mcpServers`. Ignoring one of them
/// would expose a tool that the user has hidden.
const KEEPING: [&str; 2] = ["enabled_tools", "includeTools"];
const HIDING: [&str; 3] = ["disabled_tools", "disabledTools", "excludeTools"];

/// What opencode may do with a tool, and whether it offers it then.
const EFFECTS: [(&str, bool); 3] = [("allow", true), ("ask", true), ("deny", false)];

/// A tool must pass every part.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Filter {
    kept: Vec<Vec<String>>,
    hidden: Vec<String>,
    /// opencode's patterns for `server_tool`, of which the last that matches decides.
    rules: Vec<(String, bool)>,
    prefix: String,
}

impl Filter {
    pub(super) fn read(name: &str, keys: &Field<'_>, section: &Section<'_>) -> Result<Self, Flaw> {
        let mut filter = Self::default();
        for key in KEEPING {
            filter.kept.extend(keys.read(key, Field::texts)?);
        }
        // In Codex this is a table of approvals, and in Copilot's `.mcp.json` an allowlist.
        if let Some(tools) = keys.get("tools")?.filter(|tools| tools.object().is_err()) {
            filter.keep_only(tools.texts()?);
        }
        for key in HIDING {
            filter.hide(keys.read(key, Field::texts)?.unwrap_or_default());
        }
        if section.format == Format::Opencode {
            filter.prefix = format!("{}_", opencode_name(name));
            filter.rules = opencode_rules(&section.root)?;
            // Drop the rules for other servers, or a change to one would make a reload restart this one.
            filter.rules.retain(|(pattern, _)| may_begin_with(pattern, &filter.prefix));
        }
        Ok(filter)
    }

    pub(super) fn keep_only(&mut self, patterns: Vec<String>) {
        self.kept.push(patterns);
    }

    pub(super) fn hide(&mut self, patterns: Vec<String>) {
        self.hidden.extend(patterns);
    }

    pub(super) fn allows(&self, tool: &str) -> bool {
        let any_matches = |patterns: &Vec<String>| patterns.iter().any(|it| matches(it, tool));
        let full_name = format!("{}{}", self.prefix, opencode_name(tool));
        let rule = self.rules.iter().rfind(|(pattern, _)| matches(pattern, &full_name));
        self.kept.iter().all(any_matches)
            && !any_matches(&self.hidden)
            && rule.is_none_or(|(_, allowed)| *allowed)
    }
}

fn opencode_rules(root: &Field<'_>) -> Result<Vec<(String, bool)>, Flaw> {
    let mut rules = Vec::new();
    let mut add = |pattern: &str, allowed| rules.push((pattern.to_owned(), allowed));
    for (pattern, allowed) in root.members_of("tools")? {
        add(pattern, allowed.flag()?);
    }
    let permissions = match root.get("permission")? {
        Some(all) if matches!(all.node, Node::Text(_)) => vec![("*", all)],
        _ => root.members_of("permission")?,
    };
    for (pattern, effect) in permissions {
        // An object maps argument patterns to effects, and only its `*` applies to an MCP tool.
        let effect = if effect.object().is_ok() { effect.get("*")? } else { Some(effect) };
        if let Some(effect) = effect {
            add(pattern, effect.choice(&EFFECTS)?);
        }
    }
    for rule in root.items_of("permissions")? {
        let effect = rule.read("effect", |effect| effect.choice(&EFFECTS))?;
        let (pattern, allowed) = (rule.read("action", Field::text)?.zip(effect))
            .ok_or_else(|| rule.flaw("needs `action` and `effect`"))?;
        if rule.read("resource", Field::text)?.is_none_or(|resource| resource == "*") {
            add(pattern, allowed);
        }
    }
    Ok(rules)
}

fn opencode_name(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}

fn may_begin_with(pattern: &str, prefix: &str) -> bool {
    let mut fixed = pattern.chars().take_while(|it| *it != '*').zip(prefix.chars());
    fixed.all(|(wanted, found)| wanted == '?' || wanted == found)
}

/// `*` is any run of characters, and `?` any one.
fn matches(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(name)
}
