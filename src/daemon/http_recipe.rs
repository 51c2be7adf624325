//! An [`Http`] as data, from which another process can build the same transport.

use std::{io, path};

use serde::{Deserialize, Serialize};

use super::command::Command;
use super::details::Facts;
use crate::Http;
use crate::transport::http::HeaderHelper;
use crate::transport::net::{Address, Network};

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct HttpRecipe {
    pub(super) url: String,
    headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    prefers_sse: bool,
    #[serde(default, skip_serializing_if = "Network::is_default")]
    network: Network,
    #[serde(skip_serializing_if = "Option::is_none")]
    helper: Option<Command>,
    #[cfg(feature = "oauth")]
    #[serde(skip_serializing_if = "Option::is_none")]
    oauth: Option<crate::oauth::Settings>,
}

impl HttpRecipe {
    /// `None` if it depends on a function or a store in this process.
    pub(super) fn of(http: &Http) -> Option<io::Result<Self>> {
        let mut recipe = Self {
            url: http.url.clone(),
            headers: http.headers.clone(),
            prefers_sse: http.prefers_sse,
            network: http.resolved_network(),
            helper: None,
            #[cfg(feature = "oauth")]
            oauth: None,
        };
        let mut helper = None;
        match http.given_provider() {
            #[cfg(feature = "oauth")]
            Some(it) if it.is::<crate::oauth::OAuth>() => {
                recipe.oauth = Some(it.downcast_ref::<crate::oauth::OAuth>()?.portable()?);
            }
            Some(other) => helper = Some(&other.downcast_ref::<HeaderHelper>()?.0),
            None => {}
        }
        let resolve = || {
            recipe.helper = helper.map(Command::resolved).transpose()?;
            let identity = recipe.network.identity.iter_mut().flat_map(|it| [&mut it.0, &mut it.1]);
            for file in recipe.network.ca_files.iter_mut().chain(identity) {
                *file = path::absolute(&file)?;
            }
            Ok(recipe)
        };
        Some(resolve())
    }

    pub(super) fn named_secrets(&self) -> Vec<(String, String)> {
        let in_url =
            Address::parse(&self.url).map(|it| Vec::from_iter(it.secrets())).unwrap_or_default();
        let values = self.headers.iter().map(|(_, value)| value.clone()).chain(in_url);
        // Under this name a scheme such as `Bearer` is left out.
        values
            .map(|value| ("authorization".into(), value))
            .chain([(String::new(), self.url.clone())])
            .collect()
    }

    pub(super) fn describe(&self, facts: &mut Facts) {
        facts.hidden("URL", &self.url);
        self.headers.iter().for_each(|(name, value)| facts.hidden(format!("header {name}"), value));
        facts.hidden("network settings", &self.network);
        facts.hidden("header helper", &self.helper);
        #[cfg(feature = "oauth")]
        facts.hidden("OAuth settings", &self.oauth);
    }

    pub(super) fn has_proxy(&self) -> bool {
        Address::parse(&self.url).is_ok_and(|home| self.network.has_proxy_for(&home))
    }

    pub(super) fn transport(&self) -> Http {
        let mut http = Http::new(&self.url);
        (http.headers, http.prefers_sse) = (self.headers.clone(), self.prefers_sse);
        (http.network, http.ignores_variables) = (self.network.clone(), true);
        #[cfg(feature = "oauth")]
        if let Some(settings) = &self.oauth {
            http = http.oauth(settings.clone().into_oauth());
        }
        self.helper.iter().fold(http, |http, helper| http.header_helper(helper.process()))
    }
}
