//! What a variable that is not set becomes in each application.

use serde_json::{Value, json};

use super::{Project, SECRET, only, server, shown, surroundings, warnings};

#[test]
fn an_unset_variable_is_empty_or_stays_and_is_named_in_a_warning() {
    let (empty, stays) = ("is empty", "stays as written");
    for (name, table, written, effect) in [
        (".mcp.json", "mcpServers", "${NONE}", stays),
        (".vscode/mcp.json", "servers", "${env:NONE}", empty),
        (".gemini/settings.json", "mcpServers", "$NONE", stays),
        (".gemini/settings.json", "mcpServers", "${NONE}", stays),
        (".codeium/windsurf/mcp_config.json", "mcpServers", "${env:NONE}", empty),
        (".config/devin/mcp_config.json", "mcpServers", "${env:NONE}", empty),
        ("cline_mcp_settings.json", "mcpServers", "${env:NONE}", stays),
        (".roo/mcp.json", "mcpServers", "${env:NONE}", stays),
        (".kiro/settings/mcp.json", "mcpServers", "${NONE}", stays),
        ("opencode.json", "mcp", "{env:NONE}", empty),
    ] {
        let (set, unset) = (written.replace("NONE", "PORT"), format!("x={written}"));
        let (entry, key) = match table {
            "mcp" => (json!({ "type": "local", "command": ["a", set, unset] }), "command[2]"),
            _ => (json!({ "command": "a", "args": [set, unset] }), "args[1]"),
        };
        let config = Project::new().read(name, json!({ table: { "a": entry } })).unwrap();
        let value = if effect == empty { "x=" } else { &unset };
        assert_eq!(shown(&config, "a")["args"], json!(["8123", value]), "{name}");
        let warning = format!("`{key}`: the variable NONE is not set, so it {effect}");
        assert_eq!(warnings(&config, "a"), [warning], "{name}");
    }
}

#[test]
fn another_applications_variables_are_plain_text() {
    for (name, table, written) in [
        (".zed/settings.json", "context_servers", "${env:PORT}${PORT}$PORT"),
        (".codeium/windsurf/mcp_config.json", "mcpServers", "${PORT}${workspaceFolder}"),
        ("cline_mcp_settings.json", "mcpServers", "${PORT}${workspaceFolder}"),
        (".roo/mcp.json", "mcpServers", "${PORT}$PORT"),
        (".gemini/settings.json", "mcpServers", "$1 $(id) $"),
    ] {
        let file = json!({ table: { "a": { "command": "a", "args": [written] } } });
        let a = shown(&Project::new().read(name, file).unwrap(), "a");
        assert_eq!([&a["args"][0], &a["warnings"]], [&json!(written), &Value::Null], "{name}");
    }
}

#[test]
fn a_value_that_an_empty_variable_spoils_names_that_variable() {
    let file = json!({ "servers": { "a": { "url": "${env:NONE}/mcp" } } });
    let config = Project::new().read(".vscode/mcp.json", file).unwrap();
    let error = config.servers()[0].error().unwrap().to_string();
    assert!(error.ends_with("https:// (the variable NONE is not set, so it is empty)"), "{error}");
}

#[test]
fn gemini_empties_one_in_env_and_does_not_quote_a_part_of_a_password() {
    let env = json!({ "A": "$NONE", "B": "pa$WORD", "C": "pa\\$WORD", "D": "$TOKEN" });
    let file = only(server(json!({ "env": env })));
    let project = Project::new();
    let config = project.read(".gemini/settings.json", file).unwrap();
    let env = &surroundings(&config, "a")["env"];
    assert_eq!(["A", "B", "C", "D"].map(|name| &env[name]), ["", "pa", "pa$WORD", SECRET]);
    let all = warnings(&config, "a");
    assert_eq!(all[0], "`env.A`: the variable NONE is not set, so it is empty");
    assert!(all.len() == 2 && all[1].starts_with("`env.B`") && !all[1].contains("WORD"), "{all:?}");
}

#[test]
fn gemini_takes_whatever_is_in_braces_for_a_variable() {
    let project = Project::new();
    let env = json!({ "A": "${process.env.PORT}", "B": "${env:PORT}", "C": "\\${PORT:+x}" });
    let file = json!({ "mcpServers": {
        "a": server(json!({ "env": env })),
        "b": { "command": "b", "args": ["${env:PORT}", "${file%.*}"] },
        "c": { "command": "c", "env": { "A": "${PORT:+x}" } },
    }});
    let config = project.read(".gemini/settings.json", file).unwrap();
    let env = &surroundings(&config, "a")["env"];
    assert_eq!(["A", "B", "C"].map(|name| &env[name]), ["", "", "${PORT:+x}"]);
    assert!(warnings(&config, "a")[0].contains("process.env.PORT is not set"));
    assert_eq!(shown(&config, "b")["args"], json!(["${env:PORT}", "${file%.*}"]));
    assert_eq!(warnings(&config, "b").len(), 1);
    assert_eq!(config.servers()[2].error().unwrap().key(), Some("env.A"));
}
