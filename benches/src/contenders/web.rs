//! One echo server over HTTP, which all clients share, and a raw socket to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use steadfast::mcp::Era;

use super::floor::request;
use super::{Contender, Timing, echo_server, on_threads};

pub struct Web {
    address: String,
    server: Child,
    connections: JoinHandle<usize>,
}

impl Web {
    pub fn start() -> Self {
        let mut command = Command::new(echo_server());
        command.arg("--http").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().expect("the echo server");
        let mut lines = BufReader::new(server.stdout.take().expect("a pipe")).lines();
        let address = lines.next().and_then(Result::ok).expect("an address");
        Self { address, server, connections: thread::spawn(|| lines.count()) }
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub fn floor(&self) -> Box<dyn Contender> {
        let stream = TcpStream::connect(&self.address).expect("a connection");
        stream.set_nodelay(true).expect("an option");
        Box::new(Socket(Mutex::new((BufReader::with_capacity(64 << 10, stream), Vec::new()))))
    }

    /// Returns how many connections it has had.
    pub fn stop(mut self) -> usize {
        self.server.wait().expect("its end");
        self.connections.join().expect("a count")
    }
}

struct Socket(Mutex<(BufReader<TcpStream>, Vec<u8>)>);

impl Contender for Socket {
    fn name(&self) -> &'static str {
        "floor"
    }

    fn run(&self, text: &str, callers: usize, calls: usize) -> Timing {
        let body = request(Era::Modern, text);
        let request = format!("POST /mcp HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        on_threads(callers, calls, || {
            let (stream, reply) = &mut *self.0.lock().expect("the socket");
            let began = Instant::now();
            stream.get_ref().write_all(request.as_bytes()).expect("a write");
            let head =
                stream.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
            let length = head.last().and_then(|it| it.split_once(' ')?.1.parse().ok());
            reply.resize(length.expect("a length"), 0);
            stream.read_exact(reply).expect("a read");
            let took = began.elapsed();
            assert!(reply[..reply.len() - "\"}]}}\n".len()].ends_with(text.as_bytes()));
            took
        })
    }
}
