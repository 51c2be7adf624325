//! An MCP server that does as little as it can, so that the client is what gets measured.
//!
//! Its one tool returns its argument `text`. It finds members by searching for their names, which
//! is sound only for the benchmark's own messages. With `--legacy` it refuses `server/discover`.
//! With `--http` it prints its address, and serves there until its input ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::thread;

use memchr::{memchr, memmem};

const BUFFER: usize = 64 << 10;
const DISCOVERED: &str = r#""result":{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}"#;
const INITIALIZED: &str = r#""result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}"#;
const LISTED: &str = r#""result":{"resultType":"complete","tools":[{"name":"echo","inputSchema":{"type":"object"}}],"ttlMs":0,"cacheScope":"private"}"#;
const UNKNOWN: &str = r#""error":{"code":-32601,"message":"no such method"}"#;

fn main() -> io::Result<()> {
    if std::env::args().any(|argument| argument == "--http") {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        println!("{}", listener.local_addr()?);
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| _ = thread::spawn(|| serve(it)))
        });
        return io::copy(&mut io::stdin(), &mut io::sink()).map(drop);
    }
    let legacy = std::env::args().any(|argument| argument == "--legacy");
    let mut input = BufReader::with_capacity(BUFFER, io::stdin());
    let mut output =
        BufWriter::with_capacity(BUFFER, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        answer(&line, legacy, &mut output)?;
        line.clear();
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}

/// Each connection adds a line to stdout, so that they can be counted.
fn serve(stream: TcpStream) -> io::Result<()> {
    println!();
    stream.set_nodelay(true)?;
    let mut input = BufReader::with_capacity(BUFFER, &stream);
    let (mut line, mut body, mut reply, mut length) = (String::new(), Vec::new(), Vec::new(), 0);
    while input.read_line(&mut line)? > 0 {
        line.make_ascii_lowercase();
        if let Some(number) = line.strip_prefix("content-length:") {
            length = number.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            body.resize(std::mem::take(&mut length), 0);
            input.read_exact(&mut body)?;
            reply.clear();
            answer(&body, false, &mut reply)?;
            let (status, size) =
                (if reply.is_empty() { "202 Accepted" } else { "200 OK" }, reply.len());
            let mut output = BufWriter::new(&stream);
            write!(
                output,
                "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {size}\r\n\r\n"
            )?;
            output.write_all(&reply).and_then(|()| output.flush())?;
        }
        line.clear();
    }
    Ok(())
}

fn answer(line: &[u8], legacy: bool, output: &mut impl Write) -> io::Result<()> {
    let Some(id) = between(line, br#""id":"#, b',') else { return Ok(()) };
    output.write_all(br#"{"jsonrpc":"2.0","id":"#)?;
    output.write_all(id)?;
    output.write_all(b",")?;
    match between(line, br#""method":""#, b'"').unwrap_or_default() {
        b"tools/call" => {
            output.write_all(br#""result":{"#)?;
            output.write_all(if legacy { b"" } else { br#""resultType":"complete","# })?;
            output.write_all(br#""content":[{"type":"text","text":""#)?;
            output.write_all(between(line, br#""text":""#, b'"').unwrap_or_default())?;
            output.write_all(br#""}]}"#)?;
        }
        b"server/discover" if !legacy => output.write_all(DISCOVERED.as_bytes())?,
        b"tools/list" => output.write_all(LISTED.as_bytes())?,
        b"initialize" => output.write_all(INITIALIZED.as_bytes())?,
        _ => output.write_all(UNKNOWN.as_bytes())?,
    }
    output.write_all(b"}\n")
}

fn between<'a>(line: &'a [u8], start: &[u8], end: u8) -> Option<&'a [u8]> {
    let rest = &line[memmem::find(line, start)? + start.len()..];
    Some(&rest[..memchr(end, rest)?])
}
