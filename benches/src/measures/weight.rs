//! What a program that makes one call must compile and ship.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;

use super::{Effort, table};
use crate::contenders::echo_server;
use crate::programs::{cargo, output};

pub fn minimal_program(effort: Effort) {
    table("Minimal program", &["Client", "Crates", "Stripped, MB", "Clean release build, s"]);
    output(&mut cargo("fetch"));
    for client in ["steadfast", "rmcp"] {
        let package = format!("minimal-{client}");
        let tree = output(cargo("tree").args(["-p", &package, "--edges=no-dev", "--prefix=none"]));
        let crates: BTreeSet<_> = tree.lines().skip(1).map(|it| it.replace(" (*)", "")).collect();
        if effort == Effort::Smoke {
            println!("| {client} | {} | | |", crates.len());
            continue;
        }
        let target = tempfile::tempdir().expect("a directory");
        let mut build = cargo("build");
        build.args(["--release", "--config=profile.release.strip=true", "-p", &package]);
        let began = Instant::now();
        output(build.arg("--target-dir").arg(target.path()));
        let seconds = began.elapsed().as_secs_f64();

        let program = target.path().join("release").join(&package);
        assert_eq!(output(Command::new(&program).arg(echo_server())), "hello\n");
        let megabytes = program.metadata().expect("the program").len() as f64 / 1e6;
        println!("| {client} | {} | {megabytes:.2} | {seconds:.0} |", crates.len());
    }
}
