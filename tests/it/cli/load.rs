//! The command with a stderr that nobody reads, few descriptors, and lines over its limit.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use serde_json::{Map, json};

use super::driver::{Running, answered_with, run, run_with_input};

const RESULT: &str = r#"{"content":[{"type":"text","text":"done"}],"tools":[{"name":"a"}]}"#;

#[test]
fn a_full_stderr_holds_up_no_answer_and_no_exit() {
    let (_unread, mut stderr) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&stderr, true).unwrap();
    while stderr.write(b"x").is_ok() {}
    rustix::io::ioctl_fionbio(&stderr, false).unwrap();

    let mut batch = answered_with(RESULT, &["batch", "--events"]);
    batch.stderr(stderr.try_clone().unwrap());
    assert_eq!(run_with_input(batch, "{\"tool\":\"a\"}\n".repeat(3)).exits(0).answers().len(), 3);
    let mut failing = answered_with(r#"{"content":[],"isError":true}"#, &["call", "a"]);
    failing.stderr(stderr);
    run(failing).exits(1);
}

#[cfg(target_os = "linux")]
#[test]
fn two_hundred_servers_run_under_a_limit_of_1024_descriptors() {
    let sample = answered_with(RESULT, &[]);
    let args = Vec::from_iter(sample.get_args().skip(4).map(|it| it.to_str().unwrap()));
    let server = json!({ "command": "sh", "args": args, "steadfast": { "era": "legacy" } });
    let servers = Map::from_iter((0..200).map(|n| (format!("s{n}"), server.clone())));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({ "mcpServers": servers }).to_string()).unwrap();

    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_steadfast")]);
    command.args(["tools", "--config"]).arg(file.path());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    assert_eq!(Running::start(command).wait().exits(0).stdout.lines().count(), 200);
}

#[test]
fn a_line_over_the_limit_is_refused_under_its_id_at_either_end() {
    let pad = json!({ "id": 9, "pad": "x".repeat(200_000) });
    let input = format!(
        r#"{{"id":1,"tool":"a","arguments":{pad}}}
{{"arguments":{pad},"id":[2],"tool":"a"}}
{{"tool":"a","arguments":{pad}}}
{{"id":4,"tool":"a"}}"#
    );
    let batch = answered_with(RESULT, &["batch", "--max-message-size", "4KiB"]);
    let answers = run_with_input(batch, input).exits(1).answers();
    let told = Vec::from_iter(answers.iter().map(|it| json!([it["id"], it["error"]["delivery"]])));
    assert_eq!(
        json!(told),
        json!([[1, "not_sent"], [[2], "not_sent"], [null, "not_sent"], [4, null]])
    );
}
