//! TypeScript answers for the projects that it has loaded.

use steadfast::lsp::{CallersRequest, HoverRequest, Position, RenameRequest};

use super::{assert_renames, implementations, left_behind, lines, pool, repository};
use crate::lsp::project::Project;

/// For each server, with `b` as a project of its own and as files outside any.
fn projects(files: &[(&str, &str)], check: impl Fn(&Project)) {
    for server in ["tsc", "typescript-language-server"] {
        for configs in [&["a/tsconfig.json"][..], &["a/tsconfig.json", "b/tsconfig.json"]] {
            let project = repository(files);
            project.write("package.json", r#"{ "workspaces": ["a", "b"] }"#);
            let config = r#"{ "compilerOptions": { "jsx": "preserve" } }"#;
            configs.iter().for_each(|name| project.write(name, config));
            project.configure(&format!("servers.{server}.priority = 1"));
            println!("{server} with {configs:?}");
            check(&project);
        }
    }
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_rename_at_a_pattern_is_the_same_each_time() {
    let files = [
        ("a/i.ts", "export const cfg = { @: 1 };\n"),
        ("b/i.ts", "import { cfg } from '../a/i';\nconst { @ } = cfg;\nconsole.log(@);\n"),
    ];
    projects(&files, |project| {
        let (pool, at) = (pool(project), Position::new("b/i.ts", 2, 8));
        let rename = RenameRequest::new(at, "surface");
        let first = pool.call(&rename.clone().dry_run(true)).unwrap();
        pool.call(&HoverRequest::new(Position::named("a/i.ts", "cfg"))).unwrap();
        assert_eq!(pool.call(&rename.clone().dry_run(true)).unwrap(), first);
        pool.call(&rename).unwrap();
        for (name, text) in files {
            assert_eq!(project.read(name), text.replace('@', "surface"));
        }
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_rename_at_a_literal_keeps_its_key() {
    let files = [
        ("a/i.ts", "export const @ = 1;\n"),
        ("b/i.ts", "import { @ } from '../a/i';\nconst o = { @ };\no.area;\n"),
    ];
    projects(&files, |project| {
        pool(project).call(&RenameRequest::new(Position::new("b/i.ts", 2, 12), "b")).unwrap();
        let expected = "import { b } from '../a/i';\nconst o = { area: b };\no.area;\n";
        assert_eq!(project.read("b/i.ts"), expected);
        assert_eq!(project.read("a/i.ts"), "export const b = 1;\n");
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn uses_in_strings() {
    let files = [
        ("a/i.ts", "export interface Opts { @: number }\n"),
        ("b/key.ts", "import { Opts } from '../a/i';\nexport const o: Opts = { \"@\": 1 };\n"),
        ("b/type.ts", "import { Opts } from '../a/i';\nexport type T = Opts['@'];\n"),
        (
            "b/v.tsx",
            "import { Opts } from '../a/i';\nexport const v = (o: Opts) => <p>It is \"{o.@}\"</p>;\n",
        ),
        ("b/other.tsx", "export const o = { 'area': String('{area}') };\n"),
    ];
    projects(&files, |project| {
        assert_renames(project, Position::named("a/i.ts", "Opts.area"), &files);
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_type_in_a_comment() {
    let user = |name| format!("/** An area. @type {{import('../a/i').{name}}} */\nexport let a;\n");
    projects(&[("a/i.ts", "export interface @ {}\n")], |project| {
        project.write("b/i.js", user("area"));
        pool(project).call(&RenameRequest::new(Position::named("a/i.ts", "area"), "B")).unwrap();
        assert_eq!(project.read("b/i.js"), user("B"));
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn names_with_a_dollar() {
    let files = [
        ("a/i.ts", "export const $@$ = 1, area = 2;\n"),
        ("b/i.ts", "import { $@$ } from '../a/i';\n$@$;\ndeclare const x: any;\nx.area;\n"),
    ];
    projects(&files, |project| {
        let rename = RenameRequest::new(Position::new("a/i.ts", 1, 13), "$surface$");
        assert_eq!(pool(project).call(&rename).unwrap().old_name.as_deref(), Some("$area$"));
        assert_eq!(project.read("b/i.ts"), files[1].1.replace('@', "surface"));
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn every_form_of_a_call() {
    let calls = "import { F } from '../a/i';\nF<number>(1);\nF?.(1);\nF`a`;\nexport const v = <F>\n</F>;\n[F];\n";
    let files = [("a/i.ts", "export function F<T>(x: T) { return null }\n"), ("b/i.tsx", calls)];
    projects(&files, |project| {
        let found =
            pool(project).call(&CallersRequest::new(Position::named("a/i.ts", "F"))).unwrap();
        let sites = lines(project, found.items.iter().map(|it| &it.location));
        assert_eq!(sites, [2, 3, 4, 5].map(|line| format!("b/i.tsx:{line}")));
        assert!(matches!(&found.notes[..], [it] if it.ends_with("i.tsx:7:2")), "{:?}", found.notes);
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn implementations_in_another_project() {
    let class =
        "import { Shape } from '../a/i';\nexport class Square implements Shape {\n  @() {}\n}\n";
    let files = [
        ("a/i.ts", "export interface Shape { @(): void }\n"),
        ("b/i.ts", class),
        ("b/farm.ts", "export class Farm { area() {} }\n"),
        ("c/i.ts", "import { Square } from '../b/i';\nclass Tile extends Square {\n  @() {}\n}\n"),
        ("c/list.ts", "import { Shape } from '../a/i';\nclass List extends Array<Shape> {}\n"),
    ];
    projects(&files, |project| {
        project.write("c/tsconfig.json", "{}");
        for (name, line) in [("Shape", 2), ("Shape.area", 3)] {
            let expected = ["b/i.ts", "c/i.ts"].map(|file| format!("{file}:{line}"));
            assert_eq!(implementations(project, Position::named("a/i.ts", name)), expected);
        }
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_default_export_under_another_name() {
    let files = [
        ("a/shapes.ts", "export default function @() {}\n"),
        ("b/i.ts", "import other from '../a/shapes';\nother();\n"),
    ];
    projects(&files, |project| {
        let callers = CallersRequest::new(Position::new("a/shapes.ts", 1, 24));
        let found = pool(project).call(&callers).unwrap();
        assert_eq!(lines(project, found.items.iter().map(|it| &it.location)), ["b/i.ts:2"]);
    });
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_member_whose_type_comes_from_a_compiled_copy_or_from_nowhere() {
    let shape = "export interface Shape { @(): void }\n";
    let class = |from| {
        format!("import {{ Shape }} from '{from}';\nclass A implements Shape {{ @() {{}} }}\n")
    };
    let files = [
        (".gitignore", "dist\n"),
        ("a/i.ts", shape),
        ("a/dist/i.d.ts", shape),
        ("b/built.ts", &class("../a/dist/i")),
        ("b/lost.ts", &class("missing")),
        ("b/other.ts", &class("./own")),
        ("b/own.ts", shape),
    ];
    projects(&files, |project| {
        let left = left_behind(project, Position::named("a/i.ts", "Shape.area"));
        assert_eq!(left, ["b/built.ts:2", "b/lost.ts:2"]);
    });
}
