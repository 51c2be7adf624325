//! gopls answers for one platform.

use steadfast::lsp::{CallersRequest, Position};
use steadfast::{Delivery, ErrorKind};

use super::{assert_renames, implementations, left_behind, lines, pool, repository};

const MODULE: (&str, &str) = ("go.mod", "module example.test/m\n\ngo 1.21\n");

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn an_interface_that_another_platform_implements() {
    let file = "package m\n\ntype file struct{}\n\nfunc (f *file) @() {}\n";
    let files = [
        MODULE,
        (
            "a.go",
            "package m\n\ntype Shape interface{ @() }\n\nfunc f(s Shape) { s.@(); f(&file{}) }\n",
        ),
        ("f_linux.go", file),
        ("farm.go", "package m\n\ntype farm struct{}\n\nfunc (farm) area() {}\n"),
        ("b_windows.go", "package m\n\ntype b struct{}\n\nfunc (b) area(int) {}\n"),
    ];
    let (project, at) = (repository(&files), |name| Position::named("a.go", name));
    project.write("f_windows.go", project.read("f_linux.go"));
    assert_eq!(left_behind(&project, at("Shape.area")), ["f_windows.go:5"]);
    for (name, line) in [("Shape", 3), ("Shape.area", 5)] {
        let expected = ["f_linux.go", "f_windows.go", "farm.go"].map(|it| format!("{it}:{line}"));
        assert_eq!(implementations(&project, at(name)), expected);
    }
    std::fs::remove_file(project.root.join("f_windows.go")).unwrap();
    assert_renames(&project, at("Shape.area"), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn another_kind_of_definition_for_another_platform() {
    let files = [
        MODULE,
        ("a.go", "package m\n\nfunc f() { @() }\n"),
        ("a_linux.go", "package m\n\nfunc @() {}\n"),
        ("a_darwin.go", "package m\n\nvar @ = func() {}\n"),
        ("a_windows.go", "package m\n\nvar (\n\t@ = func() {}\n)\n"),
        ("b_windows.go", "package m\n\nfunc g(area int) int { return area }\n"),
    ];
    assert_renames(&repository(&files), Position::named("a_linux.go", "area"), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_file_that_the_server_declines_to_read() {
    let project = repository(&[
        MODULE,
        ("a.go", "package m\n\nfunc @() {}\n"),
        ("b.go", "//go:build rare\n\npackage m\n\nfunc f() { @() }\n"),
    ]);
    assert_eq!(left_behind(&project, Position::named("a.go", "area")), ["b.go:5"]);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_call_with_type_arguments() {
    let project = repository(&[
        MODULE,
        ("a.go", "package m\n\nfunc @[T any](x T) {}\n"),
        ("a_windows.go", "package m\n\nfunc f() { @[int](1) }\n"),
    ]);
    let found = pool(&project).call(&CallersRequest::new(Position::named("a.go", "area"))).unwrap();
    assert_eq!(lines(&project, found.items.iter().map(|it| &it.location)), ["a_windows.go:3"]);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_place_with_no_symbol() {
    let project = repository(&[MODULE, ("a.go", "package m\n\nfunc f() {}\n")]);
    let error = pool(&project).call(&CallersRequest::new(Position::new("a.go", 2, 0))).unwrap_err();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::InvalidInput, Delivery::Answered));
}
