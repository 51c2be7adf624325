//! An MCP server over HTTP that a test can script.
//!
//! The script sees each request first. If it writes nothing, the mock behaves well. A call's
//! `key` argument goes into the ledger when the call runs, and is its result.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use steadfast::Http;
use steadfast::mcp::Client;

use crate::support::{PATIENCE, Port, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Modern,
    /// Streamable HTTP with sessions.
    Legacy,
    HttpSse,
}

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub verb: String,
    pub path: String,
    /// By names in lower case.
    pub headers: BTreeMap<String, String>,
    pub json: Value,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub body: String,
    /// Which connection it came on.
    pub connection: usize,
}

impl Seen {
    /// The JSON-RPC method, or else the HTTP one.
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or(&self.verb)
    }

    pub fn key(&self) -> &str {
        self.json["params"]["arguments"]["key"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    fn length(&self) -> usize {
        self.header("content-length").map_or(0, |length| length.parse().unwrap())
    }
}

#[derive(Default)]
struct Books {
    ledger: Vec<String>,
    seen: Vec<Seen>,
    sessions: usize,
    sockets: Vec<Arc<TcpStream>>,
    open_connections: usize,
    shared_stream: Option<Arc<TcpStream>>,
    down: bool,
    uploads_to_refuse: usize,
}

pub struct Server {
    kind: Kind,
    script: Box<dyn Fn(&mut Visit<'_>) + Send + Sync>,
    books: Mutex<Books>,
}

pub struct Mock {
    server: Arc<Server>,
    pub port: Port,
    acceptor: Option<JoinHandle<()>>,
}

impl Mock {
    pub fn new(kind: Kind, script: impl Fn(&mut Visit<'_>) + Send + Sync + 'static) -> Self {
        let server = Arc::new(Server { kind, script: Box::new(script), books: Mutex::default() });
        let mut mock = Self { server, port: Port::reserve(), acceptor: None };
        mock.come_up();
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.port.address)
    }

    pub fn http(&self) -> Http {
        Http::new(self.url())
    }

    pub fn client(&self) -> Client {
        super::builder(self.http()).build()
    }

    pub fn come_up(&mut self) {
        let (listener, server) =
            (TcpListener::bind(self.port.address).unwrap(), self.server.clone());
        server.books().down = false;
        self.acceptor = Some(thread::spawn(move || {
            for socket in listener.incoming().flatten().map(Arc::new) {
                let mut books = server.books();
                if books.down {
                    // A child that another test is spawning may hold the descriptor for a moment.
                    _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
                    return;
                }
                books.sockets.push(socket.clone());
                books.open_connections += 1;
                let (server, number) = (server.clone(), books.sockets.len());
                thread::spawn(move || server.serve(&socket, number));
            }
        }));
    }

    pub fn go_down(&mut self) {
        self.books().down = true;
        if let Some(acceptor) = self.acceptor.take() {
            self.port.is_served();
            acceptor.join().unwrap();
        }
        self.close_connections();
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.go_down();
    }
}

impl std::ops::Deref for Mock {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Server {
    /// The keys of the calls that ran, sorted.
    pub fn ledger(&self) -> Vec<String> {
        let mut ledger = self.books().ledger.clone();
        ledger.sort();
        ledger
    }

    pub fn all_seen(&self) -> Vec<Seen> {
        self.books().seen.clone()
    }

    pub fn seen(&self, method: &str) -> Vec<Seen> {
        self.books().seen.iter().filter(|seen| seen.method() == method).cloned().collect()
    }

    #[track_caller]
    pub fn await_seen(&self, method: &str, count: usize) {
        eventually(&format!("{count} × {method} came"), || self.seen(method).len() >= count);
    }

    #[track_caller]
    pub fn await_run(&self, key: &str) {
        eventually(&format!("{key} ran"), || self.books().ledger.iter().any(|ran| ran == key));
    }

    pub fn open_connections(&self) -> usize {
        self.books().open_connections
    }

    /// Answers the next bodies of over 1 MiB with a 401, and closes without reading them.
    pub fn refuse_uploads(&self, count: usize) {
        self.books().uploads_to_refuse = count;
    }

    pub fn close_connections(&self) {
        self.books().sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    /// Sends a message on the stream of HTTP+SSE.
    pub fn push(&self, message: &str) {
        if let Some(stream) = &self.books().shared_stream {
            _ = (&**stream).write_all(chunk(&format!("data: {message}\n\n")).as_bytes());
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    fn refuses_upload(&self, socket: &Arc<TcpStream>) -> bool {
        let mut books = self.books();
        let Some(left) = books.uploads_to_refuse.checked_sub(1) else { return false };
        books.uploads_to_refuse = left;
        // Only a real close resets the connection.
        books.sockets.retain(|other| !Arc::ptr_eq(other, socket));
        books.open_connections -= 1;
        _ = (&**socket).write_all(b"HTTP/1.1 401 X\r\nContent-Length: 0\r\n\r\n");
        true
    }

    fn serve(&self, socket: &Arc<TcpStream>, connection: usize) {
        _ = socket.set_nodelay(true);
        _ = socket.set_read_timeout(Some(PATIENCE * 2));
        let mut reader = BufReader::new(&**socket);
        while let Some(head) = read_head(&mut reader) {
            if head.length() > 1 << 20 && self.refuses_upload(socket) {
                return;
            }
            let Some(seen) = read_body(&mut reader, head) else { break };
            let seen = Seen { connection, ..seen };
            let mut books = self.books();
            books.seen.push(seen.clone());
            let same = |other: &&Seen| (other.method(), other.key()) == (seen.method(), seen.key());
            let nth = books.seen.iter().filter(same).count();
            drop(books);
            let mut visit = Visit { server: self, seen, nth, socket, touched: false };
            (self.script)(&mut visit);
            if !visit.touched {
                visit.behave();
            }
        }
        _ = socket.shutdown(Shutdown::Both);
        self.books().open_connections -= 1;
    }
}

fn read_head(reader: &mut impl BufRead) -> Option<Seen> {
    // A TLS greeting has no line end to wait for.
    reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let mut seen = Seen { verb: words.next()?, path: words.next()?, ..Seen::default() };
    for line in lines {
        let (name, value) = line.split_once(": ")?;
        let values = seen.headers.entry(name.to_lowercase());
        values.and_modify(|first| *first += &format!(", {value}")).or_insert(value.to_owned());
    }
    Some(seen)
}

fn read_body(reader: &mut impl Read, seen: Seen) -> Option<Seen> {
    let mut body = vec![0; seen.length()];
    reader.read_exact(&mut body).ok()?;
    let json = serde_json::from_slice(&body).unwrap_or_default();
    Some(Seen { json, body: String::from_utf8_lossy(&body).into(), ..seen })
}

/// One request, and the means to answer it.
pub struct Visit<'a> {
    pub server: &'a Server,
    seen: Seen,
    /// How many requests with this method and key have come, counting this one.
    pub nth: usize,
    socket: &'a Arc<TcpStream>,
    touched: bool,
}

impl std::ops::Deref for Visit<'_> {
    type Target = Seen;

    fn deref(&self) -> &Seen {
        &self.seen
    }
}

impl Visit<'_> {
    pub fn is_call(&self) -> bool {
        self.method() == "tools/call"
    }

    /// Runs the call, and returns its reply.
    pub fn run(&self) -> String {
        self.server.books().ledger.push(self.key().to_owned());
        self.result(json!({ "content": [{ "type": "text", "text": self.key() }] }))
    }

    pub fn error(&self, code: i64, message: &str) -> String {
        rpc_error(&self.json["id"], code, message)
    }

    pub fn write(&mut self, bytes: &(impl AsRef<[u8]> + ?Sized)) {
        self.touched = true;
        _ = (&**self.socket).write_all(bytes.as_ref());
    }

    pub fn respond(&mut self, status: u16, headers: &[&str], body: &str) {
        let (headers, length) = (headers.join("\r\n") + "\r\n", body.len());
        let headers = headers.trim_start();
        self.write(&format!(
            "HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        ));
    }

    pub fn open_stream(&mut self, events: &str) {
        self.write("HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream; charset=utf-8\r\n");
        self.write("Transfer-Encoding: chunked\r\n\r\n");
        if !events.is_empty() {
            self.stream(events);
        }
    }

    /// Sends a chunk. An empty one ends the stream.
    pub fn stream(&mut self, events: &str) {
        self.write(&chunk(events));
    }

    /// Opens the stream of HTTP+SSE.
    pub fn open_shared_stream(&mut self, endpoint: &str) {
        self.server.books().shared_stream = Some(self.socket.clone());
        self.open_stream(&format!("event: endpoint\ndata: {endpoint}\n\n"));
    }

    pub fn hang_up(&mut self) {
        self.touched = true;
        _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Ends the connection with a reset.
    #[cfg(target_os = "linux")]
    pub fn reset(&mut self) {
        rustix::net::connect_unspec(self.socket).unwrap();
    }

    /// Drops all that arrives from now on, as a host that has lost its power does.
    #[cfg(target_os = "linux")]
    pub fn vanish(&mut self) {
        // While anything is unacknowledged, the kernel would go on sending it.
        let [ours, theirs] =
            [self.socket.local_addr(), self.socket.peer_addr()].map(|it| it.unwrap().port());
        let settled = format!(":{ours:04X} 0100007F:{theirs:04X} 01 00000000:");
        eventually("all is acknowledged", || {
            std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&settled)
        });
        let drop_all = socket2::SockFilter::new(0x06, 0, 0, 0);
        socket2::SockRef::from(&**self.socket).attach_filter(&[drop_all]).unwrap();
    }

    /// Says no more until the client closes the connection.
    pub fn await_hang_up(&mut self) {
        self.touched = true;
        _ = (&**self.socket).read(&mut [0]);
    }

    pub fn result(&self, mut result: Value) -> String {
        if self.server.kind == Kind::Modern {
            result["resultType"] = "complete".into();
        }
        json!({ "jsonrpc": "2.0", "id": self.json["id"], "result": result }).to_string()
    }

    fn reply(&self) -> Option<String> {
        self.json.get("method").and(self.json.get("id"))?;
        let capabilities = json!({ "tools": {} });
        let tool = json!({ "name": "charge", "inputSchema": { "type": "object" } });
        Some(match self.method() {
            "tools/call" => self.run(),
            "tools/list" => self.result(json!({ "tools": [tool], "ttlMs": 3_600_000 })),
            "server/discover" => self.result(
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities }),
            ),
            "initialize" => self
                .result(json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities })),
            _ => self.result(json!({})),
        })
    }

    fn behave(&mut self) {
        const JSON: &str = "Content-Type: application/json";
        match (self.server.kind, self.verb.as_str(), self.method()) {
            (Kind::HttpSse, "GET", _) => self.open_shared_stream("messages?session=1"),
            (Kind::HttpSse, "POST", _) if self.path.starts_with("/messages") => {
                self.respond(202, &[], "Accepted");
                self.reply().inspect(|reply| self.server.push(reply));
            }
            (Kind::HttpSse, ..) | (_, "GET" | "DELETE", _) => self.respond(405, &[], ""),
            (Kind::Modern, _, "initialize") => self.respond(400, &[], &self.error(-32022, "no")),
            (Kind::Legacy, _, "server/discover") => self.respond(400, &[], "no session"),
            (Kind::Legacy, _, "initialize") => {
                self.server.books().sessions += 1;
                let session = format!("Mcp-Session-Id: session{}", self.server.books().sessions);
                self.respond(200, &[JSON, &session], &self.reply().unwrap());
            }
            _ => match self.reply() {
                Some(reply) => self.respond(200, &[JSON], &reply),
                None => self.respond(202, &[], ""),
            },
        }
    }
}

pub fn rpc_error(id: &Value, code: i64, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}
