//! What lies outside the root: headers, dependencies and toolchains.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::{env, fs};

use steadfast::lsp::{DiagnosticsRequest, Severity, SymbolsRequest};

use super::pool;
use crate::lsp::project::Project;

/// `file` is clean until `dependency` gets the text `changed`.
fn assert_breaks(project: &Project, file: &str, dependency: &str, changed: &str) {
    let pool = pool(project);
    let errors =
        || pool.call(&DiagnosticsRequest::new(file).severity(Severity::Error)).unwrap().items;
    assert_eq!(errors(), []);
    project.write(dependency, changed);
    assert_ne!(errors(), []);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_changed_header_is_seen() {
    let project = Project::new(&[
        ("compile_flags.txt", "-I../inc\n"),
        ("a.c", "#include \"limit.h\"\nint n = LIMIT;\n"),
        ("../inc/limit.h", "#define LIMIT 1\n"),
    ]);
    assert_breaks(&project, "a.c", "../inc/limit.h", "\n");
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_changed_path_dependency_is_seen() {
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    let project = Project::new(&[
        ("Cargo.toml", &(package("app") + "[dependencies]\ndep.path = '../dep'\n")),
        ("src/lib.rs", "pub fn f() {\n    dep::greet()\n}\n"),
        ("../dep/Cargo.toml", &package("dep")),
        ("../dep/src/lib.rs", "pub fn greet() {}\n"),
    ]);
    assert_breaks(&project, "src/lib.rs", "../dep/src/lib.rs", "\n");
}

#[test]
#[ignore = "needs rustup"]
fn a_toolchain_file_does_not_choose_the_server() {
    let project = Project::new(&[("Cargo.toml", ""), ("a.rs", "")]);
    let (home, own) = (&project.home, project.root.join("own"));
    let (proxy, journal) = (home.join("rust-analyzer"), home.join("ran"));
    let path = env::var_os("PATH").unwrap();
    let rustup = env::split_paths(&path).map(|at| at.join("rustup")).find(|it| it.exists());
    symlink(rustup.expect("rustup is on PATH"), &proxy).unwrap();
    for (toolchain, name) in [(&own, "project"), (&home.join("toolchains/mine"), "user")] {
        ["bin", "lib"].iter().for_each(|it| fs::create_dir_all(toolchain.join(it)).unwrap());
        let server = toolchain.join("bin/rust-analyzer");
        fs::write(&server, format!("#!/bin/sh\necho {name} >> \"$RUSTUP_HOME/ran\"\n")).unwrap();
        fs::set_permissions(server, fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::write(home.join("settings.toml"), "version = '12'\ndefault_toolchain = 'mine'\n").unwrap();
    project.write("rust-toolchain.toml", format!("toolchain.path = '{}'\n", own.display()));

    // Started in the project, the proxy does obey the file.
    let mut direct = Command::new(&proxy);
    direct.current_dir(&project.root).env("RUSTUP_HOME", home).env("RUSTUP_TOOLCHAIN", "");
    assert!(direct.status().unwrap().success());
    assert_eq!(fs::read_to_string(&journal).unwrap(), "project\n");
    fs::remove_file(&journal).unwrap();

    let builder = project.builder().env("PATH", home).env("RUSTUP_HOME", home);
    let pool = builder.env("RUSTUP_TOOLCHAIN", "").build();
    pool.call(&SymbolsRequest::document("a.rs")).unwrap_err();
    let ran = fs::read_to_string(&journal).unwrap();
    assert!(ran.contains("user") && !ran.contains("project"), "{ran}");
}
