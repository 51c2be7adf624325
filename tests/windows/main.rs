//! The process and socket transports on Windows, where the other tests do not build.

#![cfg(windows)]

mod server;

use std::io::{ErrorKind as IoKind, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, StartFailed, Timeout};
use steadfast::protocol::{Attempt, Fault, Greeting, Protocol};
use steadfast::transport::Transport;
use steadfast::{Builder, CallOptions, Client, Error, Process, Request, Socket};
use tempfile::TempDir;

use server::{ARGS, ROLE};

struct Plain;

impl Protocol for Plain {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        attempt.request(&Request::new("hello")).map(|_| Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("ping")
    }
}

fn server() -> Process {
    Process::new(env::current_exe().unwrap()).args(ARGS).env(ROLE, "server")
}

fn client(transport: impl Transport) -> Client<Plain> {
    Builder::new(transport, Plain).health_interval(None).build()
}

fn call(client: &Client<Plain>, request: Request) -> Result<Value, Error> {
    client.request(request).map(|result| serde_json::from_str(result.get()).unwrap())
}

fn surroundings(server: Process) -> Value {
    call(&client(server), Request::new("surroundings")).unwrap()
}

fn crash_once(directory: &TempDir, name: &str) -> Request {
    Request::new("crash-once").param("file", directory.path().join(name))
}

/// A port that other processes connect to, so that the test can hold them and see them die.
struct Line(TcpListener);

impl Line {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn port(&self) -> Value {
        json!(self.0.local_addr().unwrap().port())
    }

    fn request(method: &'static str, port: &Value) -> Request {
        Request::new(method).param("port", port)
    }

    fn answer(&self) -> TcpStream {
        self.0.accept().unwrap().0
    }

    /// Has the server do `method`, and returns the connection that this leads to.
    fn through(client: &Client<Plain>, method: &'static str) -> TcpStream {
        let line = Self::new();
        client.request(Self::request(method, &line.port())).unwrap();
        line.answer()
    }
}

#[track_caller]
fn assert_dies(mut process: TcpStream) {
    process.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let end = process.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(end, Ok(0) | Err(IoKind::ConnectionReset)), "{end:?}");
}

/// A directory as npm leaves it, with `tool.cmd` beside a script for `sh`.
fn batch_file() -> (TempDir, Process) {
    let directory = TempDir::with_prefix("with space").unwrap();
    let (program, args) = (env::current_exe().unwrap(), ARGS.join(" "));
    let script = format!("@echo off\r\n\"{}\" {args} %*\r\n", program.display());
    fs::write(directory.path().join("tool.cmd"), script).unwrap();
    fs::write(directory.path().join("tool"), "#!/bin/sh\n").unwrap();
    let tool = Process::new("tool").env(ROLE, "server").env("Path", directory.path());
    (directory, tool)
}

#[test]
fn messages_larger_than_a_pipe_go_both_ways_from_many_threads() {
    let client = client(server());
    thread::scope(|scope| {
        for letter in ["a", "b", "c", "d"] {
            let (client, text) = (&client, letter.repeat(1 << 20));
            scope.spawn(move || {
                let echoed = call(client, Request::new("echo").param("text", &text)).unwrap();
                assert!(echoed["text"] == text);
            });
        }
    });
    assert_eq!(client.epoch(), 1);
}

#[test]
fn a_crash_replays_a_read_and_leaves_a_write_unknown() {
    let (client, directory) = (client(server()), TempDir::new().unwrap());
    call(&client, crash_once(&directory, "read").idempotent(true)).unwrap();
    assert_eq!(client.epoch(), 2);
    let error = call(&client, crash_once(&directory, "write")).unwrap_err();
    assert_eq!((error.delivery(), error.kind()), (Unknown, ConnectionLost));
    assert_eq!(error.exit_status().unwrap().code(), Some(7));
    assert!(error.stderr().unwrap().ends_with("last words"), "{error}");
    assert_eq!(call(&client, Request::new("seen")).unwrap(), json!(["hello", "seen"]));
}

#[test]
fn a_blocked_write_meets_its_deadline_and_what_was_not_sent_never_arrives() {
    let client = client(server());
    let held = Line::through(&client, "stop-reading");
    let within_a_second = |request| {
        let options = CallOptions::new().timeout(Duration::from_secs(1));
        let error = client.request_with(request, &options).unwrap_err();
        (error.delivery(), error.kind())
    };
    let large = Request::new("large").param("text", "x".repeat(1 << 20));
    assert_eq!(within_a_second(large), (Unknown, Timeout));
    assert_eq!(within_a_second(Request::new("behind")), (NotSent, Timeout));
    drop(held);
    let seen = call(&client, Request::new("seen")).unwrap();
    assert_eq!(seen, json!(["hello", "stop-reading", "large", "seen"]));
}

#[test]
fn a_shutdown_ends_a_server_that_does_not_read_and_its_children() {
    for watchdog in [true, false] {
        let client = client(server().watchdog(watchdog));
        let processes = ["spawn", "stop-reading"].map(|method| Line::through(&client, method));
        client.notify(Request::new("large").param("text", "x".repeat(1 << 20))).unwrap();
        client.shutdown();
        processes.into_iter().for_each(assert_dies);
    }
}

#[test]
fn an_exit_is_seen_although_a_child_holds_the_pipes() {
    let (client, directory) = (client(server()), TempDir::new().unwrap());
    let child = Line::through(&client, "spawn");
    let error = call(&client, crash_once(&directory, "write")).unwrap_err();
    assert!(error.to_string().contains("the server exited"), "{error}");
    assert_dies(child);
}

#[test]
fn a_servers_children_end_with_a_host_that_is_killed() {
    let (line, mut host) = (Line::new(), Command::new(env::current_exe().unwrap()));
    host.args(ARGS).env(ROLE, format!("host {}", line.port())).stdout(Stdio::null());
    let mut host = host.spawn().unwrap();
    let processes = [line.answer(), line.answer()];
    host.kill().unwrap();
    host.wait().unwrap();
    processes.into_iter().for_each(assert_dies);
}

#[test]
fn a_batch_file_is_found_by_its_stem_and_ends_with_what_it_started() {
    let (directory, tool) = batch_file();
    let relative = Process::new(r".\tool").env(ROLE, "server").current_dir(directory.path());
    for tool in [tool, relative] {
        let client = client(tool);
        let server = Line::through(&client, "stop-reading");
        client.shutdown();
        assert_dies(server);
    }
}

#[test]
fn a_batch_files_arguments_stay_text() {
    let (_directory, tool) = batch_file();
    let words = [
        "a b",
        "",
        "x&echo y",
        "a|b",
        "<c>",
        "^",
        "!OS!",
        "(d)",
        r#"{"key":"a&b"}"#,
        r"C:\dir\",
        "é",
    ];
    assert_eq!(surroundings(tool.clone().args(words))["args"], json!(words));
    let error = client(tool.arg("two\nlines")).start().unwrap_err();
    assert_eq!((error.delivery(), error.kind()), (NotSent, StartFailed), "{error}");
}

#[test]
fn a_batch_files_percent_signs_stay_text() {
    let (_directory, tool) = batch_file();
    let words = ["%OS%", "100%", "a%20b"];
    assert_eq!(surroundings(tool.args(words))["args"], json!(words));
}

#[test]
fn the_working_directory_is_not_searched() {
    let (directory, tool) = batch_file();
    let error = client(tool.env("PATH", r"C:\none;").current_dir(directory.path())).start();
    assert!(error.unwrap_err().to_string().contains("was not found on PATH"));
}

#[test]
fn the_last_spelling_of_a_variable_wins_and_a_clean_environment_keeps_the_system_root() {
    let seen = surroundings(server().clean_env().env("note", "first").env("NOTE", "last"));
    let values = |wanted: &str| -> Vec<_> {
        let all = seen["env"].as_object().unwrap().iter();
        all.filter(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value).collect()
    };
    assert_eq!(values("note"), ["last"]);
    assert_eq!(values("SystemRoot"), [&env::var("SystemRoot").unwrap()]);
    assert_eq!(values("NoDefaultCurrentDirectoryInExePath"), ["1"]);
}

#[test]
fn a_tcp_connection_is_made_again_and_a_refusal_is_named() {
    let line = Line::new();
    let socket = Socket::tcp(format!("127.0.0.1:{}", line.port()));
    let serving = thread::spawn(move || {
        for stream in [(); 2].iter().map(|()| line.answer()) {
            server::serve(&stream, &stream);
            _ = stream.shutdown(Shutdown::Both);
        }
    });
    let connected = client(socket.clone());
    assert_eq!(call(&connected, Request::new("hang-up")).unwrap_err().delivery(), Unknown);
    let text = "x".repeat(4 << 20);
    assert!(call(&connected, Request::new("echo").param("text", &text)).unwrap()["text"] == text);
    connected.shutdown();
    serving.join().unwrap();
    let error = Builder::new(socket, Plain).attempts(1).build().start().unwrap_err();
    assert!(error.to_string().contains("os error 10061"), "{error}");
}
