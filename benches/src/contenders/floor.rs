//! A raw write and read on the server's pipes: no JSON, no threads, no supervision.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use steadfast::mcp::Era;

use super::{Contender, Timing, echo_args, echo_server, on_threads};

const META: &str = r#""_meta":{"io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"floor","version":"0.1.0"},"io.modelcontextprotocol/protocolVersion":"2026-07-28"},"#;

pub struct Floor {
    pipes: Mutex<(Child, BufReader<ChildStdout>, Vec<u8>)>,
    era: Era,
    tool: &'static str,
}

impl Floor {
    pub fn new(era: Era) -> Self {
        let mut command = Command::new(echo_server());
        command.args(echo_args(era));
        Self::through(command, era, "echo")
    }

    /// For any program that serves the echo tool under this name.
    pub fn through(mut command: Command, era: Era, tool: &'static str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().expect("the echo server");
        let output = BufReader::with_capacity(64 << 10, server.stdout.take().expect("a pipe"));
        Self { pipes: Mutex::new((server, output, Vec::new())), era, tool }
    }
}

impl Contender for Floor {
    fn name(&self) -> &'static str {
        "floor"
    }

    fn run(&self, text: &str, callers: usize, calls: usize) -> Timing {
        let request = request(self.era, text)
            .replace(r#""name":"echo""#, &format!(r#""name":"{}""#, self.tool));
        on_threads(callers, calls, || {
            let (server, output, reply) = &mut *self.pipes.lock().expect("the pipes");
            reply.clear();
            let began = Instant::now();
            let input = server.stdin.as_mut().expect("a pipe");
            input.write_all(request.as_bytes()).expect("a write");
            output.read_until(b'\n', reply).expect("a read");
            let took = began.elapsed();
            assert!(reply[..reply.len() - "\"}]}}\n".len()].ends_with(text.as_bytes()));
            took
        })
    }
}

pub(super) fn request(era: Era, text: &str) -> String {
    let meta = if era == Era::Modern { META } else { "" };
    format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{meta}"arguments":{{"text":"{text}"}},"name":"echo"}}}}"#
    ) + "\n"
}

impl Drop for Floor {
    /// Waiting closes its stdin first.
    fn drop(&mut self) {
        _ = self.pipes.get_mut().map(|(server, ..)| server.wait());
    }
}
