//! Without a project file an answer is whole, or says that it may not be.

use steadfast::lsp::{FindReferencesRequest, RenameRequest};
use steadfast::{Delivery, ErrorKind};

use super::pool;
use crate::lsp::project::Project;

/// A search for `greet` gets a note with `cause` in it, and a rename fails with it.
fn assert_gap(project: &Project, file: &str, kind: ErrorKind, cause: &str) {
    let (pool, before) = (pool(project), project.read(file));
    let error = pool.call(&RenameRequest::new(project.at(file, "greet"), "hail")).unwrap_err();
    assert_eq!((error.kind(), error.delivery()), (kind, Delivery::NotSent), "{error}");
    assert!(error.to_string().contains(cause), "{error}");
    assert_eq!(project.read(file), before);
    let found = pool.call(&FindReferencesRequest::new(project.at(file, "greet"))).unwrap();
    assert!(!found.items.is_empty());
    assert!(matches!(&*found.notes, [note] if note.contains(cause)), "{:?}", found.notes);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_caller_that_is_not_utf8_stops_a_rename() {
    let project = Project::new(&[("a.c", "int greet(void) { return 1; }\n")]);
    project.write("b.c", b"/* \xe9 */ int greet(void);\nint f(void) { return greet(); }\n");
    project.write("unrelated.c", b"/* \xe9 */\n");
    assert_gap(&project, "a.c", ErrorKind::InvalidInput, "b.c is not UTF-8");
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn plain_c_is_renamed_whole_or_not_at_all() {
    let files = [
        ("a.h", "int greet(int n);\n"),
        ("a.c", "#include \"a.h\"\nint greet(int n) { return n; }\n"),
        ("m.c", "#include \"a.h\"\nint main(void) { return greet(1); }\n"),
    ];
    let project = Project::new(&files);
    assert_gap(&project, "a.c", ErrorKind::InvalidInput, "compile_commands.json");
    project.write("compile_flags.txt", "-xc\n");
    pool(&project).call(&RenameRequest::new(project.at("a.c", "greet"), "hail")).unwrap();
    for (file, text) in files {
        assert_eq!(project.read(file), text.replace("greet", "hail"));
    }
}

fn javascript() -> Project {
    Project::new(&[
        ("package.json", "{}"),
        ("a.js", "export default function greet() {}\n"),
        ("b.js", "import other from './a.js';\nother();\n"),
    ])
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_use_under_another_name_is_found() {
    let project = javascript();
    let found =
        pool(&project).call(&FindReferencesRequest::new(project.at("a.js", "greet"))).unwrap();
    let mut expected = project.occurrences(&["a.js"], "greet");
    expected.extend(project.occurrences(&["b.js"], "other"));
    assert_eq!((project.places(&found.items), found.notes), (expected, vec![]));
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn with_too_many_files_to_open_only_other_names_can_be_missed() {
    let project = javascript();
    (0..199).for_each(|n| project.write(&format!("more/{n}.js"), ""));
    project.write("c.js", "import greet from './a.js';\ngreet();\n");
    let edited =
        pool(&project).call(&RenameRequest::new(project.at("a.js", "greet"), "hail")).unwrap();
    assert_eq!(project.read("c.js"), "import hail from './a.js';\nhail();\n");
    assert!(edited.edits.notes[0].contains("tsconfig.json"), "{:?}", edited.edits.notes);
}
