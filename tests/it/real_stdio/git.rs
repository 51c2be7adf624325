//! mcp-server-git, killed while it commits.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use serde_json::json;
use steadfast::mcp::{self, Era, ToolResult};
use steadfast::{CallOptions, Delivery, Error, ErrorKind, Process};
use tempfile::TempDir;

use super::{installed, kill};
use crate::library::failure;
use crate::support::eventually;

/// Runs once the commit exists, and holds the first call open. It stages another change, so that a
/// replay has something to commit, and lets that replay through.
const POST_COMMIT: &str = "#!/bin/sh
test -e .git/held && exit
echo more >> notes && git add notes && touch .git/held && sleep 120
";
pub const ISOLATION: [(&str, &str); 2] =
    [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")];

pub fn git(repo: &Path, args: &str) -> String {
    let mut command = Command::new("git");
    let output = command.args(args.split(' ')).current_dir(repo).envs(ISOLATION).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A repository with a staged change, and [`POST_COMMIT`] as its hook.
pub fn holding_repo() -> TempDir {
    let directory = TempDir::new().unwrap();
    let repo = directory.path();
    git(repo, "init");
    git(repo, "config user.name Test");
    git(repo, "config user.email test@example.com");
    git(repo, "commit --allow-empty --message Begin");
    let hook = repo.join(".git/hooks/post-commit");
    fs::create_dir_all(hook.parent().unwrap()).unwrap();
    fs::write(&hook, POST_COMMIT).unwrap();
    fs::set_permissions(&hook, Permissions::from_mode(0o755)).unwrap();
    fs::write(repo.join("notes"), "first\n").unwrap();
    git(repo, "add notes");
    directory
}

/// Returns the call's outcome, and how many commits it made.
fn kill_during_commit(options: &CallOptions) -> (Result<ToolResult, Error>, usize) {
    let directory = holding_repo();
    let repo = directory.path();
    let server = Process::new(installed("git/bin/mcp-server-git")).envs(ISOLATION);
    let client = mcp::Client::builder(server).idempotent_tools(["git_log"]).build();
    let arguments = json!({ "repo_path": repo, "message": "Pay" });
    let outcome = thread::scope(|scope| {
        let call = scope.spawn(|| client.call_tool_with("git_commit", arguments, options));
        eventually("the hook runs", || call.is_finished() || repo.join(".git/held").exists());
        kill(&client);
        call.join().unwrap()
    });
    assert!(
        client.call_tool("git_log", json!({ "repo_path": repo })).unwrap().text().contains("Pay")
    );
    assert_eq!((client.epoch(), client.server_info().unwrap().era), (2, Era::Modern));
    drop(client);
    (outcome, git(repo, "log --format=%s").matches("Pay").count())
}

#[test]
#[ignore = "needs tests/servers/install"]
fn a_commit_is_not_made_twice() {
    let (outcome, commits) = kill_during_commit(&CallOptions::new());
    assert_eq!(commits, 1);
    failure(outcome, Delivery::Unknown, ErrorKind::ConnectionLost, &["git_commit"]);
}

/// The control for the test above: a replay would show.
#[test]
#[ignore = "needs tests/servers/install"]
fn a_commit_wrongly_declared_idempotent_is_made_twice() {
    let (outcome, commits) = kill_during_commit(&CallOptions::new().idempotent(true));
    assert_eq!((outcome.unwrap().is_error(), commits), (false, 2));
}
