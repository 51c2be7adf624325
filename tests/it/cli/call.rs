use std::io;

use rustix::process::Signal;
use serde_json::json;

use super::driver::{Running, answered_with, closed_pipe, on, run, steadfast};
use crate::support::{Kind, Rig, eventually};

#[test]
fn each_delivery_has_its_exit_code() {
    let rig = Rig::new(&[]);
    let done = run(on(&rig, &["call", "charge", "key=a"])).exits(0);
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("charge a\n", ""));
    let done = run(on(&rig, &["call", "fail", "key=b"])).exits(1).says("reported an error");
    assert_eq!(done.stdout, "fail b\n");
    run(on(&rig, &["call", "missing"])).exits(1).says("unknown tool `missing`");
    run(on(&rig, &["call", "charge", "key=c", "fault=crash-after"]))
        .exits(4)
        .says("tool charge failed (outcome unknown)")
        .says("crashed after the call");
    assert_eq!(rig.runs("c"), 1);

    let rig = Rig::new(&["--fault", "exit-on-start"]);
    run(on(&rig, &["call", "charge"])).exits(3).says("not sent").says("told to exit on start");
    run(steadfast(&["call", "charge", "--", "no-such-server"])).exits(3).says("no-such-server");
}

#[test]
fn numbers_and_text_pass_through_intact() {
    let words = [
        r#"{"big": 123456789012345678901234567890, "\ud800": "\udc00"}"#,
        "price:=1.10",
        "huge:=1e999",
        "zip=007",
        "text=a=b:=\"c\"\n$HOME é",
        "empty=",
        "list:=[1,\n2]",
    ];
    let args = [&["call", "echo", "--json"], &words[..]].concat();
    let done = run(on(&Rig::new(&[]), &args)).exits(0);
    let echo = concat!(
        r#"{"big":123456789012345678901234567890,"\ud800":"\udc00","price":1.10,"huge":1e999,"#,
        r#""zip":"007","text":"a=b:=\"c\"\n$HOME é","empty":"","list":[1, 2]}"#,
    );
    assert!(done.stdout.ends_with(&format!("\"structuredContent\":{echo}}}\n")), "{done:?}");
}

#[test]
fn bad_arguments_are_usage_errors_and_start_nothing() {
    let rig = Rig::new(&[]);
    for (words, complaint) in [
        (&["a=1", "a:=2"][..], r#"argument 2 repeats the key "a""#),
        (&[r#"{"\u0061":1}"#, "a=2"], r#"argument 2 repeats the key "a""#),
        (&[r#"{"a":1,"a":2}"#], r#"argument 1 repeats the key "a""#),
        (&["word"], "argument 1 is not KEY=TEXT"),
        (&["=1"], "empty key"),
        (&[":=1"], "empty key"),
        (&["a =1"], "space around it"),
        (&["a:=text"], "no valid JSON after `:=`"),
        (&[r#"a:=1,"b":2"#], "no valid JSON after `:=`"),
        (&[r#"{"a": "x=y""#], "is not valid JSON"),
        (&[r#"["x=y"]"#], "not an object"),
    ] {
        run(on(&rig, &[&["call", "echo"], words].concat())).exits(2).says(complaint);
    }
    assert!(rig.starts().is_empty());
}

#[test]
fn plain_output_accounts_for_every_block() {
    let result = r#"{"content":[
        {"type":"text","text":"tab\t\u001b[1m\r\n"},
        {"type":"image","mimeType":"image/png","data":"AAECAw=="},
        {"type":"resource_link","uri":"file:///a\u001b","name":"a"},
        {"type":"resource","resource":{"uri":"file:///b","text":"inside"}},
        {"type":"resource","resource":{"uri":"file:///c","blob":"AAEC"}},
        {"type":"hologram","size":1e999},
        {"type":"text","text":"half \ud83d"},
        7],"structuredContent":{"n":1}}"#;
    let done = run(answered_with(&result.replace('\n', ""), &["call", "any"])).exits(0);
    let expected = "tab\t\x1b[1m\r\n[image: image/png, 4 bytes]\n[resource_link: file:///a\\u{1b}]\n\
        [resource: file:///b]\ninside\n[resource: file:///c, 3 bytes]\n[hologram]\nhalf ���\n7\n";
    assert_eq!(done.says("also has structured content").stdout, expected);
}

#[test]
fn structured_content_is_printed_once() {
    let repeated = json!({
        "content": [{ "type": "text", "text": "{\"n\": 1}" }], "structuredContent": { "n": 1 },
    });
    let done = run(answered_with(&repeated.to_string(), &["call", "any"])).exits(0);
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("{\"n\": 1}\n", ""));
    let alone = r#"{"content":[],"structuredContent":{"n":1.10}}"#;
    assert_eq!(run(answered_with(alone, &["call", "any"])).exits(0).stdout, "{\"n\":1.10}\n");
}

#[test]
fn a_result_of_the_wrong_shape_is_still_printed() {
    let rig = Rig::new(&[]);
    let json = run(on(&rig, &["call", "charge", "fault=malformed", "--json"])).exits(0);
    let plain = run(on(&rig, &["call", "charge", "fault=malformed"])).exits(1).says("shape");
    assert_eq!([json.stdout, plain.stdout], ["{\"content\":42}\n"; 2]);
}

#[test]
fn an_error_cannot_steer_a_terminal() {
    let server = r"printf '\033]0;title\007oops\n' >&2";
    let done = run(steadfast(&["call", "any", "--", "sh", "-c", server])).exits(3).says("oops");
    assert!(!done.stderr.contains(['\x1b', '\x07']), "{done:?}");
}

#[test]
fn a_signal_cancels_the_call_and_stops_the_server() {
    for signal in [Signal::INT, Signal::TERM] {
        let rig = Rig::new(&[]);
        let running = Running::start(on(&rig, &["call", "charge", "key=a", "fault=hang"]));
        eventually("the call runs", || rig.runs("a") == 1);
        running.signal(signal);
        running.wait().exits(4).says("(outcome unknown): cancelled");
        assert_eq!(rig.details(Kind::Cancel).len(), 1);
        assert!(rig.survivors().is_empty());
    }
}

#[test]
fn a_signal_during_the_start_is_not_sent() {
    let rig = Rig::new(&[]).with_held("hold-start", "never");
    let running = Running::start(on(&rig, &["call", "charge", "key=a"]));
    eventually("the server starts", || rig.starts().len() == 1);
    running.signal(Signal::INT);
    running.wait().exits(3).says("not sent");
    assert!(rig.survivors().is_empty() && rig.runs("a") == 0);
}

#[test]
fn another_signal_ends_a_command_whose_stdout_is_blocked() {
    let (rig, (mut reader, writer)) = (Rig::new(&[]), io::pipe().unwrap());
    let mut command = on(&rig, &["call", "charge", "fault=big=2000000"]);
    command.stdout(writer);
    let mut running = Running::start(command);
    io::Read::read_exact(&mut reader, &mut [0]).unwrap();
    eventually("the command gives up", || {
        running.signal(Signal::INT);
        running.has_exited()
    });
    running.wait().exits(4);
    eventually("the server is gone", || rig.survivors().is_empty());
}

#[test]
fn a_reader_that_left_is_no_failure() {
    let rig = Rig::new(&[]);
    let mut command = on(&rig, &["call", "charge"]);
    command.stdout(closed_pipe());
    assert_eq!(run(command).exits(0).stderr, "");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let rig = Rig::new(&[]);
    let mut command = on(&rig, &["call", "charge"]);
    command.stdout(std::fs::File::create("/dev/full").unwrap());
    run(command).exits(1).says("the server answered, but its result cannot be written");
}
