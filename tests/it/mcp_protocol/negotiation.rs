//! What follows when a server refuses the version that it was sent.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind::Server;
use steadfast::mcp::Era;

use super::stage::{Act, LEGACY, MODERN, Stage, verdict};

const DISCOVER: &str = "server/discover";

fn unsupported(supported: &[&str]) -> Act {
    Act::FailWith(-32022, json!({ "supported": supported, "requested": MODERN }))
}

#[test]
fn a_refusal_that_lists_our_own_version_is_tried_once_more() {
    let refused = AtomicBool::new(false);
    let stage = Stage::on(MODERN, DISCOVER, move |_| {
        if refused.swap(true, Ordering::SeqCst) {
            Act::Usual
        } else {
            unsupported(&[MODERN, LEGACY])
        }
    });
    let client = stage.client();
    client.start().unwrap();
    assert_eq!(
        (client.server_info().unwrap().era, client.epoch(), stage.ledger().len()),
        (Era::Modern, 1, 2)
    );
}

#[test]
fn a_refusal_that_lists_a_legacy_version_leads_to_initialize() {
    for (supported, probes) in [(["2030-01-01", LEGACY], 1), ([MODERN, LEGACY], 2)] {
        let stage = Stage::on(LEGACY, DISCOVER, move |_| unsupported(&supported));
        let client = stage.client();
        client.start().unwrap();
        assert_eq!(
            (client.server_info().unwrap().era, stage.seen(DISCOVER).len()),
            (Era::Legacy, probes)
        );
    }
}

#[test]
fn a_modern_refusal_is_reported_instead_of_falling_back() {
    type Refusal = fn() -> Act;
    let cases: [(Refusal, &str); 4] = [
        (|| unsupported(&["2030-01-01"]), "2030-01-01"),
        (|| unsupported(&[MODERN]), "-32022"),
        (|| Act::Fail(-32020), "-32020"),
        (|| Act::Fail(-32021), "-32021"),
    ];
    for (refusal, cause) in cases {
        let stage = Stage::on(LEGACY, DISCOVER, move |_| refusal());
        let error = stage.builder().attempts(1).build().start().unwrap_err();
        assert!(error.delivery() == NotSent && error.to_string().contains(cause), "{error}");
        assert!(stage.seen("initialize").is_empty());
    }
}

#[test]
fn a_remote_server_that_changes_its_revision_is_greeted_anew() {
    let stage = Stage::on(MODERN, "tools/call", |seen| {
        if seen.server == 1 { unsupported(&[LEGACY]) } else { Act::Usual }
    });
    let client = stage.then(LEGACY).with_headers().client();
    assert_eq!(verdict(client.call_tool("t", ())), (Server, Answered));
    client.call_tool("t", ()).unwrap();
    assert_eq!(client.server_info().unwrap().era, Era::Legacy);
}
