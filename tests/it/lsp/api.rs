//! What a program sees of the library's types.

use std::fmt::Debug;

use serde_json::{Value, json};
use steadfast::lsp::{self, Decision, Tool};

use super::{references, rename, start};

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
