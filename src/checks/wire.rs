//! Framing and parsing, whatever the bytes and however they are cut.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::check;
use crate::wire::{Frame, Framing, Parsed, Piece, Splitter, encode_response, parse};
use crate::{ErrorKind, Request, RpcError};

const FRAMINGS: &[Framing] = &[Framing::Lines, Framing::ContentLength];
const ROOMY: usize = 1 << 20;

#[derive(Debug, Default, PartialEq)]
struct Split {
    messages: Vec<Vec<u8>>,
    noise: Vec<Vec<u8>>,
    refusals: usize,
    rest: Vec<u8>,
}

/// Feeds `bytes` in chunks whose sizes cycle through `sizes`.
fn split(framing: Framing, limit: usize, mut bytes: &[u8], sizes: &[usize]) -> Split {
    let (mut splitter, mut found) = (Splitter::new(framing, limit), Split::default());
    let mut sizes = sizes.iter().cycle();
    while !bytes.is_empty() {
        let chunk = bytes.split_off(..bytes.len().min(*sizes.next().unwrap())).unwrap();
        let fed = splitter.feed(chunk, &mut |piece| match piece {
            Piece::Message(body) => found.messages.push(body.to_vec()),
            Piece::Noise(text) => found.noise.push(text.to_vec()),
        });
        if let Err(fault) = fed {
            assert_eq!(fault.kind(), ErrorKind::TooLarge);
            found.refusals += 1;
        }
        let room = if framing == Framing::Lines { limit } else { limit.max(8192) };
        assert!(splitter.partial().len() <= room);
    }
    Split { rest: splitter.partial().to_vec(), ..found }
}

#[derive(Clone, Debug, PartialEq)]
enum Seen {
    Reply(u64, Result<String, ErrorKind>),
    Call { id: Option<String>, method: String, params: Option<Value> },
    BadRequest(ErrorKind),
    Noise,
}

fn seen(frame: impl AsRef<[u8]>) -> Vec<Seen> {
    let mut all = Vec::new();
    parse(frame.as_ref(), &mut |parsed| {
        all.push(match parsed {
            Parsed::Reply { id, outcome } => {
                Seen::Reply(id, outcome.map(RawValue::to_string).map_err(|fault| fault.kind()))
            }
            Parsed::Call { id, method, params } => Seen::Call {
                id: id.map(RawValue::to_string),
                method: method.into_owned(),
                params: params.map(|raw| serde_json::from_str(raw.get()).unwrap()),
            },
            Parsed::BadRequest { flaw, .. } => Seen::BadRequest(flaw.kind()),
            Parsed::Noise(_) => Seen::Noise,
        })
    });
    all
}

/// Text that is rich in what a scanner can trip over.
fn text() -> impl Strategy<Value = String> + Clone {
    let letters = &['"', '\\', '{', '}', '[', ']', '\n', '\r', ' ', ':', 'a', '7', 'é', '🦀'][..];
    vec(select(letters), 0..8).prop_map(String::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    (0..6, text(), text(), any::<i64>()).prop_map(|(shape, key, text, number)| match shape {
        0 => Value::Null,
        1 => json!(number),
        2 => json!(text),
        3 => json!([text, number as f64 / 7.0, []]),
        4 => json!({ key: text }),
        _ => json!({ key: [{ text: {} }, true] }),
    })
}

/// A message as the client encodes it, and what a parser must make of it.
fn message() -> impl Strategy<Value = (Vec<u8>, Seen)> {
    (0..4, any::<u64>(), text(), value()).prop_map(|(shape, id, method, value)| {
        // Pretty, so that the framing meets line breaks.
        let raw = RawValue::from_string(format!("{value:#}")).unwrap();
        let raw_id = RawValue::from_string(id.to_string()).unwrap();
        match shape {
            0 => {
                let json = format!(r#"{{"jsonrpc":"2.0","id":"{id}","result":{value}}}"#);
                (json.into_bytes(), Seen::Reply(id, Ok(value.to_string())))
            }
            1 => {
                let json = encode_response(&raw_id, Err(&RpcError::new(1, method))).unwrap();
                (json, Seen::Reply(id, Err(ErrorKind::Server)))
            }
            _ => {
                let id = (shape == 2).then_some(id);
                let json = Request::new(method.clone()).param("x", raw).encode(id).unwrap();
                let (id, params) = (id.map(|id| id.to_string()), Some(json!({ "x": value })));
                (json, Seen::Call { id, method, params })
            }
        }
    })
}

/// Random bytes, mixed with enough syntax to get past the first checks.
fn soup() -> impl Strategy<Value = Vec<u8>> {
    let syntax = "\n|\r\n|\r\n\r\n|Content-Length: |content-length:3\n\n|Content-Type: x|0|5|40|\
        99999999999999999999999|{|}|[|]|\"|\\|,|{\"jsonrpc\":\"2.0\"|,\"id\":1|,\"result\":null}|\
        ,\"method\":\"m\"}|,\"error\":";
    let words: Vec<_> = syntax.split('|').map(str::as_bytes).collect();
    vec(any::<(u8, u8)>(), 0..40).prop_map(move |picks| {
        let word = |(pick, byte): (u8, u8)| match words.get(usize::from(pick) % 28) {
            Some(word) => word.to_vec(),
            None => vec![byte],
        };
        picks.into_iter().flat_map(word).collect()
    })
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(1..40usize, 1..5)
}

#[test]
fn messages_survive_chunking_and_glued_noise() {
    let cases = (select(FRAMINGS), vec((text(), message()), 1..5), sizes());
    check("proptest-regressions/round_trip.txt", 256, cases, |(framing, messages, sizes)| {
        let (mut stream, mut noisy) = (Vec::new(), false);
        for (noise, (json, _)) in &messages {
            let frame = Frame::new(json.clone(), framing, ROOMY).unwrap();
            assert_eq!(frame.body().len(), json.len());
            noisy |= !noise.trim().is_empty();
            stream.extend([noise.as_bytes(), frame.bytes()].concat());
        }
        let found = split(framing, ROOMY, &stream, &sizes);
        assert_eq!((found.refusals, found.rest.len()), (0, 0));
        let (noise, parsed): (Vec<_>, Vec<_>) =
            found.messages.iter().flat_map(seen).partition(|seen| *seen == Seen::Noise);
        assert_eq!(parsed, messages.into_iter().map(|(_, (_, seen))| seen).collect::<Vec<_>>());
        assert_eq!(noise.len() + found.noise.len() > 0, noisy);
    });
}

#[test]
fn any_bytes_split_the_same_however_they_are_cut_and_none_vanish_in_parsing() {
    let cases = (select(FRAMINGS), select(&[0, 5, 39, ROOMY][..]), soup(), sizes());
    check("proptest-regressions/bytes.txt", 1000, cases, |(framing, limit, bytes, sizes)| {
        let whole = split(framing, limit, &bytes, &[usize::MAX]);
        assert_eq!(split(framing, limit, &bytes, &sizes), whole);
        assert!(whole.refusals <= 1 && whole.messages.iter().all(|body| body.len() <= limit));
        for frame in whole.messages.iter().chain([&bytes]) {
            assert_eq!(seen(frame).is_empty(), frame.trim_ascii().is_empty());
        }
    });
}

#[test]
fn a_printed_table_is_noise() {
    let cell = select(vec![json!(null), json!(1), json!("a")]);
    check("proptest-regressions/tables.txt", 256, vec(vec(cell, 0..8), 0..3), |rows| {
        assert_eq!(seen(json!(rows).to_string()), [Seen::Noise]);
    });
}

#[test]
fn a_batch_is_its_messages_in_order() {
    check("proptest-regressions/batches.txt", 64, vec(message(), 1..4), |messages| {
        let (json, expected): (Vec<_>, Vec<_>) = messages.into_iter().unzip();
        assert_eq!(seen([b"[ ", &json.join(&b',')[..], b"]"].concat()), expected);
    });
}

#[test]
fn the_size_limit_is_exact_both_ways() {
    let cases = (select(FRAMINGS), 2..300usize, sizes());
    check("proptest-regressions/size.txt", 64, cases, |(framing, size, sizes)| {
        let body = vec![b'1'; size];
        let fault = Frame::new(body.clone(), framing, size - 1).unwrap_err();
        assert_eq!(fault.kind(), ErrorKind::TooLarge);
        assert!(fault.message().ends_with(&format!("limit of {} bytes", size - 1)));

        let frame = Frame::new(body.clone(), framing, size).unwrap();
        let small = Frame::new(b"1".to_vec(), framing, size).unwrap();
        let stream = [small.bytes(), frame.bytes(), small.bytes()].concat();
        assert_eq!(split(framing, size, &stream, &sizes).messages, [b"1", &body[..], b"1"]);
        let refused = Split { messages: vec![b"1".to_vec()], refusals: 1, ..Split::default() };
        assert_eq!(split(framing, size - 1, &stream, &sizes), refused);
    });
}

#[test]
fn the_nesting_limit_is_exact_both_ways() {
    check("proptest-regressions/nesting.txt", 64, text(), |text| {
        // Brackets in a string, and those already closed, do not count.
        let decoy = json!([text + &"[".repeat(200)]);
        let nested =
            |depth: usize| format!("[{decoy},{}{}]", "[".repeat(depth - 1), "]".repeat(depth - 1));
        let reply =
            |depth| seen(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{}}}"#, nested(depth)));
        assert_eq!(reply(127), [Seen::Reply(1, Ok(nested(127)))]);
        assert_eq!(reply(128), [Seen::Reply(1, Err(ErrorKind::TooLarge))]);

        let request =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"m","params":{}}}"#, nested(128));
        assert_eq!(seen(request), [Seen::BadRequest(ErrorKind::TooLarge)]);

        let encode = |depth| {
            Request::new("m").params(RawValue::from_string(nested(depth)).unwrap()).encode(None)
        };
        assert!(encode(127).is_ok());
        assert_eq!(encode(128).unwrap_err().kind(), ErrorKind::TooLarge);
    });
}

#[test]
fn a_damaged_reply_fails_its_call_and_a_log_line_does_not() {
    let invalid = [Seen::Reply(1, Err(ErrorKind::InvalidReply))];
    assert_eq!(seen(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"\xff\"}"), invalid);
    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":1}"#), invalid);
    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":1,"error":"no"}"#), invalid);
    assert_eq!(seen(r#"{"id":1,"error":{"code":1}}"#), [Seen::Noise]);
    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":null,"error":{"code":1}}"#), [Seen::Noise]);
    assert_eq!(seen(r#"{"result":{"id":2,"x":NaN},"jsonrpc":"2.0","id":1}"#), invalid);
    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":1,"result":1,"result":2}"#), invalid);
    // Not a message, an id that may have been cut short, and two ids.
    assert_eq!(seen(r#"{"id":1,"result":NaN}"#), [Seen::Noise]);
    assert_eq!(seen(r#"{"result":{},"jsonrpc":"2.0","id":1"#), [Seen::Noise]);
    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":1,"result":"","id":2,""}"#), [Seen::Noise]);

    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":1,"x":NaN}"#), [Seen::Noise]);
    assert_eq!(seen(r#"{"jsonrpc":"2.0","id":null,"method":"m","params":NaN}"#), [Seen::Noise]);
    let request = r#"{"jsonrpc":"2.0","id":1,"method":"m","params":NaN}"#;
    assert_eq!(seen(request), [Seen::BadRequest(ErrorKind::InvalidReply)]);

    let (good, answer) = (r#"{"jsonrpc":"2.0","id":2,"result":7}"#, Seen::Reply(2, Ok("7".into())));
    let batch = format!(r#"[{{"jsonrpc":"2.0","id":1,"result":NaN}},5,{good}]"#);
    assert_eq!(seen(batch), [invalid[0].clone(), answer.clone(), Seen::Noise]);
    assert_eq!(seen(format!("[{good},1")), [Seen::Noise]);
    let interleaved = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{good}"#);
    assert_eq!(seen(interleaved), [answer, invalid[0].clone()]);
}

#[test]
fn a_header_needs_both_its_name_and_its_number() {
    let found =
        split(Framing::ContentLength, ROOMY, b"Content-Length:\r\n\r\nport 2\r\n\r\nup\n", &[1]);
    assert_eq!((found.messages.len(), found.refusals), (0, 0));
}

#[test]
fn json_past_the_depth_limit_reads_as_null() {
    let deep = RawValue::from_string("[".repeat(129) + &"]".repeat(129)).unwrap();
    assert_eq!(crate::wire::json::value(&deep), Value::Null);
}

#[test]
fn null_removes_a_requests_parameters() {
    let encode = |request: Request| request.encode(None).unwrap();
    assert_eq!(encode(Request::new("m").param("a", 1).params(())), encode(Request::new("m")));
}
