//! TLS on the two listeners.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::front::listener::Tls;
use crate::secret_files::SecretFiles;

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
pub(crate) struct TlsArgs {
    /// A PEM certificate chain, which puts TLS on the API. All of these files are read again when
    /// they change
    #[arg(
        long,
        env = "RATEWELL_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(
        long,
        env = "RATEWELL_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// A PEM certificate chain, which puts TLS on the gateway listener
    #[arg(long, env = "RATEWELL_GATEWAY_TLS_CERT", value_name = "FILE", requires_all = ["gateway_tls_key", "gateway_listen"])]
    gateway_tls_cert: Option<PathBuf>,

    /// The PEM private key of --gateway-tls-cert
    #[arg(
        long,
        env = "RATEWELL_GATEWAY_TLS_KEY",
        value_name = "FILE",
        requires = "gateway_tls_cert"
    )]
    gateway_tls_key: Option<PathBuf>,

    /// Require of each gateway a client certificate from one of these PEM authorities
    #[arg(
        long,
        env = "RATEWELL_GATEWAY_TLS_CLIENT_CA",
        value_name = "FILE",
        requires = "gateway_tls_cert"
    )]
    gateway_tls_client_ca: Option<PathBuf>,
}

impl TlsArgs {
    pub(super) fn for_api(&self) -> Result<Option<Tls>> {
        follow("--tls-cert", [&self.tls_cert, &self.tls_key, &None])
    }

    pub(super) fn for_gateways(&self) -> Result<Option<Tls>> {
        follow(
            "--gateway-tls-cert",
            [
                &self.gateway_tls_cert,
                &self.gateway_tls_key,
                &self.gateway_tls_client_ca,
            ],
        )
    }
}

fn follow(flag: &'static str, paths: [&Option<PathBuf>; 3]) -> Result<Option<Tls>> {
    let files = SecretFiles::read(paths.into_iter().flatten())?;
    if files.contents.is_empty() {
        return Ok(None);
    }
    let tls = Arc::new(ArcSwap::from_pointee(
        config_of(&files.contents).context(flag)?,
    ));
    let in_force = tls.clone();
    files.follow(flag, move |contents| {
        config_of(contents).map(|config| in_force.store(config.into()))
    })?;
    Ok(Some(tls))
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|all| !all.is_empty())
}

/// `pems` holds the certificate chain, its key, and optionally the clients' authorities.
fn config_of(pems: &[Vec<u8>]) -> Result<ServerConfig> {
    let chain = certificates(&pems[0]).context("the file is not a PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(&pems[1])
        .ok()
        .context("its key is not an unencrypted PEM private key")?;
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let clients = match pems.get(2) {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                certificates(pem).context("the client CA is not a PEM certificate")?,
            );
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
    };
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, key)
        .context("the key is not this certificate's")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}
