//! Keeps credentials out of the parser's usage errors, which quote the word that they refuse.

use std::env;

use clap::error::{ContextKind, ContextValue, ErrorKind};

const FLAGS_WITH_SECRETS: [&str; 5] = ["--executor-url", "--header", "--input", "--url", "-H"];

/// Hides the refused word unless it is a flag, since a missing quote makes part of a header a word.
pub fn hide(mut error: clap::Error) -> clap::Error {
    let has_secrets = env::args_os().any(|word| {
        FLAGS_WITH_SECRETS.iter().any(|flag| word.as_encoded_bytes().starts_with(flag.as_bytes()))
    });
    let refused = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    if let Some(ContextValue::String(word)) = error.get(refused)
        && has_secrets
        && !word.is_empty()
        && !is_flag(word)
    {
        error.insert(refused, ContextValue::String("***".into()));
        error.remove(ContextKind::Suggested);
    }
    error
}

fn is_flag(word: &str) -> bool {
    match word.strip_prefix("--") {
        Some(name) => name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-'),
        None => word.starts_with('-') && word.len() == 2,
    }
}
