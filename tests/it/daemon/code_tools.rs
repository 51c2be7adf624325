//! The code tools across the hop to the daemon.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use steadfast::CallOptions;
use steadfast::lsp::{self, Decision, Position, Tool};

use super::*;
use crate::cli::driver::run;
use crate::lsp::project::Project;
use crate::lsp::{REFERENCES, RENAME, references, rename};

/// A socket in front of a real daemon, which closes instead of passing on some replies.
struct Cutter {
    front: Home,
    dispatched: Arc<AtomicUsize>,
}

impl Cutter {
    fn new(behind: &Home, cuts: usize) -> Self {
        let (front, dispatched) = (Home::new(), Arc::new(AtomicUsize::new(0)));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(front.dir.join("daemon")).unwrap();
        let listener = UnixListener::bind(front.file("sock")).unwrap();
        let (socket, count) = (behind.file("sock"), dispatched.clone());
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Ok(mut daemon) = UnixStream::connect(&socket) else { return };
                let mut replies = BufReader::new(daemon.try_clone().unwrap()).lines();
                for line in
                    BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok)
                {
                    if line == r#""stop""# {
                        return;
                    }
                    writeln!(daemon, "{line}").unwrap();
                    let reply = replies.next().unwrap().unwrap();
                    if line.contains(r#""method""#) && count.fetch_add(1, SeqCst) < cuts {
                        assert!(reply.contains(r#""result""#), "{reply}");
                        break;
                    }
                    writeln!(client, "{reply}").unwrap();
                }
                _ = client.shutdown(std::net::Shutdown::Both);
            }
        });
        Self { front, dispatched }
    }
}

#[test]
fn a_close_after_dispatch_replays_each_read_and_no_write() {
    fn check<T: Tool>(home: &Home, project: &Project, tool: T) {
        for cuts in if T::READ_ONLY { &[1, usize::MAX][..] } else { &[1] } {
            let cutter = Cutter::new(home, *cuts);
            let pool = project.builder().daemon(cutter.front.daemon()).build();
            let outcome = pool.call_with(&tool, &CallOptions::new().idempotent(true));
            let outcome = outcome.map(drop).map_err(|error| (error.kind(), error.delivery()));
            let lost = Err((ErrorKind::ConnectionLost, Delivery::Unknown));
            let expected = match (T::READ_ONLY, cuts) {
                (true, 1) => (Ok(()), 2),
                (true, _) => (lost, 3),
                (false, _) => (lost, 1),
            };
            assert_eq!((outcome, cutter.dispatched.load(SeqCst)), expected, "{}", T::NAME);
        }
    }
    let (home, project) = (Home::new(), Project::mocked(json!({})));
    let (_daemon, at) = (home.run_daemon(&[]), Position::new("a.w", 1, 0));
    check(&home, &project, lsp::StatusRequest::new());
    check(&home, &project, lsp::DiagnosticsRequest::new("a.w"));
    check(&home, &project, lsp::GotoDefinitionRequest::new(at.clone()));
    check(&home, &project, references());
    check(&home, &project, lsp::SymbolsRequest::document("a.w"));
    check(&home, &project, lsp::PrepareRenameRequest::new(at));
    check(&home, &project, rename());
    check(&home, &project, lsp::FormatRequest::new("a.w"));
    check(&home, &project, lsp::InstallDecisionRequest::new("gopls", Decision::Declined));

    assert_eq!(project.read("a.w"), "newer 😀 newer\nbad\n");
    for method in ["initialize", RENAME, "textDocument/formatting"] {
        assert_eq!(project.received(method).len(), 1, "{method}");
    }
    assert!(project.home.join("lsp-decisions/gopls.json").exists());
}

#[test]
fn a_read_recovers_on_a_fresh_daemon_and_a_rename_does_not() {
    let home = Home::new();
    let project = Project::mocked(json!({ "textDocument/definition": ["hang"], RENAME: ["hang"] }));
    let pool = project.builder().daemon(home.daemon()).build();
    let kill_at = |method| {
        eventually("the server has it", || project.received(method).len() == 1);
        home.kill_daemon();
    };
    thread::scope(|scope| {
        scope.spawn(|| kill_at("textDocument/definition"));
        let found =
            pool.call(&lsp::GotoDefinitionRequest::new(Position::new("a.w", 1, 0))).unwrap();
        assert_eq!(found.total, 2);
        scope.spawn(|| kill_at(RENAME));
        assert_eq!(verdict(pool.call(&rename())), (ErrorKind::ConnectionLost, Delivery::Unknown));
    });
    assert_eq!((project.received(RENAME).len(), home.daemons_started()), (1, 2));
}

#[test]
fn an_error_is_the_same_as_without_the_daemon_and_retries_do_not_multiply() {
    let home = Home::new();
    let [directly, hosted] = [None, Some(home.daemon())].map(|daemon| {
        let project = Project::mocked(json!({
            "textDocument/prepareRename": vec!["crash"; 9],
            "textDocument/formatting": [{ "error": { "code": 7, "message": "no" } }],
            RENAME: ["crash"],
        }));
        let pool = daemon.into_iter().fold(project.builder(), lsp::Builder::daemon).build();
        let errors = [
            pool.call(&lsp::FormatRequest::new("a.w")).unwrap_err(),
            pool.call(&lsp::FormatRequest::new("missing.w")).unwrap_err(),
            pool.call(&rename()).unwrap_err(),
            pool.call(&lsp::PrepareRenameRequest::new(Position::new("a.w", 1, 0))).unwrap_err(),
        ];
        let runs = [RENAME, "textDocument/prepareRename"].map(|it| project.received(it).len());
        assert_eq!(runs, [1, 3]);
        errors.map(|it| (text(&it), it.kind(), it.exit_status(), it.rpc().cloned()))
    });
    assert_eq!(hosted, directly);
}

#[test]
fn a_timeout_is_not_replayed() {
    let (home, project) = (Home::new(), Project::mocked(json!({ REFERENCES: ["hang"] })));
    let pool = project.builder().daemon(home.daemon()).build();
    pool.call(&lsp::SymbolsRequest::document("a.w")).unwrap();
    let outcome =
        pool.call_with(&references(), &CallOptions::new().timeout(Duration::from_secs(3)));
    assert_eq!(outcome.unwrap_err().delivery(), Delivery::Unknown);
    assert_eq!(project.received(REFERENCES).len(), 1);
}

#[test]
fn commands_share_one_server_unless_told_not_to() {
    let (home, project) = (Home::new(), Project::mocked(json!({})));
    project.write("below/c.w", "old\n");
    let start = |directory: &str, args: &[&str]| {
        let (mut command, directory) = (driver::steadfast(args), project.root.join(directory));
        command.envs(project.env()).env("STEADFAST_DIR", &home.dir);
        command.env("PWD", &directory).current_dir(directory);
        command
    };
    run(start(".", &["lsp", "symbols", "b.w", "--no-daemon"])).exits(0);
    assert_eq!(home.daemons_started(), 0);

    let commands = (0..32).map(|_| Running::start(start(".", &["lsp", "symbols", "b.w"])));
    for command in commands.collect::<Vec<_>>() {
        assert_eq!(command.finish().exits(0).stdout, "b.w:1:1: function old\n");
    }
    let below = run(start("below", &["lsp", "symbols", "c.w"])).exits(0);
    assert_eq!(below.stdout, "c.w:1:1: function old\n");
    assert_eq!((home.daemons_started(), project.received("initialize").len()), (1, 2));

    let server = home.status().servers[0].pid.unwrap();
    home.kill_daemon();
    eventually("the server ends with the daemon", || !is_alive(server));
    run(start(".", &["lsp", "symbols", "b.w"])).exits(0);
}

#[test]
fn a_replaced_root_gets_a_server_of_its_own() {
    let (home, project) = (Home::new(), Project::mocked(json!({})));
    // A changed marker would replace the server anyway.
    fs::remove_file(project.root.join("w.conf")).unwrap();
    let pool = project.builder().daemon(home.daemon()).build();
    pool.call(&lsp::SymbolsRequest::document("b.w")).unwrap();
    fs::rename(&project.root, project.home.join("old")).unwrap();
    project.write("b.w", "old\n");
    pool.call(&lsp::SymbolsRequest::document("b.w")).unwrap();
    assert_eq!(project.received("initialize").len(), 2);
}

#[test]
fn unused_servers_are_limited_whatever_their_idle_timeouts() {
    let (home, project) = (Home::new(), Project::mocked(json!({})));
    let visit = |n: u64| {
        let builder = project.builder().idle_timeout(Duration::from_secs(600 + n));
        builder.daemon(home.daemon()).build().call(&lsp::SymbolsRequest::document("b.w")).unwrap();
    };
    visit(0);
    let first = home.status().servers[0].pid.unwrap();
    (1..33).for_each(visit);
    eventually("the first is stopped", || !is_alive(first));
    assert_eq!(home.status().servers.len(), 32);
}

#[test]
fn a_stop_ends_every_hung_read_as_shut_down() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let project = Project::mocked(json!({ REFERENCES: ["hang"] }));
    let pool = project.builder().daemon(home.daemon()).build();
    let read = || {
        let client = direct(&rig).max_in_flight(24).daemon(home.daemon()).build();
        let options = CallOptions::new().idempotent(true);
        verdict(client.call_tool_with("hold", json!({ "until": rig.path("never") }), &options))
    };
    thread::scope(|scope| {
        let mut calls: Vec<_> = (0..24).map(|_| scope.spawn(read)).collect();
        calls.push(scope.spawn(|| verdict(pool.call(&references()))));
        eventually("all hang", || rig.peak() == 24 && project.received(REFERENCES).len() == 1);
        assert!(home.daemon().stop().unwrap());
        for call in calls {
            assert_eq!(call.join().unwrap(), (ErrorKind::ShutDown, Delivery::Unknown));
        }
    });
    assert_eq!(home.daemons_started(), 1);
}
