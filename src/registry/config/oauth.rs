//! A server's OAuth settings, as each application spells them and in the `steadfast` key.

use super::entry::Entry;
use super::error::Flaw;
use super::spec::Remote;
use super::text::read_named;
use super::tree::{Field, Node};
use crate::oauth::Settings;

const OWN_KEYS: &str = "client_id, client_secret, private_key_file, client_credentials, \
    client_metadata_url, scopes, issuer, metadata_url, resource, redirect_url, parameters";

impl Entry<'_> {
    /// `None` if it is turned off, or the server has credentials of another kind.
    pub(super) fn oauth(&self, remote: &Remote) -> Result<Option<Settings>, Flaw> {
        let (own, theirs) = (self.keys.at(&["steadfast", "oauth"])?, self.transport.get("oauth")?);
        let is_off = |field: &Field<'_>| {
            let enabled = field.get("enabled").unwrap_or_default();
            matches!(enabled.as_ref().unwrap_or(field).node, Node::Flag(false))
        };
        let has_other = remote.helper.is_some() || remote.headers.contains_key("authorization");
        if let Some(own) = own.as_ref().filter(|own| has_other && !is_off(own)) {
            return Err(
                own.flaw("cannot be used beside an Authorization header or a header helper")
            );
        } else if has_other || own.as_ref().or(theirs.as_ref()).is_some_and(is_off) {
            return Ok(None);
        }
        // The server may need no login, and would then be lost to a flaw in these.
        let mut settings = self.applications_oauth().unwrap_or_else(|flaw| {
            self.warn(flaw);
            Settings::default()
        });
        if let Some(own) = own.filter(|own| !matches!(own.node, Node::Flag(_))) {
            self.own_oauth(&own, &mut settings)?;
        }
        Ok(Some(settings))
    }

    fn applications_oauth(&self) -> Result<Settings, Flaw> {
        let objects = [self.transport.get("oauth")?, self.keys.get("auth")?];
        let objects: Vec<_> =
            objects.into_iter().flatten().filter(|it| it.object().is_ok()).collect();
        let find =
            |keys: &[&str]| objects.iter().find_map(|it| it.first_of(keys).transpose()).transpose();
        let value = |field: Option<Field<'_>>| {
            let text = field.map(|it| self.expand_setting(&it)).transpose()?;
            Ok::<_, Flaw>(text.map(|it| it.value).filter(|it| !it.is_empty()))
        };
        let text = |keys: &[&str]| value(find(keys)?);
        let root = &self.section.root;

        let mut settings = Settings {
            client_id: text(&["clientId", "client_id", "CLIENT_ID"])?,
            client_secret: text(&["clientSecret", "client_secret", "CLIENT_SECRET"])?,
            metadata_url: text(&["authServerMetadataUrl"])?,
            endpoints: text(&["authorizationUrl"])?.zip(text(&["tokenUrl"])?),
            resource: value(self.keys.get("oauth_resource")?)?,
            ..Settings::default()
        };
        let scopes = find(&["scopes", "scope", "oauthScopes"])?
            .or(self.keys.first_of(&["scopes", "oauthScopes"])?);
        settings.scopes = scopes.map(|it| self.scopes(&it)).transpose()?;
        let audiences = find(&["audiences"])?.map(|it| self.scopes(&it)).transpose()?;
        settings.parameters.extend(audiences.map(|all| ("audience".to_owned(), all.join(" "))));

        let url = text(&["redirectUri", "redirect_uri", "callback_url"])?;
        let url = url.or(value(root.get("mcp_oauth_callback_url")?)?);
        let port =
            find(&["callbackPort", "callback_port"])?.or(root.get("mcp_oauth_callback_port")?);
        let port = value(port)?.map(|port| self.usual_redirect(&port));
        // Kiro writes only a host and a port.
        settings.redirect_url =
            url.map(|it| if it.contains("://") { it } else { format!("http://{it}") }).or(port);
        Ok(settings)
    }

    /// A client that was registered for the application has the application's redirect URL.
    fn usual_redirect(&self, port: &str) -> String {
        use super::application::Application::{Codex, Opencode};
        match self.application() {
            Codex => format!("http://127.0.0.1:{port}/callback"),
            Opencode => format!("http://127.0.0.1:{port}/mcp/oauth/callback"),
            _ => format!("http://localhost:{port}/callback"),
        }
    }

    fn own_oauth(&self, own: &Field<'_>, settings: &mut Settings) -> Result<(), Flaw> {
        for (key, field) in own.members()? {
            let text = || self.expand_setting(&field).map(|it| Some(it.value));
            match key {
                _ if matches!(field.node, Node::Null) => {}
                "client_id" => settings.client_id = text()?,
                "client_secret" => settings.client_secret = text()?,
                "private_key_file" => {
                    let path = self.in_workspace(&self.path(&field)?);
                    settings.private_key =
                        Some(read_named(&path).map_err(|what| field.flaw(what))?);
                }
                "client_credentials" => settings.client_credentials = field.flag()?,
                "client_metadata_url" => settings.client_metadata_url = text()?,
                "scopes" => settings.scopes = Some(self.scopes(&field)?),
                "issuer" => settings.issuer = text()?,
                "metadata_url" => settings.metadata_url = text()?,
                "resource" => settings.resource = text()?,
                "redirect_url" => settings.redirect_url = text()?,
                "parameters" => {
                    for (name, field) in field.members()? {
                        settings.parameters.push((name.into(), self.expand_setting(&field)?.value));
                    }
                }
                _ => return Err(field.flaw(format!("unknown key; the keys are {OWN_KEYS}"))),
            }
        }
        if settings.client_credentials && settings.client_id.is_none() {
            return Err(own.flaw("has `client_credentials`, and no `client_id`"));
        }
        Ok(())
    }

    /// From an array, or from one text with spaces.
    fn scopes(&self, field: &Field<'_>) -> Result<Vec<String>, Flaw> {
        let mut scopes = Vec::new();
        for item in field.items().unwrap_or_else(|_| vec![field.clone()]) {
            scopes.extend(self.expand_setting(&item)?.value.split_whitespace().map(str::to_owned));
        }
        Ok(scopes)
    }
}
