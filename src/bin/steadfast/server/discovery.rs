//! Where applications keep their lists of servers, for a project and for its user.

use std::env;
use std::path::{Path, PathBuf};

const IN_PROJECT: [&str; 10] = [
    ".mcp.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".kiro/settings/mcp.json",
    ".roo/mcp.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    "opencode.json",
    "opencode.jsonc",
];
const IN_HOME: [&str; 6] = [
    ".claude.json",
    ".codeium/windsurf/mcp_config.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".kiro/settings/mcp.json",
];
const IN_XDG_CONFIG: [&str; 3] =
    ["opencode/opencode.json", "opencode/opencode.jsonc", "zed/settings.json"];
const IN_APPLICATION_DATA: [&str; 5] = [
    "Claude/claude_desktop_config.json",
    "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
    "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    "Code/User/mcp.json",
    "Zed/settings.json",
];

/// Each file that exists, with `project` or `user`. A project reaches up to its repository's root.
pub fn config_files() -> Vec<(PathBuf, &'static str)> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let (current, home) = (env::current_dir().unwrap_or_default(), env::home_dir());
    let xdg = variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
    let data = match env::consts::OS {
        "windows" => variable("APPDATA"),
        "macos" => home.as_ref().map(|home| home.join("Library/Application Support")),
        _ => xdg.clone(),
    };
    let below =
        |folder: &Path, names: &[&str]| Vec::from_iter(names.iter().map(|name| folder.join(name)));
    let bases = [(&home, &IN_HOME[..]), (&xdg, &IN_XDG_CONFIG), (&data, &IN_APPLICATION_DATA)];
    let users = Vec::from_iter(
        bases.iter().flat_map(|(base, names)| base.iter().flat_map(|it| below(it, names))),
    );
    let levels = current.ancestors().position(|it| it.join(".git").exists()).unwrap_or(0) + 1;
    let projects = current.ancestors().take(levels).flat_map(|it| below(it, &IN_PROJECT));
    let projects =
        Vec::from_iter(projects.filter(|it| !users.contains(it)).map(|it| (it, "project")));
    projects
        .into_iter()
        .chain(users.into_iter().map(|it| (it, "user")))
        .filter(|it| it.0.is_file())
        .collect()
}
