//! The time that a person takes to answer, and which call a question belongs to.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, unbounded};
use serde_json::json;
use steadfast::mcp::{Client, Elicited};
use steadfast::{CallOptions, ErrorKind};

use super::stage::{Act, ERAS, LEGACY, Stage, done, form};
use crate::support::PATIENCE;

const TIMEOUT: Duration = Duration::from_secs(2);

/// Its tool asks once, and its person takes longer than the call's timeout.
fn slowly_answered(version: &'static str) -> (Client, Receiver<Option<u64>>) {
    let question = json!({ "method": "elicitation/create", "params": form() });
    let stage = Stage::new(version, move |seen| match (seen.method.as_str(), version) {
        ("tools/call", LEGACY) => {
            let mut question = question.clone();
            question["id"] = seen.json["id"].to_string().into();
            seen.send(question);
            Act::Silent
        }
        ("", _) => {
            let id: u64 = seen.json["id"].as_str().unwrap().parse().unwrap();
            seen.send(json!({ "id": id, "result": done() }));
            Act::Silent
        }
        ("tools/call", _) if seen.params["inputResponses"].is_null() => Act::Reply(
            json!({ "resultType": "input_required", "inputRequests": { "who": question } }),
        ),
        _ => Act::Usual,
    });
    let (sender, calls) = unbounded();
    let builder = stage.builder().on_elicitation(move |_, context| {
        sender.send(context.call_id()).unwrap();
        thread::sleep(TIMEOUT * 3 / 2);
        Ok(Elicited::Decline)
    });
    (builder.build(), calls)
}

#[test]
fn it_is_left_out_of_the_timeout_up_to_its_cap() {
    let check = |version, cap| {
        let (client, calls) = slowly_answered(version);
        client.start().unwrap();
        let options = CallOptions::new().timeout(TIMEOUT).exclude_input_time(cap);
        let handle = client.spawn_tool("t", (), &options);
        assert_eq!(calls.recv_timeout(PATIENCE).unwrap(), Some(handle.call_id()));
        let expected = (cap < TIMEOUT).then_some(ErrorKind::Timeout);
        assert_eq!(handle.join().err().map(|error| error.kind()), expected, "{version} {cap:?}");
    };
    thread::scope(|scope| {
        for cap in [Duration::ZERO, Duration::from_millis(1), Duration::MAX] {
            ERAS.into_iter().for_each(|version| _ = scope.spawn(move || check(version, cap)));
        }
    });
}
