//! Starts the built command and collects what it prints.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::process::{Child, Command, Stdio};
use std::thread;

use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{PATIENCE, Rig, eventually, json_lines};

pub fn steadfast(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_steadfast"));
    // A refusal is noted in the store of logins, which must not be the user's.
    command.env("STEADFAST_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/state"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The command with the rig's fault server.
pub fn on(rig: &Rig, args: &[&str]) -> Command {
    let mut command = steadfast(args);
    command.arg("--").arg(rig.program()).args(rig.args());
    command
}

/// The command with a server that answers every request with `result`, byte for byte.
pub fn answered_with(result: &str, args: &[&str]) -> Command {
    sending(r#"{"jsonrpc":"2.0","id":%s,"result":%s}"#, result, args)
}

/// The command with a server that reacts to a request by giving its id and `text` to `printf`.
pub fn sending(format: &str, text: &str, args: &[&str]) -> Command {
    const SCRIPT: &str = r#"
        hello='{"protocolVersion":"2025-11-25","capabilities":{"resources":{},"prompts":{}}}'
        while read -r line; do
            id=${line#*'"id":'}
            case $line in
                *'"method":"initialize"'*)
                    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$hello" ;;
                *'"id":'*) printf "$1\n" "${id%%,*}" "$2" ;;
            esac
        done"#;
    let mut command = steadfast(args);
    command.args(["--era", "legacy", "--", "sh", "-c", SCRIPT, "sh", format, text]);
    command
}

/// Another test's child holds a copy of each descriptor until it executes, so closing takes time.
pub fn await_closed(mut pipe: &PipeWriter) {
    eventually("the pipe has no reader", || pipe.write(b" ").is_err());
}

pub fn closed_pipe() -> PipeWriter {
    let (_, writer) = io::pipe().unwrap();
    await_closed(&writer);
    writer
}

pub fn run(command: Command) -> Done {
    Running::start(command).finish()
}

pub fn run_with_input(command: Command, input: impl AsRef<[u8]>) -> Done {
    let mut running = Running::start(command);
    running.write(input);
    running.finish()
}

#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in {self:#?}");
        self
    }

    pub fn answers(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

/// Dropping it kills the command.
pub struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self { stdout: lines(child.stdout.take()), stderr: lines(child.stderr.take()), child }
    }

    pub fn write(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    }

    pub fn send(&mut self, call: Value) {
        self.write(format!("{call}\n"));
    }

    pub fn answer(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub fn line(&self) -> String {
        self.stdout.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{}", rest(&self.stderr)))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Closes stdin, and waits.
    pub fn finish(mut self) -> Done {
        self.child.stdin = None;
        self.wait()
    }

    pub fn wait(mut self) -> Done {
        eventually("the command exits", || self.has_exited());
        let code = self.child.wait().unwrap().code().expect("no signal ended the command");
        Done { code, stdout: rest(&self.stdout), stderr: rest(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn lines(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = unbounded();
    if let Some(mut stream) = stream.map(BufReader::new) {
        thread::spawn(move || {
            let mut line = String::new();
            while stream.read_line(&mut line).unwrap() > 0 {
                _ = sender.send(std::mem::take(&mut line));
            }
        });
    }
    receiver
}

fn rest(lines: &Receiver<String>) -> String {
    let mut text = String::new();
    loop {
        match lines.recv_timeout(PATIENCE) {
            Ok(line) => text += &line,
            Err(RecvTimeoutError::Disconnected) => return text,
            Err(RecvTimeoutError::Timeout) => panic!("something still holds the command's output"),
        }
    }
}
