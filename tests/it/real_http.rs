//! Real servers over HTTP and HTTPS, restarted between calls and during one.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use serde_json::json;
use steadfast::mcp::{Client, Era};
use steadfast::{Delivery, Error, Event, Http, Request};
use tempfile::TempDir;

use crate::support::{PATIENCE, Port, eventually, installed};

pub const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers");

pub struct Server {
    command: Command,
    process: Option<Child>,
    pub port: Port,
    pub dir: TempDir,
}

impl Server {
    pub fn new(program: PathBuf, set_up: impl FnOnce(&mut Command, &str, &Path)) -> Self {
        let (port, dir) = (Port::reserve(), TempDir::new().unwrap());
        let mut command = Command::new(program);
        command.current_dir(&dir).stdin(Stdio::null()).stdout(Stdio::null());
        set_up(&mut command, &port.address.port().to_string(), dir.path());
        let mut server = Self { command, process: None, port, dir };
        server.restart();
        server
    }

    fn python(venv: &str, path: &str, more: impl FnOnce(&mut Command, &Path)) -> Self {
        Self::new(installed(&format!("{venv}/bin/python")), |command, port, dir| {
            command.args([&format!("{SCRIPTS}/http_python.py"), "ledger", port, path]);
            more(command, dir);
        })
    }

    fn everything(mode: &str) -> Self {
        Self::new(installed("node24/bin/node"), |command, port, _| {
            command.args(["--require", &format!("{SCRIPTS}/loopback.cjs")]).env("PORT", port);
            command.arg(installed("node/node_modules/.bin/mcp-server-everything")).arg(mode);
            // It logs every message.
            command.stderr(Stdio::null());
        })
    }

    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        let process = self.process.insert(self.command.spawn().unwrap());
        eventually("the server listens", || {
            assert_eq!(process.try_wait().unwrap(), None, "the server exited");
            self.port.is_served()
        });
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.port.address)
    }

    fn client(&self, path: &str) -> Client {
        client(Http::new(self.url(path)))
    }

    pub fn ledger(&self) -> Vec<String> {
        let text = fs::read_to_string(self.dir.path().join("ledger")).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// Restarts the server once `is_running` says that `call` has reached it.
    fn interrupt<T: Send + std::fmt::Debug>(
        &mut self,
        client: &Client,
        call: impl FnOnce() -> Result<T, Error> + Send,
        is_running: impl Fn(&Self) -> bool,
    ) {
        let error = thread::scope(|scope| {
            let call = scope.spawn(call);
            eventually("the call runs", || is_running(self) || call.is_finished());
            assert!(!call.is_finished(), "{:?}", call.join());
            self.restart();
            call.join().unwrap().unwrap_err()
        });
        assert_eq!(error.delivery(), Delivery::Unknown, "{error}");
        assert_eq!(error.kind(), steadfast::ErrorKind::ConnectionLost, "{error}");
        assert_eq!(client.counters().replays, 0);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn client(http: Http) -> Client {
    Client::builder(http).timeout(PATIENCE).build()
}

fn charge(client: &Client, key: &str) -> Result<String, Error> {
    client.call_tool("charge", json!({ "key": key })).map(|result| result.text())
}

fn python_survives_restarts(venv: &str, path: &str, forced: Option<Era>, era: Era) {
    let mut server = Server::python(venv, path, |_, _| {});
    let http = Http::new(format!("http://{}/{path}", server.port.address));
    let client = Client::builder(http).timeout(PATIENCE).era(forced).build();
    assert_eq!(charge(&client, "first").unwrap(), "charged first");
    assert_eq!(client.server_info().unwrap().era, era);

    server.restart();
    assert_eq!(charge(&client, "between").unwrap(), "charged between");

    let hang = || client.call_tool("charge", json!({ "key": "during", "hang": true }));
    server.interrupt(&client, hang, |server| server.ledger().len() == 3);
    assert_eq!(charge(&client, "last").unwrap(), "charged last");
    assert_eq!(server.ledger(), ["first", "between", "during", "last"]);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_1_9() {
    python_survives_restarts("python-1.9", "mcp", None, Era::Legacy);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_1_30() {
    python_survives_restarts("python-1.30", "mcp", None, Era::Legacy);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_1_30_over_sse() {
    python_survives_restarts("python-1.30", "sse", None, Era::Legacy);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_2() {
    python_survives_restarts("python-2", "mcp", None, Era::Modern);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn python_2_in_the_legacy_era() {
    python_survives_restarts("python-2", "mcp", Some(Era::Legacy), Era::Legacy);
}

fn everything_survives_restarts(mode: &str, path: &str) {
    let mut server = Server::everything(mode);
    let client = server.client(path);
    // The switch is the ledger: in a new session, one run turns it on and a second turns it off.
    let runs_once = || {
        let toggle = || client.call_tool("toggle-subscriber-updates", json!({})).unwrap().text();
        let said = [toggle(), toggle()];
        assert!(said[0].starts_with("Started") && said[1].starts_with("Stopped"), "{said:?}");
    };
    runs_once();
    server.restart();
    runs_once();

    let events = client.events();
    let long = Request::new("tools/call").params(json!({
        "name": "trigger-long-running-operation",
        "arguments": { "duration": 120, "steps": 1200 },
        "_meta": { "progressToken": "long" },
    }));
    let is_progress = |event| matches!(event, Event::Notification { method, .. } if method == "notifications/progress");
    server.interrupt(&client, || client.request(long), |_| events.try_iter().any(is_progress));
    runs_once();
    assert_eq!(client.epoch(), 3);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_over_streamable_http() {
    everything_survives_restarts("streamableHttp", "mcp");
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_over_sse() {
    everything_survives_restarts("sse", "sse");
}

/// Writes NAME.pem and NAME.key: a CA's, or with `issuer` those of a server at 127.0.0.1.
#[cfg(feature = "tls")]
pub fn certify(dir: &Path, name: &str, issuer: Option<&str>) {
    let mut arguments = format!(
        "req -x509 -noenc -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
         -subj /CN={name} -keyout {name}.key -out {name}.pem"
    );
    if let Some(issuer) = issuer {
        arguments += &format!(
            " -CA {issuer}.pem -CAkey {issuer}.key -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE"
        );
    }
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(dir).output();
    let output = output.expect("openssl 3 makes the test CA");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[cfg(feature = "tls")]
#[test]
#[ignore = "needs tests/servers/install and openssl"]
fn https_needs_a_trusted_certificate_for_that_host() {
    let mut server = Server::python("python-1.30", "mcp", |command, dir| {
        certify(dir, "ca", None);
        certify(dir, "stranger", None);
        certify(dir, "server", Some("ca"));
        command.args(["server.pem", "server.key"]);
    });
    let (port, dir) = (server.port.address.port(), server.dir.path().to_owned());
    let at = |host: &str| Http::new(format!("https://{host}:{port}/mcp"));

    for untrusted in [
        at("127.0.0.1"),
        at("127.0.0.1").ca_file(dir.join("stranger.pem")),
        at("localhost").ca_file(dir.join("ca.pem")),
    ] {
        let error = charge(&client(untrusted), "untrusted").unwrap_err();
        assert_eq!(error.delivery(), Delivery::NotSent);
        assert!(error.to_string().contains("TLS failed: invalid peer certificate"), "{error}");
    }

    // A bundle, as an editor on Windows saves it.
    let pems = ["ca.pem", "stranger.pem"].map(|name| fs::read_to_string(dir.join(name)).unwrap());
    let bundle = format!("\u{feff}{}", pems.join("# another\n")).replace('\n', "\r\n");
    fs::write(dir.join("bundle.pem"), bundle).unwrap();
    let client = client(at("127.0.0.1").ca_file(dir.join("bundle.pem")));
    charge(&client, "first").unwrap();
    server.restart();
    charge(&client, "second").unwrap();
    assert_eq!(server.ledger(), ["first", "second"]);
}

#[cfg(feature = "cli")]
#[test]
#[ignore = "needs tests/servers/install and openssl"]
fn the_command_trusts_a_private_ca_and_shows_its_certificate_also_through_the_daemon() {
    use crate::cli::driver::{run, steadfast};
    let server = Server::python("python-1.30", "mcp", |command, dir| {
        certify(dir, "ca", None);
        ["server", "me"].iter().for_each(|name| certify(dir, name, Some("ca")));
        command.args(["server.pem", "server.key", "ca.pem"]);
    });
    let url = server.url("mcp").replace("http:", "https:");
    let own = json!({ "ca_file": "ca.pem", "client_cert": "me.pem", "client_key": "me.key" });
    let config = json!({ "mcpServers": { "s": { "url": url, "steadfast": own } } });
    fs::write(server.dir.path().join("c.json"), config.to_string()).unwrap();
    let command = |line: &str, variable: &str| {
        let mut command = steadfast(&Vec::from_iter(line.replace("URL", &url).split(' ')));
        command.current_dir(&server.dir).envs([("STEADFAST_DIR", "state"), (variable, "ca.pem")]);
        run(command)
    };
    let call = |flags: &str, variable| command(&format!("call charge key=k {flags}"), variable);
    call("--url URL --ca-file ca.pem", "UNUSED").exits(3);
    call("--url URL --client-cert me.pem --client-key ca.key", "UNUSED").exits(2).says("ca.key");
    call("--url URL --client-cert me.pem --client-key me.key", "UNUSED")
        .exits(3)
        .says("SSL_CERT_FILE");
    for shared in ["", " --shared"] {
        call(
            &format!("--url URL --client-cert me.pem --client-key me.key{shared}"),
            "SSL_CERT_FILE",
        )
        .exits(0);
        call(&format!("--config c.json --server s{shared}"), "UNUSED").exits(0);
    }
    assert_eq!(command("daemon status", "UNUSED").stdout.matches("Running").count(), 2);
    command("daemon stop", "UNUSED").exits(0);
}
