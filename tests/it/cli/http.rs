//! `--url` and `--header`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use crossbeam_channel::{Receiver, Sender, unbounded};
use serde_json::{Value, json};

use super::driver::{run, run_with_input, steadfast};

const SECRET: &str = "s3cr3t";

/// A legacy server that gives every request the same result, until the test process ends.
struct Server {
    url: String,
    /// The header lines and the body of each POST.
    posts: Receiver<(Vec<String>, Value)>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let (log, posts) = unbounded();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let log = log.clone();
                thread::spawn(move || serve(&stream, &log));
            }
        });
        Self { url, posts }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = steadfast(args);
        command.args(["--era", "legacy", "--url", &self.url]);
        command.args(["--header", &format!("Authorization: Bearer {SECRET}")]);
        command.args(["--header", "X-Time:12:30 "]);
        command
    }
}

fn serve(mut stream: &TcpStream, log: &Sender<(Vec<String>, Value)>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let result = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": { "tools": {}, "resources": {}, "prompts": {} },
        "tools": [{ "name": "it" }], "resources": [{ "uri": "it" }], "prompts": [{ "name": "it" }],
        "content": [{ "type": "text", "text": "it" }], "contents": [{ "text": "it" }],
        "messages": [{ "role": "user", "content": { "type": "text", "text": "it" } }],
    });
    let (status, reply) = match (request["params"]["name"].as_str(), &request["id"]) {
        _ if request.is_null() => (405, String::new()),
        (Some("forbidden"), _) => (401, format!("refused: {}", head.join(" "))),
        (Some("gateway"), _) => (502, String::new()),
        (_, Value::Null) => (202, String::new()),
        (_, id) => (200, json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string()),
    };
    if !request.is_null() {
        _ = log.send((head, request));
    }
    let headers = "content-type: application/json\r\nconnection: close";
    write!(
        stream,
        "HTTP/1.1 {status} -\r\n{headers}\r\ncontent-length: {}\r\n\r\n{reply}",
        reply.len()
    )
}

#[test]
fn every_command_takes_a_url_and_headers() {
    let server = Server::start();
    let check = |method: &str, params: Value| {
        let posts: Vec<_> = server.posts.try_iter().collect();
        for (head, _) in &posts {
            assert!(head.contains(&format!("authorization: Bearer {SECRET}")), "{head:?}");
            assert!(head.contains(&"x-time: 12:30".into()), "{head:?}");
        }
        let (_, last) = posts.last().unwrap();
        assert_eq!((&last["method"], &last["params"]), (&json!(method), &params));
    };
    let named = |arguments| json!({ "name": "it", "arguments": arguments });
    for (args, method, params) in [
        (&["tools"][..], "tools/list", Value::Null),
        (&["call", "it", "n:=1"], "tools/call", named(json!({ "n": 1 }))),
        (&["resources"], "resources/list", Value::Null),
        (&["read", "a://é b?c=\"d\""], "resources/read", json!({ "uri": "a://é b?c=\"d\"" })),
        (&["prompts"], "prompts/list", Value::Null),
        (&["prompt", "it", "n=1", "q=a=b"], "prompts/get", named(json!({ "n": "1", "q": "a=b" }))),
    ] {
        let done = run(server.command(args)).exits(0);
        assert_eq!(done.stdout.lines().last(), Some("it"), "{args:?}");
        check(method, params);
    }
    let done = run_with_input(server.command(&["batch"]), r#"{"tool":"it"}"#).exits(0);
    assert_eq!(done.answers()[0]["result"]["content"][0]["text"], "it");
    check("tools/call", named(json!({})));
}

#[test]
fn a_refusal_has_its_exit_code_and_no_secret() {
    let server = Server::start();
    for (tool, code, status) in [("forbidden", 3, "401"), ("gateway", 4, "502")] {
        let done = run(server.command(&["call", tool, "--events"])).exits(code).says(status);
        assert!(!done.stderr.contains(SECRET), "{done:?}");
    }
}

#[test]
fn usage_errors_show_no_secret() {
    let server = Server::start();
    let url = server.url.as_str();
    let header = "X-Key: s3cr3t";
    for (args, complaint) in [
        (&["tools", "--url", url, "--header", "s3cr3t"][..], "number 1 is not of the form"),
        (&["tools", "--url", url, "--header", "X-Key s3cr3t:x"], "header number 1 is invalid"),
        (&["tools", "--url", url, "--header", "Content-Length: s3cr3t"], "the transport's own"),
        (&["tools", "--url", url, "--header", "X-Key: s3cr3t\r\nX: y"], "a line break"),
        (&["info", "--url", url, "--header", "X-Key:", "s3cr3t"], "unexpected argument '***'"),
        (&["tools", "--url", url, "--header", "X-Key:", "s3cr3t"], "has no value"),
        (&["call", "it", "--url", url, "--header", "X-Key:", "s3cr3t="], "has no value"),
        (&["call", "it", "--url", url, "--header", "X-Key:a", "s3cr3t"], "argument 1 is not"),
        (&["call", "it", "--url", url, "--headerX-Key: s3cr3t"], "unexpected argument '***'"),
        (&["tools", "--url", url, "--headers=X-Key: s3cr3t"], "unexpected argument '--headers'"),
        (&["tools", "--url", url, "-H", header], "unexpected argument '-H'"),
        (&["tools", "--url", url, "--era", header, "--header"], "invalid value '***'"),
        (&["tools", "--url", url, "--timeout", header], "invalid value '***'"),
        (&["tools", "--header", header], "--url"),
        (&["tools", "--header", header, "--", "true"], "cannot be used with"),
        (&["tools", "--url", url, "--", "true"], "cannot be used with"),
        (&["tools", "--url", "localhost/?key=s3cr3t"], "must begin with http://"),
        (&["tools", "--url", "http://a b/?key=s3cr3t"], "the URL is invalid"),
        (&["tools", "--url", "http://127.0.0.1:99999/s3cr3t"], "out of range"),
    ] {
        let done = run(steadfast(args)).exits(2).says(complaint);
        assert!(!done.stderr.contains(SECRET) && done.stdout.is_empty(), "{done:?}");
    }
    assert!(server.posts.is_empty());
}

#[test]
fn the_proxy_stands_in_for_a_url() {
    let server = Server::start();
    let call = json!({ "jsonrpc": "2.0", "id": "a", "method": "acme/do", "params": { "n": 1 } });
    let answers = run_with_input(server.command(&["proxy"]), call.to_string()).exits(0).answers();
    assert!(answers[0]["id"] == "a" && answers[0]["result"].is_object(), "{answers:?}");
    let (head, body) = server.posts.try_iter().last().unwrap();
    assert_eq!((&body["method"], &body["params"]), (&call["method"], &call["params"]));
    assert!(head.iter().any(|line| line.ends_with(SECRET)), "{head:?}");
}
