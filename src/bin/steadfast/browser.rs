//! The user's browser.

use std::io;

pub fn open_browser(url: &str) -> io::Result<()> {
    match std::env::var("BROWSER").ok().filter(|it| !it.is_empty()) {
        Some(browser) => open::with_detached(url, browser),
        None => open::that_detached(url),
    }
}
