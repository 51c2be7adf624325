use std::process::Command;

use super::driver::{closed_pipe, run, steadfast};

/// What bash offers for the last of `words`.
fn offered(words: &[&str]) -> String {
    const ASK: &str = r#"
        eval "$("$0" completions bash)"
        COMP_WORDS=(steadfast "$@") COMP_CWORD=$#
        _steadfast steadfast "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        printf %s "${COMPREPLY[*]}""#;
    let mut bash = Command::new("bash");
    let asked = bash.args(["-c", ASK, env!("CARGO_BIN_EXE_steadfast")]).args(words).output();
    String::from_utf8(asked.unwrap().stdout).unwrap()
}

#[test]
fn bash_completes_commands_flags_and_values() {
    assert_eq!(offered(&["ba"]), "batch");
    assert_eq!(offered(&["lsp", "refe"]), "references");
    assert_eq!(offered(&["batch", "--jo"]), "--jobs --journal");
    assert_eq!(offered(&["tools", "--era", "le"]), "legacy");
}

#[test]
fn each_shell_gets_a_script_of_its_own() {
    for (shell, mark) in [
        ("zsh", "#compdef steadfast"),
        ("fish", "complete -c steadfast"),
        ("elvish", "edit:completion:arg-completer[steadfast]"),
        ("powershell", "Register-ArgumentCompleter"),
    ] {
        let done = run(steadfast(&["completions", shell])).exits(0);
        assert!(done.stdout.contains(mark) && done.stdout.contains("idempotent"), "{done:?}");
    }
}

#[test]
fn an_unknown_shell_is_told_the_known_ones() {
    run(steadfast(&["completions", "csh"])).exits(2).says("bash, elvish, fish, powershell, zsh");
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let mut command = steadfast(&["completions", "bash"]);
    command.stdout(closed_pipe());
    assert_eq!(run(command).exits(0).stderr, "");
}
