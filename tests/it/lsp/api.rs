//! What a program sees of the library's types.

use std::fmt::Debug;

use serde_json::{Value, json};
use steadfast::ErrorKind;
use steadfast::lsp::{self, Decision, Tool};

use super::project::Project;
use super::{MOCK, references, rename, start};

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
