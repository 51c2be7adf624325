//! What the file holds, and files that cannot be used.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rusqlite::Connection;
use steadfast::Delivery::NotSent;
use steadfast::ErrorKind::{InvalidInput, JournalFailed};

use super::*;
use crate::cli::driver::{on, run};
use crate::library::{Bench, failure};

#[test]
fn only_its_owner_can_read_it_and_it_has_no_arguments() {
    let bench = Bench::new(&[]);
    let (journal, card) = (open(&bench.rig), "4242-4242-4242");
    let arguments = json!({ "card": card });
    journal.call_tool(&bench.client, "k", "charge", arguments).unwrap();
    for path in ["db", "db-wal", "db-shm"].map(|name| bench.rig.path(name)) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600, "{path}");
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(card), "{path}");
    }
}

#[test]
fn a_file_that_is_no_journal_of_this_version_is_left_as_it_is() {
    let sql = |path: &str, sql| Connection::open(path).unwrap().execute_batch(sql).unwrap();
    let journal = |path: &str| drop(Journal::open(path).unwrap());
    type Spoil<'a> = &'a dyn Fn(&str);
    let cases: [(Spoil<'_>, &str); 5] = [
        (&|path| fs::write(path, "x").unwrap(), "no journal"),
        (&|path| fs::write(path, "notes\n".repeat(100)).unwrap(), "no journal"),
        (&|path| sql(path, "CREATE TABLE people (name)"), "no journal"),
        (&|path| (journal(path), sql(path, "PRAGMA user_version = 2")).0, "version 2"),
        (
            &|path| {
                journal(path);
                fs::File::options().write(true).open(path).unwrap().set_len(5000).unwrap();
            },
            "damaged",
        ),
    ];
    for (make, cause) in cases {
        let rig = Rig::new(&[]);
        let path = rig.path("db");
        make(&path);
        let before = fs::read(&path).unwrap();
        failure(Journal::open(&path), NotSent, InvalidInput, &[&path, cause]);
        run(on(&rig, &["call", "charge", "--journal", &path, "--key", "k"])).exits(2).says(cause);
        assert!(fs::read(&path).unwrap() == before && rig.starts().is_empty(), "{cause}");
    }
}

#[test]
fn a_locked_file_sends_nothing_and_loses_no_outcome() {
    let bench = Bench::new(&[]);
    let (journal, other) = (open(&bench.rig), Connection::open(bench.rig.path("db")).unwrap());
    let arguments = json!({ "key": "held", "until": bench.rig.path("go") });
    let hold = || journal.call_tool(&bench.client, "held", "hold", &arguments);
    std::thread::scope(|scope| {
        let call = scope.spawn(hold);
        bench.await_runs("held", 1);
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        failure(charge(&journal, &bench.client, "k"), NotSent, JournalFailed, &["locked"]);
        let hasty = CallOptions::new().timeout(std::time::Duration::from_millis(50));
        let again = journal.call_tool_with(&bench.client, "held", "hold", &arguments, &hasty);
        assert_eq!(again.unwrap_err().delivery(), steadfast::Delivery::Unknown);
        bench.rig.release("go");
        call.join().unwrap().unwrap();
    });
    drop(other);
    hold().unwrap();
    assert_eq!([bench.rig.runs("held"), bench.rig.runs("k")], [1, 0]);
}

/// A limit on the size of files fails a write as a full disk does.
#[test]
fn a_full_disk_sends_nothing_more_and_keeps_what_was_stored() {
    let rig = Rig::new(&[]);
    let lines = (0..40).map(|n| json!({ "id": n, "tool": "charge", "arguments": { "key": n } }));
    let input: String = lines.map(|line| format!("{line}\n")).collect();
    let batch = || on(&rig, &["batch", "--journal", &rig.path("db")]);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 256; exec "$@""#, "sh"]);
    limited.arg(batch().get_program()).args(batch().get_args());
    limited.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let answers = crate::cli::driver::run_with_input(limited, &input).answers();
    let (done, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|it| it["error"].is_null());
    assert!(!done.is_empty() && !refused.is_empty(), "{answers:?}");
    for answer in refused {
        assert_eq!(answer["error"]["delivery"], "not_sent", "{answer}");
        assert!(answer["error"]["message"].as_str().unwrap().contains("journal"), "{answer}");
        assert_eq!(rig.runs(&answer["id"].to_string()), 0);
    }
    crate::cli::driver::run_with_input(batch(), &input);
    assert!((0..40).all(|n| rig.runs(&n.to_string()) == 1));
}

/// The rows are as version 1 stores them, so this fails if the schema or the digest changes.
#[test]
fn a_file_of_version_1_opens_whole() {
    let bench = Bench::new(&[]);
    let stored = Connection::open(bench.rig.path("db")).unwrap();
    stored.execute_batch(include_str!("version-1.sql")).unwrap();
    let journal = open(&bench.rig);
    let entries = journal.entries().map(|it| it.map(|it| (it.key, it.state)).unwrap());
    let expected = [
        ("paid", KeyState::Answered),
        ("refused", KeyState::Answered),
        ("lost", KeyState::Unknown),
    ];
    assert_eq!(entries.collect::<Vec<_>>(), expected.map(|(key, state)| (key.to_owned(), state)));
    let call = |key, arguments: Value| journal.call_tool(&bench.client, key, "charge", arguments);
    assert_eq!(call("paid", json!({ "key": "é", "n": [1.5, null] })).unwrap().text(), "charge é");
    let refused = call("refused", json!({ "fault": "rpc-error" })).unwrap_err();
    assert_eq!(refused.rpc().unwrap().code, -32000);
    assert!(bench.rig.starts().is_empty());
}
