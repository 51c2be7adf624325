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

#[test]
fn a_daemon_that_can_accept_nobody_makes_way_for_another() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let daemon = home.run_daemon(&[]);
    let few = Rlimit { current: Some(3), maximum: Some(3) };
    prlimit(Pid::from_raw(home.status().pid as i32), Resource::Nofile, few).unwrap();
    run(home.on(&rig, &["call", "charge", "key=k"])).exits(0);
    daemon.wait().exits(0);
    assert_eq!((rig.runs("k"), home.log().matches("cannot accept").count()), (1, 1));
}

#[test]
fn a_library_user_that_ignores_sigchld_can_start_it() {
    const IGNORING: &str = "import os, signal, sys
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
            let pool = steadfast::lsp::Pool::builder().daemon(home.daemon()).build();
            pool.call(&steadfast::lsp::StatusRequest::default()).unwrap();
            assert_eq!(home.daemons_started(), 1);
        },
    );
}
