//! Subscriptions: their guards, their restoration, and what the user hears of gaps.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use steadfast::Delivery::{Answered, Unknown};
use steadfast::ErrorKind::{Cancelled, Server, Unsupported};
use steadfast::mcp::Topic;
use steadfast::{CallOptions, CancelToken, Event, State};

use super::stage::{Act, LEGACY, MODERN, Seen, Stage, next, verdict};
use crate::support::eventually;

const LISTEN: &str = "subscriptions/listen";
/// Each era, with the methods that begin and end a subscription in it.
const ERAS: [(&str, &str, &str); 2] = [
    (LEGACY, "resources/subscribe", "resources/unsubscribe"),
    (MODERN, LISTEN, "notifications/cancelled"),
];

fn notes() -> Topic {
    Topic::resource("file:///notes")
}

fn gap(event: &Event) -> Option<String> {
    match event {
        Event::SubscriptionLost { topic, cause, .. } => Some(format!("lost {topic}: {cause}")),
        Event::UpdatesMissed { topic, .. } => Some(format!("missed {topic}")),
        _ => None,
    }
}

#[test]
fn guards_share_one_subscription_which_ends_with_the_last() {
    for (version, begin, end) in ERAS {
        let stage = Stage::plain(version);
        let client = stage.client();
        let events = client.events();
        let (first, second) =
            (client.subscribe(notes()).unwrap(), client.subscribe(notes()).unwrap());
        drop(first);
        assert!(second.is_live() && second.topic() == &notes());
        assert_eq!((stage.seen(begin).len(), stage.seen(end).len()), (1, 0));

        drop(second);
        let (begun, ended) = (stage.nth(begin, 0), stage.nth(end, 0));
        if version == MODERN {
            assert_eq!(
                begun.params["notifications"],
                json!({ "resourceSubscriptions": ["file:///notes"] })
            );
            assert_eq!(ended.params["requestId"], begun.json["id"]);
        } else {
            assert_eq!([&begun.params["uri"], &ended.params["uri"]], ["file:///notes"; 2]);
        }
        stage.last().crash();
        client.call_tool("t", ()).unwrap();
        assert_eq!(stage.seen(begin).len(), 1);
        assert_eq!(events.try_iter().find_map(|event| gap(&event)), None);
    }
}

#[test]
fn a_guard_pins_its_server() {
    let stage = Stage::plain(MODERN);
    let client = stage
        .builder()
        .idle_timeout(Duration::from_millis(1))
        .health_interval(Duration::from_millis(200))
        .build();
    let subscription = client.subscribe(notes()).unwrap();
    eventually("a probe follows the silence", || client.counters().probes > 0);
    assert_eq!(client.counters().idle_stops, 0);
    drop(subscription);
    eventually("the server is stopped", || client.state() == State::Idle);
}

#[test]
fn every_new_server_is_subscribed_to_before_any_call_and_the_gap_is_told() {
    for (version, begin, _) in ERAS {
        let stage = Stage::plain(version);
        let client = stage.client();
        let events = client.events();
        let guards = [Topic::Tools, notes()].map(|topic| client.subscribe(topic).unwrap());
        for server in 2..4 {
            stage.last().crash();
            assert_eq!(
                [next(&events, gap), next(&events, gap)],
                ["missed tools", "missed file:///notes"]
            );
            client.call_tool("t", ()).unwrap();
            let mut latest =
                stage.ledger().into_iter().rev().map(|seen| (seen.server, seen.method));
            assert_eq!(latest.nth(1), Some((server, begin.to_owned())));
            assert!(guards.iter().all(|guard| guard.is_live()));
        }
        client.shutdown();
        assert!(!guards[0].is_live());
    }
}

#[test]
fn a_subscription_carries_over_into_another_era() {
    let stage = Stage::plain(LEGACY).then(MODERN);
    let client = stage.client();
    let events = client.events();
    let _subscription = client.subscribe(notes()).unwrap();
    stage.last().crash();
    assert_eq!(next(&events, gap), "missed file:///notes");
    assert_eq!(stage.nth(LISTEN, 0).server, 2);
}

#[test]
fn a_refusal_is_answered_and_leaves_nothing_behind() {
    for (version, begin, _) in ERAS {
        let stage = Stage::on(version, begin, |_| Act::Fail(-32602));
        let client = stage.client();
        assert_eq!(verdict(client.subscribe(notes())), (Server, Answered));
        stage.last().crash();
        client.call_tool("t", ()).unwrap();
        assert_eq!(stage.seen(begin).len(), 1);
    }
}

#[test]
fn an_acknowledgement_without_the_topic_is_a_refusal() {
    let stage = Stage::on(MODERN, LISTEN, |seen| {
        seen.acknowledge(&json!({}));
        Act::Silent
    });
    let client = stage.client();
    assert_eq!(verdict(client.subscribe(notes())), (Unsupported, Answered));
    assert_eq!(
        stage.nth("notifications/cancelled", 0).params["requestId"],
        stage.nth(LISTEN, 0).json["id"]
    );
}

#[test]
fn waiting_for_acceptance_can_be_cancelled() {
    for (version, begin, end) in ERAS {
        let token = CancelToken::new();
        let options = CallOptions::new().cancel_token(&token);
        let stage = Stage::on(version, begin, |_| Act::Silent);
        let client = stage.client();
        std::thread::scope(|scope| {
            let call = scope.spawn(|| verdict(client.subscribe_with(notes(), &options)));
            stage.nth(begin, 0);
            token.cancel();
            assert_eq!(call.join().unwrap(), (Cancelled, Unknown));
        });
        stage.nth(end, 0);
    }
}

#[test]
fn a_new_server_that_refuses_or_ignores_it_still_starts_and_the_next_is_asked_again() {
    for (version, begin, _) in ERAS {
        let stage = Stage::on(version, begin, |seen| match seen.server {
            2 => Act::Fail(-32602),
            3 => Act::Silent,
            _ => Act::Usual,
        });
        let client = stage.client();
        let events = client.events();
        let subscription = client.subscribe(notes()).unwrap();
        for (expected, live) in [
            ("lost file:///notes: no (code -32602)", false),
            ("lost file:///notes: the new server has not accepted it yet", false),
            ("missed file:///notes", true),
        ] {
            stage.last().crash();
            assert_eq!(next(&events, gap), expected);
            client.call_tool("t", ()).unwrap();
            assert_eq!(subscription.is_live(), live);
        }
        assert_eq!((client.epoch(), stage.seen(begin).len()), (4, 4));
    }
}

#[test]
fn a_stream_that_ends_alone_is_reopened_on_the_same_server() {
    let stage = Stage::plain(MODERN);
    let client = stage.client();
    let events = client.events();
    let subscription = client.subscribe(notes()).unwrap();
    let endings: [fn(&Seen); 3] = [
        Seen::cut,
        |stream| stream.reply(json!({ "resultType": "complete" })),
        |stream| stream.notify("cancelled", json!({ "requestId": stream.json["id"] })),
    ];
    for (index, end) in endings.into_iter().enumerate() {
        end(&stage.nth(LISTEN, index));
        assert!(next(&events, gap).starts_with("lost file:///notes: "));
        assert_eq!(next(&events, gap), "missed file:///notes");
        assert!(subscription.is_live());
    }
    assert_eq!((client.epoch(), stage.seen(LISTEN).len()), (1, 4));
}

#[test]
fn a_stream_that_keeps_ending_is_reopened_ever_more_slowly() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let stage = Stage::on(MODERN, LISTEN, move |seen| {
        let mut times = noted.lock().unwrap();
        times.push(Instant::now());
        seen.acknowledge(&seen.params["notifications"]);
        if times.len() == 1 { Act::Silent } else { Act::Reply(json!({})) }
    });
    let client = stage.client();
    let _subscription = client.subscribe(notes()).unwrap();
    stage.nth(LISTEN, 0).cut();
    stage.nth(LISTEN, 4);
    let times = times.lock().unwrap().clone();
    for (pair, least) in times.windows(2).zip([50, 100, 200, 400]) {
        assert!(pair[1] - pair[0] >= Duration::from_millis(least));
    }
}

#[test]
fn guards_that_come_and_go_among_crashes_leave_the_server_with_what_is_held() {
    let stage = Stage::plain(LEGACY);
    let client = stage.builder().attempts(100).backoff(Duration::ZERO, Duration::ZERO).build();
    client.start().unwrap();
    let held: Vec<_> = std::thread::scope(|scope| {
        let churn = || {
            for topic in (0..50).flat_map(|_| [Topic::resource("a:gone"), notes()]) {
                drop(client.subscribe(topic).unwrap());
            }
            client.subscribe(notes()).unwrap()
        };
        let threads = [(); 3].map(|()| scope.spawn(churn));
        (0..3).for_each(|_| {
            client.call_tool("t", ()).unwrap();
            stage.last().crash();
        });
        threads.map(|thread| thread.join().unwrap()).into()
    });
    client.call_tool("t", ()).unwrap();
    let last_word = |uri: &str| {
        let mut ledger =
            stage.ledger().into_iter().rev().filter(|seen| seen.server == client.epoch());
        ledger
            .find(|seen| seen.params["uri"] == uri)
            .is_some_and(|seen| seen.method == "resources/subscribe")
    };
    eventually("the dropped one has ended", || !last_word("a:gone"));
    assert!(last_word("file:///notes") && held.iter().all(|guard| guard.is_live()));
}
