//! Durations and sizes as people type them.

use std::time::Duration;

use bytesize::ByteSize;

/// The period of something that can be turned `off`.
#[derive(Clone, Copy)]
pub struct Period(pub Option<Duration>);

/// Zero is refused, since to some it means "at once" and to others "never".
pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("it must be longer than zero".into()),
        Ok(duration) => Ok(duration),
        Err(_) => Err("expected a duration with a unit, such as 200ms, 30s or 5m".into()),
    }
}

pub fn period(text: &str) -> Result<Period, String> {
    match text {
        "off" => Ok(Period(None)),
        _ => duration(text)
            .map(|duration| Period(Some(duration)))
            .map_err(|why| format!("{why}, or `off`")),
    }
}

pub fn size(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(ByteSize(bytes @ 1..)) => Ok(usize::try_from(bytes).unwrap_or(usize::MAX)),
        _ => Err("expected a size above zero, such as 512KiB or 8MiB".into()),
    }
}

/// In RFC 3339, or empty after the year 9999.
pub fn time(time: std::time::SystemTime) -> String {
    let mut text = String::new();
    _ = std::fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_seconds(time)));
    text
}
