//! The tools, and what a fault does to a call.
//!
//! | Tool | Arguments | What it does |
//! |---|---|---|
//! | `read`, `put`, `charge` | | Nothing; they have `readOnlyHint`, `idempotentHint` and no hint |
//! | `echo` | any | Returns its arguments, byte for byte, as `structuredContent` |
//! | `fail` | | Sets `isError` |
//! | `sleep` | `ms` | Replies after that long, serving others meanwhile |
//! | `hold` | `until` | Replies once that file exists, serving others meanwhile |
//! | `block` | `ms` or `until` | Waits likewise, serving nothing on its connection meanwhile |
//! | `env` | | Returns `env`, `cwd`, `args` and `pid` as `structuredContent` |
//! | `add_tool` | | Lists `added_1`, `added_2` and so on, and sends `list_changed`, subscribed or not |
//!
//! Each is journalled as it begins, and replies with the text `TOOL KEY`. All take these:
//!
//! | Argument | Meaning |
//! |---|---|
//! | `key` | Names the call in the journal; `-` by default |
//! | `fault` | A [`CallFault`], such as `"crash-after"` or `"big=4096"` |
//! | `times` | The fault fires only this often for the key, across restarts; this reads the whole journal |
//!
//! A call is in flight from its execution until its reply is due. One with a fault is served on
//! the reading thread, so a `sleep` or `hold` with a fault waits as `block` does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};

use super::faults::{CallFault, Fault, ProcessFault};
use super::journal::{self, Kind};
use super::json::{self, Object};
use super::session::Session;
use super::{Grandchild, Server, await_file, crash, freeze, linger, spawn, wire};

const TOOLS: [&str; 10] =
    ["read", "put", "charge", "echo", "fail", "sleep", "hold", "block", "env", "add_tool"];

fn names(server: &Server) -> impl Iterator<Item = String> {
    let added = (1..=server.added_tools.load(SeqCst)).map(|n| format!("added_{n}"));
    TOOLS.into_iter().map(String::from).chain(added)
}

fn describe(name: String) -> Value {
    let mut tool = json!({ "name": name, "inputSchema": { "type": "object" } });
    match name.as_str() {
        "read" => tool["annotations"] = json!({ "readOnlyHint": true }),
        "put" => tool["annotations"] = json!({ "idempotentHint": true }),
        _ => {}
    }
    tool
}

/// One page of `tools/list`. A cursor is the index of the page's first tool.
pub(super) fn page(server: &Server, params: &Object) -> Value {
    let first: usize = params.string("cursor").and_then(|text| text.parse().ok()).unwrap_or(0);
    let size = server.options.page_size.unwrap_or(usize::MAX);
    let mut tools: Vec<_> = names(server).skip(first).take(size).map(describe).collect();
    let next = first + tools.len();
    let cursor = if server.has(ProcessFault::RepeatCursor) {
        Some(0)
    } else if server.has(ProcessFault::EndlessList) {
        tools.push(describe(format!("endless_{next}")));
        Some(next + 1)
    } else {
        (next < names(server).count()).then_some(next)
    };
    match cursor {
        Some(cursor) => json!({ "tools": tools, "nextCursor": cursor.to_string() }),
        None => json!({ "tools": tools }),
    }
}

/// The parts of a reply, which a fault may change before they are joined.
struct Reply {
    id: String,
    text: String,
    /// Further members of the result, each with its leading comma.
    members: String,
}

impl Reply {
    fn line(&self) -> String {
        let (text, members) = (Value::from(self.text.as_str()), &self.members);
        json::result(
            &self.id,
            format!(r#"{{"content":[{{"type":"text","text":{text}}}]{members}}}"#),
        )
    }

    fn structured(&mut self, content: &str) {
        self.members += &format!(r#","structuredContent":{content}"#);
    }
}

/// Executes a call, or says what is wrong with its parameters.
pub fn call(session: &mut Session, id: &str, params: &Object, modern: bool) -> Result<(), String> {
    let server = session.server;
    let tool = params.string("name").unwrap_or_default();
    if !names(server).any(|name| name == tool) {
        return Err(format!("unknown tool `{tool}`"));
    }
    let arguments = params.object("arguments");
    let (until, ms) = (arguments.string("until"), arguments.number("ms"));
    let waits = matches!(tool.as_str(), "sleep" | "hold" | "block");
    if waits && until.is_none() && ms.is_none() {
        return Err(format!("`{tool}` needs `ms` or `until`"));
    }
    let key = arguments.string("key").unwrap_or_else(|| arguments.raw("key").unwrap_or("-").into());
    let fault = choose_fault(server, &arguments, &key)?;
    if let Some(fault) = &fault {
        server.journal.record(Kind::Fault, &key);
        if fault.kind == CallFault::CrashBefore {
            crash("crashed before the call");
        }
    }

    let in_flight = server.in_flight.fetch_add(1, SeqCst) + 1;
    if server.peak.fetch_max(in_flight, SeqCst) < in_flight {
        server.journal.record(Kind::Peak, &in_flight.to_string());
    }
    let mut reply = Reply { id: id.into(), text: format!("{tool} {key}"), members: String::new() };
    server.journal.record(Kind::Run, &reply.text);
    if modern {
        reply.members += r#","resultType":"complete""#;
    }
    match tool.as_str() {
        "echo" => reply.structured(params.raw("arguments").unwrap_or("{}")),
        "env" => reply.structured(&surroundings(server).to_string()),
        "fail" => reply.members += r#","isError":true"#,
        "add_tool" => {
            server.added_tools.fetch_add(1, SeqCst);
            session.notify("notifications/tools/list_changed");
        }
        _ => {}
    }

    // The count falls before the reply is sent, or the client's next call could overlap this one.
    let finish = move || {
        if waits {
            thread::sleep(Duration::from_millis(ms.unwrap_or(0) as u64));
            until.iter().for_each(|path| await_file(path));
        }
        server.in_flight.fetch_sub(1, SeqCst);
    };
    if fault.is_none() && waits && tool != "block" {
        let wire = Arc::clone(&session.wire);
        spawn("call", move || {
            finish();
            server.reply(&wire, reply.line().as_bytes());
        });
        return Ok(());
    }
    finish();
    match fault {
        Some(fault) => misbehave(session, &fault, reply),
        None => server.reply(&session.wire, reply.line().as_bytes()),
    }
    Ok(())
}

fn surroundings(server: &Server) -> Value {
    let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
    let variables: BTreeMap<_, _> =
        env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    let cwd = env::current_dir().ok().map(|dir| text(dir.into()));
    json!({ "env": variables, "cwd": cwd, "args": server.options.args, "pid": std::process::id() })
}

fn choose_fault(
    server: &Server,
    arguments: &Object,
    key: &str,
) -> Result<Option<Fault<CallFault>>, String> {
    let options = &server.options;
    let is_chosen_call = server.calls.fetch_add(1, SeqCst) + 1 == options.on_call;
    let Some(text) = arguments.string("fault") else {
        return Ok(options.call_fault.clone().filter(|_| is_chosen_call));
    };
    let fault = Fault::parse(CallFault::TABLE, &text)?;
    match arguments.number("times") {
        Some(_) if !options.has_journal() => Err("`times` needs --journal".into()),
        Some(times) if journal::count(&options.journal, Kind::Fault, key) >= times => Ok(None),
        _ => Ok(Some(fault)),
    }
}

fn misbehave(session: &mut Session, fault: &Fault<CallFault>, mut reply: Reply) {
    use CallFault::*;
    let (server, wire, n) = (session.server, Arc::clone(&session.wire), fault.number);
    let stray = || json::result("987654321987", r#"{"content":[]}"#);

    // What comes before the reply, and what changes its parts.
    match fault.kind {
        CrashAfter => crash("crashed after the call"),
        ExitHoldingStdout => match server.leave(Grandchild::HoldsStdout) {
            Ok(()) => crash("crashed, leaving stdout open"),
            Err(error) => crash(&format!("no grandchild: {error}")),
        },
        Hang => return,
        Freeze => freeze(),
        CloseStdin => {
            wire.close_input();
            server.journal.record(Kind::Closed, "input");
        }
        CloseStdout => {
            wire.close_output();
            server.journal.record(Kind::Closed, "output");
        }
        EndlessLine => {
            let chunk = vec![b'x'; 1 << 16];
            while wire.send(&chunk) {}
        }
        StderrFlood => {
            let kibibyte = format!("{:.<1023}\n", "flood");
            (0..n).for_each(|_| wire::to_stderr(kibibyte.as_bytes()));
        }
        NotifyFlood => {
            let params = json!({ "level": "info", "data": "flood".repeat(20) });
            let line = json::notification("notifications/message", params);
            (0..n).for_each(|_| _ = wire.send(&line));
        }
        StringId if !reply.id.starts_with('"') => reply.id = format!("\"{}\"", reply.id),
        Deep => reply.structured(&format!(r#"{{"deep":{}{}}}"#, "[".repeat(n), "]".repeat(n))),
        Big => reply.text += &"x".repeat(n.saturating_sub(reply.line().len() - 1)),
        _ => {}
    }

    let line = reply.line();
    let bytes: Vec<u8> = match fault.kind {
        CrashMidReply => line.as_bytes()[..line.len() / 2].into(),
        GluedNoise => format!("still busy... {line}").into(),
        ReplyTwice => line.repeat(2).into(),
        UnknownId => (stray() + &line).into(),
        WrongId => stray().into(),
        Malformed => json::result(&reply.id, r#"{"content":42}"#).into(),
        RpcError => json::error(&reply.id, -32000, "told to refuse").into(),
        InvalidUtf8Reply => {
            let (head, tail) = line.split_once(r#""text":""#).unwrap_or_default();
            [head.as_bytes(), b"\"text\":\"\xff", tail.as_bytes()].concat()
        }
        Ping => return session.reply_after_pong(line.into()),
        _ => line.into(),
    };
    server.reply(&wire, &bytes);

    match fault.kind {
        CrashMidReply => crash("crashed during the reply"),
        CrashAfterReply => crash("crashed after the reply"),
        FreezeAfterReply => freeze(),
        StopReading => thread::sleep(fault.millis()),
        HoldReading => await_file(&fault.value),
        CloseStdin => linger(),
        _ => {}
    }
}
