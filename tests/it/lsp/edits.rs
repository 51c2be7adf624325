//! An edit is applied once and as a whole, or not at all.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind;
use steadfast::lsp::{Position, Rename};

use super::project::Project;
use super::{RENAME, TEXT, assert_error, rename};

fn edit(line: u32, from: u32, to: u32) -> Value {
    let at = |character| json!({ "line": line, "character": character });
    json!({ "range": { "start": at(from), "end": at(to) }, "newText": "newer" })
}

fn change(uri: String, version: Option<i32>, edits: &[Value]) -> Value {
    json!({ "textDocument": { "uri": uri, "version": version }, "edits": edits })
}

#[test]
fn one_flaw_refuses_the_whole_edit() {
    let project = Project::mocked(json!({}));
    fs::write(project.home.join("outside.w"), "old\n").unwrap();
    symlink(project.home.join("outside.w"), project.root.join("link.w")).unwrap();
    project.write("latin.w", b"old \xe9");
    project.write("marked.w", "\u{feff}old");
    project.write("locked.w", "old");
    project.write("racy.w", "old");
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
    project.script(json!({ RENAME: steps }));
    let (pool, files) = (project.pool(), fs::read_dir(&project.root).unwrap().count());
    for (_, why) in flaws {
        assert_error(pool.call(&rename()).unwrap_err(), ErrorKind::EditFailed, Answered, why);
        assert_eq!([project.read("a.w"), project.read("b.w")], [TEXT, "old\n"]);
    }
    assert_error(pool.call(&rename()).unwrap_err(), ErrorKind::EditFailed, Answered, "changed on");
    assert_eq!([project.read("a.w"), project.read("racy.w")], ["typed meanwhile", "odd"]);
    assert_eq!(project.read("link.w"), "old\n");
    assert_eq!(fs::read_dir(&project.root).unwrap().count(), files);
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
        let (pool, rename) = (project.pool(), Rename::new(Position::new("link.w", 1, 2), "newer"));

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
        let error = project.pool().call(&Rename::new(Position::new(file, line, character), name));
        assert_error(error.unwrap_err(), ErrorKind::InvalidInput, NotSent, why);
    }
    assert_eq!(project.journal(), Vec::<Value>::new());
}
