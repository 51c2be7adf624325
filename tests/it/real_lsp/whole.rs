//! Real servers in repositories of which they see only a part.

mod go;
mod python;
mod typescript;

use std::os::unix::fs::symlink;

use serde_json::json;
use steadfast::lsp::{
    CalleesRequest, DiagnosticsRequest, FindReferencesRequest, ImplementationsRequest, Location,
    Position, RenameRequest, SymbolsRequest,
};
use steadfast::{Delivery, ErrorKind};

use super::pool;
use crate::lsp::project::Project;

/// In these texts, `@` is the symbol and `area` is any other use of its name.
fn repository(files: &[(&str, &str)]) -> Project {
    let project = Project::new(&[(".git/HEAD", "")]);
    files.iter().for_each(|(name, text)| project.write(name, text.replace('@', "area")));
    project
}

#[track_caller]
fn assert_renames(project: &Project, at: Position, files: &[(&str, &str)]) {
    pool(project).call(&RenameRequest::new(at, "surface")).unwrap();
    for (name, text) in files {
        assert_eq!(project.read(name), text.replace('@', "surface"), "{name}");
    }
}

#[track_caller]
fn assert_refuses(project: &Project, at: Position, place: &str) {
    let (pool, before) = (pool(project), project.read(at.file_path().to_str().unwrap()));
    let error = pool.call(&RenameRequest::new(at.clone(), "surface")).unwrap_err();
    assert!(error.kind() == ErrorKind::EditFailed && error.to_string().contains(place), "{error}");
    assert_eq!(project.read(at.file_path().to_str().unwrap()), before);
    let found = pool.call(&FindReferencesRequest::new(at)).unwrap();
    let places = project.places(found.items.iter().chain(&found.unresolved));
    let is_listed = |(file, line, character): &(String, u32, u32)| {
        format!("{file}:{line}:{}", character + 1).contains(place)
    };
    assert!(places.iter().any(is_listed), "{places:?}");
}

/// Each place as `file:line`.
fn lines<'a>(project: &Project, all: impl IntoIterator<Item = &'a Location>) -> Vec<String> {
    project.places(all).into_iter().map(|(file, line, _)| format!("{file}:{line}")).collect()
}

/// What stops a rename.
#[track_caller]
fn left_behind(project: &Project, at: Position) -> Vec<String> {
    let (pool, rename) = (pool(project), RenameRequest::new(at, "surface").dry_run(true));
    let error = pool.call(&rename).unwrap_err();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::EditFailed, Delivery::Answered));
    lines(project, &pool.call(&rename.allow_partial(true)).unwrap().edits.unresolved)
}

#[track_caller]
fn implementations(project: &Project, at: Position) -> Vec<String> {
    let found = pool(project).call(&ImplementationsRequest::new(at)).unwrap();
    assert_eq!(found.unresolved, []);
    lines(project, &found.items)
}

const ONLY_SRC: (&str, &str) = ("pyproject.toml", "[tool.pyright]\ninclude = ['src']\n");

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn python_outside_the_include_list() {
    let files = [
        ONLY_SRC,
        ("src/lib.py", "def @(): return 1\n"),
        ("tests/a.py", "from lib import @\n__all__ = ['@']\nprint(f'area {@()}')  # area\n"),
        ("tests/b.py", "def area(): return 2\narea()\n"),
    ];
    let (project, at) = (repository(&files), Position::named("src/lib.py", "area"));
    let (pool, search) = (pool(&project), SymbolsRequest::workspace("src/lib.py", "are"));
    let ask = || {
        (pool.call(&search).unwrap(), pool.call(&FindReferencesRequest::new(at.clone())).unwrap())
    };
    let first = ask();
    assert_eq!((first.0.total, first.1.total, first.1.notes.len()), (2, 4, 0));
    assert_eq!(ask(), first);
    assert_renames(&project, Position::new("tests/a.py", 1, 16), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn python_overrides() {
    let files = [
        ONLY_SRC,
        (
            "src/lib.py",
            "class Shape:\n    def @(self): ...\nclass Round(Shape): ...\nclass Square(Shape):\n    def @(self): ...\n",
        ),
        ("tests/a.py", "import lib\nclass Disc(lib.Round):\n    def @(self): ...\nDisc().@()\n"),
        ("tests/b.py", "class Farm:\n    def area(self): ...\nFarm().area()\n"),
    ];
    let project = repository(&files);
    let below = |name| {
        let tool = ImplementationsRequest::new(Position::named("src/lib.py", name));
        let places = project.places(&pool(&project).call(&tool).unwrap().items);
        Vec::from_iter(places.into_iter().map(|(_, line, _)| line))
    };
    assert_eq!((below("Shape.area"), below("Shape")), (vec![5, 3], vec![3, 4]));
    assert_renames(&project, Position::named("src/lib.py", "Square.area"), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn python_that_cannot_be_resolved() {
    for text in ["def f(module):\n    module.@()\n", "import os\nfrom elsewhere import @\n"] {
        let project =
            repository(&[ONLY_SRC, ("src/lib.py", "def @(): ...\n"), ("tests/a.py", text)]);
        assert_refuses(&project, Position::named("src/lib.py", "area"), "a.py:2:");
    }
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn python_packages_in_the_projects_environment() {
    let project = repository(&[("pyproject.toml", ""), ("a.py", "import own\n")]);
    let made = std::process::Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(project.root.join(".venv"))
        .status();
    assert!(made.unwrap().success());
    let (pool, check) =
        (pool(&project), DiagnosticsRequest::new("a.py").severity(steadfast::lsp::Severity::Error));
    assert_eq!(pool.call(&check).unwrap().total, 1);
    let version =
        std::fs::read_dir(project.root.join(".venv/lib")).unwrap().next().unwrap().unwrap();
    std::fs::write(version.path().join("site-packages/own.py"), "").unwrap();
    assert_eq!(pool.call(&check).unwrap().items, []);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn typescript_beyond_a_reexport_and_outside_the_project() {
    let files = [
        ("package.json", "{}"),
        ("tsconfig.json", r#"{ "include": ["src"] }"#),
        ("src/lib.ts", "export function @() {}\n"),
        ("src/index.ts", "export { @ } from './lib';\n"),
        (
            "test/a.ts",
            "import { @ } from '../src';\nimport * as all from '../src';\n@(); all.@();\n",
        ),
        (
            "test/b.ts",
            "export async function f() {\n  const { @ } = await import('../src');\n  @();\n}\n",
        ),
        ("test/c.ts", "export const area = `area`;\n"),
    ];
    for server in ["tsc", "typescript-language-server"] {
        for at in [Position::named("src/lib.ts", "area"), Position::new("test/a.ts", 3, 0)] {
            let project = repository(&files);
            project.configure(&format!("servers.{server}.priority = 1"));
            assert_renames(&project, at, &files);
        }
    }
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn typescript_in_a_sibling_package() {
    let config = r#"{ "compilerOptions": { "module": "nodenext" } }"#;
    let files = [
        ("a/tsconfig.json", config),
        ("a/index.ts", "export function @() {}\n"),
        ("b/tsconfig.json", config),
        ("b/index.ts", "import { @ } from 'a';\n@();\n"),
    ];
    let (project, at) = (repository(&files), Position::named("a/index.ts", "area"));
    assert_refuses(&project, at.clone(), "b/index.ts:1:10");

    project.write("node_modules/.keep", "");
    symlink("../a", project.root.join("node_modules/a")).unwrap();
    project.write(".gitignore", "dist\n");
    project.write("a/dist/index.d.ts", "export declare function area(): void;\n");
    project.write("a/package.json", r#"{ "exports": "./dist/index.js" }"#);
    assert_refuses(&project, at.clone(), "b/index.ts:1:10");

    project.write("a/package.json", r#"{ "exports": "./index.ts" }"#);
    assert_renames(&project, at, &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn go_for_another_platform() {
    let files = [
        ("go.mod", "module example.test/m\n\ngo 1.21\n"),
        ("a.go", "package m\n\nvar _ = @()\n"),
        ("a_linux.go", "package m\n\nfunc @() int { return 1 }\n"),
        ("a_windows.go", "package m\n\nfunc @() int { return @() }\n"),
        ("sub/b.go", "package sub\n\nfunc area() {}\n"),
    ];
    assert_renames(&repository(&files), Position::named("a_linux.go", "area"), &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn c_outside_the_database_or_for_another_platform() {
    let files = [
        ("a.h", "int @(void);\n"),
        ("a.c", "#include \"a.h\"\nint @(void) { return 1; }\n"),
        ("test.c", "#include \"a.h\"\nint main(void) { return @(); }\n"),
        ("other.c", "static int area(void) { return 2; }\n"),
    ];
    let (project, at) = (repository(&files), Position::named("a.c", "area"));
    let entry =
        json!({ "directory": project.root, "file": "a.c", "arguments": ["cc", "-c", "a.c"] });
    project.write("compile_commands.json", json!([entry]).to_string());
    project.write("win.c", "#ifdef _WIN32\nint f(void) { return area(); }\n#endif\n");
    assert_refuses(&project, at.clone(), "win.c:2:22");
    project.write("win.c", "");
    assert_renames(&project, at, &files);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn rust_behind_a_feature() {
    let project = repository(&[
        ("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[features]\nmore = []\n"),
        (
            "src/lib.rs",
            "pub trait Shape { fn @(); }\nimpl Shape for u8 { fn @() {} }\n#[cfg(feature = \"more\")]\nfn f() { u8::@() }\n",
        ),
    ]);
    let at = Position::named("src/lib.rs", "Shape.area");
    assert_refuses(&project, at.clone(), "lib.rs:4:14");
    let found = pool(&project).call(&ImplementationsRequest::new(at.clone())).unwrap();
    assert_eq!(project.places(&found.items), [("src/lib.rs".to_owned(), 2, 23)]);
    project.configure("servers.rust-analyzer.initialization_options.cargo.features = 'all'");
    assert_eq!(pool(&project).call(&RenameRequest::new(at, "surface")).unwrap().edits.total, 3);
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn cpp_callees_with_type_arguments() {
    let text = "template <class T> void @() {}\nvoid f() {\n  @<int>();\n}\n";
    let project = repository(&[("a.cpp", text)]);
    let found = pool(&project).call(&CalleesRequest::new(Position::named("a.cpp", "f"))).unwrap();
    assert_eq!(lines(&project, found.items.iter().map(|it| &it.location)), ["a.cpp:3"]);
}
