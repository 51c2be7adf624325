//! `steadfast lsp`, run as a process.

use std::process::Command;

use serde_json::json;

use super::project::Project;
use super::{RENAME, TEXT};

/// The exit code, stdout and stderr.
fn run(project: &Project, arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_steadfast"));
    command.arg("lsp").args(arguments.split(' ')).current_dir(&project.root).envs(project.env());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn results_are_lines_that_start_with_a_place() {
    let project = Project::mocked(json!({}));
    for (arguments, code, printed) in [
        ("references a.w:1:1 --no-daemon", 0, "a.w:1:1\na.w:1:8\n"),
        ("definition b.w:1:2", 0, "b.w:1:1\n"),
        ("references b.w::old --source", 0, "b.w:1:1: old\n"),
        ("definition b.w::old --body", 0, "b.w:1:1: old\n"),
        (
            "symbols b.w --depth 1 --kind class,function --ranges",
            0,
            "b.w:1:1: function old, lines 1-1\n",
        ),
        ("symbols b.w --kind class", 0, ""),
        ("diagnostics b.w a.w", 1, "a.w:2:1: error: bad word\n"),
        ("format a.w --dry-run", 0, "a.w:1:4:  \n"),
        ("symbols b.w", 0, "b.w:1:1: function old\n"),
        ("prepare-rename b.w:1:1", 0, "b.w:1:1: old\n"),
        ("diagnostics .", 1, "a.w:2:1: error: bad word\n"),
        ("diagnostics b.w", 0, ""),
        ("rename b.w:1:1 x --dry-run", 0, "b.w:1:1: x\n"),
        ("rename a.w:1:1 y", 0, "a.w\n"),
        ("format a.w", 0, "a.w\n"),
    ] {
        let (exited, stdout, stderr) = run(&project, arguments);
        assert_eq!((exited, &*stdout), (code, printed), "{arguments}: {stderr}");
    }
    assert_eq!([project.read("a.w"), project.read("b.w")], ["y 😀 y\nbad\n", "old\n"]);
}

#[test]
fn exit_codes_tell_the_delivery() {
    let project = Project::mocked(json!({ RENAME: ["crash"] }));
    for (arguments, code, says) in [
        ("references a.w:1:1 --limit 1", 0, "capped"),
        ("references a.w:1:0", 2, "from 1"),
        ("references a.w::new", 2, "declares no symbol"),
        ("references a.w:9:1", 2, "out of range"),
        ("format a.w -- no-such-server", 3, "no-such-server was not found"),
        ("rename a.w:1:1 x", 4, "outcome unknown"),
    ] {
        let (exited, _, stderr) = run(&project, arguments);
        assert!(exited == code && stderr.contains(says), "{arguments}: {exited}: {stderr}");
    }
    assert_eq!(project.read("a.w"), TEXT);
}
