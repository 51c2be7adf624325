//! Servers that send what cannot be used, or that cannot go on: the error says what they did.

use std::fs;

use serde_json::json;
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, InvalidReply, StartFailed, StillStarting};
use steadfast::{CallOptions, Event, Process, State, mcp};

use super::bench::{BRIEF, failure, time_out};
use crate::support::PATIENCE;

/// A server that runs `at_start` first, and for each call the code in its argument `run`.
fn server(at_start: &str) -> Process {
    const SCRIPT: &str = r#"
import json, os, signal, sys, time
def say(text, end="\n"): print(text, end=end, flush=True)
def reply(result, **more): return json.dumps({"jsonrpc": "2.0", "id": id, "result": result, **more})
exec(sys.argv[1])
for line in sys.stdin:
    message = json.loads(line)
    id, method = message.get("id"), message.get("method")
    if method == "initialize":
        say(reply({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}))
    elif method == "tools/call":
        exec(message["params"]["arguments"]["run"])
"#;
    Process::new("python3").args(["-c", SCRIPT, at_start])
}

fn builder(server: Process) -> mcp::Builder {
    mcp::Client::builder(server).era(mcp::Era::Legacy).timeout(PATIENCE)
}

fn run(client: &mcp::Client, code: &str) -> Result<mcp::ToolResult, steadfast::Error> {
    client.call_tool("run", json!({ "run": code }))
}

#[test]
fn a_reply_that_cannot_be_parsed_fails_its_call_at_once_and_the_server_goes_on() {
    let client = builder(server("")).build();
    for (code, said) in [
        ("say(reply({'mean': float('nan')}))", "NaN"),
        ("say('loading' + reply({'mean': float('inf')}))", "Infinity"),
        ("say('[' + reply({'mean': float('nan')}) + ']')", "NaN"),
        ("say(reply({'text': 'cut off'})[:-5])", "EOF"),
        (r"say(reply({'text': 'a\tb'}).replace('\\t', '\t'))", "control character"),
    ] {
        failure(run(&client, code), Answered, InvalidReply, &["cannot be parsed", said]);
    }
    run(&client, "say(reply({'content': []}))").unwrap();
    assert_eq!(client.epoch(), 1);
}

#[test]
fn a_request_that_cannot_be_parsed_is_refused() {
    let client = builder(server("")).build();
    let code = r#"
say('{"jsonrpc":"2.0","id":"q","method":"ping","params":{"x":NaN}}')
say(reply({"content": [{"type": "text", "text": sys.stdin.readline()}]}))"#;
    let answer = run(&client, code).unwrap().text();
    assert!(answer.contains(r#""id":"q""#) && answer.contains("cannot be parsed"), "{answer}");
}

#[test]
fn a_last_message_counts_without_its_line_break_only_if_it_is_whole() {
    let client = builder(server("")).build();
    let whole = "say(reply({'content': [{'type': 'text', 'text': 'done'}]}), end=''); os._exit(0)";
    assert_eq!(run(&client, whole).unwrap().text(), "done");

    // The cut leaves a whole reply to this call at the end, which is only data of the outer one.
    let cut = "say(reply({'x': json.loads(reply({'content': []}))})[:-2], end=''); os._exit(0)";
    failure(run(&client, cut), Unknown, ConnectionLost, &["an unfinished message"]);
}

#[test]
fn a_crash_quotes_what_was_skipped_during_the_call_and_nothing_older() {
    let client = builder(server("say('old banner')")).build();
    let code = r#"
say('{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"quota used up"}}')
for line in range(100): say("line %d" % line)
os._exit(1)"#;
    let parts = ["quota used up", "line 99", "and 97 more"];
    let error = failure(run(&client, code), Unknown, ConnectionLost, &parts);
    assert!(!error.to_string().contains("banner"), "{error}");
}

#[test]
fn a_timeout_quotes_what_was_skipped() {
    let scripted = super::scripted::Scripted::new(|turn| match turn.method {
        "tools/call" => turn.say(json!({ "id": null, "error": { "message": "quota used up" } })),
        _ => turn.legacy(),
    });
    let error = time_out(&scripted.mcp().build(), "work", json!({}));
    assert!(error.to_string().contains("quota used up"), "{error}");
}

#[test]
fn a_start_that_fails_or_lasts_quotes_what_was_skipped_once() {
    let client = builder(server("say('Please log in'); os._exit(1)")).attempts(1).build();
    let error = failure(client.start(), NotSent, StartFailed, &[]);
    assert_eq!(error.to_string().matches("Please log in").count(), 1, "{error}");

    let client = builder(server("say('Please log in'); sys.stdin.read()")).build();
    let (events, _pin) = (client.events(), client.pin());
    while !matches!(events.recv_timeout(PATIENCE).unwrap(), Event::Skipped { .. }) {}
    let outcome = client.call_tool_with("run", (), &CallOptions::new().timeout(BRIEF));
    failure(outcome, NotSent, StillStarting, &["Please log in"]);
}

#[test]
fn what_is_skipped_is_quoted_without_the_servers_secrets() {
    let server = server("")
        .args(["--api-key", "first-secret", "--password=second-secret"])
        .args(["--env=API_KEY=fifth-secret", "https://host/mcp?a=1&token=sixth-secret&b=2"])
        .arg("--header=Authorization: Bearer seventh-secret")
        .env("SERVICE_TOKEN", "third\"secret")
        .env("DATABASE_URL", "postgres://ada:fourth-secret@db/main");
    let client = builder(server).build();
    let events = client.events();
    let code = r#"
say(sys.argv[2:5]); [say(it.split("Bearer")[-1].split("&b")[0]) for it in sys.argv[5:]]; say(json.dumps([os.environ["SERVICE_TOKEN"], os.environ["DATABASE_URL"]]))
say("x" * 110 + "first-secret"); say("ghp_" + "a1" * 18); os._exit(1)"#;
    let error = failure(run(&client, code), Unknown, ConnectionLost, &["--api-key"]);
    let shown = format!("{error} {:?}", events.try_iter().collect::<Vec<_>>());
    assert!(shown.contains("ada:***@db"), "{shown}");
    for part in ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "ghp_"] {
        assert!(!shown.contains(part), "{part} in {shown}");
    }
}

#[test]
fn a_server_whose_start_fails_gets_term_and_one_that_was_called_does_not() {
    let directory = tempfile::tempdir().unwrap();
    let mark = directory.path().join("term");
    let on_term = |then: &str| {
        let handler = "lambda *_: (open(os.environ['MARK'], 'w'), os._exit(0))";
        server(&format!("signal.signal(signal.SIGTERM, {handler}); {then}")).env("MARK", &mark)
    };
    // It may be ended before it has a handler, so allow it more time until it has had one.
    let mut limit = BRIEF;
    while !mark.exists() {
        assert!(limit < PATIENCE, "the server never got TERM");
        let client = builder(on_term("time.sleep(600)")).start_timeout(limit).attempts(1).build();
        failure(client.start(), NotSent, StartFailed, &["timed out"]);
        limit *= 2;
    }
    fs::remove_file(&mark).unwrap();

    let client = builder(on_term("")).build();
    failure(run(&client, "os.close(1); time.sleep(600)"), Unknown, ConnectionLost, &[]);
    assert!(!mark.exists() && client.state() != State::Running);
}
