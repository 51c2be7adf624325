//! A client and a daemon in different PID namespaces, where the inner one sees the other as pid 0.

use std::process::Stdio;

use super::*;
use crate::cli::driver::run;

fn sandboxed(home: &Home, rig: &Rig, args: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-current-user"));
    command.args(["--pid", "--kill-child"]);
    command.arg(STEADFAST).args(home.on(rig, args).get_args()).env("STEADFAST_DIR", &home.dir);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
#[ignore = "needs unshare"]
fn a_client_in_a_sandbox_shares_the_server_outside() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let inside = sandboxed(&home, &rig, &["call", "charge", "key=inside"]);
    run(home.on(&rig, &["call", "read"])).exits(0);
    run(inside).exits(0);
    assert_eq!((home.daemons_started(), rig.starts().len(), rig.runs("inside")), (1, 1, 1));
}

#[test]
#[ignore = "needs unshare"]
fn a_daemon_from_a_sandbox_serves_those_outside_and_is_replaced_when_that_ends() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let inside = sandboxed(&home, &rig, &["batch"]);
    let mut inside = Running::start(inside);
    inside.send(json!({ "id": 1, "tool": "read" }));
    assert!(inside.answer()["result"].is_object());
    run(home.on(&rig, &["call", "read"])).exits(0);
    assert_eq!((home.daemons_started(), rig.starts().len()), (1, 1));

    let until = format!("until={}", rig.path("never"));
    let call = Running::start(home.on(&rig, &["call", "hold", "key=k", &until]));
    eventually("the call runs", || rig.runs("k") == 1);
    inside.finish().exits(0);
    call.finish().exits(4);
    run(home.on(&rig, &["call", "charge", "key=next"])).exits(0);
    assert_eq!((home.daemons_started(), rig.runs("k"), rig.runs("next")), (2, 1, 1));
}
