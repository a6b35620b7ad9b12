//! TLS to Redis: whom we trust, and who we say we are.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::url::{Address, StoreUrl};
use crate::error::Error;

pub(crate) struct Tls {
    pub(crate) config: ArcSwap<ClientConfig>,
    /// The URL's hosts, apart from those that are addresses.
    seed_names: Vec<String>,
}

impl Tls {
    /// The names that a node's certificate may be for, in the order to try. Hosted Clusters
    /// announce their nodes by address, and certify only the name in the URL.
    pub(crate) fn names_for<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a str> {
        let others = if is_address(host) {
            &self.seed_names[..]
        } else {
            &[]
        };
        [host].into_iter().chain(others.iter().map(String::as_str))
    }
}

fn is_address(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok()
}

/// The certificates and the key are PEM text.
#[derive(Clone, Default)]
pub(crate) struct TlsOptions {
    pub(crate) authorities: Option<Vec<u8>>,
    pub(crate) certificates_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let parsed = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .ok();
    parsed
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::invalid(format!("the TLS {what} is not a PEM certificate")))
}

impl TlsOptions {
    pub(crate) fn for_url(&self, url: &StoreUrl) -> Result<Option<Tls>, Error> {
        if !url.tls {
            if self.authorities.is_some() || self.certificates_and_key.is_some() {
                return Err(Error::invalid(
                    "a TLS CA or client certificate needs a rediss:// store URL",
                ));
            }
            return Ok(None);
        }
        let refused = |error| Error::invalid(format!("the TLS settings were refused: {error}"));
        let mut roots = RootCertStore::empty();
        if let Some(pem) = &self.authorities {
            certificates("CA", pem)?
                .into_iter()
                .try_for_each(|root| roots.add(root))
                .map_err(refused)?;
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        // Naming the provider leaves the application free to install another as its default.
        let config =
            ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(refused)?
                .with_root_certificates(roots);
        let config = match &self.certificates_and_key {
            None => config.with_no_client_auth(),
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
                    Error::invalid("the TLS client key is not an unencrypted PEM private key")
                })?;
                config
                    .with_client_auth_cert(certificates("client certificate", chain)?, key)
                    .map_err(refused)?
            }
        };
        let seed_names = url.addresses.iter().filter_map(|seed| match seed {
            Address::Tcp { host, .. } if !is_address(host) => Some(host.clone()),
            _ => None,
        });
        Ok(Some(Tls {
            config: ArcSwap::from_pointee(config),
            seed_names: seed_names.collect(),
        }))
    }
}
