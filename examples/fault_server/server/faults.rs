//! Every fault, written `NAME` or `NAME=VALUE`. `N` and `MS` are whole numbers.

use std::time::Duration;

/// One row of a table: the fault, its spelling and what it does.
type Row<K> = (K, &'static str, &'static str);

macro_rules! table {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $spelling:literal $help:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = concat!("`", $spelling, "`: ", $help)] $variant,)*
        }

        impl $name {
            pub const TABLE: &[Row<Self>] = &[$((Self::$variant, $spelling, $help),)*];
        }
    };
}

table! {
    /// A fault of the whole process. Those that act at the start do so in the order given.
    ProcessFault {
        ExitOnStart "exit-on-start" "give a reason on stderr and exit",
        SlowStart "slow-start=MS" "read nothing for this long",
        HoldStart "hold-start=FILE" "read nothing until the file exists",
        FreezeOnStart "freeze-on-start" "stop with SIGSTOP before reading",
        Grandchild "grandchild" "leave an idle process in the group",
        GrandchildReads "grandchild-reads=FILE" "leave a process outside the group, which keeps stdin and runs its calls once the file exists",
        Banner "banner" "open with plain text and a blank line",
        InvalidUtf8 "invalid-utf8" "put a line that is not UTF-8 before each reply",
        IgnoreShutdown "ignore-shutdown" "outlive the end of stdin, and SIGTERM",
        IgnorePing "ignore-ping" "answer no `ping`, and no `server/discover` after the first",
        SilentUnknown "silent-unknown" "answer no unknown method",
        ExitUnknown "exit-unknown" "exit on an unknown method before `initialize`",
        ExitOnCancel "exit-on-cancel" "exit on a cancel notice",
        HandshakePing "handshake-ping" "finish the handshake only once the client answers a ping",
        RepeatCursor "repeat-cursor" "give the same cursor on every page of tools",
        EndlessList "endless-list" "give a new tool and a new cursor on every page",
    }
}

table! {
    /// A fault of one call. The call is executed first, except with `crash-before`.
    CallFault {
        CrashBefore "crash-before" "exit without executing",
        CrashAfter "crash-after" "exit without replying",
        CrashMidReply "crash-mid-reply" "write half of the reply and exit",
        CrashAfterReply "crash-after-reply" "reply and exit",
        ExitHoldingStdout "exit-holding-stdout" "exit while a grandchild keeps stdout open",
        Hang "hang" "never reply, but serve other calls",
        Freeze "freeze" "stop with SIGSTOP, and reply if continued",
        FreezeAfterReply "freeze-after-reply" "reply and stop with SIGSTOP",
        StopReading "stop-reading=MS" "reply, then read nothing for this long",
        HoldReading "hold-reading=FILE" "reply, then read nothing until the file exists",
        CloseStdin "close-stdin" "close the input, reply and live on",
        CloseStdout "close-stdout" "close the output and keep executing calls",
        EndlessLine "endless-line" "write for ever with no newline",
        StderrFlood "stderr-flood=N" "write N KiB to stderr before the reply",
        NotifyFlood "notify-flood=N" "send N notifications before the reply",
        GluedNoise "glued-noise" "put text before the reply, on its line",
        ReplyTwice "reply-twice" "send the reply two times",
        StringId "string-id" "echo a numeric id as a string",
        UnknownId "unknown-id" "send a reply to an id never used, then the real one",
        WrongId "wrong-id" "send only a reply to an id never used",
        Malformed "malformed" "reply with a result that is no tool result",
        RpcError "rpc-error" "reply with the JSON-RPC error -32000",
        InvalidUtf8Reply "invalid-utf8-reply" "put a byte that is not UTF-8 in the reply's text",
        Deep "deep=N" "reply with N nested arrays inside three objects",
        Big "big=N" "pad the reply to N bytes, not counting its newline",
        Ping "ping" "reply only once the client answers a ping",
    }
}

/// A fault with its value, which is empty if it takes none.
#[derive(Clone)]
pub struct Fault<K> {
    pub kind: K,
    pub value: String,
    pub number: usize,
}

impl<K: Copy> Fault<K> {
    pub fn parse(table: &[Row<K>], text: &str) -> Result<Self, String> {
        let (name, value) = split(text);
        let row = table.iter().find(|row| split(row.1).0 == name);
        let &(kind, spelling, _) = row.ok_or_else(|| format!("unknown fault `{name}`"))?;
        let number = match (split(spelling).1, value.is_empty()) {
            ("", true) | ("FILE", false) => Some(0),
            ("N" | "MS", _) => value.parse().ok(),
            _ => None,
        };
        let number = number.ok_or_else(|| format!("expected `{spelling}`, found `{text}`"))?;
        Ok(Self { kind, value: value.into(), number })
    }

    pub fn millis(&self) -> Duration {
        Duration::from_millis(self.number as u64)
    }
}

fn split(text: &str) -> (&str, &str) {
    text.split_once('=').unwrap_or((text, ""))
}

pub fn print<K>(title: &str, table: &[Row<K>]) {
    println!("{title}");
    for (_, spelling, help) in table {
        println!("  {spelling:23}{help}");
    }
}
