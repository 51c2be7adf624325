//! Whom to trust: Mozilla's roots, and the user's own.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Fault, misconfigured};

pub(super) fn config(ca_files: &[PathBuf]) -> Result<TlsConfig, Fault> {
    let mozilla = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    let mut roots: Vec<_> = mozilla.map(|root| Certificate::from_der(root)).collect();
    for path in ca_files {
        roots.extend(read(path).map_err(|error| {
            misconfigured(format!("cannot use the CA file {}: {error}", path.display()))
                .with_source(error)
        })?);
    }
    Ok(TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(roots)))
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .build())
}

/// Whether the TLS layer itself objected, which it would do again.
pub(super) fn is_objection(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Io(error) => error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        error => matches!(error, ureq::Error::Rustls(_) | ureq::Error::Tls(_)),
    }
}

fn read(path: &Path) -> io::Result<Vec<Certificate<'static>>> {
    let pem = std::fs::read(path)?;
    let mut roots = Vec::new();
    for root in CertificateDer::pem_slice_iter(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem)) {
        let root = root.map_err(io::Error::other)?;
        // ureq would skip a damaged one in silence.
        RootCertStore::empty().add(root.clone()).map_err(io::Error::other)?;
        roots.push(Certificate::from_der(&root).to_owned());
    }
    if roots.is_empty() {
        Err(io::Error::other("it holds no certificate in PEM form"))
    } else {
        Ok(roots)
    }
}
