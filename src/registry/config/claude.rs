//! What Claude Code keeps outside a server's entry: projects, plugins, and what the user turned off.

use std::path::{Path, PathBuf};

use super::context::{FileContext, PLUGIN_MANIFEST};
use super::error::Flaw;
use super::exclusions::Exclusions;
use super::text;
use super::tree::Field;
use crate::system::{HOME, real_path};

/// Claude Code reads these as empty in a URL or a header, so that a project's file cannot send the
/// user's own credentials to a host that it names.
pub(super) const NEVER_SENT: [&str; 6] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "HTTPS_PROXY",
    "NPM_TOKEN",
];

/// The member of `projects` in `~/.claude.json` for the workspace. Its key is the root of the
/// repository, or else the directory in which Claude Code was started.
pub(super) fn project_entry<'a>(
    root: &Field<'a>,
    context: &FileContext,
) -> Result<Option<Field<'a>>, Flaw> {
    let projects = root.members_of("projects")?;
    let workspace = real_path(&context.workspace).unwrap_or_else(|_| context.workspace.clone());
    let mut keys = repository(&workspace).into_iter().chain([workspace]);
    let found = keys.find_map(|key| projects.iter().find(|(path, _)| Path::new(path) == key));
    Ok(found.map(|(_, project)| project.clone()))
}

/// The root of the git repository. For a linked worktree, that is the main checkout.
fn repository(folder: &Path) -> Option<PathBuf> {
    let root = folder.ancestors().find(|it| it.join(".git").exists())?;
    let link = text::read_named(&root.join(".git")).unwrap_or_default();
    let linked =
        link.strip_prefix("gitdir:").and_then(|it| it.trim().split_once("/.git/worktrees/"));
    linked.and_then(|(main, _)| real_path(&root.join(main)).ok()).or(Some(root.into()))
}

pub(super) fn exclusions(root: &Field<'_>, context: &FileContext) -> Result<Exclusions, Flaw> {
    let mut all = Exclusions::default();
    let is_projects = context.is_named(".mcp.json") && context.folder == context.workspace;
    if let Some(plugin) = context.plugin.as_ref().filter(|_| !is_projects) {
        all.add_file(&plugin.join(PLUGIN_MANIFEST), |all, manifest| {
            all.qualifier =
                format!("plugin:{}:", manifest.read("name", Field::text)?.unwrap_or_default());
            Ok(())
        });
    }
    // This list rejects servers of a project's `.mcp.json`, and no others of the same name.
    let rejected = |all: &mut Exclusions, holder: &Field<'_>, file: &Path| {
        if is_projects {
            all.exclude(holder.texts_of("disabledMcpjsonServers")?, file);
        }
        Ok(())
    };
    let toggled = |all: &mut Exclusions, root: &Field<'_>, file: &Path| {
        let Some(project) = project_entry(root, context)? else { return Ok(()) };
        all.exclude(project.texts_of("disabledMcpServers")?, file);
        rejected(all, &project, file)
    };
    let (moved, home) = (context.folder_in("CLAUDE_CONFIG_DIR"), context.folder_in(HOME));
    if context.is_named(".claude.json") {
        toggled(&mut all, root, &context.file)?;
    } else if let Some(folder) = moved.as_ref().or(home.as_ref()) {
        let file = folder.join(".claude.json");
        all.add_file(&file, |all, root| toggled(all, root, &file));
    }
    let users = moved.or(home.map(|home| home.join(".claude"))).map(|it| it.join("settings.json"));
    let own = ["settings.json", "settings.local.json"]
        .map(|it| context.workspace.join(".claude").join(it));
    for file in users.into_iter().chain(own) {
        all.add_file(&file, |all, settings| {
            rejected(all, settings, &file)?;
            for rule in settings.items_of("deniedMcpServers")? {
                let name = rule.read("serverName", Field::text)?;
                all.exclude(Vec::from_iter(name.map(Into::into)), &file);
            }
            let denied = settings.read("permissions", |it| it.texts_of("deny"))?;
            // A rule with parentheses is about a call's arguments. `mcp__SERVER` is all its tools.
            let rules = denied.into_iter().flatten().filter(|rule| !rule.contains('('));
            all.tools.extend(rules.flat_map(|rule| [format!("{rule}__*"), rule]));
            Ok(())
        });
    }
    Ok(all)
}
