use std::fs::{self, File};
use std::io::{self, Seek};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::driver::{Running, answered_with, await_closed, closed_pipe, on, run, run_with_input};
use crate::support::{Kind, Rig, eventually};

fn charge(key: &str) -> Value {
    json!({ "id": key, "tool": "charge", "arguments": { "key": key } })
}

fn hold(rig: &Rig, key: &str) -> Value {
    json!({ "id": key, "tool": "hold", "arguments": { "key": key, "until": rig.path(key) } })
}

#[track_caller]
fn assert_refused(answer: &Value, id: Value, complaint: &str) {
    assert_eq!((&answer["id"], &answer["error"]["delivery"]), (&id, &json!("not_sent")));
    assert!(answer["error"]["message"].as_str().unwrap().starts_with(complaint), "{answer}");
}

#[test]
fn the_exit_code_sums_up_all_lines() {
    let (ok, bad) = (r#"{"tool":"charge"}"#, "{");
    let lost = r#"{"tool":"charge","arguments":{"fault":"crash-after"}}"#;
    for (lines, code) in [
        (&[][..], 0),
        (&[ok, "", ok], 0),
        (&[ok, bad], 1),
        (&[r#"{"tool":"fail"}"#], 1),
        (&[bad, r#"{"tool":"missing"}"#], 1),
        (&[bad, bad], 3),
        (&[bad, lost, ok], 4),
    ] {
        let rig = Rig::new(&[]);
        let done = run_with_input(on(&rig, &["batch"]), lines.join("\n")).exits(code);
        assert_eq!(done.answers().len(), lines.iter().filter(|line| !line.is_empty()).count());
        assert!(rig.survivors().is_empty());
    }
}

#[test]
fn answers_come_as_they_complete_and_jobs_are_limited() {
    let rig = Rig::new(&[]);
    let mut batch = Running::start(on(&rig, &["batch", "--jobs", "2"]));
    ["a", "b", "c"].into_iter().for_each(|key| batch.send(hold(&rig, key)));
    eventually("two calls run", || rig.runs("a") + rig.runs("b") == 2);
    for key in ["b", "c", "a"] {
        rig.release(key);
        assert_eq!(batch.answer()["id"], key);
    }
    batch.finish().exits(0);
    assert_eq!((rig.peak(), rig.starts().len()), (2, 1));
}

#[test]
fn an_error_has_its_delivery_kind_and_code() {
    let rig = Rig::new(&[]);
    let mut batch = Running::start(on(&rig, &["batch"]));
    batch.send(json!({ "tool": "charge", "arguments": { "fault": "rpc-error" } }));
    let error = &batch.answer()["error"];
    assert_eq!([&error["delivery"], &error["kind"]], ["answered", "server"]);
    assert_eq!(error["rpc"], json!({ "code": -32000, "message": "told to refuse" }));
    batch.send(json!({ "tool": "charge", "arguments": { "fault": "hang" }, "timeout_ms": 50.0 }));
    let error = &batch.answer()["error"];
    assert!(error["kind"] == "timeout" && error["message"].as_str().unwrap().contains("50ms"));
}

#[test]
fn ids_arguments_and_results_pass_through_intact() {
    let value = r#"{"n":[123456789012345678901234567890,1.10,1e999,-0],"\ud800":"\udc00é"}"#;
    let line = format!(r#"{{"id":{value},"tool":"echo","arguments":{value}}}"#);
    let stdout = run_with_input(on(&Rig::new(&[]), &["batch"]), line).exits(0).stdout;
    assert!(stdout.starts_with(&format!(r#"{{"id":{value},"result":"#)), "{stdout}");
    assert!(stdout.ends_with(&format!("\"structuredContent\":{value}}}}}\n")), "{stdout}");
}

#[test]
fn any_result_is_one_line() {
    let command = answered_with("{\"content\":\r42,\"a\":\"\u{2028}\"}", &["batch"]);
    let stdout = run_with_input(command, "{\"id\":[1,\r2],\"tool\":\"any\"}").exits(0).stdout;
    assert_eq!(stdout, "{\"id\":[1,2],\"result\":{\"content\":42,\"a\":\"\\u2028\"}}\n");
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let (a, b, c) = (charge("a"), charge("b"), charge("c"));
    let rig = Rig::new(&[]);
    let clean = run_with_input(on(&rig, &["batch"]), format!("{a}\n{b}\n{c}\n")).exits(0);
    let saved = format!("\u{feff}{a}\r\n \t\r\n\u{feff}{b} \r\n\r\n{c}");
    assert_eq!(run_with_input(on(&rig, &["batch"]), saved).exits(0).stdout, clean.stdout);
    assert_eq!(clean.answers().len(), 3);
}

#[test]
fn a_bad_line_is_refused_and_the_rest_go_on() {
    let unreadable: [(&[u8], &str); 4] = [
        (b"{not json", "not valid JSON: key must be a string at column 2"),
        (br#"{"tool":"charge"} {"tool":"charge"}"#, "not valid JSON: trailing characters"),
        (br#"[1, "charge"]"#, "not a JSON object"),
        (b"{\"tool\":\"charge\",\"id\":\"\xe9\"}", "not valid UTF-8 at byte 24"),
    ];
    let mistaken = [
        (r#""tool":"charge","argument":{}"#, r#"unknown key "argument""#),
        (r#""tool":"read","tool":"charge""#, r#"the key "tool" is repeated"#),
        (r#""arguments":{}"#, "`tool` is missing"),
        (r#""tool":5"#, "`tool` must be a string"),
        (r#""tool":"charge","arguments":"{}""#, "`arguments` must be a JSON object"),
        (r#""tool":"charge","timeout_ms":"500""#, "`timeout_ms` must be"),
        (r#""tool":"charge","timeout_ms":-1"#, "`timeout_ms` must be"),
        (r#""tool":"charge","timeout_ms":0"#, "`timeout_ms` must be"),
    ];
    let rig = Rig::new(&[]);
    let mut batch = Running::start(on(&rig, &["batch"]));
    let mut numbers = (2..).step_by(2);
    for (line, complaint) in unreadable {
        batch.write([b"\n", line, b"\n"].concat());
        let complaint = format!("line {}: {complaint}", numbers.next().unwrap());
        assert_refused(&batch.answer(), Value::Null, &complaint);
    }
    for (members, complaint) in mistaken {
        batch.write(format!("\n{{\"id\":7,{members}}}\n"));
        let complaint = format!("line {}: {complaint}", numbers.next().unwrap());
        assert_refused(&batch.answer(), json!(7), &complaint);
    }
    assert!(rig.starts().is_empty());
    batch.write(r#"{"tool":"charge","arguments":null,"timeout_ms":1e999}"#);
    assert!(batch.finish().exits(1).answers()[0]["result"].is_object());
}

#[test]
fn a_long_line_is_refused_before_it_ends_and_skipped() {
    let rig = Rig::new(&[]);
    let mut batch = Running::start(on(&rig, &["batch", "--max-message-size", "1KiB"]));
    batch.write(" ".repeat(2000));
    assert_refused(&batch.answer(), Value::Null, "line 1: longer than the limit of 1024 bytes");
    batch.send(charge("tail"));
    batch.write(format!("\u{feff}{:>1024}\r\n{:>1025}\n", charge("a").to_string(), "{}"));
    assert_eq!(batch.answer()["result"]["content"][0]["text"], "charge a");
    assert_refused(&batch.answer(), Value::Null, "line 3: longer than the limit");
    assert_eq!(batch.finish().exits(1).stdout, "");
    assert_eq!(rig.runs("tail"), 0);
}

#[test]
fn a_signal_answers_the_started_lines_and_reads_no_further() {
    let rig = Rig::new(&[]);
    let rest = format!("{}\n", charge("late")).repeat(20_000);
    fs::write(rig.path("input"), format!("{}\n{}\n{rest}", hold(&rig, "a"), hold(&rig, "b")))
        .unwrap();
    let mut input = File::open(rig.path("input")).unwrap();
    let mut command = on(&rig, &["batch", "--jobs", "2"]);
    command.stdin(input.try_clone().unwrap());
    let batch = Running::start(command);
    eventually("two calls run", || rig.runs("a") + rig.runs("b") == 2);
    batch.signal(Signal::TERM);

    let answers = batch.wait().exits(4).says("nothing after line 2 was started").answers();
    let deliveries: Vec<_> = answers.iter().map(|answer| &answer["error"]["delivery"]).collect();
    assert_eq!(deliveries, ["unknown"; 2]);
    assert_eq!((rig.runs("late"), rig.details(Kind::Cancel).len()), (0, 2));
    assert!(input.stream_position().unwrap() <= 64 << 10);
    assert!(rig.survivors().is_empty());
}

#[test]
fn a_signal_between_lines_is_neither_success_nor_safe_to_repeat() {
    let rig = Rig::new(&[]);
    let mut batch = Running::start(on(&rig, &["batch"]));
    batch.send(charge("a"));
    batch.answer();
    batch.signal(Signal::INT);
    batch.wait().exits(1).says("interrupted");
    assert!(rig.survivors().is_empty());
}

#[test]
fn a_closed_stdout_starts_no_more_calls() {
    let (rig, (reader, writer)) = (Rig::new(&[]), io::pipe().unwrap());
    let mut command = on(&rig, &["batch"]);
    command.stdout(writer.try_clone().unwrap());
    let mut batch = Running::start(command);
    batch.send(hold(&rig, "a"));
    batch.send(charge("b"));
    eventually("the call runs", || rig.runs("a") == 1);
    drop(reader);
    await_closed(&writer);
    rig.release("a");
    batch.wait().exits(1).says("the answer to line 1 is lost (the call succeeded)");
    assert_eq!(rig.runs("b"), 0);

    let mut command = on(&rig, &["batch"]);
    command.stdout(closed_pipe());
    run_with_input(command, charge("c").to_string()).exits(3).says("stdout is closed");
    assert_eq!(rig.runs("c"), 0);
}

#[test]
fn unreadable_input_is_an_error() {
    let rig = Rig::new(&[]);
    let mut command = on(&rig, &["batch"]);
    command.stdin(File::open(rig.path("")).unwrap());
    run(command).exits(3).says("cannot read stdin");
}
