//! Listing tools, and what is remembered of them.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use steadfast::Delivery::Answered;
use steadfast::ErrorKind::TooLarge;
use steadfast::State;

use super::bench::{Bench, failure};

const CACHEABLE: [&str; 4] = ["--era", "modern", "--ttl-ms", "86400000"];

fn has_added_tool(bench: &Bench) -> bool {
    bench.client.list_tools().unwrap().iter().any(|tool| tool.name == "added_1")
}

#[test]
fn pages_are_joined_in_order() {
    let whole = Bench::new(&[]).client.list_tools().unwrap();
    assert_eq!(whole[0].annotations.as_ref().unwrap().read_only_hint, Some(true));
    for era in ["legacy", "modern"] {
        let bench = Bench::new(&["--era", era, "--page-size", "3"]);
        assert_eq!(bench.client.list_tools().unwrap(), whole);
        assert_eq!(bench.received("tools/list"), whole.len().div_ceil(3));
    }
}

#[test]
fn a_listing_that_never_ends_is_stopped_and_not_remembered() {
    let pages = std::sync::atomic::AtomicU32::new(0);
    let server = super::scripted::Scripted::new(move |turn| match turn.method {
        "tools/list" => {
            let page = pages.fetch_add(1, std::sync::atomic::Ordering::SeqCst).to_string();
            turn.answer(json!({ "tools": [{ "name": page }], "nextCursor": page }))
        }
        _ => turn.legacy(),
    });
    let client = server.mcp().build();
    failure(client.list_tools(), Answered, TooLarge, &["1000"]);
    assert_eq!(client.cached_tools(), None);
}

#[test]
fn a_list_is_reused_only_if_the_server_allows_it() {
    for (flags, fetches) in
        [(&CACHEABLE[..], 1), (&["--era", "modern", "--ttl-ms", "0"], 2), (&[], 2)]
    {
        let bench = Bench::new(flags);
        assert_eq!(bench.client.list_tools().unwrap(), bench.client.list_tools().unwrap());
        assert_eq!(bench.received("tools/list"), fetches, "{flags:?}");
    }
}

#[test]
fn a_change_and_a_restart_each_refresh_the_list() {
    let bench = Bench::new(&CACHEABLE);
    assert!(!has_added_tool(&bench));
    bench.call("add_tool", "-").unwrap();
    assert!(has_added_tool(&bench));
    bench.signal(Signal::KILL);
    crate::support::eventually("the crash is noticed", || bench.client.counters().faults == 1);
    assert!(!has_added_tool(&bench));
}

#[test]
fn what_is_remembered_can_be_read_while_idle() {
    let bench = Bench::with(&[], |builder| builder.idle_timeout(Duration::ZERO));
    assert_eq!((bench.client.cached_tools(), bench.client.server_info()), (None, None));
    let tools = bench.client.list_tools().unwrap();
    bench.await_state(State::Idle);
    assert_eq!(bench.client.cached_tools(), Some(tools));
    assert_eq!(bench.client.server_info().unwrap().name, "fault-server");
    assert_eq!((bench.client.state(), bench.client.epoch()), (State::Idle, 1));
}
