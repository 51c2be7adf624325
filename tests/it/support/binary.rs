//! Finds the fault server, and builds it if this run of Cargo did not.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;
use std::{env, fs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn fault_server() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let test = env::current_exe().unwrap();
        let profile_dir = test.ancestors().nth(2).expect("tests run from PROFILE/deps");
        let binary = profile_dir.join("examples/fault_server");
        // The server does not use the library, so only its own sources can make it stale.
        if last_change(&binary) < last_change(&Path::new(ROOT).join("examples/fault_server")) {
            build(profile_dir);
        }
        binary
    })
}

fn last_change(path: &Path) -> Option<SystemTime> {
    match fs::read_dir(path) {
        Ok(entries) => entries.filter_map(|entry| last_change(&entry.ok()?.path())).max(),
        Err(_) => fs::metadata(path).ok()?.modified().ok(),
    }
}

fn build(profile_dir: &Path) {
    let profile = profile_dir.file_name().unwrap().to_str().unwrap();
    let output = Command::new(env!("CARGO"))
        .current_dir(ROOT)
        .args(["build", "--example", "fault_server", "--all-features", "--profile"])
        .arg(if profile == "debug" { "dev" } else { profile })
        .arg("--target-dir")
        .arg(profile_dir.parent().unwrap())
        .output()
        .expect("cargo runs");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "the fault server does not build:\n{errors}");
}
