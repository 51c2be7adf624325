//! Files as users of the first release have them. Add samples here, and never change one.

use std::fs;

use serde_json::json;
use steadfast::lsp::{Decision, DiagnosticsRequest, FormatRequest, StatusRequest};

use super::project::{Project, workspaces};

/// Every key of version 1, and every id that a file may change without defining it.
const CONFIG: &str = r#"
version = 1

[servers.words]
command = ["sh", "-c", 'exec python3 "$MOCK" "$STEADFAST_DIR"']
env = { MOCK = "PATH_OF_THE_MOCK" }
extensions = { w = "words" }
root_markers = ["w.conf"]
workspace_markers = { "w.all" = "members" }
index_markers = ["w.index"]
config_files = ["w.more"]
initialization_options = { depth = 2 }
settings.w.level = "high"
skip_tools = ["format"]
priority = 7
warm_up_ms = 0
install_hint = "ask Ada"
disabled = false

[servers.pyright]
[servers.ruff]
[servers.typescript-language-server]
[servers.tsc]
[servers.clangd]
[servers.rust-analyzer]
[servers.gopls]
"#;

#[test]
fn every_key_of_a_config_file_keeps_its_meaning() {
    let files = [("w.all", "members"), ("b.w", "old"), ("in/w.conf", ""), ("in/a.w", "old bad")];
    let project = Project::new(&files);
    project.script(json!({}));
    project.configure(&CONFIG.replace("PATH_OF_THE_MOCK", super::MOCK));
    let pool = project.pool();
    let first = pool.call(&StatusRequest::new()).unwrap().items.remove(0);
    assert_eq!((&*first.id, first.install_hint.as_deref()), ("words", Some("ask Ada")));

    let references = steadfast::lsp::FindReferencesRequest::new(project.at("in/a.w", "old"));
    pool.call(&references).unwrap();
    assert_eq!(workspaces(&pool)[0].root, project.root);
    let params = |method| project.received(method)[0]["params"].clone();
    assert_eq!(params("initialize")["initializationOptions"], json!({ "depth": 2 }));
    assert_eq!(params("workspace/didChangeConfiguration")["settings"]["w"]["level"], "high");
    assert_eq!(params("textDocument/didOpen")["textDocument"]["languageId"], "words");
    assert_eq!(project.received("textDocument/didOpen").len(), 2, "it has no index");

    project.write("w.more", "");
    assert_eq!(pool.call(&DiagnosticsRequest::new("in/a.w")).unwrap().total, 1);
    assert_eq!(workspaces(&pool)[0].epoch, 2);
    let error = pool.call(&FormatRequest::new("b.w")).unwrap_err();
    assert!(error.to_string().contains("no language server is defined for format"), "{error}");
}

#[test]
fn a_saved_decision_is_read_whatever_else_its_file_holds() {
    let project = Project::new(&[]);
    fs::create_dir(project.home.join("lsp-decisions")).unwrap();
    for (text, expected) in [
        (r#"{"version":1,"decision":"allowed"}"#, Some(Decision::Allowed)),
        (r#"{"version":1,"decision":"declined"}"#, Some(Decision::Declined)),
        (r#"{"version":1,"decision":"declined","until":[2030]}"#, Some(Decision::Declined)),
        ("\u{feff}{\"version\":1,\r\n\"decision\":\"allowed\"}\r\n", Some(Decision::Allowed)),
        (r#"{"version":1,"decision":"once"}"#, None),
        (r#"{"version":2,"decision":"allowed"}"#, None),
    ] {
        fs::write(project.home.join("lsp-decisions/ruff.json"), text).unwrap();
        let servers = project.pool().call(&StatusRequest::new()).unwrap().items;
        assert_eq!(servers.iter().find(|it| it.id == "ruff").unwrap().decision, expected, "{text}");
    }
}
