//! Notices that a project is set up for a formatter other than the server's.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::lsp::workspace::{Launch, holds};

const WEB: &str = "css html javascript javascriptreact json jsonc less markdown scss svelte \
    typescript typescriptreact yaml";
const SCRIPTS: &str = "javascript javascriptreact typescript typescriptreact";

/// The start of a file's name, and text that it must hold.
type Sign = (&'static str, &'static str);

/// Each formatter with its languages and its signs. Those that are a built-in server's own are
/// here too, since a project that has moved to one often keeps the table of its old formatter.
const FORMATTERS: &[(&str, &str, &[Sign])] = &[
    (
        "ruff",
        "python",
        &[
            ("pyproject.toml", "[tool.ruff.format]"),
            ("ruff.toml", "[format]"),
            (".pre-commit-config.", "ruff-format"),
        ],
    ),
    (
        "black",
        "python",
        &[("pyproject.toml", "[tool.black]"), (".pre-commit-config.", "psf/black")],
    ),
    (
        "yapf",
        "python",
        &[(".style.yapf", ""), ("pyproject.toml", "[tool.yapf]"), ("setup.cfg", "[yapf]")],
    ),
    ("autopep8", "python", &[("pyproject.toml", "[tool.autopep8]")]),
    (
        "prettier",
        WEB,
        &[(".prettierrc", ""), ("prettier.config.", ""), ("package.json", "\"prettier\":")],
    ),
    ("biome", WEB, &[("biome.json", "")]),
    ("dprint", WEB, &[("dprint.json", ""), (".dprint.json", "")]),
    ("oxfmt", WEB, &[(".oxfmtrc.", "")]),
    ("deno", SCRIPTS, &[("deno.json", "")]),
    ("xo", SCRIPTS, &[("package.json", "\"xo\":"), ("xo.config.", "")]),
    ("standard", SCRIPTS, &[("package.json", "\"standard\":")]),
    ("clang", "c cpp", &[(".clang-format", ""), ("_clang-format", "")]),
    ("uncrustify", "c cpp", &[("uncrustify.cfg", ""), (".uncrustify.cfg", "")]),
    ("astyle", "c cpp", &[(".astylerc", "")]),
    ("stylua", "lua", &[("stylua.toml", ""), (".stylua.toml", "")]),
    ("php-cs-fixer", "php", &[(".php-cs-fixer.", "")]),
    ("spotless", "java kotlin", &[("pom.xml", "spotless"), ("build.gradle", "spotless")]),
];

/// The formatter that the nearest directory with any sign is set up for, and the file that says so.
pub(super) fn other_formatter(launch: &Launch, file: &Path) -> Option<(&'static str, PathBuf)> {
    let language = launch.definition.language(file)?;
    let mut directories =
        file.ancestors().skip(1).take_while(|it| it.starts_with(&launch.repository));
    let (name, sign) = directories.find_map(|directory| {
        let files: BTreeSet<_> =
            fs::read_dir(directory).ok()?.flatten().map(|it| it.path()).collect();
        let shows = |(start, text): &Sign| {
            let is_named = |it: &Path| {
                it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes()))
            };
            files.iter().find(|it| is_named(it) && holds(it, text)).cloned()
        };
        let mut fitting =
            FORMATTERS.iter().filter(|(_, all, _)| all.split(' ').any(|it| it == language));
        fitting.find_map(|(name, _, signs)| Some((*name, signs.iter().find_map(shows)?)))
    })?;
    let program = launch.program.file_name().unwrap_or_default().to_string_lossy();
    (!launch.definition.id.contains(name) && !program.contains(name)).then_some((name, sign))
}
