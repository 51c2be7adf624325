//! Who gets the same server, and what that server gets.

use std::thread;

use steadfast::mcp::{Elicited, Root};

use super::*;
use crate::cli::driver::run;
use crate::executor::Scripted;
use crate::http::mock::{self, Mock};

fn pid_of(client: &mcp::Client) -> Value {
    client.call_tool("t", json!({})).unwrap().structured::<Value>().unwrap()["pid"].take()
}

#[test]
fn a_server_gets_its_clients_environment_and_directory_and_is_keyed_on_them() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let seen = |vars: &[(&str, &str)], directory: &str| {
        let mut command = home.on(&rig, &["call", "env", "--json"]);
        command.envs(vars.iter().copied()).current_dir(directory);
        run(command).exits(0).answers()[0]["structuredContent"].take()
    };
    let first = seen(&[("TOKEN", "s3cret"), ("SHLVL", "1"), ("_", "a")], "/");
    assert_eq!((&first["env"]["TOKEN"], &first["cwd"]), (&json!("s3cret"), &json!("/")));
    assert!(first["env"]["SHLVL"].is_null());
    assert_eq!(seen(&[("TOKEN", "s3cret"), ("SHLVL", "2"), ("OLDPWD", "/b")], "/"), first);
    assert_eq!(seen(&[("TOKEN", "other")], "/")["env"]["TOKEN"], "other");
    assert!(seen(&[], "/")["env"]["TOKEN"].is_null());
    assert_eq!(seen(&[], "/usr")["cwd"], "/usr");
    assert_eq!((rig.starts().len(), home.daemons_started()), (4, 1));

    let mut crash = home.on(&rig, &["call", "charge", "fault=crash-after"]);
    crash.env("TOKEN", "s3cret");
    let told = [run(crash).exits(4).stderr, format!("{:?}", home.status()), home.log()];
    assert!(!told.concat().contains("s3cret"), "{told:?}");
}

#[test]
fn capabilities_and_roots_are_in_the_key() {
    let home = Home::new();
    let share = |builder: mcp::Builder| builder.daemon(home.daemon()).build();
    let rooted = |uri: &'static str| share(puppet().on_roots(move |_| Ok(vec![Root::new(uri)])));
    let clients = [
        share(puppet()),
        share(puppet().client_info("another", "1")),
        share(puppet().on_elicitation(|_, _| Ok(Elicited::Decline))),
        rooted("file:///a"),
        rooted("file:///a"),
        rooted("file:///b"),
    ];
    let pids = clients.each_ref().map(pid_of);
    let firsts = pids.each_ref().map(|pid| pids.iter().position(|it| it == pid).unwrap());
    assert_eq!(firsts, [0, 0, 2, 3, 3, 5]);
}

#[test]
fn a_client_whose_roots_change_moves_to_another_server() {
    let (home, uri) = (Home::new(), std::sync::Arc::new(std::sync::Mutex::new("file:///a")));
    let current = uri.clone();
    let builder = puppet().on_roots(move |_| Ok(vec![Root::new(*current.lock().unwrap())]));
    let client = builder.daemon(home.daemon()).build();
    let ask = || {
        let asked = client.call_tool("t", json!({ "ask": { "method": "roots/list" } }));
        asked.unwrap().structured::<Value>().unwrap()
    };
    let before = ask();
    *uri.lock().unwrap() = "file:///b";
    client.roots_changed().unwrap();
    let after = ask();
    assert_eq!(before["result"]["roots"][0]["uri"], "file:///a");
    assert_eq!(after["result"]["roots"][0]["uri"], "file:///b");
    assert_ne!(before["pid"], after["pid"]);
}

#[test]
fn a_failure_to_name_the_roots_is_the_source_and_not_the_servers_error() {
    let (home, refusal) = (Home::new(), || Err(steadfast::RpcError::new(7, "no folder is open")));
    let client = puppet().daemon(home.daemon()).on_roots(move |_| refusal()).build();
    let error = client.start().unwrap_err();
    let source = std::error::Error::source(&error).unwrap().to_string();
    assert!(source.contains("no folder is open") && error.rpc().is_none(), "{error:?}");
}

#[test]
fn proxies_share_a_server_unless_their_hosts_have_roots() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let host = |capabilities: Value| {
        let mut proxy = Running::start(home.on(&rig, &["proxy"]));
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities });
        proxy.send(json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }));
        assert_eq!(proxy.answer()["result"]["protocolVersion"], "2025-06-18");
        let call = json!({ "name": "env", "arguments": {} });
        proxy.send(json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }));
        let pid = proxy.answer()["result"]["structuredContent"]["pid"].as_i64().unwrap() as i32;
        (proxy, pid)
    };
    let hosts = [json!({}), json!({}), json!({ "roots": {} }), json!({ "roots": {} })].map(host);
    let starts = rig.starts();
    assert_eq!(hosts.each_ref().map(|it| it.1), [starts[0], starts[0], starts[1], starts[2]]);
    hosts.into_iter().for_each(|(proxy, _)| drop(proxy.finish().exits(0)));
    eventually("the private servers end", || rig.survivors() == [starts[0]]);
}

#[test]
fn results_are_what_the_server_wrote_in_its_own_era() {
    for era in ["legacy", "modern", "dual"] {
        let (home, rig) = (Home::new(), Rig::new(&["--era", era]));
        for args in [&["tools", "--json"][..], &["call", "echo", "n:=1.10e400", "--json"]] {
            let directly = run(driver::on(&rig, args)).exits(0).stdout;
            assert_eq!(run(home.on(&rig, args)).exits(0).stdout, directly);
        }
    }
}

#[test]
fn calls_overlap_if_that_is_configured() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    thread::scope(|scope| {
        for _ in 0..2 {
            let client = direct(&rig).daemon(home.daemon()).max_in_flight(usize::MAX).build();
            let arguments = json!({ "until": rig.path("go") });
            scope.spawn(move || client.call_tool("hold", arguments).unwrap());
        }
        eventually("both run", || rig.peak() == 2);
        rig.release("go");
    });
}

#[test]
fn the_servers_of_a_config_file_are_shared() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let servers =
        json!({ "mcpServers": { "a": { "command": rig.program(), "args": rig.args() } } });
    let file = rig.path("mcp.json");
    fs::write(&file, servers.to_string()).unwrap();
    run(home.steadfast(&["call", "a__read", "--shared", "--config", &file])).exits(0);
    run(home.steadfast(&["call", "read", "--shared", "--config", &file, "--server", "a"])).exits(0);
    assert_eq!((rig.starts().len(), home.status().servers[0].name.as_str()), (1, "a"));
}

/// The idle timeout is in the key.
#[test]
fn an_idle_timeout_that_is_off_is_not_the_default() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let starts_after = |options: Value, flags: &[&str]| {
        let server = json!({ "command": rig.program(), "args": rig.args(), "steadfast": options });
        let file = rig.path("mcp.json");
        fs::write(&file, json!({ "mcpServers": { "a": server } }).to_string()).unwrap();
        let call = ["call", "a__read", "--shared", "--config", &file];
        run(home.steadfast(&[&call, flags].concat())).exits(0);
        rig.starts().len()
    };
    assert_eq!(starts_after(json!({}), &[]), 1);
    assert_eq!(starts_after(json!({ "idle_timeout": "5m" }), &[]), 1);
    assert_eq!(starts_after(json!({ "idle_timeout": "off" }), &[]), 2);
    assert_eq!(starts_after(json!({}), &["--idle-timeout", "off"]), 2);
}

#[test]
fn a_server_behind_an_executor_is_shared() {
    let (home, rig, executor) = (Home::new(), Rig::new(&[]), Scripted::new());
    for _ in 0..2 {
        run(home.on(&rig, &["call", "read", "--executor", &executor.command_line()])).exits(0);
    }
    assert_eq!(executor.received("process/start").len(), 1);
    assert_eq!(executor.received("process/start")[0]["env"], json!({}));
}

#[test]
fn a_session_at_a_url_is_shared_by_those_with_the_same_headers() {
    let (home, mock) = (Home::new(), Mock::new(mock::Kind::Legacy, |_| {}));
    let call = |http: steadfast::Http| {
        let client = mcp::Client::builder(http).daemon(home.daemon()).build();
        assert_eq!(client.call_tool("t", key("k")).unwrap().text(), "k");
    };
    ["a", "a", "b"].into_iter().for_each(|tenant| call(mock.http().header("X-Tenant", tenant)));
    assert_eq!(mock.seen("initialize").len(), 2);
    assert_eq!(mock.seen("tools/call")[2].header("x-tenant"), Some("b"));

    call(mock.http().bearer_token(|| Ok::<_, String>("ours-alone".to_owned())));
    assert_eq!((mock.seen("initialize").len(), home.status().servers.len()), (3, 2));
}

#[test]
fn servers_without_a_client_are_limited() {
    let home = Home::new();
    let rigs: Vec<_> = (0..33).map(|_| Rig::new(&[])).collect();
    rigs.iter().for_each(|rig| home.client(rig).start().unwrap());
    eventually("the first is stopped", || rigs[0].survivors().is_empty());
    assert_eq!(home.status().servers.len(), 32);
}

#[test]
fn a_replaced_directory_gets_a_server_of_its_own() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let directory = rig.path("w");
    for old in ["w.1", "w.2"] {
        fs::create_dir(&directory).unwrap();
        let mut command = home.on(&rig, &["call", "env", "--json"]);
        command.current_dir(&directory);
        let seen = run(command).exits(0).answers()[0]["structuredContent"]["cwd"].take();
        assert_eq!(seen, json!(fs::canonicalize(&directory).unwrap()));
        fs::rename(&directory, rig.path(old)).unwrap();
    }
}

#[test]
fn a_server_is_initialized_with_its_hosts_revision_even_after_a_failed_start() {
    const FAILS_ONCE: &str = r#"mkdir "$0" 2>/dev/null && exit 1; exec python3 "$1""#;
    let (home, rig) = (Home::new(), Rig::new(&[]));
    for version in ["2024-11-05", "2025-11-25", "2024-11-05"] {
        let mut proxy = home.steadfast(&["proxy", "--shared", "--", "sh", "-c", FAILS_ONCE]);
        proxy.args([&rig.path("failed"), PUPPET]);
        let mut proxy = greeted(proxy, version);
        proxy.send(tool_call("t", json!({})));
        let told = proxy.answer()["result"]["structuredContent"]["told"].take();
        assert_eq!(told["protocolVersion"], version);
    }
    assert_eq!(home.status().servers.len(), 2);
}

#[test]
fn a_directory_that_was_removed_is_named_as_the_cause() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"mkdir "$0" && cd "$0" && rmdir "$0" && exec "$@""#, &rig.path("w")]);
    shell.arg(STEADFAST).args(home.on(&rig, &["call", "read"]).get_args());
    shell.env("STEADFAST_DIR", &home.dir).stderr(std::process::Stdio::piped());
    run(shell).exits(3).says("cannot find its working directory");
}
