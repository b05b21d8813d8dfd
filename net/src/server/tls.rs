//! The certificate of the TLS port, which can be replaced while it serves.

use std::path::Path;
use std::sync::{Arc, RwLock};

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;

pub(super) const HTTP2: &[u8] = b"h2";

/// Only a handshake takes its lock.
#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().ok().map(|key| key.clone())
    }
}

#[derive(Clone, Debug)]
pub struct Tls {
    current: Arc<Current>,
    pub(super) config: Arc<ServerConfig>,
}

/// Both files are PEM. It fails if the key is not the certificate's.
fn read([chain, key]: [&Path; 2]) -> Result<Arc<CertifiedKey>, String> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.map_err(|cause| format!("{}: {cause}", chain.display()))?;
    let private = PrivateKeyDer::from_pem_file(key)
        .map_err(|cause| format!("{}: {cause}; it must be a private key in PEM", key.display()))?;
    let both = CertifiedKey::from_der(certificates, private, &default_provider());
    both.map(Arc::new)
        .map_err(|cause| format!("{} is not a certificate in PEM for {}: {cause}", chain.display(), key.display()))
}

impl Tls {
    /// Of a certificate chain's file and its key's.
    pub fn new(files: [&Path; 2]) -> Result<Tls, String> {
        let current = Arc::new(Current(read(files)?.into()));
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
        let mut config =
            builder.map_err(|cause| cause.to_string())?.with_no_client_auth().with_cert_resolver(current.clone());
        config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
        // Tickets resume a session on any shard, with no store that they would share.
        config.ticketer = Ticketer::new().map_err(|cause| cause.to_string())?;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(Tls { current, config: config.into() })
    }

    /// Returns whether the files have another certificate. If they cannot be used, the old one stays.
    pub fn reload(&self, files: [&Path; 2]) -> Result<bool, String> {
        let (new, mut current) = (read(files)?, self.current.0.write().map_err(|cause| cause.to_string())?);
        Ok(std::mem::replace(&mut *current, new.clone()).cert != new.cert)
    }
}
