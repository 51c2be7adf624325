//! Windows paths as text, so that every system can test them.
//!
//! A path has one spelling here, with an upper-case drive or a lower-case host, since servers
//! change the case of both.

/// Without the `\\?\` that `canonicalize` adds, and which few programs understand.
pub(super) fn plain(path: &str) -> String {
    let share = path.strip_prefix(r"\\?\UNC\").and_then(|rest| rest.split_once('\\'));
    let joined = match share {
        Some((host, rest)) => join(host, &format!("/{rest}")),
        None => path.strip_prefix(r"\\?\").and_then(|rest| join("", &format!("/{rest}"))),
    };
    joined.unwrap_or_else(|| path.to_owned())
}

/// The host and the path of its `file:` URI, not yet escaped.
pub(crate) fn split(path: &str) -> (String, String) {
    let path = plain(path).replace('\\', "/");
    match path.strip_prefix("//").and_then(|rest| rest.split_once('/')) {
        Some((host, rest)) => (host.to_owned(), format!("/{rest}")),
        None => (String::new(), format!("/{path}")),
    }
}

/// The reverse of [`split`]. `None` if it has neither a drive nor a share.
pub(crate) fn join(host: &str, path: &str) -> Option<String> {
    let path = path.replace('/', "\\");
    let is_local = host.is_empty() || host.eq_ignore_ascii_case("localhost");
    match path.as_bytes() {
        [b'\\', drive, b':', b'\\', ..] if is_local && drive.is_ascii_alphabetic() => {
            Some(format!("{}{}", drive.to_ascii_uppercase() as char, &path[2..]))
        }
        // Some programs write a share as `file:////host/share`.
        [b'\\', b'\\', ..] if host.is_empty() => {
            let (host, rest) = path[2..].split_once('\\').filter(|(host, _)| !host.is_empty())?;
            join(host, &format!("/{rest}"))
        }
        // These two hosts lead to devices.
        [b'\\', _, ..] if !["", ".", "?"].contains(&host) => {
            Some(format!(r"\\{}{path}", host.to_ascii_lowercase()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_survives_the_way_to_a_uri_and_back() {
        for (given, host, path, back) in [
            (r"C:\a b\é.rs", "", "/C:/a b/é.rs", r"C:\a b\é.rs"),
            (r"\\?\c:\a", "", "/C:/a", r"C:\a"),
            (r"C:\", "", "/C:/", r"C:\"),
            (r"\\Box\Share\a", "Box", "/Share/a", r"\\box\Share\a"),
            (r"\\?\UNC\Box\Share\a", "box", "/Share/a", r"\\box\Share\a"),
            (r"\\localhost\c$\a", "localhost", "/c$/a", r"\\localhost\c$\a"),
        ] {
            assert_eq!(split(given), (host.to_owned(), path.to_owned()));
            assert_eq!(join(host, path).as_deref(), Some(back));
        }
    }

    #[test]
    fn other_spellings_are_read_and_what_is_no_file_is_not() {
        assert_eq!(join("localhost", "/c:/a").as_deref(), Some(r"C:\a"));
        assert_eq!(join("", "//Box/share/a").as_deref(), Some(r"\\box\share\a"));
        for (host, path) in [("", "/a"), ("", "/c:a"), ("", "///a"), (".", "/pipe/a"), ("b", "/")] {
            assert_eq!(join(host, path), None, "{host} {path}");
        }
        assert_eq!(plain(r"\\?\Volume{1}\a"), r"\\?\Volume{1}\a");
    }
}
