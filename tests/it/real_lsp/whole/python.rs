//! What pyright does not link with a symbol.

use steadfast::lsp::{
    CallersRequest, FindReferencesRequest, ImplementationsRequest, Position, RenameRequest,
};

use super::{ONLY_SRC, assert_renames, implementations, left_behind, lines, pool, repository};

fn at(name: &str) -> Position {
    Position::named("src/lib.py", name)
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn aliases_decorators_and_uses_without_a_call() {
    let project = repository(&[
        ONLY_SRC,
        ("src/lib.py", "def @(f): return f\n"),
        ("tests/a.py", "from lib import @ as h\nh(require(1))\n"),
        ("tests/b.py", "from a import h as k\nk(1)\n"),
        ("tests/d.py", "def h(): ...\nh()\n"),
    ]);
    project.write("tests/c.py", "import lib\n@lib.area\ndef f(): ...\nmap(lib.area, [])\n");
    let pool = pool(&project);
    let found = pool.call(&FindReferencesRequest::new(at("area"))).unwrap();
    assert_eq!((found.total, found.notes), (9, vec![]));
    let found = pool.call(&CallersRequest::new(at("area"))).unwrap();
    let sites = lines(&project, found.items.iter().map(|it| &it.location));
    assert_eq!(sites, ["tests/a.py:2", "tests/b.py:2", "tests/c.py:2"]);
    assert!(matches!(&found.notes[..], [it] if it.ends_with("c.py:4:9")), "{:?}", found.notes);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn uses_in_strings() {
    let files = [
        ONLY_SRC,
        ("src/lib.py", "class @: ...\n"),
        ("tests/a.py", "from lib import *\n__all__ = ['@']\n"),
        ("tests/b.py", "from lib import *\ndef f(s: 'list[@] | None'): return 'area'\n"),
        ("tests/c.py", "print('area')\n"),
        ("tests/d.py", "from lib import *\nx = None  # type: @\n"),
    ];
    assert_renames(&repository(&files), at("area"), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn members_that_meet_in_a_subclass_or_through_an_alias() {
    let files = [
        ONLY_SRC,
        ("src/lib.py", "class Base:\n    def @(self): ...\nclass Mid(Base): ...\nAlias = Base\n"),
        ("src/mix.py", "class Mix:\n    def @(self): ...\nclass Farm:\n    def area(self): ...\n"),
        ("tests/a.py", "from lib import Mid as M\nimport mix\nclass Both(mix.Mix, M): ...\n"),
        ("tests/b.py", "import lib\nclass D(lib.Alias):\n    def @(self): ...\n"),
        ("tests/c.py", "from missing import Model\nclass E(Model):\n    def area(self): ...\n"),
    ];
    let project = repository(&files);
    assert_eq!(implementations(&project, at("Base.area")), ["tests/b.py:3"]);
    assert_renames(&project, at("Base.area"), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn members_that_may_be_related() {
    let project = repository(&[ONLY_SRC, ("src/lib.py", "class Base:\n    def @(self): ...\n")]);
    for head in [
        "from typing import Protocol\nclass D(Protocol):",
        "def make(): ...\nclass D(make()):",
        "Any = globals()['Base']\nclass D(Any):",
    ] {
        project.write("src/a.py", format!("{head}\n    def area(self): ...\n"));
        assert_eq!(left_behind(&project, at("Base.area")), ["src/a.py:3"], "{head}");
        let other = Position::named("src/a.py", "D.area");
        assert_eq!(left_behind(&project, other), ["src/lib.py:2"], "{head}");
    }
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_parameter_of_an_overridden_method() {
    let files = [
        ONLY_SRC,
        ("src/lib.py", "class B:\n    def m(self, @: int = 1): ...\nB().m(@=1)\n"),
        ("src/other.py", "class O:\n    def m(self, area): ...\n"),
        ("src/a.py", "import lib\nclass C(lib.B):\n    def m(self, *a):\n        b, area = a\n"),
        ("tests/b.py", "import lib\nclass D(lib.B):\n    def m(self, @=2): @\nD().m(@=1)\n"),
    ];
    let (project, at) = (repository(&files), Position::new("src/lib.py", 2, 16));
    project.write("src/c.py", "class E(globals()['B']):\n    def m(self, area): ...\n");
    assert_eq!(left_behind(&project, at.clone()), ["src/c.py:2"]);
    project.write("src/c.py", "");
    assert_renames(&project, at, &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn what_fits_a_protocol_is_not_said_to_be_known() {
    let text = "from typing import Protocol\nclass P(Protocol):\n    def @(self): ...\n";
    let project = repository(&[ONLY_SRC, ("src/lib.py", text)]);
    let found = pool(&project).call(&ImplementationsRequest::new(at("P"))).unwrap();
    assert!(matches!(&found.notes[..], [it] if it.contains("can fit")), "{:?}", found.notes);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_name_with_combining_marks() {
    let project = repository(&[
        ONLY_SRC,
        ("src/lib.py", "def नमस्ते(): ...\n"),
        ("tests/a.py", "from lib import नमस्ते\nनमस्ते()\n"),
    ]);
    let edited = pool(&project).call(&RenameRequest::new(at("नमस्ते"), "hi")).unwrap();
    assert_eq!(edited.old_name.as_deref(), Some("नमस्ते"));
    assert_eq!(project.read("tests/a.py"), "from lib import hi\nhi()\n");
}
