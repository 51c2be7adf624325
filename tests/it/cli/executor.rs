//! `--executor`.

use super::driver::{on, run, steadfast};
use crate::executor::Scripted;
use crate::support::{Rig, eventually};

#[test]
fn a_call_goes_through_the_executor() {
    let (executor, rig) = (Scripted::new(), Rig::new(&[]));
    let done =
        run(on(&rig, &["call", "charge", "key=pay", "--executor", &executor.command_line()]));
    assert_eq!(done.exits(0).stdout, "charge pay\n");
    assert_eq!(rig.runs("pay"), 1);
    assert_eq!(executor.received("process/start")[0]["env"], serde_json::json!({}));
    eventually("the server is gone", || rig.survivors().is_empty());
}

#[test]
fn its_words_are_split_but_not_expanded() {
    let line = r#"sh -c 'printf "<%s>" "$@" >&2' sh $HOME "a b" * ; `id` ~"#;
    run(steadfast(&["tools", "--executor", line, "--", "serve"]))
        .exits(3)
        .says("<$HOME><a b><*><;><`id`><~>");
}

#[test]
fn bad_usage_starts_nothing() {
    let rig = Rig::new(&[]);
    run(on(&rig, &["tools", "--executor", "ssh 'box"])).exits(2).says("open quote");
    run(on(&rig, &["tools", "--executor", " "])).exits(2).says("names no program");
    assert!(rig.starts().is_empty());
    run(steadfast(&["tools", "--executor", "ssh", "--url", "not a url"]))
        .exits(2)
        .says("cannot be used with");
}
