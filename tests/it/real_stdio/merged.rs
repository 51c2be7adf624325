//! Several real servers from one config file.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::installed;

#[test]
#[ignore = "needs tests/servers/install"]
fn three_servers_are_merged_and_a_broken_fourth_is_reported() {
    let dir = TempDir::new().unwrap();
    let node = |name| installed(&format!("node/node_modules/.bin/mcp-server-{name}"));
    let servers = json!({ "mcpServers": {
        "broken": { "command": "no-such-mcp-server" },
        "everything": { "command": node("everything"), "args": ["stdio"] },
        "files": { "command": node("filesystem"), "args": ["${workspaceFolder}"] },
        "git": { "command": installed("git/bin/mcp-server-git") },
    }});
    let file = dir.path().join(".mcp.json");
    fs::write(&file, servers.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_steadfast"));
    let output = command.args(["tools", "--config"]).arg(file).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    for tool in ["everything__echo ", "files__read_text_file ", "git__git_status "] {
        assert!(stdout.lines().any(|line| line.starts_with(tool)), "{stdout}{stderr}");
    }
    assert!(stderr.contains("broken: ") && stderr.contains("no-such-mcp-server"), "{stderr}");
    assert_eq!(output.status.code(), Some(1));
}
