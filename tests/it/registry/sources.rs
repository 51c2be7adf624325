//! Text in place of a file, and values for inputs.

use serde_json::json;
use steadfast::registry::Config;

use super::{Project, SECRET, server, shown, surroundings, warnings};

#[test]
fn text_is_json_or_toml() {
    for text in [
        r#"{"mcpServers": {"a": {"command": "x"}}}"#,
        "\u{feff}// A comment.\r\n{\"servers\": {\"a\": {\"command\": \"x\"}}}",
        r#"{"a": {"command": "x"}}"#,
        "[mcp_servers.a]\ncommand = 'x'",
    ] {
        assert_eq!(shown(&text.parse().unwrap(), "a")["command"], "x", "{text}");
    }
    let error = "{\n  ]".parse::<Config>().unwrap_err().to_string();
    assert!(error.starts_with("the config: line 2, column 3: invalid JSON"), "{error}");
}

#[test]
fn a_path_that_does_not_exist_tells_the_application_and_the_workspace() {
    let project = Project::new();
    let text = r#"{"mcpServers": {"a": {"command": "x", "timeout": 60}}}"#;
    let config = project.reader(&[]).parse(text, project.path("none/.roo/mcp.json")).unwrap();
    let a = shown(&config, "a");
    assert_eq!(json!([a["timeout_ms"], a["cwd"]]), json!([60000, project.path("none")]));
}

#[test]
fn an_input_wins_over_its_default_and_is_a_secret() {
    let project = Project::new();
    let env = json!({ "A": "${input:given}", "B": "${input:other}" });
    let file = json!({
        "inputs": [{ "id": "given", "default": "loses" }, { "id": "other", "default": 5 }],
        "servers": {
            "a": server(json!({ "env": env })),
            "b": { "command": "x", "args": ["${input:given}", SECRET] },
        },
    });
    let reader = project.reader(&[]).input("given", SECRET);
    let config = reader.read(project.write(".vscode/mcp.json", file)).unwrap();
    let env = &surroundings(&config, "a")["env"];
    assert_eq!([&env["A"], &env["B"]], [SECRET, "5"]);
    let warning = "`env.B`: the input \"other\" was not given, so it has its default";
    assert_eq!(warnings(&config, "a"), [warning]);
    assert!(!format!("{reader:?} {config:?}").contains(SECRET));

    let file = json!({ "a": server(json!({ "env": { "A": "${user_config.given}" } })) });
    let config = reader.read(project.write(".mcp.json", file)).unwrap();
    assert_eq!(surroundings(&config, "a")["env"]["A"], SECRET);
}
