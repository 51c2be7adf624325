//! An executor that runs on the test's own threads, so that a test can steer it as it goes.
//!
//! The process that the client starts only relays its stdin and stdout through two named pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Mutex, MutexGuard};
use rustix::process::{self as sys, Pid, Signal, WaitId, WaitIdOptions};
use serde_json::{Value, json};
use steadfast::Process;
use tempfile::TempDir;

use crate::support::eventually;

const RELAY: &str = r#"mkfifo $$.in $$.out && echo $$ >door || exit
echo 'Welcome to the sandbox'
cat $$.out &
exec cat >$$.in"#;

/// What becomes of one `process/write`.
#[derive(Clone, Copy)]
pub struct Cue {
    /// Whether the bytes reach the server.
    pub written: bool,
    /// A status, `error`, or `vanish` for an executor that ends and leaves its server running.
    pub answer: &'static str,
    /// Whether the answer waits for [`Scripted::release`].
    pub held: bool,
}

impl Cue {
    pub fn answer(answer: &'static str) -> Self {
        Self { written: answer == "accepted", answer, held: false }
    }
}

/// What becomes of one notification.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Sent,
    Twice,
    /// It is sent after the next one, and `process/read` does not have it.
    Overtaken,
    /// Only `process/read` has it.
    Dropped,
    /// It is dropped, and evicted with all before it.
    Evicted,
}

/// Is given each notification.
pub type Fates = Box<dyn FnMut(&Value) -> Fate + Send>;

#[derive(Default)]
pub struct Script {
    /// For the next writes. Others are accepted, unless `starting`.
    pub cues: VecDeque<Cue>,
    pub starting: bool,
    pub fates: Option<Fates>,
    /// The most bytes in one chunk of output.
    pub chunk: Option<usize>,
    /// Methods that get this error, or no answer if it is null.
    pub refusals: Vec<(&'static str, Value)>,
    /// Every request, without the bytes of a write.
    pub requests: Vec<Value>,
    held: Option<(Arc<Session>, Value)>,
}

pub struct Scripted {
    script: Arc<Mutex<Script>>,
    door: File,
    directory: TempDir,
}

impl Scripted {
    pub fn new() -> Self {
        let (directory, script) = (TempDir::new().unwrap(), Arc::<Mutex<Script>>::default());
        let path = directory.path().to_owned();
        assert!(Command::new("mkfifo").arg(path.join("door")).status().unwrap().success());
        let door = File::options().read(true).write(true).open(path.join("door")).unwrap();
        let (knocks, shared) = (BufReader::new(door.try_clone().unwrap()), script.clone());
        thread::spawn(move || {
            for relay in knocks.lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
                let (path, script) = (path.join(relay), shared.clone());
                thread::spawn(move || serve(&path, script));
            }
        });
        Self { script, door, directory }
    }

    pub fn process(&self) -> Process {
        Process::new("sh").args(["-c", RELAY]).current_dir(self.directory.path())
    }

    /// The same as one line of shell words.
    #[cfg(feature = "cli")]
    pub fn command_line(&self) -> String {
        let script = format!("cd \"$0\" || exit\n{RELAY}");
        shlex::try_join(["sh", "-c", &script, self.directory.path().to_str().unwrap()]).unwrap()
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    pub fn cue(&self, cues: impl IntoIterator<Item = Cue>) {
        self.script().cues.extend(cues);
    }

    pub fn fates(&self, fates: impl FnMut(&Value) -> Fate + Send + 'static) {
        self.script().fates = Some(Box::new(fates));
    }

    /// The parameters of each request with this method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        let requests = &self.script().requests;
        requests.iter().filter(|it| it["method"] == method).map(|it| it["params"].clone()).collect()
    }

    pub fn await_held(&self) {
        eventually("an answer is held", || self.script().held.is_some());
    }

    pub fn release(&self) {
        let (session, answer) = self.script().held.take().unwrap();
        session.send(&answer);
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        _ = self.door.write_all(b"\n");
    }
}

struct Session {
    script: Arc<Mutex<Script>>,
    wire: Mutex<Option<File>>,
    stdin: Mutex<Option<ChildStdin>>,
    server: Mutex<Server>,
}

#[derive(Default)]
struct Server {
    /// `None` once it may have been reaped.
    pid: Option<Pid>,
    seq: u64,
    retained: Vec<Value>,
    overtaken: Option<Value>,
    exit_code: Option<i32>,
}

fn serve(relay: &Path, script: Arc<Mutex<Script>>) {
    let Ok(requests) = File::open(relay.with_extension("in")) else { return };
    let wire = File::options().write(true).open(relay.with_extension("out")).ok().into();
    let session = Arc::new(Session { script, wire, stdin: None.into(), server: Mutex::default() });
    for line in BufReader::new(requests).lines() {
        let Ok(request) = serde_json::from_str(&line.unwrap()) else { break };
        session.handle(request);
    }
    // Unlike the real one it kills nothing here, so that a missing `process/terminate` shows.
    session.wire.lock().take();
}

impl Session {
    fn send(&self, message: &Value) {
        if let Some(wire) = &mut *self.wire.lock() {
            _ = wire.write_all(format!("{message}\n").as_bytes());
        }
    }

    fn handle(self: &Arc<Self>, mut request: Value) {
        let chunk = request["params"]["chunk"].take();
        let (id, method, params) = (&request["id"], &request["method"], &request["params"]);
        let refusal = {
            let mut script = self.script.lock();
            script.requests.push(request.clone());
            script.refusals.iter().find(|(refused, _)| method == refused).cloned()
        };
        let result = match (method.as_str().unwrap(), refusal) {
            ("initialized", _) | (_, Some((_, Value::Null))) => return,
            (_, Some((_, error))) => return self.send(&json!({ "id": id, "error": error })),
            ("initialize", _) => json!({ "environmentInfo": { "cwd": "file:///home/remote" } }),
            ("process/start", _) => self.start(params),
            ("process/write", _) => return self.write(id, chunk.as_str().unwrap()),
            ("process/read", _) => self.read(params["afterSeq"].as_u64().unwrap()),
            ("process/signal", _) => self.signal(Signal::INT),
            ("process/terminate", _) => self.signal(Signal::KILL),
            (other, _) => panic!("an executor has no {other}"),
        };
        self.send(&json!({ "id": id, "result": result }));
    }

    fn start(self: &Arc<Self>, params: &Value) -> Value {
        let argv: Vec<String> = serde_json::from_value(params["argv"].clone()).unwrap();
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        (*self.stdin.lock(), self.server.lock().pid) =
            (child.stdin.take(), Some(Pid::from_child(&child)));
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let session = self.clone();
        thread::spawn(move || {
            thread::scope(|scope| {
                scope.spawn(|| session.forward("stdout", stdout));
                scope.spawn(|| session.forward("stderr", stderr));
                let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                sys::waitid(WaitId::Pid(Pid::from_child(&child)), unreaped).unwrap();
                session.server.lock().pid = None;
                let status = child.wait().unwrap();
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                session.notify("process/exited", json!({ "exitCode": code }));
            });
            session.notify("process/closed", json!({}));
        });
        json!({ "processId": params["processId"] })
    }

    fn write(self: &Arc<Self>, id: &Value, chunk: &str) {
        let cue = {
            let mut script = self.script.lock();
            let usual = Cue::answer(if script.starting { "starting" } else { "accepted" });
            script.cues.pop_front().unwrap_or(usual)
        };
        if cue.answer == "vanish" {
            self.wire.lock().take();
        }
        if cue.written {
            let bytes = BASE64_STANDARD.decode(chunk).unwrap();
            _ = self.stdin.lock().as_mut().unwrap().write_all(&bytes);
        }
        let answer = match cue.answer {
            "vanish" => {
                return self.script.lock().refusals.push(("process/terminate", Value::Null));
            }
            "error" => json!({ "id": id, "error": { "code": -32603, "message": "out of ink" } }),
            status => json!({ "id": id, "result": { "status": status } }),
        };
        if cue.held {
            self.script.lock().held = Some((self.clone(), answer));
        } else {
            self.send(&answer);
        }
    }

    fn read(&self, after: u64) -> Value {
        let Server { seq, retained, exit_code, .. } = &*self.server.lock();
        let chunks: Vec<_> =
            retained.iter().filter(|it| it["seq"].as_u64() > Some(after)).collect();
        json!({
            "chunks": chunks, "nextSeq": seq + 1, "exited": exit_code.is_some(),
            "exitCode": exit_code, "closed": false, "failure": null,
        })
    }

    fn signal(&self, signal: Signal) -> Value {
        let server = self.server.lock();
        json!({ "running": server.pid.is_some_and(|pid| sys::kill_process(pid, signal).is_ok()) })
    }

    fn forward(&self, stream: &str, mut pipe: impl Read) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            let size = self.script.lock().chunk.unwrap_or(length);
            for chunk in buffer[..length].chunks(size) {
                let params = json!({ "stream": stream, "chunk": BASE64_STANDARD.encode(chunk) });
                self.notify("process/output", params);
            }
        }
    }

    fn notify(&self, method: &str, mut params: Value) {
        let server = &mut *self.server.lock();
        server.seq += 1;
        (params["seq"], params["processId"]) = (server.seq.into(), "server".into());
        let message = json!({ "method": method, "params": params });
        let fate = self.script.lock().fates.as_mut().map_or(Fate::Sent, |fates| fates(&message));
        match (method, fate) {
            (_, Fate::Evicted) => server.retained.clear(),
            (_, Fate::Overtaken) => return server.overtaken = Some(message),
            ("process/output", _) => server.retained.push(params),
            ("process/exited", _) => server.exit_code = params["exitCode"].as_i64().map(|c| c as _),
            _ => {}
        }
        let copies = usize::from(fate == Fate::Sent) + 2 * usize::from(fate == Fate::Twice);
        (0..copies).for_each(|_| self.send(&message));
        server.overtaken.take().inspect(|late| self.send(late));
    }
}
