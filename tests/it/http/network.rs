//! Proxies, cookies, encodings, header helpers, and the reuse of threads and connections.

use std::io::Write;

use flate2::write::GzEncoder;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{InvalidReply, TooLarge, Unauthorized};
use steadfast::Process;

use super::*;

/// The name is never looked up, since it is the proxy that would do so.
#[cfg(feature = "cli")]
fn through(proxy: &Mock, url: &str, more: &[&str]) -> crate::cli::driver::Done {
    let mut command =
        crate::cli::driver::steadfast(&[&["call", "charge", "key=k", "--url", url], more].concat());
    let (address, home) =
        (format!("me:p%40ss@{}", proxy.port.address), tempfile::tempdir().unwrap());
    command.env_clear().envs([("http_proxy", &address), ("https_proxy", &address)]);
    command.env("STEADFAST_DIR", home.path().join("state"));
    crate::cli::driver::run(command)
}

#[cfg(feature = "cli")]
#[test]
fn a_proxy_gets_plain_requests_whole_and_is_asked_for_a_tunnel_for_the_others() {
    let proxy = Mock::new(Kind::Modern, |visit| {
        if visit.verb == "CONNECT" {
            visit.respond(407, &[], "");
        }
    });
    for shared in [&[][..], &["--shared"]] {
        through(&proxy, "http://mcp.invalid/mcp?tools[]=a", shared).exits(0);
    }
    let refused =
        through(&proxy, "https://mcp.invalid/mcp", &[]).exits(3).says("the proxy answered 407");
    assert!(!refused.stderr.contains("p%40ss"), "{refused:?}");
    assert_eq!(proxy.seen("tools/call")[1].path, "http://mcp.invalid/mcp?tools[]=a");
    assert_eq!(proxy.seen("CONNECT")[0].path, "mcp.invalid:443");
    assert!(
        proxy
            .all_seen()
            .iter()
            .all(|it| it.header("proxy-authorization") == Some("Basic bWU6cEBzcw=="))
    );
}

#[test]
fn cookies_go_back_to_their_origin_only_and_yield_to_the_users() {
    let other = Mock::new(Kind::Modern, |_| {});
    let location = format!("Location: {}", other.url());
    let mock = Mock::new(Kind::Modern, move |visit| match visit.key() {
        "first" => {
            let cookies =
                ["Set-Cookie: node=a", "Set-Cookie: own=2", "Set-Cookie: x=1; Path=/else"];
            visit.respond(200, &cookies, &visit.run());
        }
        "away" => visit.respond(307, &[&location], ""),
        "expire" => visit.respond(200, &["Set-Cookie: node=; Max-Age=0"], &visit.run()),
        _ => {}
    });
    let client = builder(mock.http().header("Cookie", "own=1")).build();
    ["first", "away", "expire", "last"].iter().for_each(|key| _ = charge(&client, key).unwrap());
    let sent =
        Vec::from_iter(mock.seen("tools/call").iter().map(|it| it.headers["cookie"].clone()));
    assert_eq!(sent, ["own=1", "own=1; node=a", "own=1; node=a", "own=1"]);
    assert_eq!(other.seen("tools/call")[0].header("cookie"), None);
}

#[test]
fn gzip_is_decoded_within_the_limit_and_another_encoding_is_named() {
    let mock = Mock::new(Kind::Modern, |visit| {
        let (kind, encoding, text) = match visit.key() {
            "json" => ("application/json", "gzip", visit.run()),
            "stream" => ("text/event-stream", "gzip", format!("data: {}\n\n", visit.run())),
            "bomb" => ("application/json", "gzip", visit.run() + &" ".repeat(1 << 20)),
            "brotli" => ("application/json", "br", visit.run()),
            _ => return,
        };
        let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(text.as_bytes()).unwrap();
        let packed = packed.finish().unwrap();
        visit.write(&format!(
            "HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Encoding: {encoding}\r\n"
        ));
        visit.write(&format!("Content-Length: {}\r\n\r\n", packed.len()));
        visit.write(&packed);
    });
    let client = builder(mock.http()).max_message_size(100_000).build();
    ["json", "stream"].iter().for_each(|key| assert_eq!(charge(&client, key).unwrap(), *key));
    fails(charge(&client, "bomb"), Unknown, TooLarge);
    says(&fails(charge(&client, "brotli"), Unknown, InvalidReply), "encoded as br");
    assert_eq!(mock.seen("tools/call")[0].header("accept-encoding"), Some("identity"));
}

#[test]
fn a_helper_runs_again_after_a_401_and_its_output_is_never_shown() {
    let directory = tempfile::tempdir().unwrap();
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.is_call() && visit.header("x-key") != Some("2") {
            visit.respond(401, &[], "");
        }
    });
    let with = |script| {
        let helper = Process::new("sh").args(["-c", script]).current_dir(directory.path());
        builder(mock.http().header_helper(helper)).build()
    };
    let client = with(r#"echo >>runs; printf '{"X-Key":"%d"}' $(wc -l <runs)"#);
    ["a", "b"].iter().for_each(|key| _ = charge(&client, key).unwrap());
    for script in ["echo SECRET", r#"echo '{"a":"SECRET"}'; exit 3"#, "yes SECRET"] {
        let error = fails(charge(&with(script), "c"), NotSent, Unauthorized);
        says(&error, "the header helper failed");
        assert!(!format!("{error:?}").contains("SECRET"), "{error:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn threads_and_connections_are_reused() {
    const CALLERS: usize = 16;
    if !is_alone(&[]) {
        return;
    }
    let mock = Mock::new(Kind::Modern, |_| {});
    let (client, seen) =
        (mock.client(), parking_lot::Mutex::new(std::collections::BTreeSet::new()));
    let note_threads = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten().map(|it| it.path());
        let is_ours = |it: &std::path::PathBuf| {
            std::fs::read(it.join("comm")).is_ok_and(|it| it == b"steadfast-http\n")
        };
        let ours: Vec<_> = tasks.filter(is_ours).collect();
        seen.lock().insert(ours.len());
    };
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                (0..50).for_each(|_| _ = (charge(&client, "k").unwrap(), note_threads()))
            });
        }
    });
    assert!(seen.lock().last() <= Some(&(CALLERS + 16)), "{seen:?}");
    // A connection that has rested for a second is not reused, so a slow machine needs a few more.
    let connections = mock.all_seen().iter().map(|it| it.connection).max().unwrap();
    assert!(connections < 100, "{connections}");
}
