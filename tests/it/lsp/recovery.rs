//! Crashes, idle stops, readiness and changes on disk.

use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::lsp::{
    DiagnosticsRequest, FormatRequest, GotoDefinitionRequest, PrepareRenameRequest, SymbolsRequest,
};
use steadfast::{CallOptions, CancelToken, ErrorKind, State};

use super::project::{Project, workspaces};
use super::{REFERENCES, RENAME, TEXT, assert_error, references, rename, start};
use crate::support::eventually;

fn briefly() -> CallOptions {
    CallOptions::new().timeout(Duration::from_secs(2))
}

#[test]
fn every_read_is_replayed_after_a_crash() {
    let project = Project::mocked(json!({
        REFERENCES: ["crash"],
        "textDocument/definition": ["crash"],
        "textDocument/prepareRename": ["crash"],
        "textDocument/diagnostic": ["crash"],
        // The first only makes sure that the document was read.
        "textDocument/documentSymbol": [{}, "crash"],
    }));
    let pool = project.pool();
    assert_eq!(pool.call(&SymbolsRequest::document("a.w")).unwrap().total, 2);
    assert_eq!(pool.call(&references()).unwrap().total, 2);
    assert_eq!(pool.call(&GotoDefinitionRequest::new(start())).unwrap().total, 2);
    assert_eq!(pool.call(&PrepareRenameRequest::new(start())).unwrap().items[0].name, "old");
    assert_eq!(pool.call(&DiagnosticsRequest::new("a.w")).unwrap().total, 1);
    assert_eq!(workspaces(&pool)[0].epoch, 6);
}

#[test]
fn an_edit_is_never_replayed_whatever_the_options() {
    let formatting = "textDocument/formatting";
    let project = Project::mocked(json!({ RENAME: ["crash"], formatting: ["crash"] }));
    let (pool, options) = (project.pool(), CallOptions::new().idempotent(true));
    for error in
        [pool.call_with(&rename(), &options), pool.call_with(&FormatRequest::new("a.w"), &options)]
    {
        assert_error(error.unwrap_err(), ErrorKind::ConnectionLost, Unknown, "mock");
    }
    assert_eq!((project.received(RENAME).len(), project.received(formatting).len()), (1, 1));
    assert_eq!(project.read("a.w"), TEXT);
}

#[test]
fn a_crash_while_an_edit_is_prepared_does_not_cost_the_edit() {
    let project = Project::mocked(json!({ REFERENCES: ["crash"] }));
    project.pool().call(&rename()).unwrap();
    assert_eq!(project.read("a.w"), TEXT.replace("old", "newer"));
    assert_eq!(project.received(RENAME).len(), 1);
}

#[test]
fn settings_and_documents_are_replayed_after_an_idle_stop_before_any_request() {
    let project = Project::mocked(json!({}));
    project.configure_mock("settings.w.level = 3");
    let pool = project.builder().idle_timeout(Duration::from_millis(100)).build();
    pool.call(&SymbolsRequest::document("b.w")).unwrap();
    eventually("it is stopped", || workspaces(&pool)[0].state == State::Idle);
    assert_eq!(project.received("shutdown")[0].get("params"), None);
    project.write("b.w", "newer\n");
    let before = project.journal().len();
    pool.call(&references()).unwrap();
    let replay = &project.journal()[before..][..4];
    let methods: Vec<_> = replay.iter().map(|message| &message["method"]).collect();
    let settings = "workspace/didChangeConfiguration";
    assert_eq!(methods, ["initialize", "initialized", settings, "textDocument/didOpen"]);
    assert_eq!(replay[2]["params"]["settings"], json!({ "w": { "level": 3 } }));
    assert_eq!(replay[3]["params"]["textDocument"]["text"], "newer\n");
}

#[test]
fn the_servers_requests_are_answered() {
    let ask = |id, method, params| json!({ "id": id, "method": method, "params": params });
    let project = Project::mocked(json!({ "initialized": [{ "send": [
        ask(1, "workspace/configuration", json!({ "items": [{ "section": "w.level" }, { "section": "x" }] })),
        ask(2, "client/registerCapability", json!({ "registrations": [] })),
        ask(3, "workspace/applyEdit", json!({ "edit": {} })),
        ask(4, "no/such", json!({})),
    ] }] }));
    project.configure_mock("settings.w.level = 3");
    let pool = project.pool();
    pool.call(&references()).unwrap();
    let answers = || project.journal().into_iter().filter(|it| it.get("method").is_none());
    eventually("all are answered", || answers().count() == 4);
    let answers: Vec<_> = answers().collect();
    assert_eq!(answers[0]["result"], json!([3, null]));
    assert_eq!(answers[1].get("result"), Some(&Value::Null));
    assert_eq!(answers[2]["result"]["applied"], false);
    assert_eq!(answers[3]["error"]["code"], -32601);
}

#[test]
fn content_modified_is_retried_five_times_at_most() {
    let modified = json!({ "error": { "code": -32801, "message": "modified" } });
    let project = Project::mocked(json!({ REFERENCES: vec![modified; 7] }));
    project.write("b.w", "");
    let pool = project.pool();
    assert_error(pool.call(&references()).unwrap_err(), ErrorKind::NotReady, Answered, "5 times");
    assert_eq!(pool.call(&references()).unwrap().total, 2);
    assert_eq!(project.received(REFERENCES).len(), 8);
}

fn progress(kind: &str) -> Value {
    let value = json!({ "kind": kind, "title": "indexing" });
    json!({ "method": "$/progress", "params": { "token": 1, "value": value } })
}

#[test]
fn a_busy_server_is_not_asked_until_it_is_done() {
    let project = Project::mocked(json!({
        "textDocument/didOpen": [{}, { "send": [progress("begin")] }],
        "textDocument/didChange": [{ "send": [progress("end")] }],
    }));
    let pool = project.pool();
    pool.call(&SymbolsRequest::document("b.w")).unwrap();
    let error = pool.call_with(&rename(), &briefly()).unwrap_err();
    assert_error(error, ErrorKind::NotReady, NotSent, "not ready");
    assert_eq!((project.received(RENAME), project.received(REFERENCES)), (vec![], vec![]));
    project.write("a.w", "old");
    assert_eq!(pool.call(&references()).unwrap().total, 1);
}

#[test]
fn an_answer_given_while_reloading_is_not_believed() {
    let status =
        |done| json!({ "method": "experimental/serverStatus", "params": { "quiescent": done } });
    let early = json!({ "send": [status(false), status(true)], "result": [] });
    let project = Project::mocked(json!({ REFERENCES: [early] }));
    assert_eq!(project.pool().call(&references()).unwrap().total, 2);
}

#[test]
fn pushed_diagnostics_describe_the_current_text() {
    let project =
        Project::mocked(json!({ "capabilities": { "diagnosticProvider": null }, "pushes": true }));
    let pool = project.pool();
    for (text, count) in [("bad", 1), ("fine", 0), ("still fine", 0), ("bad bad", 2)] {
        project.write("a.w", text);
        assert_eq!(pool.call(&DiagnosticsRequest::new("a.w")).unwrap().total, count, "{text}");
    }
}

#[test]
fn silence_or_a_push_for_another_version_is_not_plainly_clean() {
    for pushes in [false, true] {
        let capabilities = json!({ "diagnosticProvider": null });
        let script = json!({ "capabilities": capabilities, "pushes": pushes, "version_skew": -1 });
        let project = Project::mocked(script);
        let found = project.pool().call(&DiagnosticsRequest::new("a.w")).unwrap();
        assert_eq!((found.total, found.notes.len()), (0, 1));
        assert!(found.notes[0].contains("published nothing for"), "{:?}", found.notes);
    }
}

#[test]
fn neither_a_silent_file_nor_a_malformed_finding_costs_the_others() {
    let project = Project::mocked(json!({}));
    let at = json!({ "line": 0, "character": 0 });
    let found =
        json!([{ "message": "lost" }, { "range": { "start": at, "end": at }, "message": "kept" }]);
    let params = json!({ "uri": project.uri("a.w"), "diagnostics": found });
    let push =
        json!({ "send": [{ "method": "textDocument/publishDiagnostics", "params": params }] });
    let capabilities = json!({ "diagnosticProvider": null });
    project.script(json!({ "capabilities": capabilities, "textDocument/didOpen": vec![push; 4] }));
    let found = project.pool().call(&DiagnosticsRequest::new("a.w").add_path("b.w")).unwrap();
    assert_eq!(Vec::from_iter(found.items.iter().map(|it| &it.message)), ["kept"]);
    assert!(
        matches!(&*found.notes, [a, b] if a.contains("lost") && b.contains("b.w")),
        "{:?}",
        found.notes
    );
}

#[test]
fn side_files_never_cost_a_directory_its_answer() {
    let project = Project::mocked(json!({}));
    project.configure_mock(
        "[servers.taplo]\ncommand = ['false']\n[servers.zls]\ncommand = ['no-such']",
    );
    ["a.toml", "b.zig", "c.zig"].iter().for_each(|name| project.write(name, ""));
    let found = project.pool().call(&DiagnosticsRequest::new(".")).unwrap();
    assert_eq!(found.total, 1);
    assert!(
        matches!(&*found.notes, [a, b] if a.contains("a.toml was not") && b.ends_with("zls")),
        "{:?}",
        found.notes
    );
    let named = project.pool().call(&DiagnosticsRequest::new(".").add_path("a.toml"));
    assert!(named.unwrap_err().to_string().contains("to install it"));
}

#[test]
fn a_file_that_cargo_may_not_have_reached_is_not_plainly_clean() {
    let project = Project::mocked(json!({}));
    let notice = |method, params| json!({ "method": method, "params": params });
    let check = |kind| {
        notice(
            "$/progress",
            json!({ "token": "rust-analyzer/flycheck/0", "value": { "kind": kind } }),
        )
    };
    let at = json!({ "line": 0, "character": 0 });
    let error = json!({ "range": { "start": at, "end": at }, "severity": 1, "message": "no" });
    let push = json!({ "uri": project.uri("a.w"), "diagnostics": [error] });
    let greeting = json!({
        "serverInfo": { "name": "rust-analyzer" },
        "capabilities": { "diagnosticProvider": {}, "textDocumentSync": 1 },
    });
    project.script(json!({
        "initialize": [{ "result": greeting }],
        "initialized": [{ "send": [notice("experimental/serverStatus", json!({ "quiescent": true }))] }],
        "rust-analyzer/runFlycheck": [
            { "send": [check("begin"), notice("textDocument/publishDiagnostics", push), check("end")] },
        ],
    }));
    let found = project.pool().call(&DiagnosticsRequest::new("b.w")).unwrap();
    assert_eq!((found.total, found.notes.len()), (0, 1));
    assert!(found.notes[0].contains("incomplete") && found.notes[0].ends_with("a.w"));
}

#[test]
fn a_directory_names_what_it_skipped_and_what_it_capped() {
    let project = Project::mocked(json!({}));
    project.write("sub/c.w", "bad bad");
    project.write("latin.w", b"\xe9");
    project.write("node_modules/x.w", "bad");
    let found = project.pool().call(&DiagnosticsRequest::new(".").limit(2)).unwrap();
    assert_eq!((found.items.len(), found.total, found.capped), (2, 3, true));
    assert!(found.notes[0].contains("latin.w was not checked"), "{:?}", found.notes);
    assert!(found.notes[1].contains("capped"), "{:?}", found.notes);
}

#[test]
fn cancelling_tells_the_server() {
    let project = Project::mocked(json!({ REFERENCES: ["hang"] }));
    let (pool, token) = (project.pool(), CancelToken::new());
    thread::scope(|scope| {
        let call =
            scope.spawn(|| pool.call_with(&references(), &CallOptions::new().cancel_token(&token)));
        eventually("it is asked", || !project.received(REFERENCES).is_empty());
        token.cancel();
        assert_error(call.join().unwrap().unwrap_err(), ErrorKind::Cancelled, Unknown, "cancelled");
    });
    eventually("it is told", || !project.received("$/cancelRequest").is_empty());
    let cancelled = &project.received("$/cancelRequest")[0]["params"]["id"];
    assert_eq!(*cancelled, project.received(REFERENCES)[0]["id"]);
}

#[test]
fn changes_on_disk_come_before_the_next_query() {
    let project = Project::mocked(json!({}));
    project.write("gone.txt", "");
    let pool = project.pool();
    pool.call(&references()).unwrap();
    project.write("a.w", "old old old");
    project.write("b.w", "odd\n");
    project.write("new.txt", "");
    fs::remove_file(project.root.join("gone.txt")).unwrap();
    assert_eq!(pool.call(&references()).unwrap().total, 3);
    let news = &project.received("workspace/didChangeWatchedFiles")[0]["params"]["changes"];
    let event = |it: &Value| {
        format!("{} {}", it["type"], it["uri"].as_str().unwrap().rsplit('/').next().unwrap())
    };
    let events: Vec<_> = news.as_array().unwrap().iter().map(event).collect();
    assert_eq!(events, ["2 a.w", "2 b.w", "1 new.txt", "3 gone.txt"]);
}

#[test]
fn a_new_configuration_or_a_mass_of_changes_gets_a_fresh_server() {
    let project = Project::mocked(json!({}));
    let pool = project.pool();
    pool.call(&references()).unwrap();
    project.write("w.conf", "new");
    pool.call(&references()).unwrap();
    assert_eq!(workspaces(&pool)[0].epoch, 2);
    (0..201).for_each(|n| project.write(&format!("{n}.w"), ""));
    pool.call(&rename()).unwrap();
    assert_eq!((workspaces(&pool)[0].epoch, project.received(RENAME).len()), (3, 1));
}

#[test]
fn each_root_has_one_server_until_shutdown() {
    let project = Project::mocked(json!({}));
    ["inner/w.conf", "inner/c.w", "plain/d.w"].iter().for_each(|name| project.write(name, ""));
    let pool = &project.pool();
    assert_eq!(workspaces(pool), []);
    thread::scope(|scope| {
        for file in ["a.w", "b.w", "inner/c.w", "plain/d.w"] {
            scope.spawn(move || pool.call(&SymbolsRequest::document(file)).unwrap());
        }
    });
    let roots: Vec<_> =
        workspaces(pool).iter().map(|it| (project.name(&it.root), it.epoch)).collect();
    assert_eq!(roots, [(String::new(), 1), ("inner".to_owned(), 1)]);
    pool.shutdown();
    assert_error(pool.call(&references()).unwrap_err(), ErrorKind::ShutDown, NotSent, "shut down");
}
