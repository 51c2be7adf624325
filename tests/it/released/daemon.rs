//! Replays the released client's side of a conversation that `record.py` recorded, and expects the
//! released daemon's answers from today's.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use serde_json::Value;
use steadfast::daemon::Daemon;
use tempfile::TempDir;

use crate::cli::driver::{Running, steadfast};
use crate::support::{PATIENCE, eventually};

/// Puts this run's values in place of the recording's `$` words.
fn fill(line: &str, directory: &str) -> String {
    let bytes = |text: &str| Vec::from_iter(text.bytes().map(|byte| byte.to_string())).join(",");
    let later: Duration = SystemTime::UNIX_EPOCH.elapsed().unwrap() + PATIENCE;
    line.replace("$LATER", &later.as_millis().to_string())
        .replace("$PATH_BYTES", &bytes(&env::var("PATH").unwrap()))
        .replace("$DIR_BYTES", &bytes(directory))
        .replace("$DIR", directory)
}

/// Today's daemon may add members, which the released client ignores.
fn matches(recorded: &Value, actual: &Value) -> bool {
    match (recorded, actual) {
        (Value::Object(recorded), Value::Object(actual)) => {
            recorded.iter().all(|(key, old)| actual.get(key).is_some_and(|new| matches(old, new)))
        }
        (Value::Array(recorded), Value::Array(actual)) => {
            recorded.len() == actual.len()
                && recorded.iter().zip(actual).all(|(old, new)| matches(old, new))
        }
        _ => recorded == actual || (recorded == "$NUMBER" && actual.is_u64()),
    }
}

/// Either sign of a crash may be seen first. A start that timed out now ends by TERM, not KILL.
fn parse(line: &str) -> Value {
    let line = line.replace(r#""exit_status":9"#, r#""exit_status":15"#);
    serde_json::from_str(&line.replace("closed its output", "exited")).unwrap()
}

#[test]
fn protocol_1_is_served_as_it_was_recorded() {
    let temporary = TempDir::new().unwrap();
    let home = temporary.path().canonicalize().unwrap();
    fs::write(home.join("server.py"), include_str!("server.py")).unwrap();
    fs::write(home.join("a.w"), "word\n").unwrap();
    let mut command = steadfast(&["daemon", "run"]);
    command.env("STEADFAST_DIR", &home);
    let daemon = Running::start(command);
    let is_up = || Daemon::new("steadfast").directory(&home).status().is_ok_and(|it| it.is_some());
    eventually("the daemon answers", is_up);

    let (mut connection, mut heading) = (None, "");
    for recorded in include_str!("daemon-1.txt").lines() {
        let line = fill(&recorded[2..], home.to_str().unwrap());
        match &recorded[..2] {
            "# " => heading = recorded,
            "> " => {
                // Only the first line of a connection is not JSON-RPC.
                if parse(&line).get("jsonrpc").is_none() {
                    let socket = UnixStream::connect(home.join("daemon/v1.sock")).unwrap();
                    socket.set_read_timeout(Some(PATIENCE)).unwrap();
                    connection = Some(BufReader::new(socket));
                }
                writeln!(connection.as_mut().unwrap().get_mut(), "{line}").unwrap();
            }
            _ => {
                let mut lines = connection.as_mut().unwrap().lines().map(|it| parse(&it.unwrap()));
                let actual = lines.find(|it| it.get("stderr").is_none()).expect(heading);
                assert!(matches(&parse(&line), &actual), "{heading}\nwas {line}\n is {actual}");
            }
        }
    }
    assert_eq!(daemon.finish().code, 0, "the recording ends with `daemon stop`");
}
