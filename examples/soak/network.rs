//! Lossy ways over loopback: an HTTP front for the server, and a relay in front of an executor.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use steadfast::Process;

use crate::Outcome;
use crate::calls::below;

/// How many connections were cut on purpose.
pub type Cuts = AtomicU64;

/// Serves each connection on a thread, until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    fn new(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Outcome<Self> {
        let (listener, is_closed) =
            (TcpListener::bind("127.0.0.1:0")?, Arc::<AtomicBool>::default());
        let (address, own, serve) = (listener.local_addr()?, is_closed.clone(), Arc::new(serve));
        let thread = thread::Builder::new().name("listener".into()).spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.load(SeqCst)) {
                let serve = serve.clone();
                _ = thread::Builder::new()
                    .name("connection".into())
                    .spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
            }
        })?;
        Ok(Self { address, is_closed, thread: Some(thread) })
    }

    /// Each connection has a server of its own, and may be cut before a call reaches that or after.
    pub fn http(serve: &[String], is_modern: bool, cuts: Arc<Cuts>) -> Outcome<Self> {
        let serve = serve.to_vec();
        Self::new(move |stream| {
            let mut command = Command::new(&serve[0]);
            command.args(&serve[1..]).args(["--era", if is_modern { "modern" } else { "legacy" }]);
            let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let served = bridge(&stream, &mut server, is_modern, &cuts);
            drop(stream);
            server.kill().and_then(|()| server.wait()).and(served)
        })
    }

    /// Each direction of a connection ends after a random number of bytes.
    pub fn relay(target: SocketAddr, cuts: Arc<Cuts>) -> Outcome<Self> {
        Self::new(move |near| {
            let far = TcpStream::connect(target)?;
            far.set_nodelay(true)?;
            let copy = |from: &TcpStream, mut to: &TcpStream| {
                let (mut rest, mut buffer) = (from.take(below(400_000)), [0; 8192]);
                while let Ok(length @ 1..) = rest.read(&mut buffer)
                    && to.write_all(&buffer[..length]).is_ok()
                {
                    // Or the executor's next small message would wait 40 ms.
                    _ = socket2::SockRef::from(from).set_tcp_quickack(true);
                }
                cuts.fetch_add((rest.limit() == 0).into(), SeqCst);
                _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
            };
            thread::scope(|scope| {
                thread::Builder::new()
                    .name("relay".into())
                    .spawn_scoped(scope, || copy(&far, &near))?;
                copy(&near, &far);
                Ok(())
            })
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        _ = TcpStream::connect(self.address);
        self.thread.take().map(JoinHandle::join);
    }
}

fn bridge(
    mut stream: &TcpStream,
    server: &mut Child,
    is_modern: bool,
    cuts: &Cuts,
) -> io::Result<()> {
    let pipes = server.stdin.take().zip(server.stdout.take().map(BufReader::<ChildStdout>::new));
    let (mut input, mut output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let mut ask = |message: &Value| {
        input.write_all(format!("{message}\n").as_bytes())?;
        let mut reply = String::new();
        if !message["id"].is_null() && output.read_line(&mut reply)? == 0 {
            return Err(io::Error::from(io::ErrorKind::BrokenPipe));
        }
        Ok(reply)
    };
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": { "protocolVersion": "2025-11-25" } });
    if !is_modern {
        ask(&hello)?;
        ask(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
    }
    let is_cut = || (below(400) == 0).then(|| cuts.fetch_add(1, SeqCst)).is_some();
    let (mut requests, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        if let Some(number) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = number.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            let mut body = vec![0; std::mem::take(&mut length)];
            requests.read_exact(&mut body)?;
            let (status, reply) = match serde_json::from_slice::<Value>(&body) {
                _ if is_cut() => break,
                Ok(message) => (if message["id"].is_null() { 202 } else { 200 }, ask(&message)?),
                Err(_) => (405, String::new()),
            };
            if is_cut() {
                break;
            }
            let head = format!(
                "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nContent-Length: {}",
                reply.len()
            );
            stream.write_all(format!("{head}\r\n\r\n{reply}").as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}

/// The real executor, listening on loopback.
pub struct Remote {
    pub address: SocketAddr,
    child: Child,
}

impl Remote {
    const ARGUMENTS: [&str; 6] = [
        "exec-server",
        "-c",
        "analytics.enabled=false",
        "-c",
        "check_for_update_on_startup=false",
        "--listen",
    ];

    fn program() -> PathBuf {
        let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers");
        std::env::var_os("STEADFAST_SERVERS")
            .map_or(default, PathBuf::from)
            .join("executor/node_modules/.bin/codex")
    }

    pub fn on_stdio(home: &Path) -> Process {
        Process::new(Self::program()).args(Self::ARGUMENTS).arg("stdio").env("CODEX_HOME", home)
    }

    pub fn listen(home: &Path) -> Outcome<Self> {
        let mut command = Command::new(Self::program());
        command.args(Self::ARGUMENTS).arg("ws://127.0.0.1:0").env("CODEX_HOME", home);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut url = String::new();
        BufReader::new(child.stdout.as_mut().ok_or("no pipe")?).read_line(&mut url)?;
        Ok(Self { address: url.trim().trim_start_matches("ws://").parse()?, child })
    }
}

impl Drop for Remote {
    /// Its launcher passes this on, as it could not a kill.
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        _ = self.child.wait();
    }
}
