//! Formatting follows the project, or changes nothing.

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind;
use steadfast::lsp::FormatRequest;

use super::assert_error;
use super::project::Project;

const FORMATTING: &str = "textDocument/formatting";

fn replacing_all(end: Value, text: &str) -> Value {
    let range =
        json!({ "start": { "line": 0, "character": 0 }, "end": { "line": end, "character": end } });
    json!({ "result": [{ "range": range, "newText": text }] })
}

#[test]
fn the_options_come_from_editorconfig_and_otherwise_from_the_file() {
    let project = Project::mocked(json!({}));
    let pool = project.pool();
    for (rules, text, expected) in [
        ("", "a\n  b\n    c\n", json!({ "insertSpaces": true, "tabSize": 2 })),
        ("", "a\n\tb\n", json!({ "insertSpaces": false, "tabSize": 4 })),
        (
            "indent_style = space\r\nindent_size = 3",
            "a\n\tb\n",
            json!({ "insertSpaces": true, "tabSize": 3 }),
        ),
        (
            "indent_style = tab\ntab_width = 8\ninsert_final_newline = true\n[*.x]\ntab_width = 1",
            "a\n",
            json!({ "insertSpaces": false, "tabSize": 8, "insertFinalNewline": true }),
        ),
    ] {
        project.write(".editorconfig", format!("\u{feff}root = true\n[*.w]\n{rules}"));
        project.write("a.w", text);
        pool.call(&FormatRequest::new("a.w").dry_run(true)).unwrap();
        assert_eq!(project.received(FORMATTING).pop().unwrap()["params"]["options"], expected);
        assert_eq!(project.read("a.w"), text);
    }
}

#[test]
fn a_server_that_ignores_editorconfig_must_be_forced() {
    let project =
        Project::mocked(json!({ FORMATTING: vec![replacing_all(json!(2), "a\n  b\n"); 2] }));
    project.write(".editorconfig", "[*]\nindent_size = 4");
    project.write("a.w", "a\n    b\n");
    let (pool, format) = (project.pool(), FormatRequest::new("a.w"));
    assert_error(
        pool.call(&format).unwrap_err(),
        ErrorKind::EditFailed,
        Answered,
        "asks for 4 spaces",
    );
    assert_eq!(project.read("a.w"), "a\n    b\n");
    assert!(pool.call(&format.force(true)).unwrap().applied);
}

#[test]
fn a_project_with_another_formatter_must_be_forced() {
    let project = Project::mocked(json!({}));
    project.configure_mock("extensions.wt = 'typescript'");
    project.write("src/a.wt", "a  b");
    project.write(".prettierrc.json", "{}");
    let (pool, format) = (project.pool(), FormatRequest::new("src/a.wt"));
    assert_error(pool.call(&format).unwrap_err(), ErrorKind::InvalidInput, NotSent, "for prettier");
    assert!(pool.call(&format.force(true)).unwrap().applied);
    assert!(pool.call(&FormatRequest::new("a.w")).unwrap().applied);
}

#[test]
fn any_large_number_means_the_end_of_the_file() {
    let ends = [json!(2), json!(999_999), json!(u32::MAX), json!(f64::MAX)];
    let steps = ends.clone().map(|end| replacing_all(end, "tidy\n"));
    let project = Project::mocked(json!({ FORMATTING: steps }));
    let pool = project.pool();
    for end in ends {
        project.write("a.w", "un  tidy\n");
        pool.call(&FormatRequest::new("a.w")).unwrap();
        assert_eq!(project.read("a.w"), "tidy\n", "{end}");
    }
}
