//! A link that implements only what it must, which has to get the cautious answer everywhere.

use std::process::ExitStatus;
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};
use serde_json::json;

use super::memory::Memory;
use super::{NEVER, verdict};
use crate::Delivery::Unknown;
use crate::ErrorKind::{Cancelled, ConnectionLost};
use crate::checks::promptly;
use crate::protocol::{Attempt, Fault, Greeting, Protocol};
use crate::transport::{Inbox, Link, Outgoing, SendError, Stop, Transport};
use crate::{Builder, CallOptions, CancelToken, Request, RpcError};

type Headers = Vec<(String, String)>;

#[derive(Clone)]
struct Bare {
    inbox: Option<Inbox>,
    token: CancelToken,
    headers: Sender<Headers>,
}

impl Transport for Bare {
    fn name(&self) -> String {
        "bare".into()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        Ok(Box::new(Self { inbox: Some(inbox), ..self.clone() }))
    }
}

impl Link for Bare {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        self.headers.send(message.headers().to_vec()).unwrap();
        let inbox = self.inbox.as_ref().unwrap();
        match message.method().unwrap() {
            "cancel" => self.token.cancel(),
            "stop" => {
                self.token.cancel();
                let stops = [0, 1].map(|written| message.stops_at(written));
                return Err(SendError::Refused(Fault::lost(format!("{stops:?}")).permanent()));
            }
            "oversize" => {
                inbox.fail_connection(Fault::lost("exited"));
                inbox.decoder().feed(&[b' '; 101]);
            }
            _ => inbox.fail_connection(Fault::lost("exited")),
        }
        // As if only one byte went out, so that any claim of unread bytes would clear it.
        Ok(1)
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        None
    }
}

struct Curt;

impl Protocol for Curt {
    fn handshake(&self, _: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("ping")
    }
}

#[test]
fn by_default_a_link_is_serial_and_proves_nothing() {
    promptly(|| {
        let (token, (headers, seen)) = (CancelToken::new(), unbounded());
        let link = Bare { inbox: None, token: token.clone(), headers };
        assert!(link.is_serial() && link.unread().is_none() && link.pid().is_none());
        assert!(!link.keep_open(1) && Curt.cancel_notice(1).is_none());
        let client = Builder::new(link, Curt).build();

        let (mut request, sent) = (Request::new("cancel"), vec![("a".into(), "b".into())]);
        request.set_headers(sent.clone());
        let cancelled = client.request_with(request, &CallOptions::new().cancel_token(&token));
        assert_eq!((verdict(cancelled), seen.recv().unwrap()), (Some((Unknown, Cancelled)), sent));
        assert_eq!(verdict(client.request(Request::new("crash"))), Some((Unknown, ConnectionLost)));
    });
}

#[test]
fn an_oversize_message_is_named_even_if_the_exit_is_seen_first() {
    promptly(|| {
        let (headers, seen) = unbounded();
        let link = Bare { inbox: None, token: CancelToken::new(), headers };
        let client = Builder::new(link, Curt).max_message_size(100).build();
        let error = client.request(Request::new("oversize").idempotent(true)).unwrap_err();
        assert!(error.to_string().contains("limit of 100 bytes"), "{error}");
        assert_eq!((error.delivery(), seen.len()), (Unknown, 1));
    });
}

#[test]
fn by_default_a_servers_request_is_refused() {
    promptly(|| {
        let server = Memory::new([], []);
        let client = Builder::new(server.clone(), Curt).build();
        client.start().unwrap();
        server.say(json!({ "id": 1, "method": "echo" }));
        server.until(|world| !world.answers().is_empty());
        assert_eq!(server.world().answers()[0]["error"]["code"], RpcError::METHOD_NOT_FOUND);
    });
}

#[test]
fn a_boxed_transport_describes_itself_as_the_one_inside() {
    let server = Memory::new([], []);
    let boxed: Box<dyn Transport> = Box::new(server.clone());
    for parallel in [true, false] {
        server.world().parallel = parallel;
        assert_eq!((&*boxed.name(), boxed.carries_headers()), ("memory", parallel));
    }
}

#[test]
fn a_cancelled_write_goes_on_only_if_it_has_begun_and_its_call_lingers() {
    promptly(|| {
        for (linger, stops) in [(Duration::ZERO, "[true, true]"), (NEVER, "[true, false]")] {
            let (token, (headers, _seen)) = (CancelToken::new(), unbounded());
            let options = CallOptions::new().cancel_token(&token);
            let client = Builder::new(Bare { inbox: None, token, headers }, Curt).build();
            let outcome = client.run("write", &options, |attempt| {
                attempt.set_linger(linger);
                attempt.request(&Request::new("stop"))
            });
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(stops), "{error}");
        }
    });
}
