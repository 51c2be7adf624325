//! An edit is applied once and as a whole, or not at all.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::thread;

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::lsp::{Position, RenameRequest};
use steadfast::{CallOptions, CancelToken, ErrorKind};

use super::project::Project;
use super::{RENAME, TEXT, assert_error, references, rename};
use crate::support::eventually;

fn edit(line: u32, from: u32, to: u32) -> Value {
    let at = |character| json!({ "line": line, "character": character });
    json!({ "range": { "start": at(from), "end": at(to) }, "newText": "newer" })
}

fn change(uri: String, version: Option<i32>, edits: &[Value]) -> Value {
    json!({ "textDocument": { "uri": uri, "version": version }, "edits": edits })
}

/// Makes the edit that the server first proposes, whatever it leaves behind.
fn as_proposed(project: &Project, answers: Vec<Value>) -> RenameRequest {
    project.script(json!({ "capabilities": { "definitionProvider": false }, RENAME: answers }));
    rename().allow_partial(true)
}

#[test]
fn one_flaw_refuses_the_whole_edit() {
    let project = Project::mocked(json!({}));
    fs::write(project.home.join("outside.w"), "old\n").unwrap();
    symlink(project.home.join("outside.w"), project.root.join("link.w")).unwrap();
    project.write("latin.w", b"old \xe9");
    project.write("marked.w", "\u{feff}odd");
    project.write("locked.w", "old");
    project.write("racy.w", "new");
    fs::set_permissions(project.root.join("locked.w"), Permissions::from_mode(0o444)).unwrap();
    let first = |name| change(project.uri(name), None, &[edit(0, 0, 3)]);
    let flaws = [
        (change(project.uri("a.w"), None, &[edit(0, 0, 3), edit(0, 2, 4)]), "overlap"),
        (change(project.uri("a.w"), None, &[edit(9, 0, 3)]), "past the end"),
        (change(project.uri("a.w"), Some(999), &[edit(0, 0, 3)]), "version 999"),
        (first("../home/outside.w"), "outside the workspace"),
        (first("link.w"), "outside the workspace"),
        (first("missing.w"), "No such file"),
        (first("latin.w"), "not UTF-8"),
        (first("marked.w"), "byte order mark"),
        (first("locked.w"), "read-only"),
        (json!({ "kind": "delete", "uri": project.uri("a.w") }), "delete a file"),
        (first("racy.w"), "changed on disk"),
    ];
    let step = |flaw| json!({ "result": { "documentChanges": [first("b.w"), flaw] } });
    let mut steps: Vec<_> = flaws.iter().map(|(flaw, _)| step(flaw)).collect();
    steps[10]["write"] = json!({ "racy.w": "odd" });
    steps.push(json!({ "write": { "a.w": "typed meanwhile" } }));
    let rename = as_proposed(&project, steps);
    let (pool, files) = (project.pool(), fs::read_dir(&project.root).unwrap().count());
    for (_, why) in flaws {
        assert_error(pool.call(&rename).unwrap_err(), ErrorKind::EditFailed, Answered, why);
        assert_eq!([project.read("a.w"), project.read("b.w")], [TEXT, "old\n"]);
    }
    assert_error(pool.call(&rename).unwrap_err(), ErrorKind::EditFailed, Answered, "changed on");
    assert_eq!([project.read("a.w"), project.read("racy.w")], ["typed meanwhile", "odd"]);
    assert_eq!(project.read("link.w"), "old\n");
    assert_eq!(fs::read_dir(&project.root).unwrap().count(), files);
}

fn answer(changes: &[Value]) -> Value {
    json!({ "result": { "documentChanges": changes } })
}

#[test]
fn entries_for_one_file_are_merged_or_chained_by_their_versions() {
    let project = Project::mocked(json!({}));
    project.pool().call(&references()).unwrap();
    let opened = &project.received("textDocument/didOpen")[0]["params"]["textDocument"];
    let version = opened["version"].as_i64().unwrap() as i32;
    let entry = |later: Option<i32>, from, to| {
        change(project.uri("a.w"), later.map(|later| version + later), &[edit(0, from, to)])
    };
    let first = || entry(Some(0), 0, 3);
    let cases = [
        ([first(), first()], Ok(("newer = old", 1))),
        ([first(), entry(Some(0), 6, 9)], Ok(("newer = newer", 2))),
        ([entry(Some(0), 3, 3), entry(Some(0), 3, 3)], Ok(("oldnewer = old", 1))),
        ([first(), entry(Some(1), 8, 11)], Ok(("newer = newer", 2))),
        ([first(), entry(Some(0), 2, 4)], Err("overlap")),
        ([first(), entry(Some(2), 8, 11)], Err("follows one for version")),
        ([first(), entry(None, 6, 9)], Err("no version")),
        ([entry(None, 0, 3), entry(None, 0, 3)], Err("no version")),
    ];
    let answers: Vec<_> = cases.iter().map(|(entries, _)| answer(entries)).collect();
    let rename = as_proposed(&project, answers);
    for (_, expected) in cases {
        project.write("a.w", "old = old");
        // A new pool counts versions from the start.
        let outcome = project.pool().call(&rename);
        match expected {
            Ok((_, listed)) => assert_eq!(outcome.unwrap().edits.total, listed),
            Err(why) => assert_error(outcome.unwrap_err(), ErrorKind::EditFailed, Answered, why),
        }
        assert_eq!(project.read("a.w"), expected.map_or("old = old", |(text, _)| text));
    }
}

#[test]
fn many_edits_in_one_long_line_are_applied() {
    let project = Project::mocked(json!({}));
    project.write("a.w", "old é ".repeat(8000));
    assert_eq!(project.pool().call(&rename()).unwrap().edits.total, 8000);
    assert_eq!(project.read("a.w"), "newer é ".repeat(8000));
}

#[test]
fn a_call_that_is_cancelled_after_the_answer_writes_nothing() {
    let project = Project::mocked(json!({}));
    // Each entry copies the file, so that planning all of them would take many minutes.
    let text = "odd\n".repeat(500_000);
    project.write("b.w", &text);
    let entry = |version| change(project.uri("b.w"), Some(version), &[edit(0, 0, 3)]);
    let mut step = answer(&Vec::from_iter((0..10_000).map(entry)));
    step["then"] = json!([{ "id": "after", "method": "no/such" }]);
    project.script(json!({ RENAME: [step] }));
    let (pool, token) = (project.pool(), CancelToken::new());
    let options = CallOptions::new().idempotent(true).cancel_token(&token);
    let error = thread::scope(|scope| {
        let call = scope.spawn(|| pool.call_with(&rename(), &options));
        eventually("the answer is read", || project.journal().iter().any(|it| it["id"] == "after"));
        token.cancel();
        call.join().unwrap().unwrap_err()
    });
    assert_error(error, ErrorKind::Cancelled, Unknown, "no file was changed");
    assert!(project.read("b.w") == text);
    assert_eq!(project.received(RENAME).len(), 1);
}

#[test]
fn a_file_that_is_not_scanned_is_refused_once_an_older_one_replaces_it() {
    let project = Project::mocked(json!({}));
    for (name, text) in [("kept.w", "odd"), ("moved.w", "odd"), ("older.w", "an odd")] {
        project.write(&format!(".hidden/{name}"), text);
    }
    let step = |name| answer(&[change(project.uri(name), None, &[edit(0, 0, 3)])]);
    let rename = as_proposed(&project, vec![step(".hidden/kept.w"), step(".hidden/moved.w")]);
    let (pool, hidden) = (project.pool(), project.root.join(".hidden"));
    pool.call(&rename).unwrap();
    assert_eq!(project.read(".hidden/kept.w"), "newer");
    fs::rename(hidden.join("older.w"), hidden.join("moved.w")).unwrap();
    assert_error(pool.call(&rename).unwrap_err(), ErrorKind::EditFailed, Answered, "changed on");
    assert_eq!(project.read(".hidden/moved.w"), "an odd");
}

#[test]
fn an_edit_that_also_comes_as_apply_edit_is_applied_once() {
    for also_returned in [true, false] {
        let project = Project::mocked(json!({}));
        let whole = json!({ "changes": { project.uri("b.w"): [edit(0, 0, 3)] } });
        let apply =
            json!({ "id": 1, "method": "workspace/applyEdit", "params": { "edit": whole } });
        let result = also_returned.then_some(whole);
        project.script(json!({ RENAME: [{ "send": [apply], "result": result }] }));
        project.pool().call(&rename()).unwrap();
        assert_eq!(project.read("b.w"), "newer\n");
    }
}

#[test]
fn the_mark_endings_permissions_and_links_survive_in_every_encoding() {
    for (encoding, start) in [("utf-8", 5), ("utf-16", 3), ("utf-32", 2)] {
        let project = Project::mocked(json!({}));
        project.write("a.w", "\u{feff}😀 old\r\nrest");
        let (real, link) = (project.root.join("a.w"), project.root.join("link.w"));
        fs::set_permissions(&real, Permissions::from_mode(0o751)).unwrap();
        symlink("a.w", &link).unwrap();
        let result = json!({ "changes": { project.uri("a.w"): [edit(0, start, start + 3)] } });
        let capabilities = json!({ "positionEncoding": encoding });
        let step = json!({ "result": result });
        project.script(json!({ "capabilities": capabilities, RENAME: [step, step] }));
        let (pool, rename) =
            (project.pool(), RenameRequest::new(Position::new("link.w", 1, 2), "newer"));

        let planned = pool.call(&rename.clone().dry_run(true)).unwrap();
        assert_eq!((planned.applied, planned.edits.items[0].location.character), (false, 2));
        assert_eq!(project.read("a.w"), "\u{feff}😀 old\r\nrest");

        pool.call(&rename).unwrap();
        assert_eq!(project.received(RENAME)[1]["params"]["position"]["character"], start);
        assert_eq!(project.read("a.w"), "\u{feff}😀 newer\r\nrest");
        assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o751);
        assert!(link.is_symlink());
    }
}

#[test]
fn bad_input_starts_no_server() {
    let project = Project::mocked(json!({}));
    project.write("latin.w", b"ok\n\xe9");
    project.write("notes.xyz", "old");
    for (file, line, character, name, why) in [
        ("latin.w", 1, 0, "x", "not UTF-8: see line 2"),
        ("notes.xyz", 1, 0, "x", "no language server is defined"),
        ("missing.w", 1, 0, "x", "cannot read missing.w"),
        (".", 1, 0, "x", "not a regular file"),
        ("a.w", 0, 0, "x", "the lines are 1 to 2"),
        ("a.w", 9, 0, "x", "the lines are 1 to 2"),
        ("a.w", 1, 11, "x", "has 10 characters"),
        ("a.w", 1, 0, "", "the new name"),
    ] {
        let error =
            project.pool().call(&RenameRequest::new(Position::new(file, line, character), name));
        assert_error(error.unwrap_err(), ErrorKind::InvalidInput, NotSent, why);
    }
    assert_eq!(project.journal(), Vec::<Value>::new());
}

#[test]
fn extended_attributes_are_kept_and_a_hard_link_that_is_left_behind_is_named() {
    let project = Project::mocked(json!({}));
    let (file, twin) = (project.root.join("a.w"), project.home.join("twin.w"));
    xattr::set(&file, "user.origin", b"here").expect("a file system with extended attributes");
    fs::hard_link(&file, &twin).unwrap();
    let notes = project.pool().call(&rename()).unwrap().edits.notes;
    assert_eq!(project.read("a.w"), TEXT.replace("old", "newer"));
    assert_eq!(xattr::get(&file, "user.origin").unwrap().unwrap(), b"here");
    assert_eq!(fs::read_to_string(twin).unwrap(), TEXT);
    assert_eq!(notes, [format!("the edit does not reach the hard links of {}", file.display())]);
}
