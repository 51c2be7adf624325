//! Zed, Windsurf, Cline, Roo Code and Kiro, and where they differ from the others.

use serde_json::{Value, json};

use super::{Project, enabled, hidden, only, server, shown, surroundings, warnings};

const ZED: &str = ".zed/settings.json";
const CLINE: &str = "cline_mcp_settings.json";
const ROO: &str = ".roo/mcp.json";
const KIRO: &str = ".kiro/settings/mcp.json";
const WINDSURF: &str = ".codeium/windsurf/mcp_config.json";

#[test]
fn a_timeout_has_its_applications_unit_and_limits() {
    for (name, timeout, millis, warned) in [
        (CLINE, 60, Some(60_000), false),
        (CLINE, 60_000, Some(3_600_000), true),
        (ROO, 1800, Some(1_800_000), false),
        ("rooveterinaryinc.roo-cline/settings/mcp_settings.json", 5, Some(5000), false),
        (ZED, 90, Some(90_000), false),
        (ZED, 90_000, Some(600_000), true),
        (KIRO, 2000, Some(2000), false),
        (".mcp.json", 60, None, true),
    ] {
        let table = if name == ZED { "context_servers" } else { "mcpServers" };
        let entry = json!({ "command": "x", "timeout": timeout, "autoApprove": [] });
        let config = Project::new().read(name, json!({ table: { "a": entry } })).unwrap();
        let a = shown(&config, "a");
        assert_eq!([&a["timeout_ms"], &a["error"]], [&json!(millis), &Value::Null], "{name}");
        assert_eq!(a["warnings"].is_array(), warned, "{name}");
    }
}

#[test]
fn an_entry_turns_off_its_server_or_some_tools() {
    let file = json!({ "mcpServers": {
        "a": { "command": "x", "disabledTools": ["put"], "autoApprove": ["put"], "alwaysAllow": ["put"] },
        "b": { "command": "x", "disabled": true },
    }});
    for name in [ROO, KIRO, WINDSURF, CLINE] {
        let config = Project::new().read(name, &file).unwrap();
        assert_eq!(
            (enabled(&config), hidden(&config, "a", &["put", "read"])),
            (vec!["a"], vec!["put"])
        );
    }
}

#[test]
fn a_server_runs_in_the_project_with_what_its_application_passes_on() {
    let entry = server(json!({ "env": { "A": "1" } }));
    for (name, file, inherits) in [
        ("app/.roo/mcp.json", only(entry.clone()), false),
        (
            "home/.cline/data/settings/cline_mcp_settings.json",
            only(json!({ "transport": entry })),
            false,
        ),
        ("app/.kiro/settings/mcp.json", only(entry.clone()), true),
        ("home/.kiro/settings/mcp.json", only(entry.clone()), true),
        ("home/.codeium/windsurf/mcp_config.json", only(entry.clone()), true),
        ("home/.config/zed/settings.json", json!({ "context_servers": { "a": entry } }), true),
    ] {
        let project = Project::new();
        let config = project.reader(&[("OTHER", "1")]).read(project.write(name, file)).unwrap();
        let seen = surroundings(&config, "a");
        assert_eq!([&seen["cwd"], &seen["env"]["A"]], [&json!(project.path("app")), &json!("1")]);
        let basics = json!({ "A": "1", "HOME": project.path("home") });
        assert_eq!(seen["env"] != basics, inherits, "{name}");
    }
}

#[test]
fn some_know_the_workspace_and_windsurf_reads_files() {
    let project = Project::new();
    let key = project.write("key", "from a file\n");
    let here = project.path("key").parent().unwrap().to_str().unwrap().to_owned();
    for (name, table, written, value) in [
        (ROO, "mcpServers", "${workspaceFolder}", &*here),
        (".vscode/mcp.json", "servers", "${cwd}", &here),
        (WINDSURF, "mcpServers", &format!("${{file:{}}}", key.display()), "from a file"),
    ] {
        let file = json!({ table: { "a": server(json!({ "env": { "A": written } })) } });
        assert_eq!(surroundings(&project.read(name, file).unwrap(), "a")["env"]["A"], value);
    }
}

#[test]
fn zed_has_two_layouts_and_servers_that_only_it_can_run() {
    let mut file = json!({ "context_server_timeout": 20, "context_servers": {
        "flat": { "source": "custom", "command": "x", "args": ["1"], "env": { "K": "" } },
        "nested": { "command": { "path": "x", "args": ["1"], "env": { "K": "" } }, "settings": {} },
        "off": { "enabled": false, "settings": {} },
        "provided": { "source": "extension", "command": null, "settings": {} },
        "remote": { "url": "http://[::1]/mcp", "headers": { "K": "1" }, "timeout": 5 },
    }});
    let config = Project::new().read(ZED, &file).unwrap();
    for it in ["flat", "nested"].map(|name| shown(&config, name)) {
        let values = json!([it["command"], it["args"], it["env_names"], it["timeout_ms"]]);
        assert_eq!(values, json!(["x", ["1"], ["K"], 20000]));
    }
    assert_eq!(shown(&config, "remote")["timeout_ms"], 5000);
    assert!(shown(&config, "provided")["error"].as_str().unwrap().contains("only Zed can run"));
    assert_eq!(enabled(&config), ["flat", "nested", "provided", "remote"]);
    file["disable_ai"] = json!(true);
    assert!(enabled(&Project::new().read(ZED, file).unwrap()).is_empty());
}

#[test]
fn zeds_default_profile_and_permissions_hide_tools() {
    let profile = |tools: Value| json!({ "context_servers": { "a": { "tools": tools } } });
    let allow_read = json!({ "mcp:a:read": { "default": "allow" } });
    for (agent, expected, warned) in [
        (json!({ "default_model": {} }), &[][..], 0),
        (json!({ "profiles": { "write": profile(json!({ "put": false })) } }), &["put"], 0),
        (
            json!({ "default_profile": "p", "profiles": { "p": profile(json!({ "put": true })) } }),
            &["read"],
            0,
        ),
        (
            json!({ "default_profile": "p", "profiles": { "p": { "enable_all_context_servers": true } } }),
            &[],
            0,
        ),
        (json!({ "default_profile": "ask" }), &["put", "read"], 1),
        (json!({ "tool_permissions": { "default": "deny", "tools": allow_read } }), &["put"], 0),
    ] {
        let file = json!({ "agent": agent, "context_servers": { "a": { "command": "x" } } });
        let config = Project::new().read(ZED, file).unwrap();
        assert_eq!(hidden(&config, "a", &["put", "read"]), expected, "{agent}");
        assert_eq!(warnings(&config, "a").len(), warned, "{agent}");
    }
}
