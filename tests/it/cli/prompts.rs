use serde_json::json;

use super::driver::{answered_with, on, run};
use crate::support::Rig;

#[test]
fn prompts_are_listed_with_their_arguments() {
    let arguments = json!([{ "name": "city", "required": true }, { "name": "state" }]);
    let list =
        json!({ "prompts": [{ "name": "weather", "description": "Ask", "arguments": arguments }] });
    let done = run(answered_with(&list.to_string(), &["prompts"])).exits(0);
    assert_eq!(done.stdout, "weather city= [state=]  Ask\n");
    let answers = run(answered_with(&list.to_string(), &["prompts", "--json"])).exits(0).answers();
    assert_eq!(answers[0][0]["arguments"][0], arguments[0]);
}

#[test]
fn messages_are_printed_under_their_roles() {
    let result = json!({ "messages": [
        { "role": "user", "content": { "type": "text", "text": "Look" } },
        { "role": "assistant", "content": { "type": "audio", "data": "AAEC" } },
    ]});
    let done = run(answered_with(&result.to_string(), &["prompt", "any"])).exits(0);
    assert_eq!(done.stdout, "user:\nLook\n\nassistant:\n[audio: 3 bytes]\n");
}

#[test]
fn a_message_of_the_wrong_shape_is_still_printed() {
    let result = r#"{"messages":[{"content":1e999}]}"#;
    let plain = run(answered_with(result, &["prompt", "any"])).exits(1).says("shape");
    let json = run(answered_with(result, &["prompt", "any", "--json"])).exits(0);
    assert_eq!([plain.stdout.trim_end(), json.stdout.trim_end()], [result; 2]);
}

#[test]
fn arguments_are_text_and_given_once() {
    let rig = Rig::new(&[]);
    for word in ["b:=1", r#"{"b":"x=y"}"#, "b"] {
        run(on(&rig, &["prompt", "any", "a=1", word])).exits(2).says("argument 2 is not KEY=TEXT");
    }
    run(on(&rig, &["prompt", "any", "a=1", "a=2"])).exits(2).says("repeats the key");
    assert!(rig.starts().is_empty());
}
