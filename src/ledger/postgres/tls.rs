//! TLS to the database.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::Database;
use crate::core::error::{Error, Result};
use crate::core::files::read_text;

/// It reads the files anew each time, so a renewed certificate needs no restart.
pub fn connector(database: &Database) -> Result<MakeRustlsConnect> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::new)?;
    let mut roots = RootCertStore::empty();
    let builder = match &database.tls.roots {
        // A small container may have no roots at all.
        _ if database.config.get_ssl_mode() == SslMode::Disable => builder.with_root_certificates(roots),
        Some(path) => {
            roots.add_parsable_certificates(certificates(path)?);
            builder.with_root_certificates(roots)
        }
        None => builder.with_platform_verifier().map_err(|cause| {
            Error::new(format!("cannot set up TLS: {cause}")).help("name the server's CA with sslrootcert=FILE")
        })?,
    };
    let mut config = match database.tls.certificate.as_ref().zip(database.tls.key.as_ref()) {
        Some((certificate, key)) => {
            let unusable =
                || Error::new(format!("{} is not the key of `sslcert`", key.display())).help("give it as PEM");
            let secret = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes()).map_err(|_| unusable())?;
            builder
                .with_client_auth_cert(certificates(certificate)?, secret)
                .map_err(|_| unusable())?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect();
    let read = read.ok().filter(|certificates| !certificates.is_empty());
    read.ok_or_else(|| Error::new(format!("{} holds no certificate", path.display())).help("give it as PEM"))
}
