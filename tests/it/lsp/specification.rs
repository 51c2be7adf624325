//! What LSP lets a server choose.

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind;
use steadfast::lsp::{DiagnosticsRequest, PrepareRenameRequest};

use super::project::Project;
use super::{REFERENCES, assert_error, references, rename, start};

const PULL: &str = "textDocument/diagnostic";

#[test]
fn a_server_gets_only_the_news_of_documents_that_it_asks_for() {
    for (sync, expected) in [
        (json!(null), ""),
        (json!(0), ""),
        (json!({ "openClose": false, "change": 0 }), ""),
        (json!(2), "Open Change"),
        (json!({ "openClose": true }), "Open Close Open"),
        (json!({ "openClose": true, "change": 1, "save": {} }), "Open Change Save"),
    ] {
        let capabilities = json!({ "textDocumentSync": sync, "documentSymbolProvider": false, "definitionProvider": false });
        let nothing = json!({ "result": [] });
        let project =
            Project::mocked(json!({ "capabilities": capabilities, REFERENCES: vec![nothing; 9] }));
        project.write("b.w", "");
        let pool = project.pool();
        pool.call(&references()).unwrap();
        project.write("a.w", "old");
        pool.call(&references()).unwrap();
        let journal = project.journal();
        let news =
            journal.iter().filter_map(|it| it["method"].as_str()?.strip_prefix("textDocument/did"));
        assert_eq!(Vec::from_iter(news).join(" "), expected, "{sync}");
        assert_eq!(project.received("workspace/didChangeWatchedFiles").len(), 1);
    }
}

#[test]
fn a_server_that_reads_the_disk_is_not_assumed_to_have_our_text() {
    let project = Project::mocked(json!({}));
    project.write("a.w", "\u{feff}old");
    let at = |character| json!({ "line": 0, "character": character });
    let edit = json!({ "range": { "start": at(0), "end": at(3) }, "newText": "newer" });
    project.script(json!({
        "initialize": [{ "result": { "capabilities": { "renameProvider": true } } }],
        "textDocument/rename": [{ "result": { "changes": { project.uri("a.w"): [edit] } } }],
    }));
    let pool = project.pool();
    assert_error(pool.call(&rename()).unwrap_err(), ErrorKind::EditFailed, Answered, "order mark");
    let error = pool.call(&DiagnosticsRequest::new("a.w")).unwrap_err();
    assert_error(error, ErrorKind::Unsupported, NotSent, "diagnostics");
}

#[test]
fn each_registered_source_of_diagnostics_is_pulled_for_its_own_files() {
    let source = |id, selector: Value| {
        let options = json!({ "identifier": id, "documentSelector": selector });
        json!({ "id": id, "method": PULL, "registerOptions": options })
    };
    let added = [
        source("any", Value::Null),
        source("ours", json!([{ "language": "c" }, { "language": "words", "scheme": "file" }])),
        source("foreign", json!([{ "language": "c" }, { "scheme": "untitled" }])),
    ];
    let removed = json!({ "unregisterations": [{ "id": "first", "method": PULL }] });
    let project = Project::mocked(json!({
        "capabilities": { "diagnosticProvider": { "id": "first", "identifier": "first" } },
        "initialized": [{ "send": [
            { "id": 1, "method": "client/registerCapability", "params": { "registrations": added } },
            { "id": 2, "method": "client/unregisterCapability", "params": removed },
        ] }],
    }));
    assert_eq!(project.pool().call(&DiagnosticsRequest::new("a.w")).unwrap().total, 1);
    let pulls = project.received(PULL);
    assert_eq!(Vec::from_iter(pulls.iter().map(|it| &it["params"]["identifier"])), ["any", "ours"]);
}

#[test]
fn a_request_that_the_server_cancels_is_repeated_unless_it_says_not_to() {
    let cancelled = |data| json!({ "error": { "code": -32802, "message": "later", "data": data } });
    let steps = [json!(null), json!({ "retriggerRequest": false })].map(cancelled);
    let project = Project::mocked(json!({ PULL: steps }));
    let error = project.pool().call(&DiagnosticsRequest::new("a.w")).unwrap_err();
    assert_error(error, ErrorKind::Server, Answered, "later");
    assert_eq!(project.received(PULL).len(), 2);
}

#[test]
fn a_server_may_leave_the_name_to_us_or_decline_to() {
    let steps = [true, false].map(|it| json!({ "result": { "defaultBehavior": it } }));
    let project = Project::mocked(json!({ "textDocument/prepareRename": steps }));
    let (pool, tool) = (project.pool(), PrepareRenameRequest::new(start()));
    assert_eq!(pool.call(&tool).unwrap().items[0].name, "old");
    assert_eq!(pool.call(&tool).unwrap().items, []);
}

#[test]
fn exit_follows_any_answer_to_shutdown() {
    let refusal = json!({ "error": { "code": -32603, "message": "no" } });
    let project = Project::mocked(json!({ "shutdown": [refusal] }));
    let pool = project.pool();
    pool.call(&references()).unwrap();
    pool.shutdown();
    assert_eq!(project.journal().last().unwrap()["method"], "exit");
}
