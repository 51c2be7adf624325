//! An [`Http`] as data, from which another process can build the same transport.

use serde::{Deserialize, Serialize};

use super::{Address, Http};

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    url: String,
    headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    prefers_sse: bool,
}

impl Recipe {
    /// `None` if it depends on this process: on its token provider, CA files or proxy variables.
    pub(crate) fn of(http: &Http) -> Option<Self> {
        #[cfg(feature = "tls")]
        if !http.ca_files.is_empty() {
            return None;
        }
        let home = Address::parse(&http.url).ok()?;
        let is_direct = home.is_loopback() || ureq::Proxy::try_from_env().is_none();
        (is_direct && http.tokens.is_none()).then(|| Self {
            url: http.url.clone(),
            headers: http.headers.clone(),
            prefers_sse: http.prefers_sse,
        })
    }

    pub(crate) fn transport(&self) -> Http {
        let (headers, prefers_sse) = (self.headers.clone(), self.prefers_sse);
        Http { headers, prefers_sse, ignores_proxy: true, ..Http::new(&self.url) }
    }
}
