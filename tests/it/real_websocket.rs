//! The real executor at a URL, behind a relay that cuts its connections.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{fs, thread};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::{CallOptions, ErrorKind, Executor, mcp};
use tempfile::TempDir;

use crate::cli::driver::{Running, on, run};
use crate::daemon::Home;
use crate::library::{failure, process};
use crate::real_http::certify;
use crate::support::{Kind, PATIENCE, Rig, eventually, installed};

const TOKEN: &str = "s3cr3t-s3cr3t-s3cr3t";

struct Codex {
    running: Running,
    address: String,
    home: TempDir,
}

impl Codex {
    fn start() -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("token"), format!("{TOKEN}\n")).unwrap();
        let mut command = Command::new(installed("executor/node_modules/.bin/codex"));
        command.args(
            "exec-server -c analytics.enabled=false -c check_for_update_on_startup=false"
                .split(' '),
        );
        command.args(
            "--listen ws://127.0.0.1:0 --ws-auth capability-token --ws-token-file".split(' '),
        );
        command
            .arg(home.path().join("token"))
            .env("CODEX_HOME", home.path())
            .env("HOME", home.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let running = Running::start(command);
        Self { address: running.line().trim().replace("ws://", ""), running, home }
    }
}

impl Drop for Codex {
    /// Its launcher passes this on, as it could not a kill.
    fn drop(&mut self) {
        self.running.signal(Signal::TERM);
        eventually("the executor ends", || self.running.has_exited());
    }
}

#[derive(Default)]
struct Relay {
    target: Mutex<String>,
    /// Each direction of a connection ends after fewer bytes than this, unless it is 0.
    span: AtomicU64,
    is_down: AtomicBool,
    open: Mutex<Vec<TcpStream>>,
    connections: AtomicU64,
}

impl Relay {
    fn to(codex: &Codex) -> (Arc<Self>, String) {
        let relay = Arc::new(Self { target: codex.address.clone().into(), ..Self::default() });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, own) = (format!("ws://{}", listener.local_addr().unwrap()), relay.clone());
        thread::spawn(move || listener.incoming().flatten().for_each(|near| _ = own.join(near)));
        (relay, url)
    }

    fn join(&self, near: TcpStream) -> io::Result<()> {
        let mut open = self.open.lock();
        if self.is_down.load(SeqCst) {
            return Ok(());
        }
        let far = TcpStream::connect(&*self.target.lock())?;
        self.connections.fetch_add(1, SeqCst);
        for (from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near.try_clone()?)] {
            let bytes = RandomState::new().hash_one(()).checked_rem(self.span.load(SeqCst));
            to.set_nodelay(true)?;
            thread::spawn(move || {
                _ = io::copy(&mut (&from).take(bytes.unwrap_or(u64::MAX)), &mut to)
                    .and_then(|_| to.flush());
                _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
            });
        }
        *open = vec![near];
        Ok(())
    }

    fn cut(&self) {
        self.open.lock().drain(..).for_each(|it| _ = it.shutdown(Shutdown::Both));
    }
}

fn client(url: &str, rig: &Rig) -> mcp::Client {
    mcp::Client::builder(Executor::at(url, Some(TOKEN), process(rig)).unwrap())
        .timeout(PATIENCE)
        .build()
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn every_call_runs_once_on_one_server_through_cuts_at_random_bytes() {
    let (codex, rig) = (Codex::start(), Rig::new(&[]));
    let (relay, url) = Relay::to(&codex);
    let client = client(&url, &rig);
    client.start().unwrap();
    relay.span.store(12_000, SeqCst);
    relay.cut();
    let charge = |key: String| {
        assert_eq!(
            client.call_tool("charge", json!({ "key": key })).unwrap().text(),
            format!("charge {key}")
        );
        assert_eq!(rig.runs(&key), 1);
    };
    thread::scope(|scope| {
        for caller in 0..4 {
            scope.spawn(move || (0..150).for_each(|call| charge(format!("{caller}-{call}"))));
        }
    });
    relay.span.store(0, SeqCst);
    relay.cut();
    let large = "x".repeat(5 << 20);
    let echoed = client.call_tool("echo", json!({ "a": large })).unwrap();
    assert!(echoed.structured::<serde_json::Value>().unwrap()["a"] == large);
    assert!(relay.connections.load(SeqCst) > 20);
    assert_eq!(
        (rig.starts().len(), client.counters().faults, rig.details(Kind::Run).len()),
        (1, 0, 601)
    );
    client.shutdown();
    eventually("the server has ended", || rig.survivors().is_empty());
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn a_session_that_is_gone_or_has_lost_output_is_the_usual_recovery() {
    for is_gone in [true, false] {
        let (codex, other, rig) = (Codex::start(), Codex::start(), Rig::new(&[]));
        let (relay, url) = Relay::to(&codex);
        let client = client(&url, &rig);
        let arguments = json!({ "key": "a", "until": rig.path("go"), "fault": "big=3000000" });
        let call = client.spawn_tool("block", arguments, &CallOptions::new());
        eventually("the call runs", || rig.runs("a") == 1);
        relay.is_down.store(true, SeqCst);
        relay.cut();
        if is_gone {
            *relay.target.lock() = other.address.clone();
        } else {
            // The server takes no other step before it has written all of its reply.
            let written = || fs::read_to_string(format!("/proc/{}/io", rig.starts()[0])).unwrap();
            rig.release("go");
            eventually("the reply is out", || {
                written().lines().any(|it| it.starts_with("wchar: 3") && it.len() == 14)
            });
        }
        relay.is_down.store(false, SeqCst);
        let why = if is_gone { "cannot be resumed" } else { "has a gap" };
        failure(call.join(), Unknown, ErrorKind::ConnectionLost, &[why]);
        client.call_tool("charge", json!({ "key": "b" })).unwrap();
        assert_eq!((rig.runs("a"), rig.runs("b"), rig.starts().len()), (1, 1, 2));
    }
}

#[test]
#[ignore = "needs tests/servers/install-executor"]
fn the_command_gives_the_token_and_shares_the_server() {
    let (codex, rig, home) = (Codex::start(), Rig::new(&[]), Home::new());
    let (url, file) = (format!("ws://{}", codex.address), codex.home.path().join("token"));
    for _ in 0..2 {
        let mut call = home.steadfast(&[
            "call",
            "charge",
            "--shared",
            "--executor-url",
            &url,
            "--executor-token-file",
        ]);
        call.arg(&file).arg("--").arg(rig.program()).args(rig.args());
        run(call).exits(0);
    }
    assert_eq!(rig.starts().len(), 1);
    home.daemon().stop().unwrap();
    eventually("the server has ended", || rig.survivors().is_empty());

    let refused =
        mcp::Client::builder(Executor::at(&url, Some("wrong-s3cr3t"), process(&rig)).unwrap())
            .build();
    let error = failure(refused.start(), NotSent, ErrorKind::Unauthorized, &["refuses the token"]);
    assert!(!format!("{error:?}").contains("s3cr3t"));
    run(home.steadfast(&["tools", "--executor-url", "http://127.0.0.1:1", "--", "x"]))
        .exits(2)
        .says("ws://");
}

#[test]
#[ignore = "needs tests/servers/install-executor and openssl"]
fn wss_needs_a_trusted_certificate_and_is_resumed_too() {
    const FRONT: &str = "
import asyncio, ssl, sys
async def copy(source, sink):
    while data := await source.read(65536):
        sink.write(data)
        await sink.drain()
    sink.transport.abort()
async def join(source, sink):
    far = await asyncio.open_connection('127.0.0.1', sys.argv[1])
    await asyncio.gather(copy(source, far[1]), copy(far[0], sink), return_exceptions=True)
async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain('server.pem', 'server.key')
    server = await asyncio.start_server(join, '127.0.0.1', 0, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()
asyncio.run(main())";
    let (codex, rig) = (Codex::start(), Rig::new(&[]));
    let ((relay, url), folder) = (Relay::to(&codex), codex.home.path());
    certify(folder, "ca", None);
    certify(folder, "server", Some("ca"));
    let mut front = Command::new("python3");
    front.args(["-c", FRONT, url.rsplit(':').next().unwrap()]).current_dir(folder);
    front.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let front = Running::start(front);
    let url = format!("wss://127.0.0.1:{}", front.line().trim());
    let command = |words: &[&str]| {
        let flags = ["--executor-url", &url, "--executor-token-file", "token"];
        let mut command = on(&rig, &[words, &flags].concat());
        command.current_dir(folder);
        command
    };
    run(command(&["tools"])).exits(3).says("certificate");

    let mut batch = command(&["batch"]);
    batch.env("SSL_CERT_FILE", "ca.pem");
    let mut batch = Running::start(batch);
    for key in 0..10 {
        let arguments = json!({ "key": key, "padding": "x".repeat(300_000) });
        batch.write(format!("{}\n", json!({ "tool": "charge", "arguments": arguments })));
        assert!(batch.line().contains(&format!("charge {key}")));
        relay.cut();
    }
    batch.finish().exits(0);
    assert_eq!((rig.starts().len(), rig.details(Kind::Run).len()), (1, 10));
}
