//! What a program sees of the library's types.

use std::error::Error as _;
use std::fmt::Debug;
use std::os::unix::fs::PermissionsExt;
use std::str::Utf8Error;
use std::{fs, io};

use serde_json::{Value, json};
use steadfast::lsp::{self, Decision, Tool};
use steadfast::{Error, ErrorKind};

use super::project::Project;
use super::{MOCK, REFERENCES, RENAME, references, rename, start};

#[test]
fn every_request_refuses_an_unknown_member_and_leaves_out_what_is_not_set() {
    fn check<T: Tool + PartialEq + Debug>(request: T) {
        let mut arguments = json!(request);
        assert!(!arguments.as_object().unwrap().values().any(Value::is_null), "{arguments}");
        assert_eq!(serde_json::from_str::<T>(&arguments.to_string()).unwrap(), request);
        arguments["dry_run"] = json!(true);
        let error = serde_json::from_str::<T>(&arguments.to_string()).unwrap_err();
        assert!(error.to_string().contains("unknown field `dry_run`"), "{error}");
    }
    check(lsp::StatusRequest::new());
    check(lsp::DiagnosticsRequest::new("a.w"));
    check(lsp::GotoDefinitionRequest::new(start()));
    check(references());
    check(lsp::SymbolsRequest::document("a.w"));
    check(lsp::PrepareRenameRequest::new(start()));
    check(rename());
    check(lsp::HoverRequest::new(lsp::Position::named("a.w", "Class.method")));
    check(lsp::ImplementationsRequest::new(start()));
    check(lsp::CallersRequest::new(start()));
    check(lsp::CalleesRequest::new(start()));
    check(lsp::FormatRequest::new("a.w"));
    check(lsp::InstallDecisionRequest::new("mock", Decision::Allowed));
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_may_hold_a_path_that_is_not_text() {
    use std::ffi::OsStr;
    use std::os::unix::{ffi::OsStrExt, fs::symlink};

    let project = Project::mocked(json!({}));
    let home = project.home.join(OsStr::from_bytes(b"caf\xe9"));
    symlink(&project.home, &home).unwrap();
    let pool = project.builder().command(["python3".into(), MOCK.into(), home]).build();
    assert_eq!(pool.call(&references()).unwrap().total, 2);
}

#[test]
fn a_second_directory_replaces_the_first() {
    let project = Project::new(&[]);
    let pool = project.builder().current_dir("tests/it/lsp").command(["no-such-server"]).build();
    // The file is found before its server is.
    let error = pool.call(&lsp::FormatRequest::new("api.rs")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotInstalled, "{error}");
}

#[test]
fn an_error_keeps_its_source_unless_that_may_hold_a_secret() {
    #[track_caller]
    fn check<S: std::error::Error + 'static>(error: Error, kind: ErrorKind) {
        assert!(error.kind() == kind && error.source().is_some_and(|it| it.is::<S>()), "{error:?}");
    }
    use ErrorKind::{EditFailed, InvalidInput, InvalidReply};

    let project = Project::mocked(json!({}));
    let place = json!({ "line": 0, "character": 0 });
    let edit = json!({ "range": { "start": place, "end": place }, "newText": "x" });
    let of = |file| json!({ "result": { "changes": { project.uri(file): [edit] } } });
    project.script(json!({ REFERENCES: [{ "result": 5 }], RENAME: [of("gone.w"), of("latin.x")] }));
    project.write("latin.x", b"caf\xe9");
    let pool = project.pool();
    let format = |file| pool.call(&lsp::FormatRequest::new(file)).unwrap_err();
    check::<io::Error>(format("gone.w"), InvalidInput);
    check::<Utf8Error>(format("latin.x"), InvalidInput);
    check::<serde_json::Error>(pool.call(&references()).unwrap_err(), InvalidReply);
    check::<io::Error>(pool.call(&rename()).unwrap_err(), EditFailed);
    check::<Utf8Error>(pool.call(&rename()).unwrap_err(), EditFailed);
    fs::set_permissions(project.root.join("a.w"), fs::Permissions::from_mode(0o444)).unwrap();
    check::<io::Error>(format("a.w"), EditFailed);

    fs::write(project.home.join("lsp-decisions"), "").unwrap();
    let decision = lsp::InstallDecisionRequest::new("mock", Decision::Allowed);
    check::<io::Error>(pool.call(&decision).unwrap_err(), EditFailed);

    let status = |config: &str| {
        let pool = project.builder().env("STEADFAST_LSP_CONFIG", config).build();
        pool.call(&lsp::StatusRequest::new()).unwrap_err()
    };
    check::<io::Error>(status("."), InvalidInput);
    check::<Utf8Error>(status("latin.x"), InvalidInput);
    project.write("bad.toml", "key = 'secret");
    assert!(!format!("{:?}", status("bad.toml")).contains("secret"));
}
