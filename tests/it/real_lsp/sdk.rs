//! The official TypeScript client of MCP against `steadfast lsp serve`.

use std::process::Command;

use serde_json::{Value, json};

use super::{installed, search_path, servers};

fn drive(negotiation: Value, version: &str) {
    let project = servers::pyright().project;
    let at = json!({ "filePath": "a.py", "line": 1, "character": 4 });
    let calls = json!([
        ["status", {}],
        ["diagnostics", { "filePath": ".", "severity": "error" }],
        ["goto_definition", { "filePath": "b.py", "line": 3, "character": 11 }],
        ["find_references", at],
        ["symbols", { "filePath": "a.py", "scope": "workspace", "query": "faraway", "limit": 5 }],
        ["prepare_rename", at],
        ["rename", { "filePath": "a.py", "line": 1, "character": 4, "newName": "hail" }],
        ["format", { "filePath": "messy.py" }],
        ["install_decision", { "server_id": "gopls", "decision": "declined" }],
        ["hover", { "filePath": "a.py", "symbol": "hail" }],
        ["implementations", at],
        ["callers", { "filePath": "a.py", "symbol": "hail" }],
        ["callees", at],
        ["format", { "filePath": "missing.py" }],
    ]);
    // Read from the command line, the script finds its imports from the current directory.
    let output = Command::new("node")
        .args(["--input-type=module", "--eval", include_str!("sdk_client.mjs")])
        .arg(json!([env!("CARGO_BIN_EXE_steadfast"), project.root, negotiation, calls]).to_string())
        .current_dir(installed())
        .envs(project.env())
        .env("PATH", search_path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["version"], version);

    let tools = report["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 13);
    for (index, tool) in tools.iter().enumerate() {
        assert_eq!(tool["name"], calls[index][0]);
        assert_eq!(tool["annotations"]["readOnlyHint"], !(6..9).contains(&index));
    }
    let result = |index: usize| &report["results"][index]["structuredContent"];
    assert_eq!(result(0)["items"][0]["id"], "clangd");
    assert_eq!(result(1)["items"][0]["code"], "reportUndefinedVariable");
    assert_eq!(result(2)["items"][0]["filePath"], json!(project.root.join("a.py")));
    assert_eq!(result(3)["total"], 5);
    assert_eq!(result(4)["items"][0]["name"], "faraway");
    assert_eq!(result(5)["items"][0]["name"], "greet");
    assert_eq!(project.occurrences(&["a.py", "b.py", "sub/c.py"], "hail").len(), 5);
    assert_eq!(project.read("messy.py"), servers::pyright().messy.1);
    assert_eq!(result(8)["decision"], "declined");
    assert_eq!([9, 10, 11, 12].map(|it| result(it)["total"].clone()), [1, 0, 2, 0]);
    assert_eq!(report["results"][13]["isError"], true);
    assert_eq!(result(13)["delivery"], "not_sent");
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_legacy_host_lists_and_calls_every_tool() {
    drive(json!("legacy"), "2025-11-25");
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_modern_host_lists_and_calls_every_tool() {
    drive(json!("auto"), "2026-07-28");
}
