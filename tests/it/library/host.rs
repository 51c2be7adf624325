//! What the library does to the process that hosts it. Each test has a host of its own.

#[path = "../../../examples/soak/census.rs"]
mod census;

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use census::Census;
use rustix::process::Signal;
use serde_json::json;
use signal_hook::consts::SIGPIPE;
use steadfast::Delivery::Unknown;
use steadfast::ErrorKind::TooLarge;
use steadfast::{Process, State, mcp};

use super::bench::{Bench, failure, process, time_out};
use super::reexec::{alone, child, role};
use super::sockets::Listener;
use crate::support::{Rig, eventually};

/// The kernel lists a thread for a moment after it has been joined.
fn await_census(expected: &Census) {
    eventually(&format!("{expected:?} is restored"), || Census::take().unwrap() == *expected);
}

#[test]
fn the_last_drop_leaves_no_process_thread_or_descriptor() {
    alone(|| {
        let before = Census::take().unwrap();
        for watchdog in [true, false] {
            let rig = Rig::new(&["--fault", "grandchild"]);
            let bench = Bench::through(process(&rig).watchdog(watchdog), rig, |builder| builder);
            bench.faulty("charge", "-", "exit-holding-stdout").unwrap_err();
            bench.faulty("read", "-", "ping").unwrap();
            time_out(&bench.client, "charge", json!({ "fault": "hang" }));
            assert_eq!(Census::take().unwrap().children, 1 + usize::from(watchdog));
            drop(bench.client);
            let after = Census::take().unwrap();
            assert_eq!((after.children, after.descriptors), (0, before.descriptors));
            assert!(bench.rig.survivors().is_empty());
            await_census(&before);
        }
        mcp::Client::builder(Process::new("/no/such")).build().start().unwrap_err();
        Listener::bench("--tcp").0.assert_serves("k");
        await_census(&before);
    });
}

#[test]
fn a_host_that_inherits_orphans_keeps_no_zombies() {
    alone(|| {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).unwrap();
        let bench = Bench::new(&["--fault", "grandchild"]);
        bench.faulty("charge", "-", "exit-holding-stdout").unwrap_err();
        bench.assert_serves("k");
        bench.client.shutdown();
        assert_eq!(Census::take().unwrap().children, 0);
    });
}

#[test]
fn a_host_that_closed_its_stdout_cannot_print_into_a_server() {
    alone(|| {
        let (bench, stdout) = (Bench::new(&[]), rustix::io::dup(io::stdout()).unwrap());
        (0..2).for_each(|fd| nix::unistd::close(fd).unwrap());
        bench.client.start().unwrap();
        let [ours, its] =
            ["/proc/self/fd/1".into(), format!("/proc/{}/fd/0", bench.rig.starts()[0])]
                .map(|descriptor| std::fs::read_link(descriptor).ok());
        bench.client.shutdown();
        rustix::stdio::dup2_stdout(stdout).unwrap();
        assert!(its.is_some() && ours != its, "{ours:?}");
    });
}

#[test]
fn an_idle_client_holds_no_process_thread_or_descriptor() {
    alone(|| {
        let before = Census::take().unwrap();
        let bench = Bench::with(&[], |builder| builder.idle_timeout(Duration::ZERO));
        bench.faulty("read", "-", "ping").unwrap();
        bench.await_state(State::Idle);
        await_census(&before);
    });
}

#[test]
fn an_endless_line_takes_bounded_memory() {
    alone(|| {
        failure(
            Bench::new(&[]).faulty("read", "-", "endless-line"),
            Unknown,
            TooLarge,
            &["64 MiB"],
        );
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
        assert!(peak.parse::<u64>().unwrap() < 192 << 10, "the peak was {peak} KiB");
    });
}

#[test]
fn a_broken_pipe_does_not_kill_a_host_that_dies_of_sigpipe() {
    if role().is_none() {
        let output = child("host").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("survived"), "{output:?}");
        return assert_eq!(output.status.signal(), Some(SIGPIPE));
    }
    signal_hook::flag::register_conditional_default(SIGPIPE, Arc::new(true.into())).unwrap();
    let (on_socket, listener) = Listener::bench("--unix");
    for bench in [Bench::new(&[]), on_socket] {
        bench.faulty("read", "-", "close-stdin").unwrap();
        bench.assert_serves("k");
    }
    drop(listener);
    println!("survived");
    // The host's own broken pipe must still be fatal, or the above proved nothing.
    let (_, mut broken) = io::pipe().unwrap();
    _ = broken.write(b"x");
}

/// Kills a host whose server and grandchild ignore both the end of stdin and `SIGTERM`.
fn kill_host(watchdog: bool) -> Rig {
    if let Some(args) = role() {
        let args: Vec<String> = serde_json::from_str(&args).unwrap();
        let server = Process::new(&args[0]).args(&args[1..]).watchdog(watchdog);
        let client = mcp::Client::builder(server).build();
        client.call_tool("read", json!({ "key": "ready" })).unwrap();
        _ = io::stdin().read(&mut [0]);
        std::process::exit(1);
    }
    let rig = Rig::new(&["--fault", "ignore-shutdown", "--fault", "grandchild"]);
    let args = [vec![rig.program().display().to_string()], rig.args()].concat();
    let mut host = child(&json!(args).to_string());
    let mut host = host.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    eventually("the host has a server", || rig.runs("ready") == 1);
    assert_eq!(rig.survivors().len(), 2);
    let server = rustix::process::Pid::from_raw(rig.starts()[0]);
    assert_eq!(rustix::process::getpgid(server).ok() == server, !watchdog);
    host.kill().unwrap();
    assert_eq!(host.wait().unwrap().signal(), Some(Signal::KILL.as_raw()));
    rig
}

#[test]
fn the_watchdog_ends_the_group_of_a_killed_host() {
    let rig = kill_host(true);
    eventually("the group is gone", || rig.survivors().is_empty());
}

#[test]
fn without_the_watchdog_the_group_outlives_a_killed_host() {
    assert_eq!(kill_host(false).survivors().len(), 2);
}
