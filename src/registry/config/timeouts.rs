//! The applications' own timeouts, which are bare numbers.

use std::time::Duration;

use super::application::Application;
use super::entry::Entry;
use super::error::Flaw;
use super::options::ClientOptions;
use super::tree::{Field, Node};

const SECONDS: f64 = 1.0;
const MILLISECONDS: f64 = 1000.0;

/// Keys of applications that share `mcpServers` but count `timeout` in seconds, up to an hour.
const SIGNS_OF_SECONDS: [&str; 2] = ["autoApprove", "alwaysAllow"];

/// Sets the timeouts that the `steadfast` key does not give.
pub(super) fn fill(options: &mut ClientOptions, entry: &Entry<'_>) -> Result<(), Flaw> {
    let ClientOptions { timeout, start_timeout, .. } = options;
    let (keys, section) = (&entry.keys, entry.section);
    match section.application {
        Application::Codex => {
            fall_back(start_timeout, keys, "startup_timeout_sec", SECONDS)?;
            fall_back(start_timeout, keys, "startup_timeout_ms", MILLISECONDS)?;
            fall_back(timeout, keys, "tool_timeout_sec", SECONDS)
        }
        Application::Opencode => {
            for holder in [keys, &section.parent] {
                if let Some(parts) = holder.get("timeout")?.filter(|it| it.object().is_ok()) {
                    fall_back(start_timeout, &parts, "startup", MILLISECONDS)?;
                    fall_back(timeout, &parts, "execution", MILLISECONDS)?;
                    fall_back(timeout, &parts, "request", MILLISECONDS)?;
                } else {
                    fall_back(start_timeout, holder, "timeout", MILLISECONDS)?;
                    fall_back(timeout, holder, "timeout", MILLISECONDS)?;
                }
            }
            Ok(())
        }
        _ if timeout.is_some() => Ok(()),
        Application::Cline | Application::Roo => {
            fall_back(timeout, keys, "timeout", SECONDS)?;
            limit(timeout, 3600, entry);
            Ok(())
        }
        Application::Zed => {
            fall_back(timeout, &entry.transport, "timeout", SECONDS)?;
            fall_back(timeout, &section.root, "context_server_timeout", SECONDS)?;
            limit(timeout, 600, entry);
            Ok(())
        }
        Application::ClaudeCode => {
            fall_back(timeout, keys, "timeout", MILLISECONDS)?;
            if timeout.take_if(|timeout| timeout.as_secs() == 0).is_some() {
                entry.warn(Flaw::at(
                    "timeout",
                    "is below 1000 ms, so it is ignored, as in Claude Code",
                ));
            }
            Ok(())
        }
        application => {
            fall_back(timeout, keys, "timeout", MILLISECONDS)?;
            let hinted = application != Application::Kiro
                && keys.object()?.iter().any(|it| SIGNS_OF_SECONDS.contains(&it.0.as_str()));
            let doubtful = Duration::from_millis(if hinted { 3600 } else { 999 });
            if timeout.is_some_and(|timeout| timeout <= doubtful) {
                return Err(Flaw::at(
                    "timeout",
                    "the unit is ambiguous, since so small a number may mean seconds or \
                     milliseconds: add one with a unit, as in \"steadfast\": {\"timeout\": \"30s\"}",
                ));
            }
            if application == Application::Gemini {
                *start_timeout = start_timeout.or(*timeout);
            }
            Ok(())
        }
    }
}

/// Applies the application's upper limit. A longer time was probably meant as milliseconds.
fn limit(timeout: &mut Option<Duration>, seconds: u64, entry: &Entry<'_>) {
    if let Some(timeout) = timeout.as_mut().filter(|it| **it > Duration::from_secs(seconds)) {
        *timeout = Duration::from_secs(seconds);
        entry.warn(Flaw::at("timeout", format!("counts in seconds, and is cut to {seconds}")));
    }
}

fn fall_back(
    setting: &mut Option<Duration>,
    holder: &Field<'_>,
    key: &str,
    per_second: f64,
) -> Result<(), Flaw> {
    if setting.is_none() {
        *setting = holder.read(key, |field| duration(field, per_second))?;
    }
    Ok(())
}

fn duration(field: &Field<'_>, per_second: f64) -> Result<Duration, Flaw> {
    let Node::Number(number) = field.node else { return Err(field.expected("a number")) };
    let seconds = number.parse::<f64>().map(|number| number / per_second);
    let duration = seconds.ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|it| !it.is_zero()).ok_or_else(|| field.flaw("must be finite and above zero"))
}
