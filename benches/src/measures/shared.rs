//! A whole `steadfast call` process, through a warm daemon and without one.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use super::{Effort, table};
use crate::contenders::echo_server;
use crate::programs::{cargo, output};
use crate::rounds::interleave;

pub fn whole_process(effort: Effort) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (profile, directory) =
        if effort == Effort::Full { ("release", "release") } else { ("dev", "debug") };
    let mut build = cargo("build");
    build.args(["--features=cli", "--target-dir=target", "--profile", profile]);
    output(build.current_dir(&root));

    let home = tempfile::tempdir().expect("a directory");
    let steadfast = |args: &[&str]| {
        let mut command = Command::new(root.join("target").join(directory).join("steadfast"));
        command.args(args).env("STEADFAST_DIR", home.path().join("daemon")).output()
    };
    let _daemon = OnDrop(|| _ = steadfast(&["daemon", "stop"]));

    let server = echo_server().display().to_string();
    let ways: [(&str, &[&str], &str); 3] = [
        ("--version", &["--version"], "steadfast "),
        ("call --shared", &["call", "echo", "text=hello", "--shared", "--", &server], "hello\n"),
        ("call", &["call", "echo", "text=hello", "--", &server], "hello\n"),
    ];
    let all = interleave(effort.of(201), &ways, |(_, args, expected)| {
        let began = Instant::now();
        let output = steadfast(args).expect("the command");
        let took = began.elapsed();
        assert!(output.stdout.starts_with(expected.as_bytes()), "{output:?}");
        took.as_secs_f64() * 1e3
    });
    table("A whole process", &["Command", "ms", "× `--version`"]);
    for ((name, ..), series) in ways.iter().zip(&all) {
        println!("| `steadfast {name}` | {:.1} | {:.1} |", series.median(), series.over(&all[0]));
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
