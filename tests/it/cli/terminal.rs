//! What the command does on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, open};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::driver::{Running, answered_with, on, run, sending, steadfast};
use crate::support::{Rig, eventually};

/// What it shows, and its keyboard.
struct Screen(Arc<Mutex<Vec<u8>>>, File);

impl Screen {
    fn start(command: Command) -> (Self, Running) {
        Self::with_input(command, false)
    }

    fn with_input(mut command: Command, has_keyboard: bool) -> (Self, Running) {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        if has_keyboard {
            command.stdin(terminal.try_clone().unwrap());
        }
        command.env("TERM", "xterm").stdout(terminal.try_clone().unwrap()).stderr(terminal);
        let screen = Self(Arc::default(), master.try_clone().unwrap().into());
        let (shown, mut master) = (screen.0.clone(), File::from(master));
        thread::spawn(move || {
            let mut chunk = [0; 1024];
            while let Ok(length @ 1..) = master.read(&mut chunk) {
                shown.lock().extend(&chunk[..length]);
            }
        });
        (screen, Running::start(command))
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        eventually(text, || String::from_utf8_lossy(&self.0.lock()).contains(text));
    }
}

#[test]
fn a_long_start_and_a_long_call_show_progress() {
    let rig = Rig::new(&[]).with_held("hold-start", "start");
    let until = format!("until={}", rig.path("reply"));
    let (screen, running) = Screen::start(on(&rig, &["call", "hold", "key=a", &until]));
    screen.await_text(" starting ");
    rig.release("start");
    screen.await_text(" waiting for ");
    rig.release("reply");
    screen.await_text("\r\x1b[2Khold a\r\n");
    running.wait().exits(0);
}

#[test]
fn a_result_cannot_steer_the_terminal() {
    let result = r#"{"content":[{"type":"text","text":"a\u001b[2J\rb\r\n\tc"}]}"#;
    let (screen, running) = Screen::start(answered_with(result, &["call", "any"]));
    screen.await_text("a\\u{1b}[2J\\rb\r\n\tc\r\n");
    running.wait().exits(0);
}

#[test]
fn the_servers_progress_reports_are_shown() {
    let notice =
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,%s}}"#;
    let report = r#""progress":1,"total":4,"message":"a\u0007b""#;
    let (screen, _running) = Screen::start(sending(notice, report, &["call", "any"]));
    screen.await_text("s): 1/4 a\\u{7}b");
}

/// As ssh, sudo and git do, a child of the server asks on the controlling terminal.
#[test]
fn a_question_on_the_terminal_fails_with_that_cause() {
    const ON_A_TERMINAL: &str = "import os, pty, sys
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    for question in ["read answer </dev/tty", "stty -echo </dev/tty"] {
        let server = format!("sh -c '{question}'; exit 0");
        let output = Command::new("python3")
            .args(["-c", ON_A_TERMINAL, env!("CARGO_BIN_EXE_steadfast")])
            .args(["call", "any", "--", "sh", "-c", &server])
            .output()
            .unwrap();
        let shown = String::from_utf8_lossy(&output.stdout);
        assert!(shown.contains("tried to use the terminal"), "{shown}");
        assert_eq!(output.status.code(), Some(3), "{shown}");
    }
}

fn asking(params: serde_json::Value) -> Command {
    let ask =
        format!("ask:={}", serde_json::json!({ "method": "elicitation/create", "params": params }));
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/daemon/server.py");
    let mut command = steadfast(&["call", "t", &ask, "--", "python3", server]);
    command.env("BROWSER", "true");
    command
}

#[test]
fn a_form_is_put_to_the_user_and_to_nobody_else() {
    let fields = serde_json::json!({ "age": { "type": "integer", "maximum": 150 }, "size": { "enum": ["s", "l"], "default": "s" } });
    let form = serde_json::json!({ "message": "Who?", "requestedSchema": { "properties": fields, "required": ["age"] } });
    let (screen, running) = Screen::with_input(asking(form.clone()), true);
    for (prompt, typed) in [
        ("age (integer, required): ", "200\n"),
        ("maximum is 150", "36\n"),
        ("default \"s\"): ", "\n"),
        ("[y/n] ", "y\n"),
    ] {
        screen.await_text(prompt);
        (&screen.1).write_all(typed.as_bytes()).unwrap();
    }
    screen.await_text(r#""content": {"age": 36, "size": "s"}"#);
    running.wait().exits(0);
    assert_eq!(run(asking(form)).answers()[0]["told"]["capabilities"], serde_json::json!({}));
}

#[test]
fn a_page_is_opened_only_with_consent_and_only_on_the_web() {
    for (url, typed, action) in [
        ("http://127.0.0.1/a", "y\n\n", "accept"),
        ("http://127.0.0.1/a", "n\n", "decline"),
        ("file:///etc/passwd", "y\n\n", "decline"),
    ] {
        let (screen, running) = Screen::with_input(
            asking(serde_json::json!({ "mode": "url", "message": "Pay", "url": url })),
            true,
        );
        (&screen.1).write_all(typed.as_bytes()).unwrap();
        screen.await_text(&format!(r#""action": "{action}""#));
        running.wait().exits(0);
    }
}
