use serde_json::json;

use super::driver::{answered_with, on, run};
use crate::support::Rig;

#[test]
fn lists_every_page_in_both_eras() {
    for era in ["legacy", "modern"] {
        let rig = Rig::new(&["--era", era, "--page-size", "3"]);
        let done = run(on(&rig, &["tools"])).exits(0);
        assert!(done.stdout.starts_with("read\nput\ncharge\necho\n"), "{done:?}");
        assert!(done.stdout.contains("\nadd_tool\n") && done.stderr.is_empty(), "{done:?}");
        assert!(rig.survivors().is_empty());
    }
}

#[test]
fn json_is_one_array_with_schemas_and_hints() {
    let answers = run(on(&Rig::new(&[]), &["tools", "--json"])).exits(0).answers();
    let read = json!({
        "name": "read", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true },
    });
    assert_eq!((answers.len(), &answers[0][0]), (1, &read));
}

#[test]
fn names_and_descriptions_cannot_steer_a_terminal() {
    let tools = json!({ "tools": [
        { "name": "a\u{1b}[2J\nb", "description": "\n  First\u{9b}\u{202e} line\nSecond line" },
        { "name": "café", "title": "Title" },
    ]});
    let done = run(answered_with(&tools.to_string(), &["tools"])).exits(0);
    assert_eq!(done.stdout, "a\\u{1b}[2J\\nb  First\\u{9b}\\u{202e} line\ncafé           Title\n");
}

#[test]
fn an_empty_list_is_said_to_be_empty() {
    let done = run(answered_with(r#"{"tools":[]}"#, &["tools"])).exits(0).says("has no tools");
    assert_eq!(done.stdout, "");
}

#[test]
fn an_entry_that_is_left_out_is_reported() {
    let tools =
        r#"{"tools":[{"name":"good"},{"title":"nameless"},{"name":"odd","description":5}]}"#;
    let done = run(answered_with(tools, &["tools"])).exits(0).says("missing field `name`");
    assert_eq!(done.says("`description` is not a string").stdout, "good\nodd\n");
}

#[test]
fn json_keeps_each_entry_as_it_was_written() {
    let schema = r#"{"enum":[123456789012345678901234567890,1.10,1e999,"\ud800"]}"#;
    let tools = format!(r#"[{{"name":"a","inputSchema":{schema}}},{{"title":null,"name":"b"}}]"#);
    let done = run(answered_with(&format!(r#"{{"tools":{tools}}}"#), &["tools", "--json"]));
    assert_eq!(done.exits(0).stdout, tools + "\n");
}
