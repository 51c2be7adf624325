//! The cookies of one session, as by which a balancer keeps it on one node.

use cookie_store::{CookieStore, RawCookie};
use parking_lot::Mutex;

use super::credentials::sensitive;
use super::http::HeaderMap;
use super::http::header::{COOKIE, SET_COOKIE};
use super::{Address, text_of};

/// These are a browser's limits. A larger cookie is ignored, and so is a new one beyond the count.
const MAX_SIZE: usize = 4096;
const MAX_COOKIES: usize = 50;
/// Masking a shorter value, such as `true`, would garble errors.
const SHORTEST_SECRET: usize = 12;

/// It hears only from the server's origin, and is asked only for requests to it.
#[derive(Default)]
pub(super) struct Cookies(Mutex<CookieStore>);

impl Cookies {
    pub(super) fn take_from(&self, headers: &HeaderMap, from: &Address) {
        let lines = headers.get_all(SET_COOKIE).iter().filter(|line| line.len() <= MAX_SIZE);
        for cookie in lines.filter_map(|line| RawCookie::parse(text_of(line).into_owned()).ok()) {
            let mut store = self.0.lock();
            if store.iter_any().count() >= MAX_COOKIES {
                let live = store.iter_unexpired().cloned().map(Ok::<_, ()>);
                *store = CookieStore::from_cookies(live, false).unwrap_or_default();
            }
            let before = (store.iter_any().count() >= MAX_COOKIES).then(|| store.clone());
            _ = store.insert_raw(&cookie, from.url());
            if let Some(before) = before.filter(|_| store.iter_any().count() > MAX_COOKIES) {
                *store = before;
            }
        }
    }

    /// A cookie that the user gives in a header wins over the server's of that name.
    pub(super) fn add_to(&self, headers: &mut HeaderMap, to: &Address) {
        let store = self.0.lock();
        if store.iter_any().next().is_none() {
            return;
        }
        let given = Vec::from_iter(headers.get_all(COOKIE).iter().map(text_of)).join("; ");
        let mut all = Vec::from_iter(given.split(';').map(|it| it.trim().to_owned()));
        all.retain(|pair| !pair.is_empty());
        for (name, value) in store.get_request_values(to.url()) {
            if !given.split(';').any(|pair| pair.trim().split('=').next() == Some(name)) {
                all.push(format!("{name}={value}"));
            }
        }
        if let Some(value) = sensitive(&all.join("; ")).filter(|_| !all.is_empty()) {
            headers.insert(COOKIE, value);
        }
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let store = self.0.lock();
        let values = store.iter_any().map(|cookie| cookie.value().to_owned());
        values.filter(|value| value.len() >= SHORTEST_SECRET).collect()
    }
}
