//! Python's `mcp` 1.9.3, which dies of `server/discover` and of a cancel notice.

use std::thread;

use serde_json::json;
use steadfast::mcp::{self, Era};
use steadfast::{Delivery, ErrorKind, Process};

use super::{installed, kill};
use crate::library::{failure, time_out};
use crate::support::{Rig, eventually};

fn started(rig: &Rig) -> mcp::Client {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/old_python.py");
    let server =
        Process::new(installed("old-python/bin/python")).args([script, &rig.path("journal")]);
    let client = mcp::Client::builder(server).build();
    assert_eq!(client.list_tools().unwrap()[0].name, "charge");
    client
}

#[test]
#[ignore = "needs tests/servers/install"]
fn it_is_probed_once_and_a_kill_repeats_no_call() {
    let rig = Rig::new(&[]);
    let client = started(&rig);
    assert_eq!(client.server_info().unwrap().era, Era::Legacy);
    assert_eq!((rig.starts().len(), client.counters().faults), (2, 0));
    thread::scope(|scope| {
        let arguments = json!({ "key": "k", "until": rig.path("never") });
        let call = scope.spawn(|| client.call_tool("charge", arguments));
        eventually("the call runs", || rig.runs("k") == 1);
        kill(&client);
        failure(call.join().unwrap(), Delivery::Unknown, ErrorKind::ConnectionLost, &[]);
    });
    assert_eq!(client.call_tool("charge", json!({ "key": "next" })).unwrap().text(), "charge next");
    assert_eq!((rig.starts().len(), rig.runs("k")), (3, 1));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn the_client_is_usable_after_a_cancel_notice() {
    let rig = Rig::new(&[]);
    let client = started(&rig);
    time_out(&client, "charge", json!({ "key": "k", "until": rig.path("go") }));
    rig.release("go");
    // A listing is replayed, so it succeeds whether or not the notice has ended the server.
    assert_eq!(client.list_tools().unwrap().len(), 1);
    drop(client);
    assert!(rig.runs("k") <= 1 && rig.survivors().is_empty());
}
