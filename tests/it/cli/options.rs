//! Each option reaches the library.

use serde_json::json;

use super::driver::{Running, on, run, steadfast};
use crate::support::{Kind, Rig, eventually, json_lines};

#[test]
fn only_what_is_allowed_is_replayed() {
    for (tool, flags, code, runs) in [
        ("read", &[][..], 4, 1),
        ("charge", &["--idempotent", "put", "--idempotent", "charge"], 0, 2),
        ("read", &["--trust-hints", "read-only"], 0, 2),
        ("put", &["--trust-hints", "read-only"], 4, 1),
        ("put", &["--trust-hints", "idempotent"], 0, 2),
    ] {
        let rig = Rig::new(&[]);
        let call = ["call", tool, "key=a", "fault=crash-after", "times:=1"];
        run(on(&rig, &[&call, flags].concat())).exits(code);
        assert_eq!(rig.runs("a"), runs, "{tool} {flags:?}");
    }
}

#[test]
fn era_skips_or_forces_the_probe() {
    for (era, first) in [("legacy", "initialize"), ("auto", "server/discover")] {
        let rig = Rig::new(&["--era", "dual"]);
        run(on(&rig, &["tools", "--era", era])).exits(0);
        assert_eq!(rig.details(Kind::Method)[0], first);
    }
    run(on(&Rig::new(&["--era", "legacy"]), &["tools", "--era", "modern"])).exits(3);
}

#[test]
fn timeouts_end_a_start_that_never_does() {
    for (flag, complaint) in [("--timeout", "still starting"), ("--start-timeout", "150ms")] {
        let rig = Rig::new(&[]).with_held("hold-start", "never");
        run(on(&rig, &["call", "charge", flag, "150ms"])).exits(3).says(complaint);
    }
}

#[test]
fn the_size_limit_holds() {
    let call = ["call", "charge", "fault=big=5000", "--max-message-size"];
    run(on(&Rig::new(&[]), &[&call[..], &["4KiB"]].concat())).exits(4).says("limit");
    run(on(&Rig::new(&[]), &[&call[..], &["5KiB"]].concat())).exits(0);
}

#[test]
fn an_idle_server_is_stopped_and_a_silent_one_probed() {
    let rig = Rig::new(&[]);
    let mut batch = Running::start(on(&rig, &["batch", "--idle-timeout", "20ms"]));
    batch.send(json!({ "tool": "charge" }));
    batch.answer();
    eventually("the server stops", || rig.survivors().is_empty());
    batch.finish().exits(0);

    let rig = Rig::new(&[]);
    let flags = ["batch", "--health-interval", "20ms", "--idle-timeout", "off"];
    let mut batch = Running::start(on(&rig, &flags));
    batch.send(json!({ "tool": "charge" }));
    eventually("a probe arrives", || rig.details(Kind::Method).contains(&"ping".into()));
}

#[test]
fn with_events_every_line_of_stderr_is_json() {
    let done = run(on(&Rig::new(&[]), &["call", "charge", "fault=crash-after", "--events"]));
    let events = json_lines(&done.exits(4).stderr);
    let transitions: Vec<_> =
        events.iter().filter(|event| event["event"] == "transition").collect();
    let states: Vec<_> = transitions.iter().map(|event| event["to"].as_str().unwrap()).collect();
    assert_eq!(states[..3], ["Starting", "Running", "Recovering"]);
    assert_eq!(states.last(), Some(&"ShuttingDown"));
    assert_eq!((&transitions[0]["from"], &transitions[0]["epoch"]), (&json!("Idle"), &json!(1)));
    assert!(transitions.iter().all(|event| event["cause"].is_string()));
    let message = events.iter().find(|event| event["event"] == "message").unwrap();
    assert!(message["text"].as_str().unwrap().contains("outcome unknown"));
}

#[test]
fn bad_options_are_usage_errors() {
    let rig = Rig::new(&[]);
    for (flag, value, complaint) in [
        ("--timeout", "5", "with a unit"),
        ("--timeout", "0s", "longer than zero"),
        ("--start-timeout", "off", "with a unit"),
        ("--idle-timeout", "never", "`off`"),
        ("--max-message-size", "lots", "8MiB"),
        ("--max-message-size", "0", "above zero"),
        ("--trust-hints", "all", "read-only"),
        ("--jobs", "0", "1..=1024"),
    ] {
        run(on(&rig, &["batch", flag, value])).exits(2).says(flag).says(complaint);
    }
    run(steadfast(&["tools"])).exits(2).says("-- COMMAND");
    run(steadfast(&["tools", "--", ""])).exits(2).says("empty");
    assert!(rig.starts().is_empty());
}

#[test]
fn help_gives_the_exit_codes() {
    for args in [&["--help"][..], &["tools", "-h"], &["call", "--help"], &["batch", "--help"]] {
        assert!(run(steadfast(args)).exits(0).stdout.contains("safe to run again"), "{args:?}");
    }
}

#[test]
fn a_flag_that_a_command_has_no_use_for_is_neither_shown_nor_taken() {
    for (command, flag) in [
        (&["proxy"][..], "--tasks"),
        (&["tools"], "--tasks"),
        (&["info"], "--meta=a=b"),
        (&["session", "start", "name"], "--shared"),
    ] {
        let rig = Rig::new(&[]);
        let refused = run(on(&rig, &[command, &[flag]].concat())).exits(2);
        assert!(refused.stderr.contains("has no use for") && rig.details(Kind::Start).is_empty());
        let help = run(steadfast(&[command, &["--help"]].concat())).exits(0).stdout;
        assert!(!help.contains(&format!("  {}", flag.split('=').next().unwrap())), "{help}");
    }
    run(steadfast(&["auth", "login", "--session=x"])).exits(2).says("no use for --session");
    run(steadfast(&["servers", "--input", "a=b"])).exits(2);
}
