//! Several real servers from one config file.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;
use tempfile::TempDir;

use super::git::{ISOLATION, holding_repo};
use super::installed;
use super::proxy::{python, typescript};
use crate::cli::driver::{Running, run};
use crate::daemon::Home;
use crate::support::eventually;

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

fn through_one_proxy(mut client: Command) {
    let (dir, repo) = (TempDir::new().unwrap(), holding_repo());
    let noting_pid = |name: &str, program: &str| {
        let script =
            format!(r#"echo $$ > {name}; exec "$0" {}"#, if name == "files" { "." } else { "" });
        json!({ "command": "sh", "args": ["-c", script, installed(program)] })
    };
    let servers = json!({ "mcpServers": {
        "broken": { "command": "no-such-mcp-server" },
        "everything": noting_pid("everything", "node/node_modules/.bin/mcp-server-everything"),
        "files": noting_pid("files", "node/node_modules/.bin/mcp-server-filesystem"),
        "git": noting_pid("git", "git/bin/mcp-server-git"),
    }});
    fs::write(dir.path().join("mcp.json"), servers.to_string()).unwrap();
    client.args([env!("CARGO_BIN_EXE_steadfast"), "proxy", "--config", "mcp.json"]);
    client
        .current_dir(&dir)
        .envs(ISOLATION)
        .env("STEADFAST_DIR", dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut host = Running::start(client);
    // On a busy machine a server may be listed only later.
    let listed = host.answer();
    assert!(
        listed["tools"].as_array().unwrap().iter().all(|it| it.as_str().unwrap().contains("__")),
        "{listed}"
    );
    let pid = |name| {
        Pid::from_raw(fs::read_to_string(dir.path().join(name)).unwrap().trim().parse().unwrap())
            .unwrap()
    };
    let calls = [
        ("everything", "trigger-sampling-request", json!({ "prompt": "quietly" }), "QUIETLY"),
        ("files", "read_text_file", json!({ "path": "mcp.json" }), "mcpServers"),
        ("git", "git_log", json!({ "repo_path": repo.path() }), "Begin"),
    ];
    let call_all = |host: &mut Running| {
        for (server, tool, arguments, text) in &calls {
            host.send(json!({ "name": format!("{server}__{tool}"), "arguments": arguments }));
            let answer = host.answer();
            assert!(answer["text"].as_str().is_some_and(|it| it.contains(text)), "{answer}");
        }
    };
    call_all(&mut host);
    host.send(json!({ "name": "broken__any", "arguments": {} }));
    assert_eq!(host.answer()["data"]["delivery"], "not_sent");

    host.send(json!({ "name": "everything__trigger-long-running-operation", "arguments": { "duration": 600, "steps": 3000 } }));
    assert_eq!(host.answer(), json!({ "progress": true }));
    let (files, victims) = (pid("files"), ["everything", "git"].map(pid));
    victims.iter().for_each(|it| kill_process(*it, Signal::KILL).unwrap());
    assert_eq!(host.answer()["data"]["delivery"], "unknown");
    eventually("both are gone", || victims.iter().all(|it| test_kill_process(*it).is_err()));
    call_all(&mut host);
    assert_eq!(pid("files"), files);
    host.finish().exits(0);
    eventually("no server is left", || {
        calls.iter().all(|it| test_kill_process(pid(it.0)).is_err())
    });
}

#[test]
#[ignore = "needs tests/servers/install"]
fn the_official_clients_use_three_servers_through_one_proxy_across_crashes() {
    [typescript(), python("auto"), python("legacy")].into_iter().for_each(through_one_proxy);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn a_session_keeps_its_state_from_any_directory_and_says_when_that_is_gone() {
    let home = Home::new();
    let from = |directory: &str, args: &[&str]| {
        let mut command = home.steadfast(args);
        command.current_dir(directory).env("ANY", directory);
        run(command)
    };
    let server = installed("node/node_modules/.bin/mcp-server-everything");
    from("/", &["session", "start", "e", "--", server.to_str().unwrap()]).exits(0);
    let toggle =
        |directory| from(directory, &["call", "toggle-subscriber-updates", "--session", "e"]);
    for (directory, state) in [("/tmp", "Started"), ("/usr", "Stopped"), ("/", "Started")] {
        assert!(toggle(directory).exits(0).stdout.starts_with(state));
    }
    let pid = Pid::from_raw(home.daemon().sessions().unwrap()[0].pid.unwrap() as i32).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    eventually("it is gone", || test_kill_process(pid).is_err());
    toggle("/tmp").exits(3).says("state is gone");
    from("/usr", &["session", "restart", "e"]).exits(0);
    assert!(toggle("/tmp").exits(0).stdout.starts_with("Started"));
}
