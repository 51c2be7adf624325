//! The config file, missing servers and saved decisions.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use steadfast::Delivery::NotSent;
use steadfast::ErrorKind;
use steadfast::lsp::{
    Decision, DiagnosticsRequest, InstallDecisionRequest, StatusRequest, SymbolsRequest,
};

use super::project::{Project, workspaces};
use super::{assert_error, references};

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
    assert_eq!(ids[..7], [&["ruff", "mine"][..], &built_in].concat());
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
        ("[servers.ruff]\nskip_tools = ['dance']", "\"dance\""),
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

#[test]
fn a_whole_entry_replaces_an_extra_server_and_a_partial_one_changes_it() {
    let project = Project::new(&[]);
    project.configure(
        "[servers.ruby-lsp]\ncommand = ['sh']\nextensions.ru = 'ruby'\n\
         [servers.zls]\nextensions.zon = 'zig'",
    );
    let servers = project.builder().build().call(&StatusRequest::new()).unwrap().items;
    let named = |id| servers.iter().find(|it| it.id == id).unwrap();
    assert_eq!(
        (&named("ruby-lsp").extensions, &named("ruby-lsp").install_hint),
        (&vec!["ru".to_owned()], &None)
    );
    assert_eq!(named("zls").extensions, ["zig", "zon"]);
}

#[test]
fn a_file_is_matched_by_its_name_or_its_first_line() {
    let project = Project::mocked(json!({}));
    project.configure_mock(
        "extensions.Wordfile = 'a'\nfile_names.'words.txt' = 'b'\ninterpreters.wsh = 'c'",
    );
    let pool = project.pool();
    for (name, text, language) in [
        ("Wordfile", "", Some("a")),
        ("words.txt", "", Some("b")),
        ("one", "#!/usr/bin/wsh -e\r\n", Some("c")),
        ("two", "\u{feff}#! /usr/bin/env -S A=1 wsh3.12 -x\n", Some("c")),
        ("three", "#!/bin/other wsh\n", None),
        ("w", "", None),
    ] {
        project.write(name, text);
        let outcome = pool.call(&SymbolsRequest::document(name));
        let opened = project.received("textDocument/didOpen");
        let opened = opened
            .iter()
            .map(|it| &it["params"]["textDocument"])
            .find(|it| it["uri"].as_str().unwrap().ends_with(&format!("/{name}")));
        assert_eq!(opened.and_then(|it| it["languageId"].as_str()), language, "{name}");
        assert_eq!(outcome.is_ok(), language.is_some(), "{name}");
    }
}

#[test]
fn a_python_server_gets_the_projects_environment_unless_one_is_chosen() {
    let project = Project::mocked(json!({}));
    project.configure_mock("extensions.w3 = 'python'");
    [".venv/pyvenv.cfg", ".venv/bin/python"].iter().for_each(|name| project.write(name, ""));
    let interpreter = |builder: steadfast::lsp::Builder| {
        let before = project.journal().len();
        builder.build().call(&references()).unwrap();
        let settings = |it: &Value| it.pointer("/params/settings/python/pythonPath").cloned();
        project.journal()[before..].iter().find_map(settings)
    };
    assert_eq!(
        interpreter(project.builder().env("VIRTUAL_ENV", "/chosen")),
        Some(json!("/chosen/bin/python"))
    );
    assert_eq!(interpreter(project.builder().env("VIRTUAL_ENV", "")), None);
    // The tests themselves may run in an environment.
    let own = std::env::var_os("VIRTUAL_ENV").map_or(project.root.join(".venv"), Into::into);
    assert_eq!(interpreter(project.builder()), Some(json!(own.join("bin/python"))));
}

#[test]
fn status_says_why_a_root_has_two_servers_and_shows_no_value() {
    let project = Project::mocked(json!({}));
    let pool = project.pool();
    for token in ["secret-1", "secret-2"] {
        project.configure_mock(&format!("env.TOKEN = '{token}'"));
        pool.call(&references()).unwrap();
    }
    let differences: Vec<_> = workspaces(&pool).into_iter().map(|it| it.differences).collect();
    assert_eq!(differences, [["the variable TOKEN"]; 2]);
}
