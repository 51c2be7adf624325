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
fn a_modern_refusal_is_reported_only_if_initialize_fails_too() {
    type Refusal = fn() -> Act;
    let cases: [(Refusal, &str); 4] = [
        (|| unsupported(&["2030-01-01"]), "2030-01-01"),
        (|| unsupported(&[MODERN]), "-32022"),
        (|| Act::Fail(-32020), "-32020"),
        (|| Act::Fail(-32021), "-32021"),
    ];
    for (refusal, cause) in cases {
        Stage::on(LEGACY, DISCOVER, move |_| refusal()).client().start().unwrap();
        let stage = Stage::on(MODERN, DISCOVER, move |_| refusal());
        let error = stage.builder().attempts(1).build().start().unwrap_err();
        assert!(error.delivery() == NotSent && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn each_revision_that_a_refusal_names_is_offered_once() {
    let offered = |stage: &Stage| {
        // After a failed start, the next may already be under way.
        let to_first = stage.seen("initialize").into_iter().filter(|it| it.server == 1);
        Vec::from_iter(to_first.map(|it| it.params["protocolVersion"].clone()))
    };
    for data in [json!({ "supported": ["2025-03-26"] }), json!("use 2024-11-05 or 2025-03-26")] {
        let stage = Stage::on("2025-03-26", "initialize", move |seen| {
            let is_known = seen.params["protocolVersion"] == "2025-03-26";
            if is_known { Act::Usual } else { Act::FailWith(-32602, data.clone()) }
        });
        stage.client().start().unwrap();
        assert_eq!(offered(&stage), [LEGACY, "2025-03-26"]);
    }
    let stage =
        Stage::on(LEGACY, "initialize", |_| Act::FailWith(-32602, json!([LEGACY, "2025-06-18"])));
    stage.builder().attempts(1).build().start().unwrap_err();
    assert_eq!(offered(&stage), [LEGACY, "2025-06-18"]);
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

#[test]
fn the_client_gives_its_name_and_version() {
    let stage = Stage::plain(LEGACY);
    stage.client().start().unwrap();
    let expected = json!({ "name": "steadfast", "version": env!("CARGO_PKG_VERSION") });
    assert_eq!(stage.nth("initialize", 0).params["clientInfo"], expected);
}
