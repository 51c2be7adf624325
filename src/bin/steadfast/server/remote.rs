//! The flags that go with `--url`. Errors show no URL and no header's value.

use std::path::PathBuf;

use clap::{Arg, Args};
use steadfast::Http;
use steadfast::oauth::OAuth;

use super::inputs::read_secret;
use crate::status::Failure;

#[derive(Args)]
#[command(mut_args(for_url))]
pub struct Remote {
    /// Send this header with every request to the URL; repeatable
    #[arg(long, value_name = "'NAME: VALUE'")]
    header: Vec<String>,

    /// Also trust the certificates in this PEM file; repeatable
    #[arg(long, value_name = "FILE")]
    ca_file: Vec<PathBuf>,

    /// Present the certificate in this PEM file
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,

    /// The certificate's key, if that is in another file
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,

    /// The client that you have registered with the issuer
    #[arg(long, value_name = "ID")]
    oauth_client_id: Option<String>,

    /// The file with that client's secret
    #[arg(long, value_name = "FILE", requires = "oauth_client_id")]
    oauth_client_secret_file: Option<PathBuf>,

    /// The PEM file with that client's private key
    #[arg(long, value_name = "FILE", requires = "oauth_client_id")]
    oauth_private_key_file: Option<PathBuf>,

    /// Get tokens as that client, with no login
    #[arg(long, requires = "oauth_client_id")]
    oauth_client_credentials: bool,

    /// For `auth login`, the URL of your client's metadata document
    #[arg(long, value_name = "URL")]
    oauth_client_metadata_url: Option<String>,

    /// Ask for these scopes, with spaces between them, in place of the server's
    #[arg(long, value_name = "SCOPES")]
    oauth_scopes: Option<String>,

    /// The issuer that the metadata must name
    #[arg(long, value_name = "URL")]
    oauth_issuer: Option<String>,

    /// Read the issuer's metadata from here
    #[arg(long, value_name = "URL")]
    oauth_metadata_url: Option<String>,

    /// Send this as the resource, or none if it is empty
    #[arg(long, value_name = "URI")]
    oauth_resource: Option<String>,

    /// For `auth login`, where the browser returns to, such as http://localhost:8080/callback
    #[arg(long, value_name = "URL")]
    oauth_redirect_url: Option<String>,

    /// Add this to the request for authorization; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    oauth_parameter: Vec<String>,
}

fn for_url(flag: Arg) -> Arg {
    let (heading, is_rare) = match flag.get_id().as_str() {
        "header" | "ca_file" => ("Server", false),
        "client_cert" | "client_key" => ("Server", true),
        id if id.starts_with("oauth_") => ("OAuth (most servers need none of these)", true),
        _ => return flag,
    };
    flag.conflicts_with_all(["command", "config", "session"])
        .requires("url")
        .help_heading(heading)
        .hide_short_help(is_rare)
}

impl Remote {
    /// A flaw is a usage error here. At the call it would be `NotSent`, which invites a retry.
    pub fn http(&self, url: &str) -> Result<Http, Failure> {
        let mut http = self.ca_file.iter().fold(Http::new(url), Http::ca_file);
        if let Some(chain) = &self.client_cert {
            http = http.client_certificate(chain, self.client_key.as_ref().unwrap_or(chain));
        }
        for (position, line) in (1..).zip(&self.header) {
            let (name, value) = header(line)
                .map_err(|why| Failure::usage(format!("--header number {position} {why}")))?;
            http = http.header(name, value);
        }
        http.check().map_err(|flaw| Failure::usage(flaw.to_string()))?;
        Ok(http.oauth(self.oauth()?))
    }

    fn oauth(&self) -> Result<OAuth, Failure> {
        let secret = |flag, file: &Option<PathBuf>| {
            file.as_ref().map(|it| read_secret(flag, it)).transpose()
        };
        let mut oauth = OAuth::new();
        type Setter = fn(OAuth, String) -> OAuth;
        let texts: [(Setter, _); 8] = [
            (OAuth::client_id, self.oauth_client_id.clone()),
            (
                OAuth::client_secret,
                secret("--oauth-client-secret-file", &self.oauth_client_secret_file)?,
            ),
            (OAuth::private_key, secret("--oauth-private-key-file", &self.oauth_private_key_file)?),
            (OAuth::client_metadata_url, self.oauth_client_metadata_url.clone()),
            (OAuth::issuer, self.oauth_issuer.clone()),
            (OAuth::metadata_url, self.oauth_metadata_url.clone()),
            (OAuth::resource, self.oauth_resource.clone()),
            (OAuth::redirect_url, self.oauth_redirect_url.clone()),
        ];
        for (set, text) in texts {
            oauth = text.into_iter().fold(oauth, set);
        }
        for word in &self.oauth_parameter {
            let malformed = || Failure::usage("--oauth-parameter takes NAME=VALUE");
            let (name, value) = word.split_once('=').ok_or_else(malformed)?;
            oauth = oauth.parameter(name, value);
        }
        oauth =
            self.oauth_scopes.iter().fold(oauth, |oauth, all| oauth.scopes(all.split_whitespace()));
        Ok(if self.oauth_client_credentials { oauth.client_credentials() } else { oauth })
    }
}

fn header(line: &str) -> Result<(&str, &str), &'static str> {
    let (name, value) = line.split_once(':').ok_or("is not of the form 'NAME: VALUE'")?;
    // Without quotes the value becomes a word of its own, which `call` might send as an argument.
    if value.trim().is_empty() {
        Err("has no value; quote all of 'NAME: VALUE'")
    } else {
        Ok((name, value))
    }
}
