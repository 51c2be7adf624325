//! What servers do by default that the built-in definitions must undo or own up to.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use steadfast::lsp::{DiagnosticsRequest, SymbolsRequest};

use super::servers::{gopls, tsc};
use super::{pool, search_path};
use crate::lsp::project::Project;
use crate::support::eventually;

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_search_that_the_server_cuts_short_says_so() {
    for (sample, line) in [(gopls(), "func itemN() {}\n"), (tsc(), "function itemN() {}\n")] {
        let many: String = (0..300).map(|n| line.replace('N', &n.to_string())).collect();
        sample.project.write(sample.home, sample.project.read(sample.home) + &many);
        let pool = sample.pool();
        let search =
            |query| pool.call(&SymbolsRequest::workspace(sample.home, query).limit(999)).unwrap();
        let cut = search("item");
        assert!(cut.total < 300 && cut.notes[0].contains("may be incomplete"), "{:?}", cut.notes);
        assert_eq!(search("item299").notes, [""; 0]);
    }
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn the_warnings_of_gopls_come_with_its_errors() {
    let sample = gopls();
    sample.project.write("vet.go", "package m\n\nfunc F(x int) int {\n\tx = x\n\treturn x\n}\n");
    let found = sample.pool().call(&DiagnosticsRequest::new("vet.go")).unwrap().items;
    assert!(found.iter().any(|it| it.message.contains("self-assignment")), "{found:?}");
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn tsc_runs_npm_only_if_the_user_allows_it() {
    for allowed in [true, false] {
        let package = r#"{ "dependencies": { "lodash": "4" } }"#;
        let project = Project::new(&[("package.json", package), ("a.js", "export let a;")]);
        let npm = project.home.join("npm");
        fs::write(&npm, "#!/bin/sh\ntouch \"$0.ran\"; exit 1").unwrap();
        fs::set_permissions(&npm, Permissions::from_mode(0o755)).unwrap();
        let path = json!(format!("{}:{}", project.home.display(), search_path().display()));
        let allow = "settings.'js/ts'.tsserver.automaticTypeAcquisition.enabled = true";
        project.configure(&format!(
            "[servers.tsc]\npriority = 1\nenv.PATH = {path}\nenv.XDG_CACHE_HOME = {}\n{}",
            json!(project.home),
            if allowed { allow } else { "" },
        ));
        let pool = pool(&project);
        pool.call(&DiagnosticsRequest::new("a.js")).unwrap();
        eventually("npm runs", || !allowed || npm.with_extension("ran").exists());
        pool.shutdown();
        assert_eq!(npm.with_extension("ran").exists(), allowed);
    }
}
