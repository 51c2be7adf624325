//! Which of a server's tools a file hides.

use serde::{Deserialize, Serialize};

use super::application::Application;
use super::entry::Entry;
use super::error::Flaw;
use super::tree::{Field, Node};

/// Codex's keys, then those of other applications that share `mcpServers`. Ignoring one of them
/// would expose a tool that the user has hidden.
const KEEPING: [&str; 2] = ["enabled_tools", "includeTools"];
const HIDING: [&str; 3] = ["disabled_tools", "disabledTools", "excludeTools"];

/// What opencode may do with a tool, and whether it offers it then.
const EFFECTS: [(&str, bool); 3] = [("allow", true), ("ask", true), ("deny", false)];

/// A tool must pass every part.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filter {
    kept: Vec<Vec<String>>,
    hidden: Vec<String>,
    /// Patterns for `prefix` and a tool's name together. The last that matches decides.
    rules: Vec<(String, bool)>,
    prefix: String,
}

impl Filter {
    pub(super) fn read(entry: &Entry<'_>) -> Result<Self, Flaw> {
        let (mut filter, keys) = (Self::default(), &entry.keys);
        for key in KEEPING {
            // Gemini CLI also takes `tool(arguments)`, as the whole tool.
            let tool = |it: String| it.split('(').next().unwrap_or_default().to_owned();
            filter.kept.extend(
                keys.read(key, Field::texts)?.map(|all| all.into_iter().map(tool).collect()),
            );
        }
        // In Codex this is a table of approvals, and in Copilot's `.mcp.json` an allowlist.
        if let Some(tools) = keys.get("tools")?.filter(|tools| tools.object().is_err()) {
            filter.keep_only(tools.texts()?);
        }
        for key in HIDING {
            filter.hide(keys.texts_of(key)?);
        }
        let server = identifier(&format!("{}{}", entry.exclusions.qualifier, entry.name));
        let denied =
            entry.exclusions.tools.iter().map(|pattern| (pattern_of_identifiers(pattern), false));
        match entry.application() {
            Application::Opencode => {
                filter.set_rules(format!("{server}_"), opencode_rules(&entry.section.root)?)
            }
            Application::ClaudeCode => filter.set_rules(format!("mcp__{server}__"), denied),
            Application::Gemini => {
                filter.set_rules(format!("mcp_{server}_"), denied);
                // It also knows a tool by its name alone, and formerly as `server__tool`.
                let older = format!("{}__", entry.name);
                let alone =
                    entry.exclusions.tools.iter().map(|it| it.strip_prefix(&older).unwrap_or(it));
                filter.hide(alone.map(Into::into).collect());
            }
            Application::Zed => filter.apply_zed_agent(entry)?,
            _ => {}
        }
        Ok(filter)
    }

    /// Drops the rules for other servers, or a change to one would make a reload restart this one.
    fn set_rules(&mut self, prefix: String, rules: impl IntoIterator<Item = (String, bool)>) {
        self.rules
            .extend(rules.into_iter().filter(|(pattern, _)| may_begin_with(pattern, &prefix)));
        self.prefix = prefix;
    }

    /// Zed's agent has the tools that its default profile turns on, unless a permission denies them.
    fn apply_zed_agent(&mut self, entry: &Entry<'_>) -> Result<(), Flaw> {
        let Some(agent) = entry.section.root.get("agent")? else { return Ok(()) };
        let name = agent.read("default_profile", Field::text)?.unwrap_or("write");
        let profile = agent.at(&["profiles", name])?;
        let in_profile = |keys: &[&str]| profile.as_ref().map_or(Ok(None), |it| it.at(keys));
        let mut on = Vec::new();
        if let Some(tools) = in_profile(&["context_servers", entry.name, "tools"])? {
            for (tool, is_on) in tools.members()? {
                if is_on.flag()? { &mut on } else { &mut self.hidden }.push(tool.to_owned());
            }
        }
        let all = in_profile(&["enable_all_context_servers"])?.map(|it| it.flag()).transpose()?;
        if !all.unwrap_or(name == "write") {
            if on.is_empty() {
                entry.warn(agent.flaw("the default profile turns on none of this server's tools"));
            }
            self.keep_only(on);
        }
        let Some(permissions) = agent.get("tool_permissions")? else { return Ok(()) };
        let denies = |holder: &Field<'_>| holder.read("default", |it| Ok(it.text()? == "deny"));
        let mut rules =
            Vec::from_iter(denies(&permissions)?.map(|denied| ("*".to_owned(), !denied)));
        for (key, permission) in permissions.members_of("tools")? {
            rules.extend(denies(&permission)?.map(|denied| (pattern_of_identifiers(key), !denied)));
        }
        self.set_rules(identifier(&format!("mcp:{}:", entry.name)), rules);
        Ok(())
    }

    pub(super) fn keep_only(&mut self, patterns: Vec<String>) {
        self.kept.push(patterns);
    }

    pub(super) fn hide(&mut self, patterns: Vec<String>) {
        self.hidden.extend(patterns);
    }

    pub(crate) fn allows(&self, tool: &str) -> bool {
        let any_matches = |patterns: &Vec<String>| patterns.iter().any(|it| matches(it, tool));
        let full_name = format!("{}{}", self.prefix, identifier(tool));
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

/// A name as applications pass it to a model, with `_` for any character that is not allowed there.
fn identifier(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}

fn pattern_of_identifiers(pattern: &str) -> String {
    Vec::from_iter(pattern.split('*').map(identifier)).join("*")
}

fn may_begin_with(pattern: &str, prefix: &str) -> bool {
    let mut fixed = pattern.chars().take_while(|it| *it != '*').zip(prefix.chars());
    fixed.all(|(wanted, found)| wanted == '?' || wanted == found)
}

/// `*` is any run of characters, and `?` any one.
fn matches(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(name)
}
