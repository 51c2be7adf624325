//! How the daemon starts and ends.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::thread;

use rustix::fs::{FlockOperation, flock};
use steadfast::State;

use super::*;
use crate::cli::driver::run;
use crate::support::Kind;

fn charge_32_at_once(home: &Home, rig: &Rig) {
    let start = |n| Running::start(home.on(rig, &["call", "charge", &format!("key={n}")]));
    for (n, command) in (0..32).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(command.finish().exits(0).stdout.trim(), format!("charge {n}"));
    }
}

#[test]
fn thirty_two_commands_get_one_daemon_and_one_server_and_again_after_a_kill() {
    let (home, rig) = (Home::new(), Rig::new(&["--fault", "grandchild"]));
    for round in 1..=2 {
        charge_32_at_once(&home, &rig);
        assert_eq!((home.daemons_started(), rig.starts().len()), (round, round));
        assert_eq!(rig.details(Kind::Run).len(), 32 * round);
        assert_eq!(rig.peak(), 1);
        home.kill_daemon();
        eventually("the server ends with the daemon", || rig.survivors().is_empty());
        assert!(home.file("sock").exists());
    }
}

#[test]
fn status_and_stop_start_nothing_and_tell_of_the_servers() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let status = || run(home.steadfast(&["daemon", "status", "--json"])).exits(0).answers();
    assert_eq!(status(), [json!({ "pid": null, "servers": [] })]);
    run(home.steadfast(&["daemon", "stop"])).exits(0).says("no daemon runs");
    assert!(!home.dir.exists());

    run(home.on(&rig, &["call", "charge", "fault=crash-after"])).exits(4);
    run(home.on(&rig, &["call", "read"])).exits(0);
    let server = json!({
        "name": "fault_server", "state": "Running", "pid": rig.starts()[1],
        "epoch": 2, "restarts": 1, "in_flight": 0,
    });
    let pid = home.status().pid;
    assert_eq!(status(), [json!({ "pid": pid, "servers": [server] })]);
    assert!(run(home.steadfast(&["daemon", "status"])).stdout.contains("fault_server: Running"));
    run(home.steadfast(&["daemon", "run"])).exits(1).says("another daemon holds");

    run(home.steadfast(&["daemon", "stop"])).exits(0);
    assert!(rig.survivors().is_empty() && !home.file("sock").exists());
    eventually("the daemon is gone", || !is_alive(pid));
}

#[test]
fn a_restart_is_a_start_that_follows_a_failure() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = direct(&rig).idle_timeout(SECOND / 4).daemon(home.daemon()).build();
    let after = |arguments: Value| {
        _ = client.call_tool("charge", arguments);
        eventually("it is stopped", || home.status().servers[0].state == State::Idle);
        home.status().servers[0].restarts
    };
    assert_eq!(after(json!({ "fault": "crash-after" })), 0);
    assert_eq!(after(key("after the crash")), 1);
    assert_eq!(after(key("after an idle stop")), 1);
}

#[test]
fn a_signal_lets_a_call_finish_and_stops_the_servers() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let daemon = home.run_daemon(&[]);
    let until = format!("until={}", rig.path("go"));
    let call = Running::start(home.on(&rig, &["call", "hold", "key=k", &until]));
    eventually("the call runs", || rig.runs("k") == 1);
    daemon.signal(Signal::TERM);
    eventually("the socket is gone", || !home.file("sock").exists());

    // It finds the lock held, and waits for the old daemon's end.
    let next = Running::start(home.on(&rig, &["call", "charge", "key=next"]));
    rig.release("go");
    call.finish().exits(0);
    daemon.wait().exits(0);
    next.finish().exits(0);
    assert_eq!((rig.survivors(), rig.runs("next")), (vec![rig.starts()[1]], 1));
}

#[test]
fn it_exits_when_unused_but_not_under_a_call_or_a_server() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = direct(&rig).idle_timeout(SECOND * 2).daemon(impatient(&home)).build();
    client.call_tool("sleep", json!({ "ms": 1000 })).unwrap();
    let (pid, started) = (home.status().pid, home.daemons_started());
    client.shutdown();
    eventually("the daemon exits", || !is_alive(pid));
    assert!(rig.survivors().is_empty());
    assert_eq!(home.log().matches("as it is unused").count(), started);

    let client = direct(&rig).daemon(impatient(&home)).build();
    client.call_tool("read", key("k")).unwrap();
    client.shutdown();
    // There is no event for an exit that does not happen.
    thread::sleep(SECOND * 2);
    assert_eq!(home.status().servers[0].pid, Some(rig.starts()[1] as u32));
}

const SECOND: std::time::Duration = std::time::Duration::from_secs(1);

fn script(home: &Home, text: &str) -> Daemon {
    let path = home.dir.with_file_name("executable");
    // Written by a child, since a descriptor of ours could leak into another test's and keep it busy.
    let write = ["-c", r#"[ -e "$0" ] || printf '#!/bin/sh\n%s\n' "$1" > "$0""#];
    assert!(Command::new("sh").args(write).arg(&path).arg(text).status().unwrap().success());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    Daemon::new(path).directory(&home.dir)
}

/// Its daemons exit after a quarter of a second.
fn impatient(home: &Home) -> Daemon {
    script(home, &format!(r#"exec '{STEADFAST}' "$@" --idle-timeout 250ms"#))
}

/// The test plays a daemon that has decided to exit, at each of its last steps.
#[test]
fn a_mutating_call_that_races_the_exit_runs_once() {
    for accepts in [true, false] {
        let (home, rig) = (Home::new(), Rig::new(&[]));
        home.run_daemon(&["--idle-timeout", "1ms"]).wait().exits(0);
        let lock = fs::File::open(home.file("lock")).unwrap();
        flock(&lock, FlockOperation::LockExclusive).unwrap();
        let listener = UnixListener::bind(home.file("sock")).unwrap();

        let client = direct(&rig).attempts(1).daemon(home.daemon()).build();
        let call = thread::spawn(move || client.call_tool("charge", key("k")));
        let mut waiting = [rustix::event::PollFd::new(&listener, rustix::event::PollFlags::IN)];
        rustix::event::poll(&mut waiting, Some(&PATIENCE.try_into().unwrap())).unwrap();
        if accepts {
            drop(listener.accept().unwrap());
        }
        fs::remove_file(home.file("sock")).unwrap();
        drop(listener);
        assert_eq!(home.daemons_started(), 1);
        flock(&lock, FlockOperation::Unlock).unwrap();
        call.join().unwrap().unwrap();
        assert_eq!((rig.runs("k"), home.daemons_started()), (1, 2));
    }
}

#[test]
fn a_frozen_daemon_is_named_and_gets_no_rival() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    run(home.on(&rig, &["call", "read"])).exits(0);
    let frozen = home.freeze_daemon();
    let start = |_| Running::start(home.on(&rig, &["call", "charge", "key=k", "--timeout", "3s"]));
    for command in (0..4).map(start).collect::<Vec<_>>() {
        command.finish().exits(3).says("the daemon did not answer");
    }
    drop(frozen);
    run(home.on(&rig, &["call", "read"])).exits(0);
    assert_eq!((home.daemons_started(), rig.runs("k")), (1, 0));
}

#[test]
fn what_was_left_behind_blocks_nothing_and_another_version_is_left_alone() {
    let (home, rig) = (Home::named(&"long".repeat(60)), Rig::new(&[]));
    home.run_daemon(&["--idle-timeout", "1ms"]).wait().exits(0);
    let other = home.dir.join("daemon/v0.sock");
    for file in [&other, &home.file("sock"), &home.file("lock")] {
        fs::write(file, "1\n").unwrap();
    }
    run(home.on(&rig, &["call", "read"])).exits(0);
    assert!(home.daemon().stop().unwrap());
    assert_eq!(fs::read_to_string(other).unwrap(), "1\n");
}

#[test]
fn a_daemon_whose_directory_is_removed_exits_even_with_no_idle_timeout() {
    let home = Home::new();
    let daemon = home.run_daemon(&["--idle-timeout", "off"]);
    fs::remove_dir_all(&home.dir).unwrap();
    daemon.wait().exits(0);
}

#[test]
fn it_keeps_nothing_of_its_starter_and_gives_its_servers_nothing_of_its_own() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"echo "$("$0" call read --shared -- "$@" 7>&1)""#, STEADFAST]);
    shell.arg(rig.program()).args(rig.args()).env("STEADFAST_DIR", &home.dir);
    shell.stdout(std::process::Stdio::piped());
    assert_eq!(run(shell).exits(0).stdout, "read -\n");

    let pid = home.status().pid;
    // Ours has the id 0 if it began outside our PID namespace, and `rustix` panics at that.
    let session = |pid| nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(pid as i32))).unwrap();
    assert_ne!(session(pid), session(std::process::id()));
    if cfg!(target_os = "linux") {
        assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap().to_str(), Some("/"));
        for fd in fs::read_dir(format!("/proc/{}/fd", rig.starts()[0])).unwrap().flatten() {
            let target = fs::read_link(fd.path()).unwrap().to_str().unwrap().to_owned();
            assert!(target.starts_with("pipe:") || target == rig.path("journal"), "{target}");
        }
    }
}

#[test]
fn it_is_no_child_of_its_starter() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    // The test itself may be the init that adopts it.
    let mut starter = Running::start(home.on(&rig, &["batch"]));
    starter.send(json!({ "id": 1, "tool": "read" }));
    starter.answer();
    let parent = ps(home.status().pid, "ppid").parse().unwrap();
    assert!(!ps(parent, "comm").ends_with("steadfast"));
}

#[test]
fn an_executable_that_is_no_daemon_fails_clearly() {
    for (text, says) in [
        (None, "cannot start the daemon /no/such/steadfast"),
        (Some("echo wrong program >&2; exit 9"), "9: wrong program"),
        (Some(&*format!("exec '{STEADFAST}' daemon run --detach v0")), "invalid value 'v0'"),
        (Some("exit 0"), "does not come up as a daemon"),
    ] {
        let (home, rig) = (Home::new(), Rig::new(&[]));
        let missing = Daemon::new("/no/such/steadfast").directory(&home.dir);
        let daemon = text.map_or(missing, |text| script(&home, text));
        let error = direct(&rig).daemon(daemon).build().start().unwrap_err();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::StartFailed, Delivery::NotSent));
        assert!(error.to_string().contains(says), "{error}");
    }
}
