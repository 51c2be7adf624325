//! Runs a test again in a process of its own, for what is global: signals, the logger, counts.

use std::process::Command;
use std::{env, thread};

const ROLE: &str = "STEADFAST_TEST_CHILD";

/// In the child, the word that its parent gave to [`child`].
pub fn role() -> Option<String> {
    env::var(ROLE).ok()
}

/// The command that runs the current test alone.
pub fn child(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(ROLE, role);
    command
}

pub fn alone(test: impl FnOnce()) {
    alone_with(|command| command, test);
}

pub fn alone_with(prepare: impl FnOnce(&mut Command) -> &mut Command, test: impl FnOnce()) {
    if role().is_some() {
        return test();
    }
    let output = prepare(&mut child("alone")).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
}
