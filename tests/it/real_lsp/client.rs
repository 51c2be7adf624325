//! The editor example, on a real server.

use std::process::Command;

use super::installed;

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn an_unsaved_buffer_outlives_its_server() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["run", "--quiet", "--all-features", "--example", "editor"])
        .arg(installed().join("bin/clangd"));
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].contains("undeclared identifier"), "{printed}");
    assert_eq!(
        lines[1..],
        ["as edited: []", r#"server 2 finds the definition at {"character":4,"line":0}"#]
    );
}
