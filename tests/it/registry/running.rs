//! Listing, routing, reloading and stopping.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use steadfast::registry::{Config, Registry, ServerStatus};
use steadfast::{CallOptions, Delivery, ErrorKind, Process, Request, State, mcp};

use super::{Project, entry};
use crate::support::{Rig, eventually};

fn config(servers: Value) -> Config {
    Project::new().read("a.json", json!({ "mcpServers": servers })).unwrap()
}

fn registry(servers: Value) -> Registry {
    let registry = Registry::new();
    registry.load(&config(servers));
    registry
}

#[test]
fn a_slow_or_broken_server_holds_up_no_other() {
    let slow = Rig::new(&[]).with_held("hold-start", "go");
    let (quick, crashing) = (Rig::new(&[]), Rig::new(&["--fault", "exit-on-start"]));
    let only_read = || json!({ "steadfast": { "enabled_tools": ["re*"] } });
    let registry = registry(json!({
        "a": entry(&slow, only_read()),
        "b": entry(&quick, only_read()),
        "c": entry(&crashing, json!({})),
        "d": { "command": "${NONE}" },
        "e": entry(&quick, json!({ "disabled": true })),
    }));
    // The first server starts only once the second has been listed.
    let listing = registry.list_tools_each(&CallOptions::new(), |part| {
        part.tools.iter().for_each(|_| slow.release("go"));
    });
    assert_eq!(Vec::from_iter(listing.tools.iter().map(|it| &it.name)), ["a__read", "b__read"]);
    assert_eq!(Vec::from_iter(listing.errors.iter().map(|it| &it.0)), ["c", "d"]);
    let statuses: Vec<_> = registry.statuses().into_iter().map(|it| it.1).collect();
    use ServerStatus::{Disabled, Failed, Misconfigured, Usable};
    let as_expected =
        matches!(statuses[..], [_, Usable(State::Running), Failed(_), Misconfigured(_), Disabled]);
    assert!(as_expected, "{statuses:?}");
    assert_eq!(quick.starts().len(), 1);
}

#[test]
fn a_call_starts_only_the_server_whose_name_fits_best() {
    let (short, long) = (Rig::new(&[]), Rig::new(&[]));
    let registry =
        registry(json!({ "a": entry(&short, json!({})), "a__b": entry(&long, json!({})) }));
    assert_eq!(registry.call_tool("a__b__put", json!({ "key": "k" })).unwrap().text(), "put k");
    assert_eq!((short.starts().len(), long.runs("k")), (0, 1));
    assert_eq!(registry.call_tool("put", ()).unwrap_err().delivery(), Delivery::NotSent);
}

#[test]
fn a_hidden_tool_cannot_be_called_in_any_way() {
    let rig = Rig::new(&[]);
    let registry = registry(json!({ "a": entry(&rig, json!({ "disabledTools": ["charge"] })) }));
    let error = registry.call_tool("a__charge", ()).unwrap_err();
    assert_eq!((error.delivery(), rig.starts().len()), (Delivery::NotSent, 0));
    let raw = Request::new("tools/call").param("name", "charge");
    let error = registry.client("a").unwrap().request(raw).unwrap_err();
    assert_eq!((error.delivery(), rig.runs("-")), (Delivery::NotSent, 0));
}

#[test]
fn our_options_reach_the_client() {
    let rig = Rig::new(&[]);
    let options = json!({ "idempotent_tools": ["put"], "max_in_flight": 1, "idle_timeout": "100ms", "health_interval": "off" });
    let registry = registry(json!({ "a": entry(&rig, json!({ "steadfast": options })) }));
    let crash = |key| json!({ "key": key, "fault": "crash-after", "times": 1 });
    registry.call_tool("a__put", crash("p")).unwrap();
    registry.call_tool("a__charge", crash("c")).unwrap_err();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| registry.call_tool("a__sleep", json!({ "ms": 50 })).unwrap());
        }
    });
    assert_eq!((rig.runs("p"), rig.runs("c"), rig.peak()), (2, 1, 1));
    eventually("the idle server stops", || rig.survivors().is_empty());
}

#[test]
fn a_reload_stops_only_what_changed() {
    let [same, changed, gone, own] = [(); 4].map(|()| Rig::new(&[]));
    let with = |rig, value| entry(rig, json!({ "env": { "A": value } }));
    let registry =
        registry(json!({ "a": with(&same, 1), "b": with(&changed, 1), "c": with(&gone, 1) }));
    registry
        .insert("d", mcp::Client::builder(Process::new(own.program()).args(own.args())).build());
    assert!(registry.list_tools().errors.is_empty());

    registry.load(&config(json!({ "a": with(&same, 1), "b": with(&changed, 2) })));
    assert_eq!([&same, &changed, &gone, &own].map(|rig| rig.survivors().len()), [1, 0, 0, 1]);
    assert!(registry.list_tools().errors.is_empty());
    assert_eq!([&same, &changed, &gone, &own].map(|rig| rig.starts().len()), [1, 2, 1, 1]);
}

#[test]
fn a_call_that_waits_for_a_retired_server_goes_to_its_successor() {
    let (old, new) = (Rig::new(&[]).with_held("hold-start", "never"), Rig::new(&[]));
    let registry = registry(json!({ "a": entry(&old, json!({})) }));
    thread::scope(|scope| {
        scope.spawn(|| registry.call_tool("a__charge", json!({ "key": "k" })).unwrap());
        eventually("the call waits", || !old.starts().is_empty());
        registry.load(&config(json!({ "a": entry(&new, json!({})) })));
    });
    assert_eq!((old.runs("k"), new.runs("k")), (0, 1));
}

#[test]
fn shutdown_is_parallel_and_final() {
    let (busy, other) = (Rig::new(&[]), Rig::new(&[]));
    let servers = json!({ "a": entry(&busy, json!({})), "b": entry(&other, json!({})) });
    let registry = Registry::new();
    let patient = crate::support::PATIENCE * 2;
    registry.load_with(&config(servers), |_, builder| builder.drain_timeout(patient));
    registry.client("b").unwrap().start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| registry.call_tool("a__hold", json!({ "until": busy.path("go") })).unwrap());
        eventually("the call runs", || busy.runs("-") == 1);
        scope.spawn(|| registry.shutdown());
        eventually("the second stops while the first drains", || other.survivors().is_empty());
        busy.release("go");
    });
    registry.load(&config(json!({ "c": entry(&other, json!({})) })));
    assert_eq!(registry.call_tool("c__read", ()).unwrap_err().delivery(), Delivery::NotSent);
    assert_eq!((busy.survivors().len(), other.starts().len()), (0, 1));
}

#[test]
fn a_call_that_a_reload_moves_gets_no_fresh_time() {
    let (old, new) = (Rig::new(&[]).with_held("hold-start", "never"), Rig::new(&[]));
    let registry = registry(json!({ "a": entry(&old, json!({})) }));
    let limit = Duration::from_secs(1);
    let error = thread::scope(|scope| {
        let call = scope.spawn(|| registry.call_tool("a__charge", json!({ "key": "k" })));
        eventually("the call waits", || !old.starts().is_empty());
        let waiting = Instant::now();
        eventually("it has used up the next server's limit", || waiting.elapsed() > limit);
        let next = config(json!({ "a": entry(&new, json!({})) }));
        registry.load_with(&next, |_, builder| builder.timeout(limit));
        call.join().unwrap().unwrap_err()
    });
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Timeout, Delivery::NotSent));
    assert_eq!(new.starts().len(), 0);
}

#[test]
fn shutdown_does_not_queue_behind_a_reload_but_outlasts_it() {
    let (busy, other) = (Rig::new(&[]), Rig::new(&[]));
    let (a, b) = (entry(&busy, json!({})), entry(&other, json!({})));
    let (registry, patient) = (Registry::new(), crate::support::PATIENCE * 2);
    registry.load_with(&config(json!({ "a": a, "b": b })), |_, it| it.drain_timeout(patient));
    registry.client("b").unwrap().start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| registry.call_tool("a__hold", json!({ "until": busy.path("go") })).unwrap());
        eventually("the call runs", || busy.runs("-") == 1);
        scope.spawn(|| registry.load(&config(json!({ "b": b }))));
        eventually("the reload drains the first", || registry.statuses().len() == 1);
        scope.spawn(|| {
            registry.shutdown();
            assert!(busy.survivors().is_empty());
        });
        eventually("the second stops meanwhile", || other.survivors().is_empty());
        busy.release("go");
    });
}

#[test]
fn a_server_that_was_shut_down_is_not_reported_as_usable() {
    let rig = Rig::new(&[]);
    let registry = registry(json!({ "a": entry(&rig, json!({})), "b": entry(&rig, json!({})) }));
    let statuses = || Vec::from_iter(registry.statuses().into_iter().map(|it| it.1));
    use ServerStatus::{ShutDown, Usable};
    registry.client("a").unwrap().shutdown();
    assert!(matches!(statuses()[..], [ShutDown, Usable(State::Idle)]), "{registry:?}");
    registry.shutdown();
    assert!(matches!(statuses()[..], [ShutDown, ShutDown]), "{registry:?}");
}

#[test]
fn an_unknown_disabled_or_misconfigured_server_is_invalid_input() {
    let registry = registry(json!({ "off": { "command": "x", "disabled": true }, "bad": {} }));
    for name in ["none", "off", "bad"] {
        let called = registry.call_tool(&format!("{name}__read"), ()).unwrap_err();
        for error in [called, registry.client(name).unwrap_err()] {
            assert_eq!(
                (error.kind(), error.delivery()),
                (ErrorKind::InvalidInput, Delivery::NotSent)
            );
        }
    }
}

#[test]
fn a_handle_finds_its_server_by_name_and_the_config_key_sets_its_idempotency_argument() {
    let rig = Rig::new(&[]);
    let key =
        json!({ "idempotency_arguments": { "echo": "key" }, "meta": { "a": [1] }, "tasks": true });
    let registry = registry(json!({ "shop": entry(&rig, json!({ "steadfast": key })) }));
    let spawn = |name| {
        registry.spawn_tool(
            name,
            json!({ "fault": "crash-after", "times": 1 }),
            &CallOptions::new(),
        )
    };
    let echoed: Value = spawn("shop__echo").join().unwrap().structured().unwrap();
    assert_eq!(rig.runs(echoed["key"].as_str().unwrap()), 2);
    assert_eq!(spawn("other__echo").join().unwrap_err().delivery(), Delivery::NotSent);
}
