//! Named sessions, and how `daemon status` tells servers apart.

use std::path::Path;

use steadfast::daemon::SessionState;

use super::*;
use crate::cli::driver::{Done, run};
use crate::support::Kind;

const SECRET: &str = "hunter2-hunter2";

impl Home {
    fn session(&self, args: &[&str]) -> Done {
        run(self.steadfast(&[&["session"], args].concat()))
    }

    fn start(&self, rig: &Rig, flags: &[&str], more: &[&str]) -> Done {
        let mut command = self.steadfast(&[&["session", "start", "s"], flags, &["--"]].concat());
        command
            .arg(rig.program())
            .args(rig.args())
            .args(more)
            .env("MY_TOKEN", SECRET)
            .current_dir(rig.path(""));
        run(command)
    }

    fn call(&self, args: &[&str]) -> Done {
        run(self.steadfast(&[&["call", "--session", "s"], args].concat()))
    }

    fn await_loss(&self) {
        eventually("the session is lost", || {
            self.daemon().sessions().unwrap()[0].state == SessionState::Lost
        });
    }
}

fn holds_secret(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|it| holds_secret(&it.path())),
        Err(_) => path.is_file() && fs::read_to_string(path).unwrap().contains(SECRET),
    }
}

#[test]
fn a_lost_server_is_not_replaced_until_a_restart() {
    for era in ["legacy", "modern"] {
        let (home, rig) = (Home::new(), Rig::new(&["--era", era]));
        home.call(&["charge"]).exits(2).says("no session");
        home.start(&rig, &[], &[]).exits(0);
        home.start(&rig, &[], &[]).exits(2).says("running already");
        let seen = &home.call(&["env", "--json"]).exits(0).answers()[0]["structuredContent"];
        assert_eq!(
            (&seen["env"]["MY_TOKEN"], &seen["pid"]),
            (&json!(SECRET), &json!(rig.starts()[0]))
        );
        assert!(!home.call(&["env", "--trace"]).says("MY_TOKEN").stderr.contains(SECRET));
        let client =
            home.daemon().session("s").builder().unwrap().idempotent_tools(["read"]).build();
        client.call_tool("read", key("before")).unwrap();

        home.call(&["charge", "key=a", "fault=crash-after"]).exits(4).says("state is gone");
        home.call(&["charge", "key=b"]).exits(3).says("state is gone").says("session restart s");
        run(home.steadfast(&["info", "--session", "s"])).exits(3);
        assert_eq!(
            verdict(client.call_tool("read", key("b"))),
            (ErrorKind::ServerReplaced, Delivery::NotSent)
        );
        client.notify(steadfast::Request::new("notifications/any")).unwrap();
        home.await_loss();
        let log = home.session(&["log", "s"]).exits(0).stdout;
        assert!(
            log.contains("crashed after the call") && log.contains("Running -> Recovering"),
            "{log}"
        );
        assert_eq!((rig.starts().len(), rig.runs("b")), (1, 0));

        home.session(&["restart", "s"]).exits(0);
        client.call_tool("read", key("c")).unwrap();
        assert_eq!((rig.starts().len(), client.counters().replacements), (2, 1));
        assert_eq!(home.session(&["list", "--json"]).answers()[0][0]["state"], "running");
        home.session(&["stop", "s"]).exits(0);
        assert!(rig.survivors().is_empty() && home.daemon().sessions().unwrap().is_empty());
        assert_eq!(verdict(client.call_tool("read", key("d"))).1, Delivery::NotSent);
        assert!(home.session(&["log", "s"]).exits(0).stdout.contains("ShuttingDown"));
    }
}

#[test]
fn an_idle_stop_that_was_asked_for_loses_the_session() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    home.start(&rig, &["--idle-timeout", "200ms"], &[]).exits(0);
    home.await_loss();
    home.call(&["charge"]).exits(3).says("state is gone");
}

#[test]
fn a_lost_daemon_is_told_and_leaves_no_secret_behind() {
    for more in [&[][..], &["--", "--password", SECRET]] {
        let (home, rig) = (Home::new(), Rig::new(&[]));
        home.start(&rig, &[], more).exits(0);
        home.kill_daemon();
        home.call(&["charge"]).exits(3).says("state is gone");
        // Nor does another daemon have it.
        home.client(&Rig::new(&[])).start().unwrap();
        home.call(&["charge"]).exits(3).says("state is gone");
        assert!(home.session(&["list"]).stdout.starts_with("s  lost") && !holds_secret(&home.dir));
        if more.is_empty() {
            home.session(&["restart", "s"]).exits(0).says("environment");
        } else {
            home.session(&["restart", "s"]).exits(2).says("session start s");
            home.start(&rig, &[], more).exits(0);
        }
        let cwd = home.call(&["env", "--json"]).exits(0).says("was restarted").answers()[0]["structuredContent"]["cwd"].clone();
        assert_eq!(Path::new(cwd.as_str().unwrap()), fs::canonicalize(rig.path("")).unwrap());
        home.daemon().stop().unwrap();
        home.session(&["stop", "s"]).exits(0);
        home.session(&["stop", "s"]).exits(2);
    }
}

#[test]
fn a_failed_start_leaves_only_its_log_which_is_bounded_and_masked() {
    let home = Home::new();
    let script = r#"yes "$(printf %0999d)" | head -1000 >&2; echo "bad $MY_TOKEN" >&2"#;
    let mut start =
        home.steadfast(&["session", "start", "s", "--era", "legacy", "--", "sh", "-c", script]);
    start.env("MY_TOKEN", SECRET);
    run(start).exits(3);
    assert_eq!(home.session(&["list", "--json"]).stdout, "[]\n");
    let log = home.session(&["log", "s"]).exits(0).stdout;
    assert!(
        log.len() < 257 << 10 && log.contains("left out") && log.contains("stderr: bad ***"),
        "{log:.200}"
    );
    home.session(&["start", "../s", "--", "true"]).exits(2);
}

#[test]
fn a_config_files_hidden_tools_stay_hidden() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let server =
        json!({ "command": rig.program(), "args": rig.args(), "disabledTools": ["charge"] });
    fs::write(rig.path("mcp.json"), json!({ "mcpServers": { "a": server } }).to_string()).unwrap();
    home.session(&["start", "s", "--config", &rig.path("mcp.json"), "--server", "a"]).exits(0);
    home.call(&["charge"]).exits(3).says("hides");
    let listed = run(home.steadfast(&["tools", "--session", "s"])).exits(0).stdout;
    assert!(
        listed.contains("read") && !listed.contains("charge") && rig.details(Kind::Run).is_empty()
    );
}

#[test]
fn a_record_of_version_1_is_read() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    home.client(&Rig::new(&[])).start().unwrap();
    let words =
        [vec!["s".into(), "--".into(), rig.program().display().to_string()], rig.args()].concat();
    let record = json!({ "version": 1, "server": "old", "started_by": ["/", words] });
    fs::create_dir(home.file("sessions")).unwrap();
    fs::write(home.file("sessions").join("s.json"), record.to_string()).unwrap();
    assert_eq!(home.session(&["list"]).stdout, "s  lost      old\n");
    home.session(&["restart", "s"]).exits(0);
    home.call(&["charge"]).exits(0);
}

#[test]
fn status_tells_servers_of_one_name_apart_and_shows_no_secret() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    for (directory, value) in [("/", SECRET), ("/", "other"), ("/tmp", SECRET)] {
        let mut call = home.on(&rig, &["call", "read"]);
        call.current_dir(directory).env("COLOUR", value);
        run(call).exits(0);
    }
    let details =
        Vec::from_iter(home.status().servers.into_iter().map(|it| it.differences.join("; ")));
    assert_eq!(
        details,
        [
            "directory /; variable COLOUR ***1",
            "directory /; variable COLOUR ***2",
            "directory /tmp; variable COLOUR ***1"
        ]
    );
}
