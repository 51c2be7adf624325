//! Settings at the ends of their ranges.

use std::time::Duration;

use serde_json::json;
use steadfast::CallOptions;
use steadfast::Delivery::NotSent;
use steadfast::ErrorKind::{StartFailed, Timeout, TooLarge};

use super::bench::{Bench, failure};
use crate::support::eventually;

const MAX: Duration = Duration::MAX;
const ZERO: Duration = Duration::ZERO;

#[test]
fn the_largest_value_of_every_setting_means_no_limit() {
    let bench = Bench::with(&[], |builder| {
        let builder = builder.timeout(MAX).start_timeout(MAX).drain_timeout(MAX).idle_timeout(MAX);
        let builder = builder.health_interval(MAX).backoff(MAX, MAX).hold(MAX, MAX);
        builder.attempts(u32::MAX).max_in_flight(usize::MAX).max_message_size(usize::MAX)
    });
    let options = CallOptions::new().timeout(MAX).extend_on_progress(MAX).idempotent(true);
    let arguments = json!({ "fault": "crash-after", "times": 1 });
    bench.client.call_tool_with("read", arguments, &options).unwrap();
    bench.client.shutdown();
    assert_eq!((bench.rig.starts().len(), bench.rig.survivors().len()), (2, 0));
}

#[test]
fn zero_counts_mean_one_and_zero_pauses_mean_none() {
    let bench = Bench::with(&[], |builder| {
        builder.attempts(0).max_in_flight(0).backoff(ZERO, ZERO).hold(ZERO, ZERO)
    });
    (0..7).for_each(|_| _ = bench.faulty("charge", "k", "crash-after").unwrap_err());
    bench.assert_serves("next");
    assert_eq!(bench.rig.runs("k"), 7);
}

#[test]
fn a_zero_limit_fails_the_call_and_is_named() {
    let bench = Bench::with(&[], |builder| builder.timeout(ZERO));
    failure(bench.call("charge", "k"), NotSent, Timeout, &["limit 0ns"]);
    assert_eq!(bench.client.epoch(), 0);
    let bench = Bench::with(&[], |builder| builder.start_timeout(ZERO));
    failure(bench.call("charge", "k"), NotSent, StartFailed, &["limit 0ns"]);
    let bench = Bench::with(&[], |builder| builder.max_message_size(0));
    failure(bench.call("charge", "k"), NotSent, TooLarge, &["limit of 0 bytes"]);
}

#[test]
fn a_zero_health_interval_leaves_the_client_usable() {
    let bench = Bench::with(&["--fault", "ignore-ping"], |builder| builder.health_interval(ZERO));
    bench.client.start().unwrap();
    eventually("the server is probed", || bench.received("ping") > 10);
    bench.assert_serves("k");
}
