//! One sample for each server. Each has a closed file with a byte order mark, one with CRLF, and
//! characters before a name that have a different width in each encoding.

use serde_json::json;
use steadfast::lsp::RenameRequest;

use super::Sample;
use crate::lsp::project::Project;

macro_rules! tests {
    ($($sample:ident: $($check:ident)*;)*) => {$(
        mod $sample {$(
            #[test]
            #[ignore = "needs tests/servers/install-lsp"]
            fn $check() {
                super::$sample().$check();
            }
        )*}
    )*};
}

tests! {
    pyright: diagnostics definition references document_symbols workspace_symbols prepare_rename
        rename changes_on_disk by_name calls;
    ruff: diagnostics format;
    typescript: diagnostics definition references document_symbols workspace_symbols prepare_rename
        rename format changes_on_disk by_name calls;
    typescript_without_project: references rename;
    tsc: diagnostics definition references document_symbols workspace_symbols prepare_rename
        rename format changes_on_disk by_name calls;
    tsc_without_project: references rename;
    gopls: diagnostics definition references document_symbols workspace_symbols prepare_rename
        rename format changes_on_disk by_name calls;
    clangd: diagnostics definition references document_symbols workspace_symbols prepare_rename
        rename format changes_on_disk by_name calls;
    clangd_without_database: references rename;
    rust_analyzer: diagnostics definition references document_symbols workspace_symbols
        prepare_rename rename format changes_on_disk by_name calls;
}

#[test]
#[ignore = "needs tests/servers/install-lsp"]
fn a_line_break_that_the_server_counts_differently_loses_no_text() {
    for (sample, comment) in
        [(clangd(), "/* \r */\n"), (gopls(), "/* \r */\n"), (typescript(), "/* \u{2028} */\n")]
    {
        let (project, caller) = (&sample.project, sample.caller());
        let text = format!("{comment}{}\n\n", project.read(caller));
        project.write(caller, &text);
        let rename = RenameRequest::new(project.at(sample.home, "greet"), "hail");
        let error = sample.pool().call(&rename).unwrap_err();
        assert!(error.to_string().contains("miscounts lines"), "{error}");
        assert_eq!(project.read(caller), text);
    }
}

pub fn pyright() -> Sample {
    Sample {
        project: Project::new(&[
            ("pyproject.toml", ""),
            ("a.py", "def greet(n: int) -> int:\n    return n\n"),
            ("b.py", "\u{feff}from a import greet\n\nx = ('é😀', greet(1))\n"),
            ("sub/c.py", "from a import greet\r\n\r\nfaraway = ('😀', greet(2))\r\n"),
            ("broken.py", "x = 1\nprint(y)\n"),
            ("messy.py", "\u{feff}x  =  ['😀',1]\r\ny=2\r\n"),
        ]),
        users: vec!["a.py", "b.py", "sub/c.py"],
        home: "a.py",
        broken: ("broken.py", "x = 1\nprint(x)\n"),
        messy: ("messy.py", "\u{feff}x = [\"😀\", 1]\r\ny = 2\r\n"),
        call: "greet(3)\r\n",
        function: "def outer():\r\n    greet(3)\r\n",
        new_file: Some("new.py"),
    }
}

fn ruff() -> Sample {
    let sample = pyright();
    sample.project.configure("servers.pyright.disabled = true");
    sample
}

fn typescript_without_project() -> Sample {
    Sample {
        project: Project::new(&[
            ("a.ts", "export function greet(n: number) {\n  return n;\n}\n"),
            ("b.ts", "\u{feff}import { greet } from './a';\nexport const x = ['é😀', greet(1)];\n"),
            (
                "sub/c.ts",
                "import { greet } from '../a';\r\nexport const faraway = ['😀', greet(2)];\r\n",
            ),
            ("broken.ts", "export const x = 1;\nexport const y: string = x;\n"),
            ("messy.ts", "\u{feff}export function f( ) {\r\n  return ['😀',1];\r\nf( );\r\n}\r\n"),
        ]),
        users: vec!["a.ts", "b.ts", "sub/c.ts"],
        home: "a.ts",
        broken: ("broken.ts", "export const x = 1;\n"),
        messy: (
            "messy.ts",
            "\u{feff}export function f() {\r\n  return ['😀', 1];\r\n  f();\r\n}\r\n",
        ),
        call: "greet(3);\r\n",
        function: "function outer() { greet(3); }\r\n",
        new_file: Some("sub/new.ts"),
    }
}

fn typescript() -> Sample {
    let sample = typescript_without_project();
    sample.project.write("tsconfig.json", r#"{ "compilerOptions": { "lib": ["es5"] } }"#);
    sample
}

pub fn tsc() -> Sample {
    let sample = typescript();
    sample.project.configure("servers.typescript-language-server.disabled = true");
    sample
}

fn tsc_without_project() -> Sample {
    let sample = tsc();
    std::fs::remove_file(sample.project.root.join("tsconfig.json")).unwrap();
    sample
}

/// Only a name with a capital leaves its package, so all uses of `greet` are in one.
pub fn gopls() -> Sample {
    Sample {
        project: Project::new(&[
            ("go.mod", "module example.test/m\n\ngo 1.21\n"),
            ("a.go", "package m\n\nfunc greet(n int) int {\n\treturn n\n}\n"),
            ("b.go", "\u{feff}package m\n\nvar _ = /* é😀 */ greet(1)\n"),
            ("c.go", "package m\r\n\r\nvar faraway = /* 😀 */ greet(2)\r\n"),
            ("sub/broken.go", "package sub\nvar X string = 1\n"),
            ("messy.go", "package m\r\n\r\nvar  S  =  \"😀\"\r\nvar N=1\r\n"),
        ]),
        users: vec!["a.go", "b.go", "c.go"],
        home: "a.go",
        broken: ("sub/broken.go", "package sub\n"),
        messy: ("messy.go", "package m\r\n\r\nvar S = \"😀\"\r\nvar N = 1\r\n"),
        call: "var _ = greet(3)\r\n",
        function: "func outer() { greet(3) }\r\n",
        new_file: Some("new.go"),
    }
}

fn clangd_without_database() -> Sample {
    Sample {
        project: Project::new(&[
            ("a.h", "int greet(int n);\n"),
            ("a.cpp", "#include \"a.h\"\nint greet(int n) { return n; }\n"),
            ("b.cpp", "\u{feff}int greet(int n);\nint f() { return /* é😀 */ greet(1); }\n"),
            ("sub/c.cpp", "#include \"../a.h\"\r\nint faraway() { return /* 😀 */ greet(2); }\r\n"),
            ("broken.cpp", "int x = 1;\nint y = z;\n"),
            ("messy.cpp", "\u{feff}const char*s  =  \"😀\";int  n;\r\nint m ;\r\n"),
        ]),
        users: vec!["a.h", "a.cpp", "b.cpp", "sub/c.cpp"],
        home: "a.cpp",
        broken: ("broken.cpp", "int x = 1;\n"),
        messy: ("messy.cpp", "\u{feff}const char *s = \"😀\";\r\nint n;\r\nint m;\r\n"),
        call: "int h() { return greet(3); }\r\n",
        function: "int outer() { return greet(3); }\r\n",
        new_file: Some("sub/new.cpp"),
    }
}

fn clangd() -> Sample {
    let sample = clangd_without_database();
    let database = ["a.cpp", "b.cpp", "sub/c.cpp", "broken.cpp"].map(|file| {
        json!({ "directory": sample.project.root, "file": file, "arguments": ["c++", "-c", file] })
    });
    sample.project.write("compile_commands.json", json!(database).to_string());
    sample
}

/// A workspace of two crates. Only the compiler finds the error in it.
fn rust_analyzer() -> Sample {
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    let modules = "pub mod a;\npub mod b;\npub mod messy;\n";
    Sample {
        project: Project::new(&[
            ("Cargo.toml", "[workspace]\nmembers = ['one', 'two']\nresolver = '2'\n"),
            ("one/Cargo.toml", &package("one")),
            ("one/src/lib.rs", modules),
            ("one/src/a.rs", "pub fn greet(n: i32) -> i32 {\n    n\n}\n"),
            ("one/src/b.rs", "\u{feff}pub fn f() -> i32 { /* é😀 */ crate::a::greet(1) }\n"),
            ("one/src/messy.rs", "pub fn  g( )->char{\r\n'😀'}\r\n"),
            ("two/Cargo.toml", &(package("two") + "[dependencies]\none.path = '../one'\n")),
            (
                "two/src/lib.rs",
                "pub mod broken;\r\npub fn faraway() -> i32 { /* 😀 */ one::a::greet(2) }\r\n",
            ),
            ("two/src/broken.rs", "pub fn f() -> &'static i32 {\n    let n = 1; &n\n}\n"),
        ]),
        users: vec!["one/src/a.rs", "one/src/b.rs", "two/src/lib.rs"],
        home: "one/src/a.rs",
        broken: ("two/src/broken.rs", "pub fn f() {}\n"),
        messy: ("one/src/messy.rs", "pub fn g() -> char {\r\n    '😀'\r\n}\r\n"),
        call: "pub fn h() -> i32 { one::a::greet(3) }\r\n",
        function: "pub fn outer() -> i32 { one::a::greet(3) }\r\n",
        new_file: None,
    }
}
