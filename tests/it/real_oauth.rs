//! A login at oidc-provider, for a FastMCP server.

use std::process::{Command, Stdio};
use std::time::SystemTime;

use steadfast::oauth::{FileStore, OAuth};

use crate::cli::driver::{Running, run, steadfast};
use crate::real_http::{SCRIPTS, Server};
use crate::support::{eventually, installed};

#[test]
#[ignore = "needs tests/servers/install"]
fn twelve_racing_processes_make_one_refresh_and_twelve_calls() {
    let issuer = Server::new(installed("node24/bin/node"), |command, port, _| {
        command.arg(format!("{SCRIPTS}/issuer.mjs")).arg(installed("conformance/node_modules"));
        command.arg(port).stderr(Stdio::null());
    });
    let server = Server::new(installed("fastmcp/bin/python"), |command, port, _| {
        command.args([
            &format!("{SCRIPTS}/guarded.py"),
            port,
            &format!("http://{}", issuer.port.address),
        ]);
        command.env("FASTMCP_CHECK_FOR_UPDATES", "off").stderr(Stdio::null());
    });
    let state = server.dir.path().join("state");
    let command = |args: &[&str]| {
        let mut command = steadfast(&[args, &["--url", &server.url("mcp")]].concat());
        command.env("STEADFAST_DIR", &state);
        command
    };
    run(command(&["call", "charge", "key=early"])).exits(3).says("steadfast auth login");

    let login = Running::start(command(&["auth", "login", "--no-browser"]));
    let page = Command::new("python3")
        .args([&format!("{SCRIPTS}/browser.py"), login.line().trim()])
        .output();
    assert!(page.as_ref().unwrap().stdout.starts_with(b"You are logged in"), "{page:?}");
    login.finish().exits(0);

    let stored = OAuth::new().store(FileStore::new(state.join("oauth"))).all_logins().unwrap();
    eventually("the token has expired", || Some(SystemTime::now()) > stored[0].expires_at);
    let keys = Vec::from_iter(('a'..='l').map(String::from));
    let start = |key| Running::start(command(&["call", "charge", &format!("key={key}")]));
    Vec::from_iter(keys.iter().map(start)).into_iter().for_each(|call| _ = call.finish().exits(0));
    let mut ran = server.ledger();
    ran.sort();
    assert_eq!(
        (ran, issuer.ledger()),
        (keys, vec!["authorization_code".into(), "refresh_token".into()])
    );
    run(command(&["auth", "logout"])).exits(0);
}
