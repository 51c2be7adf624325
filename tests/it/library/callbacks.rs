//! A protocol's state and callbacks: replay after a restart, progress, and calling back in.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::unbounded;
use serde_json::json;
use steadfast::protocol::{Attempt, Fault, Greeting, Incoming, Mirror, Peer, Protocol};
use steadfast::{Builder, CallOptions, Client, ErrorKind, Progress, Request, State, WeakClient};

use super::bench::BRIEF;
use super::scripted::Scripted;
use crate::support::{PATIENCE, eventually};

type Handler = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
struct Editor {
    open: Mirror<&'static str, ()>,
    handler: OnceLock<Handler>,
}

impl Editor {
    fn sync(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.open.sync(attempt, |attempt, name, _, _| attempt.notify(&Request::new(*name)))
    }
}

impl Protocol for Editor {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        self.sync(attempt).map(|()| Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("probe")
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        match message {
            Incoming::Notification { params: Some(id), .. } => {
                peer.progress(id.get().parse().unwrap(), Progress::default());
            }
            Incoming::Request { id, .. } => {
                let handler = self.handler.get().unwrap().clone();
                peer.respond_later(id, move || {
                    handler();
                    Ok(())
                });
            }
            _ => {}
        }
    }
}

fn editor(server: &Scripted) -> Client<Editor> {
    Builder::new(server.clone(), Editor::default()).timeout(PATIENCE).health_interval(None).build()
}

#[test]
fn state_reaches_each_server_once_and_before_any_call() {
    let server =
        Scripted::new(|turn| if turn.method == "crash" { turn.crash() } else { turn.legacy() });
    let client = editor(&server);
    let open = |name| {
        client.protocol().open.set(name, Some(()));
        client.run("open", &CallOptions::new(), |attempt| client.protocol().sync(attempt)).unwrap();
    };
    open("a");
    open("b");
    client.request(Request::new("crash")).unwrap_err();
    client.request(Request::new("work")).unwrap();
    open("c");
    assert_eq!(server.methods(), ["a b crash", "a b work c"]);
}

#[test]
fn a_handler_may_call_the_client_and_shut_it_down() {
    let server = Scripted::new(|turn| match turn.method {
        "provoke" => turn.say(json!({ "id": 0, "method": "ask" })),
        "" => Ok(()),
        _ => turn.legacy(),
    });
    let (client, (done, finished)) = (editor(&server), unbounded());
    let weak: WeakClient<Editor> = client.downgrade();
    client.protocol().handler.get_or_init(|| {
        Arc::new(move || {
            let client = weak.upgrade().unwrap();
            let called = client.request(Request::new("work")).is_ok();
            client.shutdown();
            done.send(called).unwrap();
        })
    });
    client.notify(Request::new("provoke")).unwrap();
    assert_eq!(finished.recv_timeout(PATIENCE), Ok(true));
    assert_eq!(client.state(), State::ShuttingDown);
}

#[test]
fn endless_progress_extends_a_deadline_only_to_its_cap() {
    let (report, reports) = unbounded();
    let server = Scripted::new(move |turn| {
        let line = json!({ "jsonrpc": "2.0", "method": "progress", "params": turn.message["id"] });
        turn.inbox.message(line.to_string().as_bytes());
        report.send((turn.inbox.clone(), line.to_string())).unwrap();
        Ok(())
    });
    let (client, cap) = (editor(&server), 8 * BRIEF);
    client.start().unwrap();
    // A stall between two reports rightly ends the call early, so one success is enough.
    eventually("a call lasts until its cap", || {
        let (reports, latest, began) = (reports.clone(), OnceLock::new(), Instant::now());
        let options = CallOptions::new().timeout(2 * BRIEF).extend_on_progress(cap);
        let options = options.on_progress(move |_| {
            assert!(began.elapsed() < PATIENCE, "the cap is ignored");
            let (inbox, line) = latest.get_or_init(|| reports.try_iter().last().unwrap());
            inbox.message(line.as_bytes());
        });
        let error = client.request_with(Request::new("slow"), &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
        began.elapsed() >= cap
    });
}
