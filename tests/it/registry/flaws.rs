//! Bad files get an error that says where, and secrets stay out of all output.

use serde_json::json;
use steadfast::registry::Config;

use super::{Project, SECRET};

#[test]
fn a_flaw_names_file_server_and_key_and_spares_the_others() {
    let project = Project::new();
    project.write("bad.env", format!("A=1\n\n{SECRET}\n"));
    let cases = [
        (r#""command": "a", "env": {"K": "${NONE}"}"#, "env.K", "NONE is not set"),
        (r#""command": "a", "args": ["", "${env:NONE}"]"#, "args[1]", "NONE is not set"),
        (r#""command": "a", "args": ["${A:-${PORT}}"]"#, "args[0]", "another variable"),
        (r#""command": "a", "args": "SECRET""#, "args", "expected an array"),
        (r#""command": "a --token SECRET""#, "command", "a program alone"),
        (r#""command": " a ""#, "command", "ends with a space"),
        (r#""command": "a", "command": "b""#, "command", "twice"),
        (r#""command": "a", "env": {"K=SECRET": ""}"#, "env.K...", "name"),
        (r#""command": "a", "envFile": "bad.env""#, "envFile", "line 3 "),
        (r#""command": "a", "envFile": "none.env""#, "envFile", "none.env"),
        (r#""command": "a", "timeout": 60"#, "timeout", "ambiguous"),
        (r#""command": "a", "timeout": 1800, "autoApprove": []"#, "timeout", "ambiguous"),
        (r#""command": "a", "timeout": 1e999"#, "timeout", "finite"),
        (r#""command": "a", "disabled": "yes""#, "disabled", "true or false"),
        (r#""command": "a", "sandboxEnabled": true"#, "sandboxEnabled", "no sandbox"),
        (r#""command": "a", "environment_id": "box""#, "environment_id", "this machine"),
        (r#""command": "a", "environment_id": "false""#, "environment_id", "this machine"),
        (
            r#""command": "a", "experimental_environment": "remote""#,
            "experimental_environment",
            "this machine",
        ),
        (r#""url": "http://[::1]", "http_headers_helper": 1"#, "http_headers_helper", "text"),
        (r#""command": "a", "type": "http""#, "url", "missing"),
        (r#""url": "http://[::1]:99999/SECRET""#, "url", "port"),
        (r#""url": "ws://127.0.0.1/SECRET""#, "url", "http://"),
        (r#""url": "http://[::1]", "headers": {"K": "${input:k}"}"#, "headers.K", "prompt"),
        (r#""url": "http://[::1]", "headers": {"K": "a\nSECRET"}"#, "headers.K", "line break"),
        (
            r#""url": "http://[::1]", "bearer_token_env_var": "SECRET""#,
            "bearer_token_env_var",
            "name",
        ),
        (r#""url": "http://[::1]", "headers": {"Expect": "SECRET"}"#, "headers.Expect", "own"),
        (r#""url": "http://[::1]", "headers": {"K(1)": "SECRET"}"#, "headers.K(1)", "name"),
        (
            r#""url": "http://[::1]", "env_http_headers": {"Mcp-Session-Id": "TOKEN"}"#,
            "env_http_headers.Mcp-Session-Id",
            "own",
        ),
        (r#""command": "a", "Steadfast": {}"#, "Steadfast", "spelled"),
        (r#""command": "a", "steadfast": {"idle": "5m"}"#, "steadfast.idle", "idle_timeout"),
        (r#""command": "a", "steadfast": {"timeout": 30}"#, "steadfast.timeout", "ambiguous"),
        (r#""command": "a", "steadfast": {"max_in_flight": 0}"#, "steadfast.max_in_flight", "zero"),
        (
            r#""command": "a", "steadfast": {"idempotent_tools": ["*"]}"#,
            "steadfast.idempotent_tools",
            "exact",
        ),
    ];
    for (keys, key, words) in cases {
        let good = r#""command": "a", "timeout": 60, "steadfast": {"timeout": "1m"},
            "environment_id": "local", "sandboxEnabled": false"#;
        let file = format!(r#"{{"mcpServers": {{"bad": {{{keys}}}, "good": {{{good}}}}}}}"#);
        let config = project.read("list.json", file.replace("SECRET", SECRET)).unwrap();
        let error = config.servers()[0].error().expect(keys).to_string();
        let start = format!("{}: server \"bad\": `{key}`: ", project.path("list.json").display());
        assert!(error.strip_prefix(&start).is_some_and(|rest| rest.contains(words)), "{error}");
        assert!(!format!("{config:?}").contains(SECRET), "{config:?}");
        assert_eq!(json!(config.servers()[1])["timeout_ms"], 60000);
    }
}

#[test]
fn a_syntax_error_has_a_position_and_quotes_nothing() {
    for (name, text, position) in [
        ("a.json", "\u{feff}{\r\n \"é\": SECRET }", (2, 7)),
        ("a.toml", "a = 1\r\n\r\nkey = SECRET\r\n", (3, 7)),
    ] {
        let error = Project::new().read(name, text.replace("SECRET", SECRET)).unwrap_err();
        assert_eq!(error.position(), Some(position), "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter"), "{error:?}");
    }
}

#[test]
fn a_file_that_is_no_list_is_refused() {
    for (text, words) in [
        (String::new(), "none of the keys"),
        (r#"{"servers": []}"#.into(), "`servers`: expected an object"),
        (r#"{"servers": {}, "steadfast": {}}"#.into(), "inside a server"),
        ("[".repeat(100_000), "nesting"),
        (" ".repeat(17 << 20), "16 MiB"),
    ] {
        let error = Project::new().read("a.json", text).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(Config::read("no-such.json").unwrap_err().to_string().starts_with("no-such.json: "));
}

#[test]
fn two_servers_of_one_name_are_neither_used() {
    let file = r#"{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}"#;
    let config = Project::new().read("a.json", file).unwrap();
    assert!(matches!(config.servers(), [only] if only.builder().is_err()));
}

#[test]
fn arguments_and_urls_are_shown_without_their_secrets() {
    let (args, shown): (Vec<_>, Vec<_>) = [
        ("${PLAIN}", "${PLAIN}"),
        ("${HOME}/a:${PORT}", "/home/ada/a:8123"),
        ("${API_KEY:-x}", "${API_KEY}"),
        ("--api-key", "--api-key"),
        ("x y", "***"),
        ("--token=x", "--token=***"),
        ("Authorization: Bearer x", "Authorization:***"),
        ("postgres://me:p/w@db/main", "postgres://***@db/main"),
        ("/srv/keys:/data", "/srv/keys:/data"),
        (r#"{"url":"https://db","apiKey":"x"}"#, r#"{"url":"https://db","apiKey":***"#),
        (r#"{"dir":"/srv","apiKey":"x"}"#, r#"{"dir":"/srv","apiKey":***"#),
        ("--auth", "--auth"),
        ("Bearer", "***"),
        ("x", "***"),
        ("-no-auth", "-no-auth"),
        ("-token", "***"),
        ("x", "***"),
        ("Authorization:Bearer", "Authorization:***"),
        ("x", "***"),
        ("run\n--token\t x", "run\n--token\t ***"),
        ("shown", "shown"),
    ]
    .into_iter()
    .unzip();
    let file = json!({ "mcpServers": {
        "a": { "command": "a", "args": args, "env": { "K": SECRET } },
        "b": { "url": "http://example.test/${PLAIN}?k=x&y", "headers": { "K": SECRET } },
    }});
    let config = Project::new().read("a.json", file).unwrap();
    let all = json!(config.servers());
    assert_eq!(all[0]["args"], json!(shown));
    assert_eq!(all[1]["url"], "http://example.test/${PLAIN}?k=***&***");
    assert!(!format!("{all} {config:?}").contains(SECRET));
}

#[test]
fn a_known_secret_is_hidden_wherever_it_is_typed() {
    let project = Project::new();
    project.write("a.env", "DB_PASSWORD='from a file'\nWEAK_KEY=password");
    let token = format!("ghp_{}", "a1".repeat(18));
    let (args, shown): (Vec<_>, Vec<_>) = [
        (SECRET, "***"),
        ("x:in-its-env:y", "x:***:y"),
        ("from a file", "***"),
        (&format!("https://example.test/{token}/sse"), "https://example.test/***/sse"),
        ("https://example.test${HOME}", "https://example.test${HOME}"),
        ("sk-learn-server-for-everyone", "sk-learn-server-for-everyone"),
        ("--password=other", "--***=***"),
        ("production", "production"),
        ("/etc/some.pem", "/etc/some.pem"),
    ]
    .map(|(arg, shown)| (arg.to_owned(), shown))
    .into_iter()
    .unzip();
    let env = json!({
        "A_FLAW": "${NONE}", "API_KEY": "in-its-env", "MODE": "production", "KEY_FILE": "/etc/some.pem",
    });
    let headers = json!({ "Authorization": "Bearer in-a-header" });
    let file = json!({ "mcpServers": {
        "a": { "command": "a", "args": args, "env": env, "envFile": "a.env", "cwd": "x/${TRICKY}" },
        "b": { "url": "http://example.test/in-a-header/mcp", "headers": headers },
    }});
    let all = json!(project.read("a.json", file).unwrap().servers());
    assert_eq!((&all[0]["args"], &all[0]["cwd"]), (&json!(shown), &json!("x/${TRICKY}")));
    assert_eq!(all[1]["url"], "http://example.test/***/mcp");
}

#[test]
fn a_file_that_mixes_both_opencode_layouts_is_refused_instead_of_halved() {
    let server = json!({ "type": "local", "command": ["a"] });
    let file = json!({ "mcp": { "old": server, "servers": { "new": server } } });
    let error = Project::new().read("opencode.json", file).unwrap_err().to_string();
    assert!(error.contains("mcp.servers") && error.contains("beside"), "{error}");
}

#[test]
fn a_syntax_error_names_what_pasting_left_behind() {
    for (name, text, words) in [
        ("a.json", "```json\n{}\n```", "a Markdown code fence"),
        ("a.json", "{\n\u{201c}servers\u{201d}: {}}", "curly quotes"),
        ("a.toml", "# é\nmodel\u{a0}= 'x'", "a no-break space"),
    ] {
        let error = Project::new().read(name, text).unwrap_err().to_string();
        assert!(error.ends_with(&format!("(the line has {words})")), "{error}");
    }
}
