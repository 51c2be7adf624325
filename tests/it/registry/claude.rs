//! Claude Code's projects, plugins and lists.

use serde_json::{Value, json};

use super::{Project, SECRET, enabled, hidden, only, server, shown, surroundings, warnings};
use crate::http::mock::{Kind, Mock};

fn servers(names: &[&str]) -> Value {
    names.iter().map(|name| (*name, json!({ "command": "x" }))).collect()
}

fn add_plugin(project: &Project, folder: &str) {
    project.write(&format!("{folder}/.claude-plugin/plugin.json"), json!({ "name": "kit" }));
}

#[test]
fn servers_may_be_at_the_top_level() {
    let project = Project::new();
    let file =
        json!({ "$schema": "x", "a": { "command": "a" }, "b": { "url": "http://[::1]" }, "c": {} });
    let config = project.read(".mcp.json", &file).unwrap();
    let errors = config.servers().iter().map(|it| (it.name(), it.error().is_some()));
    assert_eq!(Vec::from_iter(errors), [("a", false), ("b", false), ("c", true)]);
    // An object with a `url` does not make any other file a list of servers.
    let error = project.read("package.json", file).unwrap_err().to_string();
    assert!(error.contains("none of the keys"), "{error}");
}

#[test]
fn a_server_is_told_its_project_and_its_plugin() {
    let project = Project::new();
    for folder in ["kit", "checkout", "home/.claude/plugins/kit"] {
        add_plugin(&project, folder);
    }
    project.write("checkout/.git/HEAD", "");
    project.write("home/.claude/plugins/kit/.git/HEAD", "");
    let env = json!({ "ROOT": "${CLAUDE_PLUGIN_ROOT}", "DIR": "${CLAUDE_PROJECT_DIR}" });
    let file = only(server(json!({ "env": env }))).to_string();
    // A hook of another plugin runs with these.
    let others = [("CLAUDE_PLUGIN_ROOT", "/other"), ("CLAUDE_PROJECT_DIR", "/other")];
    for (name, set, plugin, workspace) in [
        ("plain/.mcp.json", &[][..], "plain", "plain"),
        ("kit/.mcp.json", &others, "kit", "app"),
        ("kit/.claude-plugin/plugin.json", &others, "kit", "app"),
        ("home/.claude/plugins/kit/.mcp.json", &others, "home/.claude/plugins/kit", "app"),
        ("checkout/.mcp.json", &others, "checkout", "checkout"),
    ] {
        let seen =
            surroundings(&project.reader(set).read(project.write(name, &file)).unwrap(), "a");
        let env = &seen["env"];
        assert_eq!(env["ROOT"], json!(project.path(plugin)), "{name}");
        let workspace = json!(project.path(workspace));
        assert_eq!(
            [&env["DIR"], &env["CLAUDE_PROJECT_DIR"], &seen["cwd"]],
            [&workspace; 3],
            "{name}"
        );
        assert!(set.is_empty() || env["CLAUDE_PLUGIN_ROOT"] == env["ROOT"], "{name}");
    }
}

#[test]
fn the_users_file_adds_the_servers_of_the_open_project() {
    let project = Project::new();
    project.write("app/.git/HEAD", "");
    project.write("app/src/a", "");
    project.write("linked/.git", "gitdir: ../app/.git/worktrees/linked\n");
    let own = json!({
        "mcpServers": { "both": { "command": "own" }, "local": { "command": "x" } },
        "disabledMcpServers": ["off"], "disabledMcpjsonServers": ["user"],
    });
    let file = json!({ "mcpServers": servers(&["user", "off", "both"]), "projects": {
        project.path("app").to_str().unwrap(): own,
        "/elsewhere": { "mcpServers": servers(&["foreign"]), "disabledMcpServers": ["user"] },
    }});
    let file = project.write("home/.claude.json", file);
    for (open, names, command) in [
        ("app", ["user", "both", "local"], "own"),
        ("app/src", ["user", "both", "local"], "own"),
        ("linked", ["user", "both", "local"], "own"),
        ("home", ["both", "off", "user"], "x"),
    ] {
        let config = project.reader(&[]).project(project.path(open)).read(&file).unwrap();
        assert_eq!(enabled(&config), names, "{open}");
        assert_eq!(shown(&config, "both")["command"], command, "{open}");
    }
}

#[test]
fn lists_in_other_files_turn_off_servers_and_hide_tools() {
    let project = Project::new();
    let toggles =
        json!({ "disabledMcpServers": ["a", "plugin:kit:b"], "disabledMcpjsonServers": ["b"] });
    let projects = json!({ project.path("app").to_str().unwrap(): toggles });
    project.write("home/.claude.json", json!({ "projects": projects }));
    let denied = json!([{ "serverName": "c" }, { "serverUrl": "http://[::1]" }]);
    project.write("home/.claude/settings.json", json!({ "deniedMcpServers": denied }));
    project.write("app/.claude/settings.local.json", json!({ "disabledMcpjsonServers": ["d"] }));
    let deny = ["mcp__my_db__put", "mcp__f", "mcp__plugin_kit_f__r*", "Bash(rm *)", "mcp__my"];
    project.write("app/.claude/settings.json", json!({ "permissions": { "deny": deny } }));
    let file = servers(&["a", "b", "c", "d", "my.db", "f"]);
    let read = |name| project.reader(&[]).read(project.write(name, &file)).unwrap();

    let config = read("app/.mcp.json");
    assert_eq!(enabled(&config), ["f", "my.db"]);
    assert_eq!(hidden(&config, "my.db", &["put", "read"]), ["put"]);
    assert_eq!(hidden(&config, "f", &["put", "read"]), ["put", "read"]);

    add_plugin(&project, "kit");
    let config = read("kit/.mcp.json");
    assert_eq!(enabled(&config), ["a", "c", "d", "f", "my.db"]);
    assert_eq!(hidden(&config, "f", &["put", "read"]), ["read"]);

    // A project that is also a plugin keeps its own lists.
    add_plugin(&project, "app");
    assert_eq!(enabled(&read("app/.mcp.json")), ["f", "my.db"]);
}

#[test]
fn a_damaged_list_is_a_warning() {
    let project = Project::new();
    project.write(".claude/settings.json", format!("{{ {SECRET}"));
    let all = warnings(&project.read(".mcp.json", servers(&["a"])).unwrap(), "a");
    assert!(all.len() == 1 && all[0].contains("settings.json: line 1"), "{all:?}");
    assert!(!all[0].contains(SECRET));
}

#[test]
fn the_users_own_credentials_go_to_a_program_but_not_to_a_url() {
    let (project, mock) = (Project::new(), Mock::new(Kind::Modern, |_| {}));
    let values = json!({ "A": "x${ANTHROPIC_API_KEY}", "B": "${COPY}" });
    let file = json!({
        "local": server(json!({ "env": values })),
        "remote": { "url": mock.url(), "headers": values },
    });
    let reader = project.reader(&[("ANTHROPIC_API_KEY", SECRET), ("COPY", SECRET)]);
    let config = reader.read(project.write("app/.mcp.json", file)).unwrap();
    assert_eq!(surroundings(&config, "local")["env"]["A"], format!("x{SECRET}"));
    config.server("remote").unwrap().builder().unwrap().build().start().unwrap();
    let request = &mock.all_seen()[0];
    assert_eq!([request.header("a"), request.header("b")], [Some("x"), Some(SECRET)]);
    assert!(warnings(&config, "remote")[0].contains("sends ANTHROPIC_API_KEY to no server"));
}
