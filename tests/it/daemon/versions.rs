//! A client of this release, and a daemon of a later one that the test plays.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::thread;

use steadfast::lsp::{FormatRequest, Pool};

use super::*;

/// What the caller gets when the daemon answers its edit with `error`.
fn told(error: &Value) -> Error {
    let home = Home::new();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(home.dir.join("daemon")).unwrap();
    let (listener, error) = (UnixListener::bind(home.file("sock")).unwrap(), error.clone());
    thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        drop(listener);
        let mut lines = BufReader::new(client.try_clone().unwrap()).lines().map(Result::unwrap);
        lines.next();
        writeln!(client, r#""admitted""#).unwrap();
        let call: Value = serde_json::from_str(&lines.next().unwrap()).unwrap();
        let reply = json!({ "jsonrpc": "2.0", "id": call["id"], "error": error, "new": 1 });
        writeln!(client, "{reply}").unwrap();
    });
    Pool::builder().daemon(home.daemon()).build().call(&FormatRequest::new("a.py")).unwrap_err()
}

#[test]
fn a_verdict_of_a_new_kind_keeps_its_delivery_and_text() {
    for delivery in [Delivery::NotSent, Delivery::Unknown, Delivery::Answered] {
        let data = json!({ "delivery": delivery, "kind": "brand_new", "new": 1 });
        let error = told(&json!({ "message": "its words", "data": data }));
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::InvalidReply, delivery));
        assert!(error.to_string().ends_with("its words"), "{error}");
    }
}

#[test]
fn a_verdict_that_cannot_be_read_is_unknown() {
    let data = json!({ "delivery": "not_sent", "kind": "timeout", "retry": "soon" });
    for error in [
        json!({ "message": "m", "data": data }),
        json!({ "code": -32603, "message": "m", "data": data }),
        json!({ "message": "m", "data": { "delivery": "perhaps", "kind": "timeout" } }),
        json!("m"),
    ] {
        let told = told(&error);
        assert_eq!((told.kind(), told.delivery()), (ErrorKind::InvalidReply, Delivery::Unknown));
    }
}
