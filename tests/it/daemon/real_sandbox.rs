//! A client and a daemon in different PID namespaces, where the inner one sees the other as pid 0.

use std::io::Write;
use std::process::Stdio;

use super::*;
use crate::cli::driver::run;

/// `None` where this user may not make a PID namespace.
fn sandboxed(home: &Home, rig: &Rig, args: &[&str]) -> Option<Command> {
    let unshare = || {
        let mut unshare = Command::new("unshare");
        unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-current-user"));
        unshare.args(["--pid", "--kill-child"]);
        unshare
    };
    if !unshare().arg("true").output().is_ok_and(|it| it.status.success()) {
        // Unlike `eprintln!`, this is shown for a test that passes.
        _ = writeln!(std::io::stderr(), "skipped, as `unshare --pid` does not work here");
        return None;
    }
    let mut command = unshare();
    command.arg(STEADFAST).args(home.on(rig, args).get_args()).env("STEADFAST_DIR", &home.dir);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Some(command)
}

#[test]
#[ignore = "needs unshare"]
fn a_client_in_a_sandbox_shares_the_server_outside() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let Some(inside) = sandboxed(&home, &rig, &["call", "charge", "key=inside"]) else { return };
    run(home.on(&rig, &["call", "read"])).exits(0);
    run(inside).exits(0);
    assert_eq!((home.daemons_started(), rig.starts().len(), rig.runs("inside")), (1, 1, 1));
}

#[test]
#[ignore = "needs unshare"]
fn a_daemon_from_a_sandbox_serves_those_outside_and_is_replaced_when_that_ends() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let Some(inside) = sandboxed(&home, &rig, &["batch"]) else { return };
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
