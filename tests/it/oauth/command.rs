//! `steadfast auth`, and logins in config files, the proxy and the daemon.

use std::process::Command;

use steadfast::registry::ConfigReader;

use super::*;
use crate::cli::driver::{Running, run, run_with_input, steadfast};

impl World {
    fn command(&self, args: &[&str]) -> Command {
        let mut command = steadfast(args);
        command.env("STEADFAST_DIR", self.home.path());
        command
    }

    fn at_url(&self, args: &[&str]) -> Command {
        self.command(&[args, &["--url", &self.mock.url()]].concat())
    }
}

#[test]
fn a_call_names_the_login_which_then_serves_every_way_of_calling() {
    let world = World::new();
    for shared in [&[][..], &["--shared"]] {
        run(world.at_url(&[&["call", "charge"], shared].concat()))
            .exits(3)
            .says("steadfast auth login");
    }
    run(world.at_url(&["auth", "status"])).exits(1);
    let mut login = Running::start(world.at_url(&["auth", "login", "--no-browser"]));
    login.write(format!("nonsense\n  {}\r\n", approval(login.line().trim())));
    login.wait().exits(0).says("not the address").says("logged in");

    world.expire();
    run(world.at_url(&["call", "charge", "key=a", "--shared"])).exits(0);
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25", "capabilities": {} } });
    assert!(
        run_with_input(world.at_url(&["proxy"]), request.to_string()).answers()[0]["result"]
            .is_object()
    );
    run(world.at_url(&["call", "charge", "--header", "Authorization: Bearer own"])).exits(3);
    let status = run(world.command(&["auth", "status", "--json"])).exits(0);
    assert!(
        status.answers()[0][0]["server"] == world.mock.url() && !status.stdout.contains("SECRET")
    );

    assert_eq!(run(world.command(&["auth", "logout"])).exits(0).stdout, "removed 1 login\n");
    assert_eq!(world.posted("/revocation")[0]["token"], "SECRET-refresh-2");
    run(world.at_url(&["call", "charge"])).exits(3);
    run(world.command(&["daemon", "stop"])).exits(0);
}

#[test]
fn the_browser_is_given_the_address() {
    let world = World::new();
    let (browser, opened) = (world.home.path().join("browser"), world.home.path().join("opened"));
    // Written by a shell, since a descriptor that another test's child inherits would keep it busy.
    let make = r#"printf '#!/bin/sh\necho "$1" >"%s"\n' "$2" >"$1" && chmod +x "$1""#;
    assert!(
        Command::new("sh")
            .args(["-c", make, "sh"])
            .args([&browser, &opened])
            .status()
            .unwrap()
            .success()
    );
    let mut command = world.at_url(&["auth", "login"]);
    command.env("BROWSER", browser);
    let login = Running::start(command);
    let url = login.line();
    crate::support::eventually("it is opened", || {
        std::fs::read_to_string(&opened).is_ok_and(|it| it == url)
    });
    let _page = login::visit(&approval(url.trim()));
    login.finish().exits(0);
}

#[test]
fn each_applications_settings_reach_the_login() {
    let world = World::new();
    let cases = [
        (
            ".mcp.json",
            r#"{"mcpServers":{"s":{"type":"http","url":"URL","oauth":{"clientId":"${ID}","callbackPort":0,"scopes":"a b"}}}}"#,
            "localhost",
        ),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers":{"s":{"url":"URL","auth":{"CLIENT_ID":"${env:ID}","scopes":["a","b"]}}}}"#,
            "127.0.0.1",
        ),
        (
            ".gemini/settings.json",
            r#"{"mcpServers":{"s":{"httpUrl":"URL","oauth":{"enabled":true,"clientId":"$ID","scopes":["a","b"],"redirectUri":"http://localhost:0/x"}}}}"#,
            "localhost",
        ),
        (
            "opencode.json",
            r#"{"mcp":{"s":{"type":"remote","url":"URL","oauth":{"clientId":"{env:ID}","scope":"a b"}}}}"#,
            "127.0.0.1",
        ),
        (
            ".codex/config.toml",
            "mcp_oauth_callback_port = 0\n[mcp_servers.s]\nurl = 'URL'\nscopes = ['a', 'b']\noauth.client_id = 'app'",
            "127.0.0.1",
        ),
        (
            "own.json",
            r#"{"mcpServers":{"s":{"url":"URL","oauth":{"clientId":"x"},"steadfast":{"oauth":{"client_id":"${ID}","scopes":["a b"]}}}}}"#,
            "127.0.0.1",
        ),
    ];
    for (name, text, host) in cases {
        let path = world.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text.replace("URL", &world.mock.url())).unwrap();
        let mut command =
            world.command(&["auth", "login", "--no-browser", "--server", "s", "--config"]);
        command.arg(path).env("ID", "app");
        let asked = pairs(Running::start(command).line().trim());
        assert_eq!([&asked["client_id"], &asked["scope"]], ["app", "a b"], "{name}");
        assert!(asked["redirect_uri"].starts_with(&format!("http://{host}:")), "{name}: {asked:?}");
    }
}

#[test]
fn a_header_helper_runs_in_the_project_and_is_told_its_server() {
    let (mock, project) = (Mock::new(Kind::Modern, |_| {}), TempDir::new().unwrap());
    std::fs::write(project.path().join("key"), "k").unwrap();
    let helper = r#"printf '{"X-Key":"%s-%s"}' "$(cat key)" "$CLAUDE_CODE_MCP_SERVER_NAME""#;
    let text = json!({ "mcpServers": { "s": { "type": "http", "url": mock.url(), "headersHelper": helper } } });
    let config =
        ConfigReader::new().parse(&text.to_string(), project.path().join(".mcp.json")).unwrap();
    charge(&config.servers()[0].builder().unwrap().build(), "a").unwrap();
    assert_eq!(mock.seen("tools/call")[0].header("x-key"), Some("k-s"));
}
