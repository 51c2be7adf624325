//! The config file, missing servers and saved decisions.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use steadfast::Delivery::NotSent;
use steadfast::ErrorKind;
use steadfast::lsp::{Decision, DiagnosticsRequest, InstallDecisionRequest, StatusRequest};

use super::assert_error;
use super::project::Project;

#[test]
fn the_file_adds_overrides_and_disables_as_people_save_it() {
    let project = Project::new(&[]);
    project.configure(
        "\u{feff}version = 1\r\n[servers.gopls]\r\ndisabled = true\r\n[servers.ruff]\r\n\
         priority = 5\r\nextensions.pyw = 'python'\r\n[servers.mine]\r\ncommand = ['sh']\r\n\
         extensions = { sh = 'shellscript' }",
    );
    let servers = project.builder().build().call(&StatusRequest::new()).unwrap().items;
    let ids: Vec<_> = servers.iter().map(|server| &server.id).collect();
    let built_in = ["clangd", "pyright", "rust-analyzer", "typescript-language-server", "tsc"];
    assert_eq!(ids, [&["ruff", "mine"][..], &built_in].concat());
    assert_eq!(servers[0].extensions, ["py", "pyi", "pyw"]);
    assert!(servers[1].program.as_ref().unwrap().ends_with("sh"));
}

#[test]
fn a_mistake_is_named() {
    let project = Project::new(&[]);
    for (text, why) in [
        ("[servers.ruff]\n\ncomand = []", "line 3: unknown field `comand`"),
        ("[servers.ruff]\nenv.KEY = \"secret", "line 2"),
        ("[servers.ruff]\ncommand = 'ruff --key secret'", "line 2: expected a sequence"),
        ("version = 2\nfuture = true", "version 2"),
        ("[servers.x]\nextensions.x = 'x'", "needs a command"),
        ("[servers.ruff]\ncommand = ['bin/ruff']", "absolute path"),
        ("[servers.ruff]\nextensions.'.py' = 'python'", "last dot"),
        ("[servers.ruff]\nskip_tools = ['hover']", "\"hover\""),
        ("[servers.'../x']", "an id"),
    ] {
        project.configure(text);
        let error = project.builder().build().call(&StatusRequest::new()).unwrap_err();
        assert!(!error.to_string().contains("secret"), "{error}");
        assert_error(error, ErrorKind::InvalidInput, NotSent, why);
    }
}

#[test]
fn a_missing_server_gives_its_hint_until_the_user_has_decided() {
    // Neither the project's own program nor its own config file counts.
    let config = "[servers.gopls]\ncommand = ['/bin/sh']";
    let project =
        Project::new(&[("a.go", ""), ("gopls", "#!/bin/sh"), ("steadfast/lsp.toml", config)]);
    fs::set_permissions(project.root.join("gopls"), Permissions::from_mode(0o755)).unwrap();
    let pool = || {
        let builder = project.builder().env("STEADFAST_LSP_CONFIG", "").env("HOME", &project.home);
        builder.env("PATH", ".:").env("XDG_CONFIG_HOME", ".").build()
    };
    let assert_says = |text| {
        let error = pool().call(&DiagnosticsRequest::new("a.go")).unwrap_err();
        assert_error(error, ErrorKind::NotInstalled, NotSent, text);
    };
    assert_says("go install golang.org/x/tools/gopls@latest. An agent should ask");
    pool().call(&InstallDecisionRequest::new("gopls", Decision::Allowed)).unwrap();
    assert_says("has allowed");
    pool().call(&InstallDecisionRequest::new("gopls", Decision::Declined)).unwrap();
    assert_says("do not ask again");
    let saved = fs::read_to_string(project.home.join("lsp-decisions/gopls.json")).unwrap();
    assert_eq!(saved, "{\"version\":1,\"decision\":\"declined\"}\n");
    let error = pool().call(&InstallDecisionRequest::new("../x", Decision::Allowed)).unwrap_err();
    assert_error(error, ErrorKind::InvalidInput, NotSent, "no server is called");
}
