//! Describing tools, advice on mistakes, files in and out, traces, and finding config files.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::driver::{answered_with, on, run, run_with_input, sending, steadfast};
use crate::support::{Rig, json_lines};

/// Both a list of tools and a failed result.
fn listing() -> String {
    let schema = json!({
        "properties": {
            "query": { "type": "string", "description": "What to look for" },
            "limit": { "anyOf": [{ "type": "integer" }, { "type": "null" }], "default": 10 },
            "order": { "enum": ["asc", "desc"] },
            "range": { "$ref": "#/$defs/range" },
        },
        "required": ["query", "range"],
        "$defs": { "range": { "type": "object", "properties": { "from": { "type": "number" } }, "required": ["from"] } },
    });
    let tool = json!({ "name": "search_notes", "description": "Finds notes.", "inputSchema": schema, "annotations": { "readOnlyHint": true } });
    json!({ "tools": [tool, { "name": "other" }], "content": [], "isError": true }).to_string()
}

#[test]
fn one_tool_is_described_with_an_example() {
    let expected = r#"search_notes
  Finds notes.

Parameters:
  query: string, required
      What to look for
  range: object, required
    from: number, required
  limit: integer | null, default 10
  order: "asc" | "desc"

Hints: read-only

Example, to which you add the server:
  steadfast call search_notes query=TEXT range:='{"from":1}'
"#;
    assert_eq!(
        run(answered_with(&listing(), &["tools", "search_notes"])).exits(0).stdout,
        expected
    );
    assert_eq!(
        run(answered_with(&listing(), &["tools", "other", "--json"])).stdout,
        "{\"name\":\"other\"}\n"
    );
}

#[test]
fn a_schema_that_refers_to_itself_ends() {
    let own = json!({ "$ref": "#" });
    let schema = json!({ "type": "object", "properties": { "a": own, "b": { "anyOf": [own, own] } }, "required": ["a"] });
    let tools = json!({ "tools": [{ "name": "t", "inputSchema": schema }] }).to_string();
    assert!(
        run(answered_with(&tools, &["tools", "t"])).exits(0).stdout.contains("a: object, required")
    );
}

#[test]
fn a_mistake_gets_advice() {
    for command in ["tools", "call"] {
        run(answered_with(&listing(), &[command, "serach_notes"]))
            .exits(1)
            .says("did you mean search_notes?");
    }
    let done = run(answered_with(
        &listing(),
        &["call", "search_notes", "query=5", "limit=3", "range=SECRET"],
    ));
    let done = done.exits(1).says("limit:=3").says(r#"range:='{"from":1}'"#);
    assert!(!done.stderr.contains("query") && !done.stderr.contains("SECRET"), "{done:?}");
}

#[test]
fn files_and_stdin_arrive_byte_for_byte() {
    let (rig, text) = (Rig::new(&[]), format!("\u{feff}a\r\n\0{}\n\n", "é".repeat(200_000)));
    fs::write(rig.path("a=b"), &text).unwrap();
    fs::write(rig.path("json"), "\u{feff}{\r\n \"n\": 1.10\r\n}\r\n").unwrap();
    let (file, json) = (format!("a={}", rig.path("a=b")), rig.path("json"));
    let call = on(
        &rig,
        &[
            "call",
            "echo",
            "c=@x",
            "--arg-file",
            &file,
            "--arg-file",
            "b=-",
            "--args-file",
            &json,
            "--json",
        ],
    );
    let done = run_with_input(call, "x\n").exits(0);
    assert_eq!(
        done.answers()[0]["structuredContent"],
        json!({ "a": text, "b": "x\n", "c": "@x", "n": 1.1 })
    );
    assert!(done.stdout.contains("1.10"));

    fs::write(rig.path("binary"), b"a\xff").unwrap();
    for (args, words) in [
        (["--arg-file", &format!("a={}", rig.path("binary")), "--json"], "not UTF-8"),
        (["--arg-file", "a=/dev/zero", "--max-message-size=1MiB"], "over the"),
        (["--arg-file", &file, "a=1"], "repeats the key"),
        (["--args-file", "-", "--arg-file=a=-"], "only one"),
    ] {
        run(on(&rig, &[&["call", "echo"], &args[..]].concat())).exits(2).says(words);
    }
    assert_eq!(rig.starts().len(), 1);
}

#[test]
fn saving_stays_in_its_folder_and_overwrites_nothing() {
    let folder = TempDir::new().unwrap();
    let (out, victim) = (folder.path().join("out"), folder.path().join("victim"));
    fs::create_dir(&out).unwrap();
    std::os::unix::fs::symlink(&victim, out.join("image-1.png")).unwrap();
    let blob = json!({ "uri": "file:///../victim", "mimeType": "../x", "blob": "Yg==" });
    let content = json!([{ "type": "image", "mimeType": "image/png", "data": "AP8\n=" }, { "type": "resource", "resource": blob }]);
    let save = |result: Value| {
        run(answered_with(&result.to_string(), &["call", "t", "--save", out.to_str().unwrap()]))
    };
    let printed = save(json!({ "content": content })).exits(0).stdout;
    assert_eq!(printed, format!("{0}/image-2.png\n{0}/blob-3.bin\n", out.display()));
    assert_eq!(
        Vec::from_iter(printed.lines().map(|path| fs::read(path).unwrap())),
        [&b"\0\xff"[..], b"b"]
    );
    assert!(!victim.exists());

    let bad = json!({ "content": [{ "type": "audio", "data": "%" }] });
    assert_eq!(save(bad.clone()).exits(1).says("not Base64").answers(), [bad]);
    run(answered_with("{}", &["call", "t", "--save", "/dev/null/x"])).exits(2);
}

#[test]
fn a_trace_shows_both_directions_and_no_known_secret() {
    let rig = Rig::new(&[]);
    let mut call = on(&rig, &["call", "echo", "a=hunter2-hunter2", "--trace"]);
    call.env("MY_TOKEN", "hunter2-hunter2");
    let trace = run(call).exits(0).stderr;
    for (arrow, words) in [
        ("> ", r#""arguments":{"a":"***"}"#),
        ("< ", r#""structuredContent":{"a":"***"}"#),
        ("> ", "initialize"),
    ] {
        assert!(
            trace.lines().any(|line| line.starts_with(arrow) && line.contains(words)),
            "{trace}"
        );
    }
}

#[test]
fn events_have_progress_and_end_in_a_verdict() {
    let notice =
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,%s}}"#;
    let call = sending(
        notice,
        r#""progress":1,"total":4"#,
        &["call", "t", "--events", "--timeout", "2s", "--extend-on-progress", "3s"],
    );
    let events = json_lines(&run(call).exits(4).stderr);
    assert!(
        events.contains(&json!({ "event": "progress", "progress": 1.0, "total": 4.0 })),
        "{events:?}"
    );
    assert_eq!(
        events.last(),
        Some(&json!({ "event": "verdict", "delivery": "unknown", "exit_code": 4 }))
    );
}

#[test]
fn structured_content_is_mentioned_only_if_it_adds_something() {
    for (structured, texts, is_mentioned) in [
        (json!({ "result": "5" }), &["5"][..], false),
        (json!({ "result": 5 }), &["5"], false),
        (json!({ "result": ["a", "b"] }), &["a", "b"], false),
        (json!({ "result": 6 }), &["5"], true),
        (json!({ "result": 5, "unit": "m" }), &["5"], true),
    ] {
        let content =
            Vec::from_iter(texts.iter().map(|text| json!({ "type": "text", "text": text })));
        let result = json!({ "content": content, "structuredContent": structured }).to_string();
        assert_eq!(
            run(answered_with(&result, &["call", "t"])).stderr.contains("structured"),
            is_mentioned,
            "{result}"
        );
    }
}

#[test]
fn a_projects_file_is_listed_and_runs_only_if_it_is_named() {
    let rig = Rig::new(&[]);
    let servers =
        json!({ "mcpServers": { "a": { "command": rig.program(), "args": rig.args() } } })
            .to_string();
    for (path, text) in [
        ("p/.git/HEAD", ""),
        ("p/src/x", ""),
        ("p/.mcp.json", &servers),
        ("p/.zed/settings.json", "{}"),
        ("home/.cursor/mcp.json", "{"),
    ] {
        fs::create_dir_all(std::path::Path::new(&rig.path(path)).parent().unwrap()).unwrap();
        fs::write(rig.path(path), text).unwrap();
    }
    let within = |args: &[&str], config: &str| {
        let mut command = steadfast(args);
        command
            .current_dir(rig.path("p/src"))
            .env("HOME", rig.path("home"))
            .env_remove("XDG_CONFIG_HOME")
            .env("STEADFAST_CONFIG", config);
        run(command)
    };
    let found = within(&["servers", "--json"], "").exits(0).answers().remove(0);
    assert_eq!(
        (found.as_array().unwrap().len(), &found[0]["servers"], &found[1]["scope"]),
        (2, &json!(["a"]), &json!("user"))
    );
    within(&["call", "a__read"], "").exits(2);
    assert!(rig.starts().is_empty());

    within(&["call", "a__read"], "../.mcp.json").exits(0);
    assert!(
        within(&["info", "--server", "a"], "../.mcp.json")
            .exits(0)
            .stdout
            .contains("revision      2025-11-25")
    );
    for flag in ["--header=A: b", "--executor=x"] {
        within(&["call", "a__read", flag], "../.mcp.json").exits(2);
    }
}

#[test]
fn a_file_that_lists_its_own_proxy_is_refused() {
    let rig = Rig::new(&[]);
    let server = json!({ "command": "true", "args": ["proxy", "--config", rig.path("mcp.json")] });
    fs::write(rig.path("mcp.json"), json!({ "mcpServers": { "all": server } }).to_string())
        .unwrap();
    run(steadfast(&["proxy", "--config", &rig.path("mcp.json")])).exits(2).says("this very file");
}
