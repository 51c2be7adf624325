//! The client that programs use without the tools.

use serde_json::{Value, json};
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::lsp::{self, types};
use steadfast::{CallOptions, ErrorKind, Process, Request, RpcError, State};

use super::project::Project;
use super::{MOCK, REFERENCES, RENAME, assert_error};
use crate::support::{PATIENCE, eventually};

const EXECUTE: &str = "workspace/executeCommand";

fn builder(project: &Project) -> lsp::ClientBuilder {
    let encodings = json!({ "general": { "positionEncodings": ["utf-32"] } });
    lsp::Client::builder(Process::new("python3").arg(MOCK).arg(&project.home))
        .capabilities(encodings)
}

fn buffer() -> types::Uri {
    serde_json::from_value(json!("untitled:1")).unwrap()
}

fn place() -> Value {
    json!({
        "textDocument": { "uri": buffer() },
        "position": { "line": 0, "character": 0 },
        "context": { "includeDeclaration": true },
    })
}

#[test]
fn buffers_and_settings_reach_the_next_server_before_a_replayed_read() {
    let sync = json!({ "textDocumentSync": { "openClose": true, "change": 1, "save": true } });
    let project = Project::mocked(json!({ REFERENCES: ["crash"], "capabilities": sync }));
    let client = builder(&project).root(&project.root).settings(json!({ "level": 1 })).build();
    let closed = lsp::file_uri(project.root.join("a.w")).unwrap();
    client.open_document(&closed, "words", "").unwrap();
    client.open_document(&buffer(), "words", "old").unwrap();
    let version = client.change_document(&buffer(), "old old").unwrap();
    client.close_document(&closed).unwrap();
    client.configure(json!({ "level": 2 })).unwrap();

    let found = client.send::<types::ReferencesRequest>(serde_json::from_value(place()).unwrap());
    assert_eq!((found.unwrap().unwrap().len(), client.epoch()), (2, 2));
    let journal = project.journal();
    let replay = &journal[journal.iter().rposition(|it| it["method"] == "initialize").unwrap()..];
    assert_eq!(replay.len(), 5, "{replay:?}");
    assert_eq!(replay[0]["params"].get("processId"), Some(&Value::Null));
    assert_eq!(replay[2]["params"]["settings"], json!({ "level": 2 }));
    let opened = json!({ "uri": "untitled:1", "languageId": "words", "version": version, "text": "old old" });
    assert_eq!(replay[3]["params"]["textDocument"], opened);
    assert_eq!(project.received("textDocument/didSave"), [] as [Value; 0]);
}

#[test]
fn only_reads_are_replayed_and_no_option_replays_a_command() {
    let script =
        json!({ EXECUTE: ["crash"], RENAME: ["crash"], "own/a": ["crash"], "own/b": ["crash"] });
    let project = Project::mocked(script);
    let client = builder(&project).build();
    let (plain, replaying) = (CallOptions::new(), CallOptions::new().idempotent(true));
    for (method, options) in [(EXECUTE, &replaying), (RENAME, &plain), ("own/a", &plain)] {
        let error = client
            .request_with(Request::new(method).idempotent(method == EXECUTE), options)
            .unwrap_err();
        assert_error(error, ErrorKind::ConnectionLost, Unknown, method);
        assert_eq!(project.received(method).len(), 1);
    }
    client.request_with(Request::new("own/b"), &replaying).unwrap();
    assert_eq!(project.received("own/b").len(), 2);
}

#[test]
fn diagnostics_come_as_events() {
    let project = Project::mocked(json!({ "pushes": true }));
    let client = builder(&project).build();
    let events = client.events();
    let version = client.open_document(&buffer(), "words", "bad").unwrap();
    let mut pushes = std::iter::from_fn(|| events.recv_timeout(PATIENCE).ok())
        .filter_map(|it| lsp::notification::<types::PublishDiagnosticsNotification>(&it));
    let push = pushes.nth(1).unwrap().unwrap();
    assert_eq!((push.version, push.diagnostics.len()), (Some(version), 1));
}

#[test]
fn handlers_answer_the_server_and_the_client_answers_the_rest() {
    let ask = |id, method, params| json!({ "id": id, "method": method, "params": params });
    let project = Project::mocked(json!({ "initialized": [{ "send": [
        ask(0, "workspace/applyEdit", json!({ "edit": {} })),
        ask(1, "workspace/applyEdit", json!({ "edit": 5 })),
        ask(2, "own/question", json!({ "n": 1 })),
        ask(3, "workspace/configuration", json!({ "items": [{ "section": "a.b" }] })),
    ] }] }));
    let client = builder(&project)
        .settings(json!({ "a": { "b": 7 } }))
        .on_request::<types::ApplyWorkspaceEditRequest>(|_| {
            Ok(serde_json::from_value(json!({ "applied": true })).unwrap())
        })
        .on_raw_request("own/question", |params| Err(RpcError::new(9, params.to_string())))
        .build();
    assert_eq!(client.initialize_result().unwrap()["capabilities"]["textDocumentSync"], 1);
    let answers = || project.journal().into_iter().filter(|it| it.get("method").is_none());
    eventually("all are answered", || answers().count() == 4);
    let answer = |id| answers().find(|it| it["id"] == id).unwrap();
    assert_eq!(answer(0)["result"]["applied"], true);
    assert_eq!(answer(1)["error"]["code"], RpcError::INVALID_PARAMS);
    assert_eq!(answer(2)["error"]["message"], r#"{"n":1}"#);
    assert_eq!(answer(3)["result"], json!([7]));
    assert_eq!(project.journal()[0]["params"]["capabilities"]["workspace"]["applyEdit"], true);
}

#[test]
fn what_would_spoil_the_replay_is_refused() {
    let project = Project::mocked(json!({}));
    let client = builder(&project).max_message_size(10_000).build();
    client.close_document(&buffer()).unwrap();
    client.configure(json!({ "a": 1 })).unwrap();
    assert_error(
        client.change_document(&buffer(), "").unwrap_err(),
        ErrorKind::InvalidInput,
        NotSent,
        "not open",
    );
    let huge = "\n".repeat(5000);
    assert_error(
        client.open_document(&buffer(), "words", &huge).unwrap_err(),
        ErrorKind::TooLarge,
        NotSent,
        "10000",
    );
    assert_error(
        client.configure(json!([huge])).unwrap_err(),
        ErrorKind::TooLarge,
        NotSent,
        "10000",
    );
    assert_eq!(client.state(), State::Idle);
    let error = client.notify(Request::new("textDocument/didOpen")).unwrap_err();
    assert_error(error, ErrorKind::InvalidRequest, NotSent, "call `open_document`");
    for method in ["workspace/didChangeWorkspaceFolders", "notebookDocument/didOpen"] {
        let error = client.notify(Request::new(method)).unwrap_err();
        assert_error(error, ErrorKind::Unsupported, NotSent, "cannot be replayed");
    }
}

#[test]
fn a_buffer_that_no_server_took_is_kept_and_so_is_not_unsent() {
    let project = Project::mocked(json!({ "initialize": ["crash"] }));
    let client = builder(&project).attempts(1).build();
    assert_eq!(client.open_document(&buffer(), "words", "old").unwrap_err().delivery(), Unknown);
    let found = client.request(Request::new(REFERENCES).params(place())).unwrap();
    assert!(found.get().contains("untitled:1"), "{found}");
}

#[test]
fn a_read_with_a_token_of_the_lost_server_is_not_replayed() {
    for (method, params, sent) in [
        ("callHierarchy/incomingCalls", json!({ "item": { "data": 7 } }), 1),
        ("callHierarchy/incomingCalls", json!({ "item": {} }), 2),
        ("workspace/diagnostic", json!({ "previousResultIds": [{ "value": "1" }] }), 1),
        ("workspace/diagnostic", json!({ "previousResultIds": [] }), 2),
        ("textDocument/diagnostic", json!({ "previousResultId": "1" }), 1),
    ] {
        let project = Project::mocked(json!({ method: ["crash", "crash"] }));
        let client = builder(&project).attempts(2).build();
        assert_eq!(
            client.request(Request::new(method).params(params)).unwrap_err().delivery(),
            Unknown
        );
        assert_eq!(project.received(method).len(), sent, "{method}");
    }
}

#[test]
fn no_server_may_put_off_asking_for_documents() {
    let project = Project::mocked(json!({}));
    let dynamic = json!({ "textDocument": { "synchronization": { "dynamicRegistration": true } } });
    builder(&project).capabilities(dynamic).build().start().unwrap();
    let declared = &project.journal()[0]["params"]["capabilities"]["textDocument"];
    assert_eq!(declared["synchronization"]["dynamicRegistration"], false);
}
