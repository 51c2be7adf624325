//! Starters whose limits or signals would be bad for a daemon.

use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::{Resource, Rlimit, prlimit};

use super::*;
use crate::cli::driver::run;
use crate::library::reexec;

#[test]
fn a_low_limit_on_descriptors_is_raised_or_refused() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let call_under = |limit: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#), STEADFAST]);
        shell.args(home.on(&rig, &["call", "read"]).get_args()).env("STEADFAST_DIR", &home.dir);
        shell.stdout(Stdio::null()).stderr(Stdio::piped());
        run(shell)
    };
    call_under("-n 20").exits(3).says("the daemon needs 256 open files, and the limit is 20");
    call_under("-Sn 32").exits(0);
    let _silent = [(); 40].map(|()| UnixStream::connect(home.file("sock")).unwrap());
    home.status();
    assert!(!home.log().contains("cannot accept"), "{}", home.log());
}

/// A thread needs a stack, and this daemon has had no client whose stack it could use again.
#[test]
fn a_daemon_with_no_descriptor_or_thread_for_anybody_makes_way_for_another() {
    for resource in [Resource::Nofile, Resource::As] {
        let (home, rig) = (Home::new(), Rig::new(&[]));
        // Stacks so large that a limit can refuse one, and leave room for all that malloc maps.
        let mut command = home.steadfast(&["daemon", "run"]);
        command.env("RUST_MIN_STACK", (1 << 30).to_string());
        let daemon = Running::start(command);
        eventually("it accepts", || {
            let mut threads =
                fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().flatten();
            threads.any(|thread| {
                let stat = fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
                stat.contains("(steadfast-accep) S")
            })
        });
        let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
        let size = status.split_whitespace().skip_while(|word| *word != "VmSize:").nth(1);
        let kib: u64 = size.unwrap().parse().unwrap();
        let limit = if resource == Resource::As { (kib << 10) + (1 << 29) } else { 3 };
        let few = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(daemon.pid()), resource, few).unwrap();
        run(home.on(&rig, &["call", "charge", "key=k"])).exits(0);
        daemon.wait().exits(0);
        assert_eq!((rig.runs("k"), home.log().matches("cannot accept").count()), (1, 1));
    }
}

#[test]
fn a_starters_ignored_and_blocked_signals_reach_neither_daemon_nor_server() {
    const IGNORING: &str = "import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.execv(sys.argv[1], sys.argv[1:])";
    reexec::alone_with(
        |test| {
            let mut python = Command::new("python3");
            python.args(["-c", IGNORING]).arg(test.get_program()).args(test.get_args());
            python.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?))));
            *test = python;
            test
        },
        || {
            let home = Home::new();
            let rig = Rig::new(&[]);
            let crash = serde_json::json!({ "fault": "crash-after" });
            let error = home.client(&rig).call_tool("charge", crash).unwrap_err();
            assert_eq!(error.exit_status().and_then(|status| status.code()), Some(3));
            signal(home.status().pid, Signal::TERM);
            eventually("the daemon has exited", || home.log().contains("exited\n"));
            assert_eq!(home.daemons_started(), 1);
        },
    );
}
