use serde_json::json;

use super::driver::{answered_with, on, run};
use crate::support::Rig;

#[test]
fn resources_and_templates_are_listed() {
    let lists = json!({
        "resources": [
            { "uri": "a://1", "name": "one", "description": "The first" },
            { "uri": "a://\u{1b}", "name": "two", "x-more": 1 },
        ],
        "resourceTemplates": [{ "uriTemplate": "a://{n}", "name": "any" }],
    });
    let list = |args: &[&str]| run(answered_with(&lists.to_string(), args)).exits(0);
    assert_eq!(list(&["resources"]).stdout, "a://1       The first\na://\\u{1b}  two\n");
    assert_eq!(list(&["resources", "--templates"]).stdout, "a://{n}  any\n");
    assert_eq!(list(&["resources", "--json"]).answers(), [lists["resources"].clone()]);
}

#[test]
fn a_server_without_resources_says_so() {
    let rig = Rig::new(&[]);
    run(on(&rig, &["resources"])).exits(3).says("does not declare the capability `resources`");
    run(on(&rig, &["read", "a://1"])).exits(1).says("resources/read failed (answered)");
}

#[test]
fn a_lone_text_is_printed_exactly() {
    let result = r#"{"contents":[{"uri":"a://1","text":"é\r\n\u001bend","size":1.10}]}"#;
    assert_eq!(run(answered_with(result, &["read", "a://1"])).exits(0).stdout, "é\r\n\x1bend");
    let json = run(answered_with(result, &["read", "a://1", "--json"])).exits(0);
    assert_eq!(json.stdout, format!("{result}\n"));
}

#[test]
fn several_contents_and_blobs_are_labelled() {
    let result = json!({ "contents": [
        { "uri": "a://1", "text": "one" },
        { "uri": "a://2", "mimeType": "image/png", "blob": "AAE=" },
    ]});
    let done = run(answered_with(&result.to_string(), &["read", "a://"])).exits(0);
    assert_eq!(done.stdout, "[resource: a://1]\none\n[resource: a://2, image/png, 2 bytes]\n");
}
