//! Outlines, symbols by name, and places that go from one result into the next request.

use serde_json::{Value, json};
use steadfast::Delivery::NotSent;
use steadfast::ErrorKind;
use steadfast::lsp::{FindReferencesRequest, HoverRequest, Position, SymbolsRequest};

use super::project::Project;
use super::{assert_error, references};

const SOURCE: &str = "class A\n  def run\n  def stop\nclass B\n  def run\ndef stop\n";

fn range(first: u32, from: u32, last: u32, to: u32) -> Value {
    json!({ "start": { "line": first, "character": from }, "end": { "line": last, "character": to } })
}

/// A server that gives the outline of `SOURCE` as a tree, or as a list without the names' places.
fn outlined(is_flat: bool) -> Project {
    let project = Project::mocked(json!({}));
    project.write("a.w", SOURCE);
    let symbol = |name: &str, kind: u8, first: u32, last: u32, children: Vec<Value>| {
        let line = SOURCE.lines().nth(first as usize).unwrap();
        let (start, end) = ((line.len() - line.trim_start().len()) as u32, line.len() as u32);
        let (whole, own) =
            (range(first, start, last, 99), range(first, end - name.len() as u32, first, end));
        match is_flat {
            true => [vec![json!({ "name": name, "kind": kind, "location": { "uri": project.uri("a.w"), "range": whole } })], children].concat(),
            false => vec![json!({ "name": name, "kind": kind, "range": whole, "selectionRange": own, "children": children })],
        }
    };
    let method = |name, line| symbol(name, 6, line, line, vec![]);
    let outline = [
        symbol("A", 5, 0, 2, [method("run", 1), method("stop", 2)].concat()),
        symbol("B", 5, 3, 4, method("run", 4)),
        symbol("stop", 12, 5, 5, vec![]),
    ];
    let hover = json!({ "result": { "contents": [{ "language": "w", "value": "def" }, "Text"] } });
    project.script(json!({
        "capabilities": { "hoverProvider": true },
        "textDocument/documentSymbol": vec![json!({ "result": outline.concat() }); 20],
        "textDocument/hover": vec![hover; 20],
    }));
    project
}

#[test]
fn an_outline_is_limited_by_depth_kind_or_count_with_the_top_level_first() {
    for is_flat in [false, true] {
        let project = outlined(is_flat);
        let (pool, all) = (project.pool(), || SymbolsRequest::document("a.w"));
        let names = |tool: SymbolsRequest| {
            let found = pool.call(&tool).unwrap().items.into_iter();
            Vec::from_iter(found.map(|it| it.name)).join(" ")
        };
        assert_eq!(names(all()), "A run stop B run stop");
        assert_eq!(names(all().depth(1)), "A B stop");
        assert_eq!(names(all().kinds(["Class", "function"])), "A B stop");
        assert_eq!(names(all().limit(4)), "A B stop run");
        let class = pool.call(&all()).unwrap().items.remove(0);
        assert_eq!((class.location.character, class.range.unwrap().end_line), (6, 3));
        assert_error(
            pool.call(&all().kinds(["klass"])).unwrap_err(),
            ErrorKind::InvalidInput,
            NotSent,
            "class",
        );
    }
}

#[test]
fn a_name_leads_to_one_symbol_or_lists_the_candidates() {
    for is_flat in [false, true] {
        let project = outlined(is_flat);
        let pool = project.pool();
        let hover = |name| pool.call(&HoverRequest::new(Position::named("a.w", name)));
        for (name, line) in [("A", 1), ("B.run", 5), ("A::stop", 3), ("stop", 6)] {
            let found = hover(name).unwrap().items.remove(0);
            assert_eq!((found.location.line, &*found.text), (line, "```w\ndef\n```\n\nText"));
        }
        for (name, says) in [
            ("run", "method A.run at"),
            ("run", "a.w:5:7"),
            ("C.run", "it has method A.run"),
            ("", "no symbol"),
        ] {
            assert_error(hover(name).unwrap_err(), ErrorKind::InvalidInput, NotSent, says);
        }
    }
}

#[test]
fn a_result_has_its_line_of_source_and_is_valid_input() {
    let project = Project::mocked(json!({}));
    project.write("a.w", format!("old\n{}old{}", "é ".repeat(500), " x".repeat(500)));
    let pool = project.pool();
    let found = pool.call(&references()).unwrap();
    let lines: Vec<_> = found.items.iter().map(|it| it.source_line.clone().unwrap()).collect();
    assert!(
        lines[0] == "old" && lines[1].contains(" old ") && lines[1].chars().count() == 240,
        "{lines:?}"
    );
    let again: FindReferencesRequest = serde_json::from_value(json!(found.items[1])).unwrap();
    assert_eq!(pool.call(&again).unwrap(), found);
    let both = json!({ "filePath": "a.w", "line": 1, "character": 0, "symbol": "old" });
    assert!(serde_json::from_value::<FindReferencesRequest>(both).is_err());
}

#[test]
fn a_search_stays_below_its_directory_and_looks_into_files_outside_the_index() {
    let project = Project::mocked(json!({}));
    project.write("sub/c.w", "old");
    project.write("sub/deep/d.w", "old");
    let found = project.pool().call(&SymbolsRequest::workspace("sub", "OL")).unwrap();
    let expected = project.occurrences(&["sub/c.w", "sub/deep/d.w"], "old");
    assert_eq!(project.places(found.items.iter().map(|it| &it.location)), expected);
}
