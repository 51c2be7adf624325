//! Files as users of the release have them, each checked by its effect.

use std::fs;
use std::time::Duration;

use serde_json::json;
use steadfast::lsp::{Decision, StatusRequest};
use steadfast::registry::Config;
use steadfast::{Process, mcp};

use crate::lsp::project::Project;
use crate::support::{Kind, Rig};

/// A builder for the rig's server, whose `steadfast` key has these members.
fn configured(rig: &Rig, members: &str) -> mcp::Builder {
    let (command, args) = (json!(rig.program()), json!(rig.args()));
    let server =
        format!(r#"{{ "command": {command}, "args": {args}, "steadfast": {{{members}}} }}"#);
    fs::write(rig.path("mcp.json"), format!(r#"{{ "mcpServers": {{ "a": {server} }} }}"#)).unwrap();
    Config::read(rig.path("mcp.json")).unwrap().servers()[0].builder().unwrap()
}

#[test]
fn the_limits_in_the_config_key_set_what_the_builder_sets() {
    let by_hand = || mcp::Client::builder(Process::new("a")).name("a");
    let every_limit = by_hand()
        .timeout(Duration::from_secs(90))
        .start_timeout(Duration::from_millis(200))
        .idle_timeout(Duration::from_secs(300))
        .health_interval(Duration::from_secs(3600))
        .max_in_flight(2);
    for (members, expected) in [
        (
            r#""timeout": "1m30s", "start_timeout": "200ms", "idle_timeout": "5m",
               "health_interval": "1h", "max_in_flight": 2"#,
            every_limit,
        ),
        (
            r#""idle_timeout": "off", "health_interval": "off""#,
            by_hand().idle_timeout(None).health_interval(None),
        ),
    ] {
        let read = format!("{:?}", configured(&Rig::new(&[]), members));
        assert_eq!(read, format!("{expected:?}"));
        assert_ne!(read, format!("{:?}", by_hand()), "`Debug` must show the limits");
    }
}

#[test]
fn the_config_key_says_which_tools_are_replayed() {
    for (members, replayed) in [
        (r#""trust_hints": "off""#, [false, false, false]),
        (r#""trust_hints": "read-only""#, [true, false, false]),
        (r#""trust_hints": "idempotent""#, [true, true, false]),
        (r#""idempotent_tools": ["charge"]"#, [false, false, true]),
    ] {
        let rig = Rig::new(&[]);
        let is_replayed = |tool| {
            let client = configured(&rig, members).build();
            _ = client.call_tool(tool, json!({ "key": tool, "fault": "crash-after", "times": 1 }));
            rig.runs(tool) == 2
        };
        assert_eq!(["read", "put", "charge"].map(is_replayed), replayed, "{members}");
    }
}

#[test]
fn the_config_key_chooses_the_era_and_the_tools() {
    for (era, greeting) in
        [("auto", "server/discover"), ("legacy", "initialize"), ("modern", "server/discover")]
    {
        let members = format!(
            r#""era": "{era}", "enabled_tools": ["re*", "put"], "disabled_tools": ["p?t"]"#
        );
        let rig = Rig::new(&["--era", "dual"]);
        let tools = configured(&rig, &members).build().list_tools().unwrap();
        assert_eq!(Vec::from_iter(tools.iter().map(|tool| &tool.name)), ["read"]);
        assert_eq!(rig.details(Kind::Method)[0], greeting);

        let legacy = Rig::new(&[]);
        assert_eq!(configured(&legacy, &members).build().list_tools().is_err(), era == "modern");
    }
}

#[test]
fn a_decision_that_the_release_saved_is_read() {
    let project = Project::new(&[]);
    let folder = project.home.join("lsp-decisions");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("ruff.json"), include_bytes!("decision-1.json")).unwrap();
    let servers = project.builder().build().call(&StatusRequest::new()).unwrap().items;
    let ruff = servers.iter().find(|server| server.id == "ruff").unwrap();
    assert_eq!(ruff.decision, Some(Decision::Declined));
}
