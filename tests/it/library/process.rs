//! How a server's process is found and set up, and its stderr.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, StartFailed};
use steadfast::{Process, mcp};

use super::bench::{Bench, failure, process};
use super::reexec::alone_with;
use crate::support::Rig;

fn surroundings(server: Process) -> Value {
    mcp::Client::builder(server).build().call_tool("env", ()).unwrap().structured().unwrap()
}

fn assert_cannot_start(server: Process, parts: &[&str]) {
    let client = mcp::Client::builder(server).build();
    failure(client.start(), NotSent, StartFailed, parts);
    assert_eq!(client.counters().resends, 0, "another try cannot help");
}

#[test]
fn arguments_and_variables_arrive_as_they_are() {
    let (rig, text) = (Rig::new(&["--"]), "a b 'c' \"d\" $HOME $(e) *\né");
    let seen = surroundings(process(&rig).args([text, ""]).env("NOTE", text));
    assert!(seen["args"].as_array().unwrap().ends_with(&[json!(text), json!("")]));
    assert_eq!(seen["env"]["NOTE"], text);
    assert_eq!(seen["env"]["PATH"], std::env::var("PATH").unwrap());
}

#[test]
fn a_clean_environment_has_only_what_was_set() {
    let rig = Rig::new(&[]);
    let seen = surroundings(process(&rig).env("BEFORE", "1").clean_env().env("AFTER", "2"));
    assert_eq!(seen["env"], json!({ "BEFORE": "1", "AFTER": "2" }));
}

#[test]
fn a_program_is_found_from_the_servers_directory_and_on_its_path() {
    let rig = Rig::new(&[]);
    fs::create_dir(rig.path("bin")).unwrap();
    symlink(rig.program(), rig.path("bin/server")).unwrap();
    let directory = fs::canonicalize(rig.path("")).unwrap();
    for server in [Process::new("bin/server"), Process::new("server").env("PATH", rig.path("bin"))]
    {
        let seen = surroundings(server.args(rig.args()).current_dir(&directory));
        assert_eq!(seen["cwd"], directory.to_str().unwrap());
    }
}

#[test]
fn with_no_path_at_all_the_working_directory_is_not_searched() {
    alone_with(
        |child| child.env_remove("PATH"),
        || {
            let rig = Rig::new(&[]);
            fs::write(rig.path("script"), "").unwrap();
            symlink("/bin/sh", rig.path("stray")).unwrap();
            let server = Process::new("stray").arg("script").current_dir(rig.path(""));
            assert_cannot_start(server, &["was not found"]);
        },
    );
}

#[test]
fn what_cannot_be_run_is_named_at_once() {
    let rig = Rig::new(&[]);
    let (missing, plain) = (rig.path("missing"), rig.path("plain"));
    fs::write(&plain, "").unwrap();
    assert_cannot_start(Process::new("nothing").env("PATH", "/a:/b"), &["\"nothing\"", "/a:/b"]);
    assert_cannot_start(Process::new(&missing), &[&missing, "No such file"]);
    assert_cannot_start(Process::new(&plain), &[&plain, "Permission denied"]);
    assert_cannot_start(process(&rig).current_dir(&missing), &[&missing, "does not exist"]);
    assert_cannot_start(process(&rig).current_dir(&plain), &[&plain, "not a directory"]);
    assert_cannot_start(process(&rig).arg("a\0b"), &["nul byte"]);
    assert_cannot_start(process(&rig).arg("x".repeat(8 << 20)), &["Argument list too long"]);
    assert_cannot_start(Process::new(format!("{plain}/below")), &[&plain, "Not a directory"]);
    assert_cannot_start(process(&rig).env("", "x"), &["name of a variable is empty"]);
    assert_cannot_start(process(&rig).env("KEY=x", ""), &["equals sign after \"KEY\""]);
}

#[test]
fn the_last_value_of_a_variable_counts_and_its_case_matters() {
    let rig = Rig::new(&[]);
    let seen = surroundings(process(&rig).clean_env().envs([("A", "1"), ("a", "2"), ("A", "3")]));
    assert_eq!(seen["env"], json!({ "A": "3", "a": "2" }));
}

#[test]
fn a_script_whose_interpreter_is_missing_is_not_called_missing_itself() {
    let rig = Rig::new(&[]);
    // Written by a child, since a descriptor that a parallel test inherits would make it busy.
    let write = r#"echo '#!/no/such/python' > "$0" && chmod +x "$0""#;
    let script = rig.path("script");
    assert!(
        std::process::Command::new("sh").args(["-c", write, &script]).status().unwrap().success()
    );
    assert_cannot_start(Process::new(&script), &[&script, "interpreter"]);
}

#[test]
fn arguments_and_values_stay_out_of_errors_and_debug_output() {
    let server = Process::new("/no/such").arg("--token=hunter2").env("TOKEN", "hunter2");
    let misspelt = server.clone().env("TOKEN=hunter2", "");
    let refusal = mcp::Client::builder(misspelt.clone()).build().start().unwrap_err();
    assert!(!format!("{misspelt:?} {refusal} {refusal:?}").contains("hunter2"));
    let client = mcp::Client::builder(server.clone()).build();
    let error = client.start().unwrap_err();
    assert!(!format!("{server:?} {client:?} {error} {error:?}").contains("hunter2"));
}

#[test]
fn stderr_is_drained_and_its_last_8_kib_are_kept() {
    let bench = Bench::new(&[]);
    bench.faulty("read", "-", "stderr-flood=1024").unwrap();
    let error = failure(bench.faulty("charge", "k", "crash-after"), Unknown, ConnectionLost, &[]);
    let tail = error.stderr().unwrap();
    assert!(tail.ends_with("crashed after the call") && (8000..=8192).contains(&tail.len()));
}

#[test]
fn a_server_may_close_its_stderr() {
    let rig = Rig::new(&[]);
    let launcher = Process::new("sh").args(["-c", r#"exec "$0" "$@" 2>/dev/null"#]);
    let server = launcher.arg(rig.program()).args(rig.args());
    let bench = Bench::through(server, rig, |builder| builder);
    bench.assert_serves("k");
    let error = failure(bench.faulty("charge", "-", "crash-after"), Unknown, ConnectionLost, &[]);
    assert_eq!((error.stderr(), bench.client.epoch()), (None, 1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_that_makes_a_group_of_its_own_still_ends_with_its_children() {
    let rig = Rig::new(&["--fault", "grandchild"]);
    let server = Process::new("setsid").arg(rig.program()).args(rig.args());
    let bench = Bench::through(server, rig, |builder| builder);
    failure(bench.faulty("charge", "-", "crash-after"), Unknown, ConnectionLost, &[]);
    assert!(bench.rig.survivors().is_empty());
    bench.assert_serves("k");
    bench.client.shutdown();
    assert!(bench.rig.survivors().is_empty());
}
