//! The other processes of these tests, each of which is this binary run again.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{self, Command};
use std::{env, fs};

use serde_json::{Value, json};

use crate::{Line, client, server};

pub const ROLE: &str = "STEADFAST_TEST_ROLE";
/// What follows these is a filter that matches no test.
pub const ARGS: [&str; 5] = ["--exact", "server::play", "--ignored", "--nocapture", "--"];

#[test]
#[ignore = "the other tests start it"]
fn play() {
    let Ok(role) = env::var(ROLE) else { return };
    match role.split_once(' ') {
        Some(("child", port)) => wait_on_line(&json!(port.parse::<u16>().unwrap())),
        Some(("host", port)) => {
            let (client, port) = (client(server()), json!(port.parse::<u16>().unwrap()));
            client.request(Line::request("spawn", &port)).unwrap();
            wait_on_line(&port);
        }
        _ => serve(io::stdin(), io::stdout()),
    }
    process::exit(0);
}

/// Connects to the test, and waits until that hangs up.
fn wait_on_line(port: &Value) {
    _ = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap().read(&mut [0]);
}

pub fn serve(input: impl Read, mut output: impl Write) {
    // The test harness leaves a line unfinished.
    writeln!(output).unwrap();
    let mut seen = Vec::new();
    for line in BufReader::new(input).lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
        seen.push(method.to_owned());
        let result = match method {
            "seen" => json!(seen),
            "surroundings" => json!({
                "args": env::args().skip(1 + ARGS.len()).collect::<Vec<_>>(),
                "env": env::vars().collect::<std::collections::BTreeMap<_, _>>(),
            }),
            "hang-up" => return,
            "crash-once" if fs::File::create_new(params["file"].as_str().unwrap()).is_ok() => {
                eprint!("{}last words", "noise\n".repeat(50_000));
                process::exit(7);
            }
            "spawn" => {
                let mut child = Command::new(env::current_exe().unwrap());
                let role = format!("child {}", params["port"]);
                json!(child.args(ARGS).env(ROLE, role).spawn().unwrap().id())
            }
            _ => params.clone(),
        };
        let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        output.write_all(format!("{reply}\n").as_bytes()).unwrap();
        if method == "stop-reading" {
            wait_on_line(&params["port"]);
        }
    }
}
