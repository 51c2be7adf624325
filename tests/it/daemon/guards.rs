//! The private directory, the limits, and clients that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;

use steadfast::lsp::{self, Pool};

use super::*;
use crate::cli::driver::run;

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_directory_that_is_not_private_is_refused() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let private = home.dir.join("daemon");
    let refuses = |says| {
        run(home.on(&rig, &["call", "read"])).exits(3).says(says);
        run(home.steadfast(&["daemon", "run"])).exits(1).says(says);
    };
    fs::create_dir_all(&private).unwrap();
    chmod(&private, 0o750);
    refuses("is open to other users");
    chmod(&private, 0o700);
    chmod(&home.dir, 0o777);
    refuses("is writable by all users");
    chmod(&home.dir, 0o755);
    fs::rename(&private, home.dir.join("real")).unwrap();
    symlink("real", &private).unwrap();
    refuses("is not a directory");
    fs::remove_file(&private).unwrap();

    run(home.on(&rig, &["call", "read"])).exits(0);
    assert_eq!(fs::metadata(private).unwrap().permissions().mode() & 0o777, 0o700);
}

/// Only root can run a process as another user.
#[test]
#[ignore = "needs root"]
fn another_user_is_not_answered_even_if_the_directory_lets_them_in() {
    const ASK: &str =
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1])
try: s.send(b'\"status\"\\n'); print(len(s.recv(99)) > 0)
except ConnectionError: print(False)";
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    let home = Home::new();
    let _daemon = home.run_daemon(&[]);
    home.file("sock").ancestors().take(4).for_each(|path| chmod(path, 0o777));
    for (user, is_answered) in [(0, "True\n"), (65534, "False\n")] {
        let mut python = Command::new("/usr/bin/python3");
        let output = python.args(["-c", ASK]).arg(home.file("sock")).uid(user).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), is_answered, "{output:?}");
    }
    assert!(home.log().contains("belongs to user 65534"));
}

#[test]
fn a_hello_that_is_wrong_or_endless_is_refused() {
    let home = Home::new();
    let _daemon = home.run_daemon(&[]);
    for hello in [b"{\"mcp\":\"s3cret\"}\n".to_vec(), vec![b' '; 9 << 20]] {
        let mut socket = UnixStream::connect(home.file("sock")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        _ = socket.write_all(&hello);
        let answer = BufReader::new(socket).lines().next().unwrap().unwrap();
        assert!(answer.contains("expects a hello of at most"), "{answer}");
    }
    assert!(home.status().servers.is_empty() && !home.log().contains("s3cret"));
}

#[test]
fn a_client_that_is_silent_or_does_not_read_stalls_no_other() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let mut stalled = Running::start(home.on(&rig, &["batch"]));
    let arguments = json!({ "key": "big", "until": rig.path("go"), "fault": "big=8000000" });
    stalled.send(json!({ "id": 1, "tool": "hold", "arguments": arguments }));
    eventually("its call runs", || rig.runs("big") == 1);
    stalled.signal(Signal::STOP);
    let _silent = UnixStream::connect(home.file("sock")).unwrap();
    rig.release("go");
    run(home.on(&rig, &["call", "read", "--timeout", "30s"])).exits(0);
    stalled.signal(Signal::CONT);
    stalled.finish().exits(0);
    assert_eq!(rig.starts().len(), 1);
}

#[test]
fn connections_are_limited_and_status_still_gets_in() {
    let home = Home::new();
    let pool = || Pool::builder().daemon(home.daemon()).build();
    // It is refused for its name, by the daemon and before any file is read.
    let call = |pool: &Pool| {
        pool.call(&lsp::RenameRequest::new(lsp::Position::new("a", 1, 0), " "))
            .unwrap_err()
            .to_string()
    };
    let mut pools: Vec<_> = (0..200).map(|_| pool()).collect();
    pools.iter().for_each(|pool| assert!(call(pool).contains("one line")));
    assert!(call(&pool()).contains("(not sent): the server did not start: the daemon is at its"));
    home.status();
    pools.pop();
    eventually("there is room", || call(&pool()).contains("one line"));
}

#[test]
fn the_log_is_bounded() {
    let home = Home::new();
    let client = puppet().daemon(home.daemon()).build();
    let error = json!({ "error": { "code": 1, "message": "no" } });
    for _ in 0..1200 {
        client.call_tool(&"long".repeat(1000), &error).unwrap_err();
    }
    let files = fs::read_dir(home.dir.join("daemon")).unwrap().flatten();
    let bytes: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
    assert!((256 << 10..=512 << 10).contains(&bytes), "{bytes}");
}
