//! An answer about a symbol's uses is whole, or says what it lacks.

use std::process::Command;

use serde_json::json;
use steadfast::Delivery::Answered;
use steadfast::ErrorKind;
use steadfast::lsp::{
    CalleesRequest, CallersRequest, FindReferencesRequest, GotoDefinitionRequest, HoverRequest,
    ImplementationsRequest, Position, SymbolsRequest,
};

use super::project::Project;
use super::{REFERENCES, TEXT, assert_error, references, rename};

const USERS: [&str; 4] = [".ci/c.w", "../sibling/d.w", "a.w", "b.w"];

/// The root is one package of a repository, and the server sees only open files.
fn repository() -> Project {
    let project = Project::mocked(json!({ "linked": true }));
    USERS[..2].iter().for_each(|name| project.write(name, "old\n"));
    project.write("other.w", "own old\n");
    project.write("longer.w", "dark older bold\n");
    project.write("../.git/HEAD", "");
    project.write("../.gitignore", "built\n");
    project.write("nested/.git", "");
    ["built/e.w", "node_modules/f.w", "nested/g.w"]
        .iter()
        .for_each(|name| project.write(name, "old\n"));
    project
}

#[test]
fn every_file_that_mentions_the_name_is_renamed_unless_it_has_its_own() {
    let project = repository();
    let pool = project.pool();
    let found = pool.call(&references()).unwrap();
    assert_eq!((found.total, found.notes, found.unresolved), (5, vec![], vec![]));
    let edited = pool.call(&rename()).unwrap();
    assert_eq!((edited.files.len(), edited.old_name.as_deref()), (4, Some("old")));
    assert_eq!(project.occurrences(&USERS, "newer").len(), 5);
    assert_eq!([project.read("other.w"), project.read("built/e.w")], ["own old\n", "old\n"]);
}

#[test]
fn a_tracked_file_is_not_ignored_and_the_repository_runs_no_program() {
    let project = Project::mocked(json!({ "linked": true }));
    project.write(".gitignore", "built\nnode_modules\n");
    let files = ["built/tracked.w", "node_modules/tracked.w", "built/other.w"];
    files.iter().for_each(|name| project.write(name, "old\n"));
    for arguments in [
        &["init", "--quiet"][..],
        &["add", "--force", files[0], files[1]],
        &["config", "core.fsmonitor", "touch ran; false"],
    ] {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&project.root);
        assert!(git.args(arguments).status().unwrap().success());
    }
    project.pool().call(&rename()).unwrap();
    assert_eq!(files.map(|name| project.read(name)), ["newer\n", "old\n", "old\n"]);
    assert!(!project.root.join("ran").exists());

    project.write("a.w", TEXT);
    project.write(".git/index", "broken");
    let notes = project.pool().call(&references()).unwrap().notes;
    assert!(matches!(&notes[..], [it] if it.contains("were not searched")), "{notes:?}");
}

#[test]
fn the_tools_agree_about_a_place_with_no_symbol() {
    let able = json!({ "hoverProvider": true, "implementationProvider": true });
    let project = Project::mocked(json!({ "capabilities": able }));
    project.write("a.w", "dark\n");
    let (pool, at) = (project.pool(), || Position::new("a.w", 1, 0));
    for error in [
        pool.call(&FindReferencesRequest::new(at())).unwrap_err(),
        pool.call(&GotoDefinitionRequest::new(at())).unwrap_err(),
        pool.call(&HoverRequest::new(at())).unwrap_err(),
        pool.call(&ImplementationsRequest::new(at())).unwrap_err(),
        pool.call(&CallersRequest::new(at())).unwrap_err(),
        pool.call(&CalleesRequest::new(at())).unwrap_err(),
    ] {
        assert_error(error, ErrorKind::InvalidInput, Answered, "no symbol is at");
    }
}

#[test]
fn an_earlier_question_does_not_change_the_answer() {
    let project = repository();
    let pool = project.pool();
    let first = pool.call(&references()).unwrap();
    pool.call(&SymbolsRequest::document("built/e.w")).unwrap();
    assert_eq!(pool.call(&references()).unwrap(), first);
    // With the view as it was left, one request is enough.
    let asked = project.received(REFERENCES).len();
    assert_eq!(pool.call(&references()).unwrap(), first);
    assert_eq!(project.received(REFERENCES).len(), asked + 1);
}

#[test]
fn what_the_server_cannot_see_is_listed_and_stops_a_rename() {
    for (name, text) in [("dark.w", "dark\n old\n"), ("page.wx", "\n old\n")] {
        let project = Project::mocked(json!({ "linked": true }));
        project.configure_mock("related_extensions = ['wx']");
        project.write(name, text);
        let (pool, place) = (project.pool(), format!("{name}:2:2"));
        let found = pool.call(&references()).unwrap();
        assert_eq!(
            (found.total, project.places(&found.unresolved)),
            (3, vec![(name.to_owned(), 2, 1)])
        );
        assert!(found.notes[0].contains(&place), "{:?}", found.notes);

        assert_error(pool.call(&rename()).unwrap_err(), ErrorKind::EditFailed, Answered, &place);
        assert_eq!(project.read("a.w"), TEXT);
        let edited = pool.call(&rename().allow_partial(true)).unwrap();
        assert_eq!((edited.files.len(), edited.edits.unresolved), (2, found.unresolved));
    }
}

#[test]
fn comments_and_strings_are_left_and_named() {
    let project = Project::mocked(json!({ "linked": true }));
    project.configure_mock("extensions.wc = 'c'");
    project.write("c.wc", "dark(\"old\"); // old\n");
    let notes = project.pool().call(&rename()).unwrap().edits.notes;
    assert!(
        matches!(&*notes, [it] if it.contains("c.wc:1:7") && it.contains("c.wc:1:17")),
        "{notes:?}"
    );
}

#[test]
fn a_use_that_the_server_leaves_out_is_added() {
    let project = Project::mocked(json!({}));
    let [start, end] = [0, 3].map(|character| json!({ "line": 0, "character": character }));
    let only = json!({ "result": [{ "uri": project.uri("a.w"), "range": { "start": start, "end": end } }] });
    project.script(json!({ "linked": true, REFERENCES: [only, only] }));
    let found = project.pool().call(&references()).unwrap();
    assert_eq!(project.places(&found.items), project.occurrences(&["a.w", "b.w"], "old"));
}

#[test]
fn a_place_without_a_symbol_is_an_error() {
    let project = Project::mocked(json!({}));
    project.write("c.w", "dark  \n");
    let pool = project.pool();
    for (character, why) in [(0, "knows none called \"dark\""), (6, "there is no name")] {
        let at = Position::new("c.w", 1, character);
        let uses = pool.call(&FindReferencesRequest::new(at.clone()));
        for outcome in [uses, pool.call(&GotoDefinitionRequest::new(at))] {
            assert_error(outcome.unwrap_err(), ErrorKind::InvalidInput, Answered, why);
        }
    }
}

#[test]
fn an_odd_item_is_shown_or_noted_and_hides_no_other() {
    let project = Project::mocked(json!({}));
    project.write("lib.zip", "");
    let at = json!({ "line": 0, "character": 0 });
    let uris = [
        "jdt://contents/A.class".to_owned(),
        project.uri("lib.zip/a.w"),
        project.uri("gone.w"),
        project.uri("a.w"),
    ];
    let mut items =
        Vec::from(uris.map(|uri| json!({ "uri": uri, "range": { "start": at, "end": at } })));
    items.push(json!({ "uri": "file:///odd", "range": 7 }));
    project.script(json!({ "textDocument/definition": [{ "result": items }] }));
    let found = project.pool().call(&GotoDefinitionRequest::new(super::start())).unwrap();
    let names: Vec<_> = found.items.iter().map(|it| it.file_path.clone()).collect();
    assert_eq!(
        names,
        [
            project.root.join("a.w"),
            project.root.join("lib.zip/a.w"),
            "jdt://contents/A.class".into()
        ]
    );
    for (note, word) in found.notes.iter().zip(["file:///odd", "lib.zip", "gone.w"]) {
        assert!(note.contains(word), "{note}");
    }
    assert_eq!(found.notes.len(), 3);
}
