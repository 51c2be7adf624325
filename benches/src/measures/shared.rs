//! The command: a whole `steadfast call` process, and one call through `steadfast proxy`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use serde_json::json;
use steadfast::mcp::Era;

use super::{Effort, SMALL, table};
use crate::contenders::{Contender, Floor, echo_server};
use crate::programs::{cargo, output};
use crate::rounds::{interleave, p50};

fn build_command(effort: Effort) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (profile, directory) =
        if effort == Effort::Full { ("release", "release") } else { ("dev", "debug") };
    let mut build = cargo("build");
    build.args(["--features=cli", "--target-dir=target", "--profile", profile]);
    output(build.current_dir(&root));
    root.join("target").join(directory).join("steadfast")
}

pub fn proxy(effort: Effort) {
    let (program, folder) = (build_command(effort), tempfile::tempdir().expect("a directory"));
    let (file, server) = (folder.path().join("mcp.json"), json!({ "command": echo_server() }));
    fs::write(
        &file,
        json!({ "mcpServers": { "a": server, "b": server, "c": server } }).to_string(),
    )
    .expect("a file");
    let proxy = |flag: &str, path: &Path, tool| {
        let mut command = Command::new(&program);
        command.args(["proxy", flag]).arg(path);
        Floor::through(command, Era::Modern, tool)
    };
    let ways = [
        ("Raw pipe", Floor::new(Era::Modern)),
        ("One server", proxy("--", &echo_server(), "echo")),
        ("One of three", proxy("--config", &file, "b__echo")),
    ];
    let all = interleave(effort.of(21), &ways, |(_, it)| {
        p50(&it.run(SMALL, 1, effort.of(1000)).each) * 1e6
    });
    table("A call through the proxy", &["Way", "p50, µs", "× raw pipe"]);
    for ((name, _), series) in ways.iter().zip(&all) {
        println!("| {name} | {:.1} | {:.2} |", series.median(), series.over(&all[0]));
    }
}

pub fn whole_process(effort: Effort) {
    let program = build_command(effort);
    let home = tempfile::tempdir().expect("a directory");
    let steadfast = |args: &[&str]| {
        let mut command = Command::new(&program);
        command.args(args).env("STEADFAST_DIR", home.path().join("daemon")).output()
    };
    let _daemon = OnDrop(|| _ = steadfast(&["daemon", "stop"]));

    let server = echo_server().display().to_string();
    steadfast(&["session", "start", "s", "--", &server]).expect("a session");
    let ways: [(&str, &[&str], &str); 4] = [
        ("--version", &["--version"], "steadfast "),
        ("call --session", &["call", "echo", "text=hello", "--session", "s"], "hello\n"),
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
