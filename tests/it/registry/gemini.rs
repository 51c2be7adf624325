//! Gemini CLI's lists, environment and extensions.

use serde_json::json;

use super::{Project, SECRET, enabled, hidden, only, server, shown, surroundings};

#[test]
fn lists_of_the_project_and_the_user_turn_servers_off() {
    let (settings, toggles) = ("settings.json", "mcp-server-enablement.json");
    for (mut own, name, users, on) in [
        (json!({ "mcp": { "excluded": ["A"] } }), settings, json!({}), &["b", "c"][..]),
        (json!({ "mcp": { "allowed": ["b"] } }), settings, json!({}), &["b"]),
        (json!({ "mcp": { "allowed": [] } }), settings, json!({}), &["a", "b", "c"]),
        (
            json!({ "allowMCPServers": ["a", "b"], "excludeMCPServers": ["a"] }),
            settings,
            json!({}),
            &["b"],
        ),
        (json!({}), settings, json!({ "mcp": { "excluded": ["b"] } }), &["a", "c"]),
        (
            json!({ "mcp": { "allowed": ["a", "b"] } }),
            settings,
            json!({ "mcp": { "allowed": ["b", "c"] } }),
            &["b"],
        ),
        (
            json!({}),
            toggles,
            json!({ "a": { "enabled": true }, "c": { "enabled": false } }),
            &["a", "b"],
        ),
    ] {
        let project = Project::new();
        project.write(&format!("home/.gemini/{name}"), users);
        own["mcpServers"] =
            ["a", "b", "c"].into_iter().map(|it| (it, json!({ "command": "x" }))).collect();
        let config = project.reader(&[]).read(project.write("app/.gemini/settings.json", &own));
        assert_eq!(enabled(&config.unwrap()), on, "{own}");
    }
}

#[test]
fn a_copy_of_the_file_is_known_by_its_lists() {
    let file = json!({ "mcpServers": { "a": { "command": "x" } }, "mcp": { "excluded": ["a"] } });
    assert!(!Project::new().read("copy.json", file).unwrap().servers()[0].is_enabled());
}

#[test]
fn a_tool_is_hidden_by_any_of_its_names() {
    let include = ["read(key)", "put", "one", "two", "three", "other"];
    let mut file =
        only(json!({ "command": "x", "includeTools": include, "excludeTools": ["put"] }));
    file["tools"] = json!({ "exclude": ["one", "a__two", "mcp_a_three", "mcp_b_other"] });
    let config = Project::new().read(".gemini/settings.json", file).unwrap();
    let tools = ["read", "other", "put", "one", "two", "three", "unlisted"];
    assert_eq!(hidden(&config, "a", &tools), tools[2..]);
}

#[test]
fn a_server_inherits_no_secret_unless_its_entry_names_it() {
    let project = Project::new();
    project.write("app/.env", "FROM_FILE=file\nPLAIN=loses");
    let file = only(server(json!({ "env": { "GIVEN": "$API_KEY" }, "timeout": 30000 })));
    let set =
        [("PLAIN", "1"), ("API_KEY", SECRET), ("DB", "https://me:pw@db"), ("GEMINI_CLI_AUTH", "1")];
    let config =
        project.reader(&set).read(project.write("app/.gemini/settings.json", file)).unwrap();
    let seen = surroundings(&config, "a");
    let env = json!({
        "HOME": project.path("home"), "PLAIN": "1", "FROM_FILE": "file", "GIVEN": SECRET, "GEMINI_CLI_AUTH": "1",
    });
    assert_eq!([&seen["env"], &seen["cwd"]], [&env, &json!(project.path("app"))]);
    assert_eq!(shown(&config, "a")["start_timeout_ms"], 30000);
}

#[test]
fn an_extension_knows_its_folder_and_the_project() {
    let project = Project::new();
    let file =
        only(json!({ "command": "x", "args": ["${extensionPath}${/}a", "${workspacePath}"] }));
    let config =
        project.reader(&[]).read(project.write("kit/gemini-extension.json", file)).unwrap();
    let paths = json!([project.path("kit/a"), project.path("app")]);
    assert_eq!(shown(&config, "a")["args"], paths);
}
