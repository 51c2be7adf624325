//! Whom to trust, and who we are.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::ResolvesClientCert;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::socket::Stream;
use super::{Address, Network, misconfigured};
use crate::error::Fault;

pub(super) struct Tls {
    own_roots: RootCertStore,
    identity: Option<Arc<dyn ResolvesClientCert>>,
    /// Made for the first `https` connection, since reading the system's roots takes a while.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Tls {
    pub(super) fn new(network: &Network) -> Result<Self, Fault> {
        let mut own_roots = RootCertStore::empty();
        for path in &network.ca_files {
            let add = |root| own_roots.add(root).map_err(io::Error::other);
            let added = certificates(path).and_then(|all| all.into_iter().try_for_each(add));
            added.map_err(|error| unusable("the CA file", path, error))?;
        }
        let identity = network.identity.as_ref().map(|(chain, key)| identity(chain, key));
        Ok(Self { own_roots, identity: identity.transpose()?, config: OnceLock::new() })
    }

    /// Our certificate is shown only if `is_ours`, since it is a credential.
    pub(super) fn wrap(
        &self,
        network: &Network,
        mut plain: Stream,
        address: &Address,
        is_ours: bool,
    ) -> io::Result<Stream> {
        let config = self.config.get_or_init(|| self.anonymous(network));
        let mut config = config.clone().map_err(io::Error::other)?;
        if let Some(identity) = self.identity.as_ref().filter(|_| is_ours) {
            Arc::make_mut(&mut config).client_auth_cert_resolver = identity.clone();
        }
        let name = ServerName::try_from(address.host().to_owned()).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        session.complete_io(&mut plain)?;
        Ok(Box::new(StreamOwned::new(session, plain)))
    }

    fn anonymous(&self, network: &Network) -> Result<Arc<ClientConfig>, rustls::Error> {
        use rustls_native_certs::{load_certs_from_paths, load_native_certs};
        let file = network.system_file.iter().map(|it| load_certs_from_paths(Some(it), None));
        let folders = network.system_folders.iter().map(|it| load_certs_from_paths(None, Some(it)));
        let named: Vec<_> = file.chain(folders).collect();
        let mut roots = self.own_roots.clone();
        roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
        for found in if named.is_empty() { vec![load_native_certs()] } else { named } {
            found.errors.iter().for_each(|it| log::warn!(target: "steadfast", "{it}"));
            roots.add_parsable_certificates(found.certs);
        }
        let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
    }
}

/// The TLS layer's own objection, which it would make again.
pub(super) fn objection(error: &io::Error) -> Option<String> {
    use rustls::CertificateError::UnknownIssuer;
    Some(match error.get_ref()?.downcast_ref()? {
        error @ rustls::Error::InvalidCertificate(UnknownIssuer) => {
            format!(
                "TLS failed: {error} (to trust a CA of your own, name its file in SSL_CERT_FILE)"
            )
        }
        error => format!("TLS failed: {error}"),
    })
}

fn identity(chain: &Path, key: &Path) -> Result<Arc<dyn ResolvesClientCert>, Fault> {
    let chain = certificates(chain).map_err(|it| unusable("the client certificate", chain, it))?;
    let certified = read(key).and_then(|pem| {
        // The parser's own errors may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| {
            io::Error::other("it holds no private key in PEM form, or an encrypted one")
        })?;
        CertifiedKey::from_der(chain, key, &default_provider()).map_err(io::Error::other)
    });
    let certified =
        certified.map_err(|error| unusable("the client certificate's key", key, error))?;
    Ok(Arc::new(SingleCertAndKey::from(certified)))
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, pem::Error>>() {
        Ok(all) if all.is_empty() => Err(io::Error::other("it holds no certificate in PEM form")),
        all => all.map_err(io::Error::other),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let pem = std::fs::read(path)?;
    Ok(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem).to_vec())
}

fn unusable(what: &str, path: &Path, error: io::Error) -> Fault {
    misconfigured(format!("cannot use {what} {}: {error}", path.display())).with_source(error)
}
