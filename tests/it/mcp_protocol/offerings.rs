//! Resources, prompts, completion and content.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind::{InvalidReply, Unsupported};
use steadfast::mcp::{Client, CompletionRequest, LogLevel, Topic};

use super::stage::{Act, ERAS, LEGACY, MODERN, Stage, skipped, verdict};

type Names = fn(&Client) -> Vec<String>;

/// Each list's method, its member, the notification of its change, and how to ask for it.
const LISTS: [(&str, &str, &str, Names); 4] = [
    ("tools/list", "tools", "tools/list_changed", |client| {
        client.list_tools().unwrap().into_iter().map(|it| it.name).collect()
    }),
    ("prompts/list", "prompts", "prompts/list_changed", |client| {
        client.list_prompts().unwrap().into_iter().map(|it| it.name).collect()
    }),
    ("resources/list", "resources", "resources/list_changed", |client| {
        client.list_resources().unwrap().into_iter().map(|it| it.name).collect()
    }),
    ("resources/templates/list", "resourceTemplates", "resources/list_changed", |client| {
        client.list_resource_templates().unwrap().into_iter().map(|it| it.name).collect()
    }),
];

fn entry(name: &str) -> Value {
    json!({ "name": name, "uri": "a:b", "uriTemplate": "a:{b}" })
}

#[test]
fn every_list_follows_its_cursors_even_an_empty_one() {
    for (version, (method, member, _, names)) in
        ERAS.into_iter().flat_map(|era| LISTS.map(|list| (era, list)))
    {
        let stage = Stage::on(version, method, move |seen| {
            Act::Reply(match seen.params["cursor"].as_str() {
                None => json!({ member: [entry("a")], "nextCursor": "" }),
                Some("") => json!({ member: [], "nextCursor": "last" }),
                Some(_) => json!({ member: [entry("b")], "nextCursor": null }),
            })
        });
        assert_eq!(names(&stage.client()), ["a", "b"], "{method} in {version}");
    }
}

#[test]
fn a_list_whose_cursor_is_refused_is_read_once_more_from_its_beginning() {
    for (refused, listed) in [(1, 2), (2, 1)] {
        let rounds = AtomicU32::new(0);
        let stage = Stage::on(MODERN, "tools/list", move |seen| match seen.params.get("cursor") {
            None => Act::Reply(json!({ "tools": [entry("a")], "nextCursor": "b" })),
            Some(_) if rounds.fetch_add(1, Ordering::SeqCst) < refused => Act::Fail(-32602),
            Some(_) => Act::Reply(json!({ "tools": [entry("b")] })),
        });
        let count = stage.client().list_tools().unwrap().len();
        assert_eq!((count, stage.seen("tools/list").len()), (listed, 4));
    }
}

#[test]
fn a_cursor_that_leads_nowhere_keeps_what_was_listed_and_says_so() {
    type Page = fn() -> Act;
    let first: Page =
        || Act::Reply(json!({ "tools": [entry("a")], "nextCursor": "", "ttlMs": 60_000 }));
    let cases: [(Page, &str, usize); 5] = [
        (first, "repeats a page", 1),
        (|| Act::Fail(-32603), "-32603", 1),
        (|| Act::Reply(json!({})), "has no `tools`", 1),
        (|| Act::Reply(json!({ "tools": "none" })), "has no `tools`", 1),
        (|| Act::Reply(json!({ "tools": [entry("b")], "nextCursor": "" })), "repeats a cursor", 2),
    ];
    for (second, cause, count) in cases {
        let stage = Stage::on(LEGACY, "tools/list", move |seen| {
            if seen.params.get("cursor").is_none() { first() } else { second() }
        });
        let client = stage.client();
        let events = client.events();
        assert_eq!(client.list_tools().unwrap().len(), count, "{cause}");
        let skipped = skipped(&events);
        assert!(skipped.len() == 1 && skipped[0].contains(cause), "{skipped:?}");
        client.list_tools().unwrap();
        assert_eq!(stage.seen("tools/list").len(), 4, "a part of a list is not remembered");
        assert!(client.cached_tools().is_none());
    }
}

#[test]
fn an_optional_member_of_the_wrong_shape_costs_only_itself() {
    let stage = Stage::new(LEGACY, |seen| match seen.method.as_str() {
        "tools/list" => {
            let hints = json!({ "readOnlyHint": "true", "destructiveHint": false });
            Act::Reply(json!({ "tools": [{ "name": "t", "annotations": hints }] }))
        }
        "prompts/list" => {
            let arguments = json!([{ "name": "a", "required": "yes", "description": "kept" }]);
            let odd = json!({ "name": "q", "arguments": { "a": "text" } });
            Act::Reply(json!({ "prompts": [{ "name": "p", "arguments": arguments }, odd] }))
        }
        "prompts/get" => Act::Reply(json!({ "description": [], "messages": [] })),
        "resources/read" => Act::Reply(json!({ "contents": [{ "mimeType": 5, "text": "kept" }] })),
        "tools/call" => Act::Reply(
            json!({ "content": [null, { "type": "text", "text": "kept" }], "isError": "true" }),
        ),
        _ => Act::Usual,
    });
    let client = stage.client();
    let events = client.events();
    let hints = client.list_tools().unwrap().remove(0).annotations.unwrap();
    assert_eq!((hints.read_only_hint, hints.destructive_hint), (None, Some(false)));
    let prompts = client.list_prompts().unwrap();
    assert_eq!(prompts[0].arguments[0].description.as_deref(), Some("kept"));
    assert_eq!(prompts[1].arguments, []);
    assert_eq!(client.get_prompt("p", &[]).unwrap().description(), None);
    assert_eq!(client.read_resource("a:b").unwrap().text(), "kept");
    let result = client.call_tool("t", ()).unwrap();
    assert_eq!((result.text().as_str(), result.is_error()), ("kept", true));

    let named = skipped(&events).into_iter().map(|it| it.split('`').nth(1).unwrap().to_owned());
    assert_eq!(
        Vec::from_iter(named).join(" "),
        "annotations.readOnlyHint arguments.required arguments description contents.mimeType content isError"
    );
}

#[test]
fn a_list_is_remembered_for_its_ttl_until_a_change_or_a_restart() {
    for (version, (method, member, change, names)) in
        ERAS.into_iter().flat_map(|era| LISTS.map(|list| (era, list)))
    {
        let stage = Stage::on(version, method, move |_| {
            Act::Reply(json!({ member: [], "ttlMs": 3_600_000 }))
        });
        let client = stage.client();
        let fetches = || (names(&client), stage.seen(method).len()).1;
        assert_eq!((fetches(), fetches()), (1, 1), "{method} in {version}");
        stage.last().notify(change, json!({}));
        assert_eq!((fetches(), fetches()), (2, 2), "{method} in {version}");
        stage.last().crash();
        assert_eq!((fetches(), fetches()), (3, 3), "{method} in {version}");
    }
}

#[test]
fn a_list_with_no_usable_ttl_is_fetched_each_time() {
    for ttl in [json!(0), json!(-5), json!(null), json!("long")] {
        let stage = Stage::on(MODERN, "prompts/list", move |_| {
            Act::Reply(json!({ "prompts": [], "ttlMs": ttl }))
        });
        let client = stage.client();
        (0..2).for_each(|_| drop(client.list_prompts().unwrap()));
        assert_eq!(stage.seen("prompts/list").len(), 2);
    }
}

#[test]
fn a_malformed_entry_is_reported_and_the_rest_are_listed() {
    for (method, member, _, names) in LISTS {
        let stage = Stage::on(LEGACY, method, move |_| {
            Act::Reply(
                json!({ member: [entry("a"), { "name": "odd", "uri": "odd", "uriTemplate": "odd", "title": 5 }, 7, entry("b")] }),
            )
        });
        let client = stage.client();
        let events = client.events();
        assert_eq!(names(&client), ["a", "odd", "b"]);
        let skipped = skipped(&events);
        assert!(
            skipped.len() == 2 && skipped[0].contains("odd") && skipped[0].contains(method),
            "{skipped:?}"
        );
    }
}

#[test]
fn a_listed_entry_keeps_its_exact_text() {
    const ENTRY: &str =
        r#"{"name":"t","inputSchema":{"maximum":18446744073709551617,"minimum":-1e999}}"#;
    let stage = Stage::on(LEGACY, "tools/list", |_| {
        Act::Verbatim(format!(r#"{{"tools":[{ENTRY}]}}"#).leak())
    });
    assert_eq!(stage.client().list_tools().unwrap()[0].raw().unwrap().get(), ENTRY);
}

#[test]
fn a_flood_of_malformed_entries_is_summed_up() {
    let stage = Stage::on(LEGACY, "tools/list", |_| Act::Reply(json!({ "tools": vec![0; 5000] })));
    let client = stage.client();
    let events = client.events();
    assert_eq!(client.list_tools().unwrap(), []);
    assert_eq!(skipped(&events)[20..], ["4980 more entries of tools/list, or parts of them"]);
}

#[test]
fn a_missing_capability_is_unsupported_and_sends_nothing() {
    for version in ERAS {
        let stage = Stage::plain(version).declaring(json!({ "tools": {}, "prompts": null }));
        let client = stage.client();
        client.start().unwrap();
        let handshake = stage.ledger().len();
        let verdicts = [
            verdict(client.list_resources()),
            verdict(client.list_resource_templates()),
            verdict(client.read_resource("a:b")),
            verdict(client.list_prompts()),
            verdict(client.get_prompt("p", &[])),
            verdict(client.complete(&CompletionRequest::prompt("p", "a", ""))),
            verdict(client.subscribe(Topic::Tools)),
            verdict(client.subscribe(Topic::resource("a:b"))),
        ];
        assert_eq!(verdicts, [(Unsupported, NotSent); 8]);
        let level = client.set_log_level(LogLevel::Info).map_err(|it| (it.kind(), it.delivery()));
        assert_eq!(level, if version == LEGACY { Err((Unsupported, NotSent)) } else { Ok(()) });
        assert_eq!(stage.ledger().len(), handshake);
        assert!(client.list_prompts().unwrap_err().to_string().contains("`prompts`"));
    }
}

#[test]
fn completion_needs_no_capability_in_the_revision_that_has_none() {
    let completion = json!({ "values": ["axum"], "total": 3, "hasMore": true });
    let stage = Stage::on("2024-11-05", "completion/complete", move |_| {
        Act::Reply(json!({ "completion": completion }))
    })
    .declaring(json!({}));
    let typed = CompletionRequest::resource("a:{b}/{c}", "c", "ax").given("b", "rust");
    let found = stage.client().complete(&typed).unwrap();
    assert_eq!(
        (found.values(), found.total(), found.has_more()),
        (&["axum".to_owned()][..], Some(3), true)
    );
    let expected = json!({
        "ref": { "type": "ref/resource", "uri": "a:{b}/{c}" },
        "argument": { "name": "c", "value": "ax" },
        "context": { "arguments": { "b": "rust" } },
    });
    assert_eq!(stage.last().params, expected);
}

#[test]
fn a_read_is_replayed_and_keeps_what_the_server_wrote() {
    const RESULT: &str = r#"{"contents":[{"uri":"a:1","text":"é","x":1},{"uri":"a:2","blob":"AP8="}],
        "ttlMs":1500,"big":123456789012345678901234567890,"vast":1e999}"#;
    for version in ERAS {
        let stage = Stage::on(version, "resources/read", |seen| {
            if seen.server == 1 { Act::Crash } else { Act::Verbatim(RESULT) }
        });
        let read = stage.client().read_resource("a:dir").unwrap();
        assert_eq!((read.text().as_str(), read.ttl()), ("é", Duration::from_millis(1500)));
        assert_eq!(read.contents()[0].extra["x"], 1);
        assert_eq!(read.contents()[1].bytes().unwrap(), [0, 255]);
        assert_eq!(read.raw().get(), RESULT);
        assert_eq!(stage.seen("resources/read").len(), 2);
    }
}

#[test]
fn a_prompt_takes_its_arguments_and_a_shapeless_result_is_answered() {
    let stage = Stage::on(MODERN, "prompts/get", |seen| match seen.params["name"].as_str() {
        Some("greet") => Act::Reply(json!({ "description": "Hi", "messages": [
            { "role": "user", "content": { "type": "text", "text": seen.params["arguments"]["who"] } },
        ] })),
        _ => Act::Reply(json!({})),
    });
    let client = stage.client();
    let prompt = client.get_prompt("greet", &[("who", "Ada")]).unwrap();
    let message = &prompt.messages()[0];
    assert_eq!(
        (prompt.description(), &*message.role, message.content.text()),
        (Some("Hi"), "user", Some("Ada"))
    );
    assert_eq!(verdict(client.get_prompt("other", &[])), (InvalidReply, Answered));
}

#[test]
fn every_kind_of_content_has_typed_access() {
    let stage = Stage::on(LEGACY, "tools/call", |_| {
        Act::Reply(json!({ "content": [
            { "type": "image", "data": "AQI=", "mimeType": "image/png" },
            { "type": "audio", "data": "not Base64", "mimeType": "audio/wav" },
            { "type": "resource_link", "uri": "a:link", "name": "n", "size": 4 },
            { "type": "resource", "resource": { "uri": "a:in", "mimeType": "text/x", "text": "t" } },
            { "type": "hologram", "text": "no text", "data": "AQI=", "depth": 3 },
        ] }))
    });
    let result = stage.client().call_tool("t", ()).unwrap();
    let [image, audio, link, embedded, novel] = result.content() else { panic!("{result:?}") };
    assert_eq!((image.bytes(), image.mime_type()), (Some(vec![1, 2]), Some("image/png")));
    assert_eq!((audio.bytes(), audio.mime_type()), (None, Some("audio/wav")));
    assert_eq!((link.uri(), link.link().unwrap().size), (Some("a:link"), Some(4)));
    assert_eq!((embedded.uri(), embedded.mime_type()), (Some("a:in"), Some("text/x")));
    assert_eq!(embedded.resource().unwrap().bytes().unwrap(), b"t");
    assert_eq!(
        (novel.text(), novel.bytes(), novel.link(), novel.resource()),
        (None, None, None, None)
    );
    assert_eq!(novel.get("depth").unwrap(), 3);
}

#[test]
fn half_a_surrogate_pair_loses_only_itself() {
    let stage = Stage::new(MODERN, |seen| match seen.method.as_str() {
        "tools/call" => Act::Verbatim(
            r#"{"content":[{"type":"text","text":"\ud83d\ude00 cut\ud83d"}],"structuredContent":18446744073709551616}"#,
        ),
        "tools/list" => Act::Verbatim(r#"{"tools":[{"name":"t","description":"\ude00 cut"}]}"#),
        "resources/read" => Act::Verbatim(r#"{"contents":[{"uri":"a:b","text":"cut\ud83d\n"}]}"#),
        _ => Act::Usual,
    });
    let client = stage.client();
    let marked = |text: &str| text.replace("\u{fffd}\u{fffd}\u{fffd}", "?");
    let result = client.call_tool("t", ()).unwrap();
    assert_eq!(marked(&result.text()), "😀 cut?");
    assert_eq!(result.structured::<u128>().unwrap(), 1 << 64);
    assert_eq!(marked(client.list_tools().unwrap()[0].description.as_ref().unwrap()), "? cut");
    assert_eq!(marked(&client.read_resource("a:b").unwrap().text()), "cut?\n");
}

#[test]
fn an_integer_may_be_written_as_a_float_and_an_unusable_count_is_none() {
    let stage = Stage::new(LEGACY, |seen| match seen.method.as_str() {
        "resources/list" => Act::Verbatim(
            r#"{"resources":[{"uri":"a:","size":1024.0},{"uri":"b:","size":-1},{"uri":"c:","size":0.5}]}"#,
        ),
        "completion/complete" => Act::Verbatim(r#"{"completion":{"values":[],"total":3.0}}"#),
        "tools/call" => {
            let error = json!({ "code": -32602.0, "message": "no" });
            seen.send(json!({ "id": seen.json["id"].as_f64(), "error": error }));
            Act::Silent
        }
        _ => Act::Usual,
    });
    let client = stage.client();
    let sizes: Vec<_> = client.list_resources().unwrap().iter().map(|it| it.size).collect();
    assert_eq!(sizes, [Some(1024), None, None]);
    assert_eq!(client.complete(&CompletionRequest::prompt("p", "a", "")).unwrap().total(), Some(3));
    assert_eq!(client.call_tool("t", ()).unwrap_err().rpc().unwrap().code, -32602);
}

#[test]
fn a_reply_with_no_part_of_a_tools_result_is_no_success() {
    for reply in ["{}", r#"{"task":{"taskId":"1","status":"working"}}"#, "[[],null,false]"] {
        let client = Stage::on(LEGACY, "tools/call", move |_| Act::Verbatim(reply)).client();
        assert_eq!(verdict(client.call_tool("t", ())), (InvalidReply, Answered), "{reply}");
    }
    let from_go = Stage::on(LEGACY, "tools/call", |_| Act::Reply(json!({ "content": null })));
    assert!(from_go.client().call_tool("t", ()).unwrap().content().is_empty());
}
