//! The servers of `tests/servers/install-more-lsp`. They are too large for CI, which skips this
//! module.

use std::env;
use std::time::Duration;

use steadfast::lsp::{
    DiagnosticsRequest, FindReferencesRequest, FormatRequest, Pool, Position, SymbolsRequest,
};

use super::installed;
use crate::lsp::project::{Project, kill};

fn pool(project: &Project) -> Pool {
    let top = installed().with_file_name("more-lsp");
    assert!(top.exists(), "run tests/servers/install-more-lsp");
    let own = ["node_modules/.bin", "python/bin", "conda/bin", "conda/lib/jvm/bin"]
        .map(|it| top.join(it));
    let path =
        env::join_paths(own.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
    let builder = project.builder().timeout(Duration::from_secs(120)).env("PATH", path.unwrap());
    // What activating the conda environment would set.
    let homes = [
        ("CONDA_PREFIX", "conda"),
        ("DOTNET_ROOT", "conda/lib/dotnet"),
        ("JAVA_HOME", "conda/lib/jvm"),
    ];
    let builder = homes.iter().fold(builder, |builder, (name, it)| builder.env(name, top.join(it)));
    builder.env("HOME", &project.home).build()
}

#[derive(Clone, Copy)]
enum Check {
    /// The first file declares `greet`.
    Outline,
    /// Every `greet` in the files is a use of the last one in the first file.
    References,
    /// With this added, the first file has a finding that it did not have.
    Finds(&'static str),
    /// The first file is untidy.
    Format,
}
use Check::{Finds, Format, Outline, References};

/// The first check is made again after a SIGKILL.
fn check(files: &[(&str, &str)], checks: &[Check]) {
    // kotlin-language-server fails on a `#` in a path.
    let (project, (first, text)) = (Project::named("my project", files), files[0]);
    let pool = pool(&project);
    let run = |check: &Check| match *check {
        Outline => {
            let found = pool.call(&SymbolsRequest::document(first).query("greet")).unwrap();
            assert_ne!(found.items, []);
        }
        References => {
            let found =
                pool.call(&FindReferencesRequest::new(Position::named(first, "greet"))).unwrap();
            let lines = |all: Vec<(String, u32, u32)>| {
                Vec::from_iter(all.into_iter().map(|it| (it.0, it.1)))
            };
            let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
            let expected = lines(project.occurrences(&names, "greet"));
            assert_eq!((lines(project.places(&found.items)), found.notes), (expected, vec![]));
        }
        Format => {
            assert_ne!(pool.call(&FormatRequest::new(first).dry_run(true)).unwrap().edits.total, 0)
        }
        Finds(flaw) => {
            let count = || pool.call(&DiagnosticsRequest::new(first)).unwrap().total;
            let before = count();
            project.write(first, format!("{text}{flaw}\n"));
            assert!(count() > before);
            project.write(first, text);
        }
    };
    checks.iter().for_each(run);
    kill(&pool);
    run(&checks[0]);
}

macro_rules! languages {
    ($($name:ident: $files:expr, $checks:expr;)*) => {$(
        #[test]
        #[ignore = "needs tests/servers/install-more-lsp"]
        fn $name() {
            check(&$files, &$checks);
        }
    )*};
}

languages! {
    bash: [("run", "#!/usr/bin/env bash\ngreet() { :; }\n"), ("b.sh", "source ./run\ngreet\n")],
        [References, Finds("if then")];
    cmake: [("CMakeLists.txt", "project(  a  )\n")], [Format];
    css: [("a.css", ".greet { color: red; }\n")], [Outline, Finds("a { color: }")];
    dart: [
        ("lib/a.dart", "int greet() => 1;\n"),
        ("lib/b.dart", "import 'a.dart';\nvar x = greet();\n"),
        ("pubspec.yaml", "name: a\nenvironment:\n  sdk: ^3.0.0\n"),
    ], [References, Finds("int y = 'no';")];
    dockerfile: [("Dockerfile", "FROM scratch\n")], [Finds("NOPE x")];
    fortran: [
        ("a.f90", "module a\n contains\n subroutine greet()\n end subroutine\nend module\n"),
        ("b.f90", "program b\n use a\n call greet()\nend program\n"),
    ], [References];
    gleam: [
        ("src/a.gleam", "pub fn greet() { 1 }\n"),
        ("src/b.gleam", "import a\npub fn f() { a.greet() }\n"),
        ("gleam.toml", "name = \"a\"\nversion = \"1.0.0\"\ntarget = \"javascript\"\n"),
    ], [References, Finds("pub fn g() -> Int { \"no\" }")];
    html: [("a.html", "<div id=\"greet\"></div>\n")], [Outline];
    java: [
        ("A.java", "class A {\n  static void greet() {}\n}\n"),
        ("B.java", "class B {\n  void f() { A.greet(); }\n}\n"),
    ], [References, Finds("class C { int x = ; }")];
    json: [("a.json", "{ \"greet\": 1 }\n")], [Outline, Finds("}")];
    kotlin: [("a.kt", "fun greet() {}\n"), ("b.kt", "fun f() { greet() }\n")], [References];
    lua: [("a.lua", "function greet() end\n"), ("b.lua", "greet()\n")], [References, Finds("if then")];
    markdown: [("a.md", "# greet\n"), (".marksman.toml", "")], [Outline, Finds("[[nowhere]]")];
    php: [("a.php", "<?php\nfunction greet() {}\n"), ("b.php", "<?php\ngreet();\n")],
        [References, Finds("if (")];
    r: [("a.R", "greet <- function() 1\ngreet()\n")], [References];
    svelte: [("A.svelte", "<script>\nlet greet = 1;\n</script>\n{greet}\n")], [References, Finds("{#if}")];
    toml: [("a.toml", "greet = 1\n")], [Outline, Finds("= =")];
    yaml: [("a.yaml", "greet: 1\n")], [Outline, Finds("greet: 2")];
}
