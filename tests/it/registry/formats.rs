//! Each application's file, checked by what its server really gets.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::{env, thread};

use serde_json::json;
use steadfast::registry::Config;

use super::{Project, SECRET, hidden, only, server, shown, surroundings, warnings};
use crate::http::mock::{Kind, Mock};
use crate::support::Rig;

#[test]
fn claude_code_and_cursor_expand_each_variable_once() {
    let (project, program) = (Project::new(), Rig::new(&[]).program());
    let file = json!({ "mcpServers": { "a": {
        "command": program, "timeout": 45000, "envFile": "a.env",
        "args": ["--", "${PORT:-1}", "${NONE:-x y}", "${TRICKY}", "$PORT", "${OWN}",
                 "{\"p\":${env:PORT}}", "${userHome}${/}b", "${workspaceFolder}/c"],
        "env": { "OWN": "${TOKEN}" },
    }}});
    project.write("a.env", "OWN=loses\nMORE=1");
    for name in [".mcp.json", ".mcp.JSON", ".cursor/mcp.json"] {
        let config = project.read(name, &file).unwrap();
        let seen = surroundings(&config, "a");
        let tricky = "$(id) \"${PORT}\" {env:PORT}";
        let args = json!([
            "8123",
            "x y",
            tricky,
            "$PORT",
            "${OWN}",
            "{\"p\":8123}",
            "/home/ada/b",
            project.path("c")
        ]);
        assert!(
            seen["args"].as_array().unwrap().ends_with(args.as_array().unwrap()),
            "{}",
            seen["args"]
        );
        assert_eq!([&seen["env"]["OWN"], &seen["env"]["MORE"]], [SECRET, "1"]);
        assert_eq!(seen["cwd"], json!(project.path("c").parent()));
        assert_eq!(shown(&config, "a")["timeout_ms"], 45000);
    }
}

#[test]
fn claude_desktop_has_no_variables() {
    let file = json!({ "mcpServers": { "a": { "command": "a", "args": ["${PORT}", "${NONE}"] } } });
    let config = Project::new().read("claude_desktop_config.json", file).unwrap();
    assert_eq!(shown(&config, "a")["args"], json!(["${PORT}", "${NONE}"]));
}

#[test]
fn vs_code_reads_the_same_with_a_bom_and_crlf() {
    let (project, program) = (Project::new(), json!(Rig::new(&[]).program()));
    let file = format!(
        r#"{{ // A comment.
        "inputs": [{{ "id": "zone", "default": "north" }}],
        "servers": {{ /* Another. */ "a": {{
            "command": {program}, "cwd": ".vscode", "envFile": "${{workspaceFolder}}/.env",
            "env": {{ "N": 1.10, "HOME": null, "PATH": "/more", "Z": "${{input:zone}}", "B": "${{PORT}}" }},
        }}, }} }}"#
    );
    let env_file =
        "# Note\nexport A = two words # note\nP=pa$word\n\nQ=\"x#y\\nz\"\nM='1\n2'\nE=\n";
    for (mark, end) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        let save = |text: &str| format!("{mark}{}", text.replace('\n', end));
        project.write(".env", save(env_file));
        let seen = surroundings(&project.read(".vscode/mcp.json", save(&file)).unwrap(), "a");
        let values =
            ["A", "P", "Q", "M", "E", "N", "PATH", "Z", "B"].map(|name| &seen["env"][name]);
        let path = "/usr/bin:/bin:/more";
        assert_eq!(
            values,
            ["two words", "pa$word", "x#y\nz", "1\n2", "", "1.10", path, "north", "${PORT}"]
        );
        assert!(seen["env"].get("HOME").is_none());
        assert_eq!(seen["env"]["CARGO_PKG_NAME"], json!(env::var("CARGO_PKG_NAME").ok()));
        assert_eq!(seen["cwd"], json!(project.path(".vscode")));
    }
}

#[test]
fn a_file_of_the_user_has_the_current_directory_as_its_workspace() {
    let project = Project::new();
    let file = json!({ "mcpServers": { "a": { "command": "a", "args": ["${workspaceFolder}"] } } });
    let path = project.write(".cursor/mcp.json", file);
    let config = Config::read_with_env(path, [("HOME", project.path(""))]).unwrap();
    assert_eq!(shown(&config, "a")["args"][0], json!(env::current_dir().unwrap()));
}

#[test]
fn codex_passes_on_only_the_variables_that_it_names() {
    let file = format!(
        "[mcp_servers.z]\ncommand = {}\nenv = {{ A = '${{PORT}}' }}\n\
         env_vars = ['TOKEN', 'NONE', {{ name = 'PORT', source = 'local' }}]\n\
         startup_timeout_sec = 70.5\ntool_timeout_sec = 1_00\n\
         enabled_tools = ['env', 'put']\ndisabled_tools = ['put']\n\
         [mcp_servers.'a.b']\nurl = 'http://127.0.0.1:1'\nbearer_token_env_var = 'NONE'\nenabled = false",
        json!(Rig::new(&[]).program())
    );
    let config = Project::new().read("config.toml", file).unwrap();
    let env = json!({ "A": "${PORT}", "TOKEN": SECRET, "PORT": "8123", "HOME": "/home/ada", "PATH": "/usr/bin:/bin" });
    assert_eq!(surroundings(&config, "z")["env"], env);
    let all = json!(config.servers());
    assert_eq!([&all[0]["start_timeout_ms"], &all[0]["timeout_ms"]], [70500, 100000]);
    assert_eq!(all[1], json!({ "name": "a.b", "enabled": false, "url": "http://127.0.0.1:1" }));
    assert_eq!(hidden(&config, "z", &["env", "put", "read"]), ["put", "read"]);
    let warning = "`env_vars[1]`: the variable NONE is not set, so it is not passed on";
    assert_eq!(warnings(&config, "z"), [warning]);
}

#[test]
fn codex_headers_reach_the_server() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = format!(
        "[mcp_servers.a]\nurl = 'http://{}/mcp'\nbearer_token_env_var = 'TOKEN'\n\
         http_headers = {{ X-A = 'a', X-B = 'loses' }}\nenv_http_headers = {{ x-b = 'PORT', x-c = 'NONE' }}",
        listener.local_addr().unwrap()
    );
    let server = thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines
            .take_while(|line| !line.is_empty())
            .map(|line| line.to_lowercase())
            .collect::<Vec<_>>()
    });
    let config = Project::new().read("config.toml", file).unwrap();
    config.servers()[0].builder().unwrap().attempts(1).build().start().unwrap_err();
    let mut lines = server.join().unwrap();
    lines.retain(|line| line.starts_with("x-") || line.starts_with("auth"));
    lines.sort();
    assert_eq!(lines, [&format!("authorization: bearer {SECRET}"), "x-a: a", "x-b: 8123"]);
    let warning = "`env_http_headers.x-c`: the variable NONE is not set, so the header is left out";
    assert_eq!(warnings(&config, "a"), [warning]);
}

#[test]
fn codex_passes_on_certificate_files_as_absolute_paths() {
    let project = Project::new();
    let file = json!({ "mcp_servers": { "a": server(json!({ "env": { "PIP_CERT": "own" } })) } });
    let set = [
        ("SSL_CERT_FILE", "ca.pem"),
        ("NODE_EXTRA_CA_CERTS", "/ca.pem"),
        ("PIP_CERT", "/loses"),
        ("GIT_SSL_CAINFO", ""),
    ];
    let config = project.reader(&set).parse(&file.to_string(), project.path("a.json")).unwrap();
    let expected = json!({
        "HOME": project.path("home"), "SSL_CERT_FILE": env::current_dir().unwrap().join("ca.pem"),
        "NODE_EXTRA_CA_CERTS": "/ca.pem", "PIP_CERT": "own",
    });
    assert_eq!(surroundings(&config, "a")["env"], expected);
}

#[test]
fn the_file_says_which_http_transport_is_tried_first() {
    for (name, entry, kind, first) in [
        (".mcp.json", r#"{"type": "sse", "url": "URL"}"#, Kind::HttpSse, "GET"),
        (".mcp.json", r#"{"type": "sse", "url": "URL"}"#, Kind::Legacy, "GET"),
        (".mcp.json", r#"{"type": "http", "url": "URL"}"#, Kind::HttpSse, "POST"),
        (".cursor/mcp.json", r#"{"transport": "sse", "url": "URL"}"#, Kind::HttpSse, "GET"),
        (".gemini/settings.json", r#"{"url": "URL"}"#, Kind::Legacy, "POST"),
        (".gemini/settings.json", r#"{"type": "sse", "httpUrl": "URL"}"#, Kind::Legacy, "POST"),
        ("mcp_config.json", r#"{"serverUrl": "URL"}"#, Kind::Legacy, "POST"),
        ("cline_mcp_settings.json", r#"{"url": "URL"}"#, Kind::HttpSse, "GET"),
        (
            "cline_mcp_settings.json",
            r#"{"transport": {"type": "streamableHttp", "url": "URL"}}"#,
            Kind::Legacy,
            "POST",
        ),
    ] {
        let mock = Mock::new(kind, |_| {});
        let file = only(entry.replace("URL", &mock.url()).parse().unwrap());
        let client =
            Project::new().read(name, file).unwrap().servers()[0].builder().unwrap().build();
        assert_eq!(client.call_tool("charge", json!({ "key": "k" })).unwrap().text(), "k");
        assert_eq!(mock.all_seen()[0].verb, first, "{name} {entry}");
    }
}

#[test]
fn opencode_has_its_own_variables_and_patterns() {
    let project = Project::new();
    project.write("key", "from a file\n");
    let file = format!(
        r#"{{ "mcp": {{ "my.db": {{ "type": "local", "command": [{}], "timeout": 90000,
            "environment": {{ "A": "{{env:TOKEN}}", "B": "{{file:./key}}" }} }} }},
          "tools": {{ "my_db_*": false, "my_db_e?v": true, "my_db_put": true, "my_db_read": true }},
          "permission": {{ "*_put": "deny", "bash": {{ "*": "deny" }} }} }}"#,
        json!(Rig::new(&[]).program())
    );
    let config = project.read("opencode.jsonc", file).unwrap();
    let env = &surroundings(&config, "my.db")["env"];
    assert_eq!([&env["A"], &env["B"]], [SECRET, "from a file"]);
    assert_eq!(hidden(&config, "my.db", &["env", "read", "put", "charge"]), ["put", "charge"]);
    assert_eq!(shown(&config, "my.db")["timeout_ms"], 90000);
}

#[test]
fn servers_under_mcp_are_opencodes_or_vs_codes() {
    let file = json!({
        "mcp": { "timeout": { "startup": 7000, "execution": 1 }, "servers": {
            "a": { "type": "local", "command": ["a", "{env:PORT}"], "timeout": { "execution": 9000 } },
            "b": { "type": "local", "command": ["b"], "disabled": true },
        }},
        "permissions": [{ "action": "a_put", "resource": "*", "effect": "deny" }],
    });
    let config = Project::new().read("opencode.json", file).unwrap();
    let a = shown(&config, "a");
    assert_eq!(
        json!([a["args"], a["start_timeout_ms"], a["timeout_ms"]]),
        json!([["8123"], 7000, 9000])
    );
    assert_eq!(hidden(&config, "a", &["put", "read"]), ["put"]);
    assert!(!config.server("b").unwrap().is_enabled());

    let file =
        json!({ "mcp": { "servers": { "a": { "command": "a", "args": ["${env:PORT}"] } } } });
    assert_eq!(shown(&Project::new().read("settings.json", file).unwrap(), "a")["args"][0], "8123");
}

/// As users of the first release have it. Add samples, and never change this one.
#[test]
fn every_key_and_word_of_our_own_is_still_read() {
    let file = r#"{ "mcpServers": {
        "a": { "command": "a", "steadfast": {
            "timeout": "1m30s", "start_timeout": "200ms", "idle_timeout": "5m",
            "health_interval": "1h", "max_in_flight": 2, "idempotent_tools": ["read"],
            "trust_hints": "read-only", "era": "legacy",
            "enabled_tools": ["re*", "put"], "disabled_tools": ["p?t"] } },
        "b": { "command": "b", "steadfast": {
            "idle_timeout": "off", "health_interval": "off", "trust_hints": "off", "era": "auto" } },
        "c": { "command": "c", "steadfast": { "trust_hints": "idempotent", "era": "modern" } }
    } }"#;
    let config = Project::new().read("a.json", file).unwrap();
    assert!(config.servers().iter().all(|server| server.error().is_none()), "{config:?}");
    let a = shown(&config, "a");
    assert_eq!([&a["timeout_ms"], &a["start_timeout_ms"]], [90000, 200]);
    assert_eq!(hidden(&config, "a", &["read", "put", "charge"]), ["put", "charge"]);
}
