//! Servers on Unix and TCP sockets.

use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use rustix::net;
use serde_json::{Value, json};
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, RecoveryFailed, StartFailed};
use steadfast::{Socket, mcp};

use super::bench::{Bench, failure};
use crate::support::{Kind, Rig, eventually};

pub struct Listener(Child);

impl Listener {
    /// `family` is the fault server's flag, `--unix` or `--tcp`.
    pub fn bench(family: &str) -> (Bench, Self) {
        let rig = Rig::new(&[]);
        let place = if family == "--unix" { rig.path("socket") } else { "0".into() };
        let rig = rig.with(&[family, &place]);
        let listener = Self::spawn(&rig);
        let address = rig.details(Kind::Listen).remove(0);
        let socket = if family == "--unix" { Socket::unix(address) } else { Socket::tcp(address) };
        (Bench::through(socket, rig, |builder| builder.idempotent_tools(["read"])), listener)
    }

    fn spawn(rig: &Rig) -> Self {
        let before = rig.details(Kind::Listen).len();
        let mut command = Command::new(rig.program());
        command.args(rig.args()).stdout(Stdio::null()).stderr(Stdio::null());
        let listener = Self(command.spawn().unwrap());
        eventually("the server listens", || rig.details(Kind::Listen).len() > before);
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_lost_connection_is_made_again_and_only_reads_are_replayed() {
    for family in ["--unix", "--tcp"] {
        let (bench, _listener) = Listener::bench(family);
        let once = |key| json!({ "key": key, "fault": "close-stdout", "times": 1 });
        bench.client.call_tool("read", once("read")).unwrap();
        failure(bench.client.call_tool("charge", once("write")), Unknown, ConnectionLost, &[]);
        let large = json!({ "text": "x".repeat(1 << 20) });
        assert!(
            bench.client.call_tool("echo", &large).unwrap().structured::<Value>().unwrap() == large
        );
        assert_eq!((bench.rig.runs("read"), bench.rig.runs("write")), (2, 1));
        assert_eq!((bench.client.epoch(), bench.client.pid()), (3, None));
        bench.client.shutdown();
        assert_eq!(bench.rig.survivors().len(), 1, "the server is not the client's to stop");
    }
}

#[test]
fn a_socket_gives_no_proof_that_a_call_went_unread() {
    for family in ["--unix", "--tcp"] {
        let (bench, listener) = Listener::bench(family);
        bench.stop_reading();
        let call = bench.write("k");
        drop(listener);
        failure(call.join().unwrap(), Unknown, ConnectionLost, &[]);
    }
}

#[test]
fn a_server_that_comes_back_is_found_again() {
    let (bench, listener) = Listener::bench("--unix");
    failure(bench.faulty("charge", "k", "crash-after"), Unknown, ConnectionLost, &[]);
    drop(listener);
    failure(bench.client.start(), NotSent, RecoveryFailed, &["refused"]);
    let _listener = Listener::spawn(&bench.rig);
    eventually("any hold has expired", || bench.client.start().is_ok());
    bench.assert_serves("next");
}

#[test]
fn a_refused_tcp_connection_is_named() {
    // Bound and not listening, so that nobody else can have the port.
    let socket = net::socket(net::AddressFamily::INET, net::SocketType::STREAM, None).unwrap();
    net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address = SocketAddr::try_from(net::getsockname(&socket).unwrap()).unwrap().to_string();
    let client = mcp::Client::builder(Socket::tcp(&address)).attempts(1).build();
    failure(client.start(), NotSent, StartFailed, &[&address, "refused"]);
}

#[test]
fn a_bad_address_is_named() {
    let rig = Rig::new(&[]);
    let (missing, long) = (rig.path("missing"), rig.path(&"x".repeat(200)));
    let client = mcp::Client::builder(Socket::unix(&missing)).build();
    failure(client.start(), NotSent, StartFailed, &[&missing, "No such file"]);
    for (socket, parts) in [
        (Socket::unix(&long), [&long, "too long"]),
        (Socket::tcp("no-port"), ["no-port", "invalid socket address"]),
    ] {
        let client = mcp::Client::builder(socket).build();
        failure(client.start(), NotSent, StartFailed, &parts);
        assert_eq!(client.counters().resends, 0, "another try cannot help");
    }
}
