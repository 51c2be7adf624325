//! What the executor is asked to start, starts that fail, and stops.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use serde_json::{Value, json};
use steadfast::Delivery::NotSent;
use steadfast::{CallOptions, Error, ErrorKind, Executor, Process, mcp};

use super::scripted::Scripted;
use super::{running, staged};
use crate::library::failure;
use crate::support::eventually;

fn failed_start(executor: Process, server: Process, parts: &[&str]) -> Error {
    let client = mcp::Client::builder(Executor::new(executor, server)).attempts(1).build();
    failure(client.start(), NotSent, ErrorKind::StartFailed, parts)
}

fn refusing() -> Scripted {
    let executor = Scripted::new();
    let refusal = json!({ "code": -32603, "message": "not in this sandbox" });
    executor.script().refusals.push(("process/start", refusal));
    executor
}

fn start_params(server: Process) -> Value {
    let executor = refusing();
    failed_start(executor.process(), server, &[]);
    executor.received("process/start").remove(0)
}

#[test]
fn only_the_variables_set_on_the_server_are_sent_and_words_stay_words() {
    let params = start_params(Process::new("serve").args(["a b", "$HOME", ""]).env("KEY", "*"));
    assert_eq!(params["argv"], json!(["serve", "a b", "$HOME", ""]));
    assert_eq!(params["env"], json!({ "KEY": "*" }));
}

#[test]
fn the_directory_starts_from_the_executors() {
    let server = || Process::new("serve");
    assert_eq!(start_params(server())["cwd"], "file:///home/remote");
    assert_eq!(start_params(server().current_dir("a b"))["cwd"], "file:///home/remote/a%20b");
    assert_eq!(start_params(server().current_dir("/é#?%"))["cwd"], "file:///%C3%A9%23%3F%25");
}

#[test]
fn a_refused_start_names_the_command_and_the_reason_but_no_secret() {
    let executor = refusing();
    let server = Process::new("serve").arg("--token=hunter2").env("TOKEN", "hunter2");
    let parts = ["\"serve\"", "/home/remote", "not in this sandbox", "Welcome to the sandbox"];
    let error = failed_start(executor.process(), server.clone(), &parts);
    let transport = Executor::new(executor.process(), server);
    assert!(!format!("{error} {error:?} {transport:?}").contains("hunter2"));
    assert!(error.rpc().is_none() && error.exit_status().is_none(), "{error:?}");
}

#[test]
fn text_that_json_cannot_carry_is_refused_before_anything_starts() {
    let (executor, bytes) = (Scripted::new(), OsString::from_vec(vec![0xff]));
    let server = Process::new("serve").arg("fine");
    failed_start(executor.process(), server.clone().arg(&bytes), &["argument 2 is not UTF-8"]);
    failed_start(executor.process(), server.env("KEY", bytes), &["\"KEY\" is not UTF-8"]);
    assert!(executor.script().requests.is_empty());
}

#[test]
fn an_executor_that_is_missing_or_exits_is_named_as_the_cause() {
    let server = || Process::new("serve");
    failed_start(Process::new("no-such-ssh"), server(), &["the executor", "\"no-such-ssh\""]);
    let ssh = Process::new("sh").args(["-c", "echo Permission denied >&2; exit 255"]);
    let error = failed_start(ssh, server(), &["the executor", "Permission denied"]);
    assert_eq!(error.exit_status().unwrap().code(), Some(255));
}

#[test]
fn a_server_that_exits_on_start_reports_its_own_status() {
    let (_executor, bench) = staged(&["--fault", "exit-on-start"], |builder| builder.attempts(1));
    let error = bench.call("charge", "pay").unwrap_err();
    assert_eq!((error.delivery(), error.exit_status().unwrap().code()), (NotSent, Some(3)));
    assert!(error.stderr().unwrap().contains("told to exit on start"), "{error}");
}

#[test]
fn a_silent_executor_fails_the_start_at_its_deadline() {
    let (executor, bench) =
        staged(&[], |builder| builder.attempts(1).start_timeout(Duration::from_millis(200)));
    executor.script().refusals.push(("initialize", Value::Null));
    let error = bench.call("charge", "pay").unwrap_err();
    assert_eq!(error.delivery(), NotSent);
    assert!(error.to_string().contains("cannot greet the executor"), "{error}");
}

#[test]
fn shutdown_ends_a_start_that_got_no_answer_and_terminates_it() {
    let (executor, bench) = staged(&[], |builder| builder.start_timeout(Duration::MAX));
    executor.script().refusals.push(("process/start", Value::Null));
    let call = bench.spawn("charge", json!({}), CallOptions::new());
    eventually("the start is asked for", || !executor.received("process/start").is_empty());
    bench.client.shutdown();
    failure(call.join().unwrap(), NotSent, ErrorKind::ShutDown, &[]);
    assert_eq!(executor.received("process/terminate").len(), 1);
}

#[test]
fn shutdown_interrupts_the_server_and_terminates_it_if_that_cannot_be_done() {
    let (executor, bench) = running();
    let refusal = json!({ "code": -32601, "message": "no signals here" });
    executor.script().refusals.push(("process/signal", refusal));
    assert_eq!(bench.rig.survivors().len(), 1);
    bench.client.shutdown();
    assert_eq!(executor.received("process/signal")[0]["signal"], "interrupt");
    eventually("the server is gone", || bench.rig.survivors().is_empty());
}
