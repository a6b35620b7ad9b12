//! Calls to the API: a server's, or with `--store` this process's own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ratewell::text::printable;
use serde_json::Value;
use tokio_rustls::rustls::crypto;
use ureq::Agent;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};

use super::direct::{Direct, DirectArgs};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ServerArgs {
    /// Any server of the fleet
    #[arg(
        long,
        env = "RATEWELL_URL",
        default_value = "http://127.0.0.1:8080",
        hide_env_values = true
    )]
    url: String,

    /// Its token, if it needs one
    #[arg(long, env = "RATEWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// PEM certificates to trust for https, in place of the system's
    #[arg(long, env = "RATEWELL_CA", value_name = "FILE")]
    ca: Option<PathBuf>,

    /// Print the server's JSON
    #[arg(long)]
    pub(super) json: bool,

    #[command(flatten)]
    direct: DirectArgs,
}

pub(super) enum Client {
    Server(Server),
    Direct(Direct),
}

pub(super) struct Server {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl ServerArgs {
    /// `needs_rules` is false for a command that can do without the rules file.
    pub(super) fn client(&self, needs_rules: bool) -> Result<Client> {
        if self.direct.is_given() {
            return self.direct.open(needs_rules).map(Client::Direct);
        }
        self.server().map(Client::Server)
    }

    fn server(&self) -> Result<Server> {
        let url = self.url.trim().trim_end_matches('/');
        let url = if url.contains("://") {
            url.into()
        } else {
            format!("http://{url}")
        };
        ensure!(
            url.starts_with("http") && !url.contains('@'),
            "--url must look like http://127.0.0.1:8080, with no password"
        );
        let roots = if url.starts_with("https") {
            self.roots()?
        } else {
            Vec::new()
        };
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
        // Proxies and redirects are off, so that the token goes only to this server.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false);
        let agent = config
            .timeout_global(Some(TIMEOUT))
            .tls_config(tls.build())
            .build()
            .into();
        Ok(Server {
            agent,
            url,
            token: self.token.clone(),
        })
    }

    fn roots(&self) -> Result<Vec<Certificate<'static>>> {
        let Some(path) = &self.ca else {
            let native = rustls_native_certs::load_native_certs().certs;
            return Ok(native
                .iter()
                .map(|der| Certificate::from_der(der).to_owned())
                .collect());
        };
        let (_, pem) = crate::config::read(path)?;
        let certificate = |item| {
            if let Ok(PemItem::Certificate(it)) = item {
                Some(it)
            } else {
                None
            }
        };
        let roots: Vec<_> = ureq::tls::parse_pem(&pem).filter_map(certificate).collect();
        ensure!(!roots.is_empty(), "--ca is not a PEM certificate");
        Ok(roots)
    }
}

impl Client {
    pub(super) fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, String::new())
            .and_then(answer_of)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.call(Method::POST, path, body.to_string())
            .and_then(answer_of)
    }

    /// Asks in a dry run whether the server would accept this override.
    pub(super) fn accepts_override(&self, request: &Value) -> Result<bool> {
        let body = serde_json::json!({"overrides": [request], "dry_run": true});
        match self.call(Method::POST, "/v1/overrides", body.to_string())? {
            (StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND, _) => Ok(false),
            reply => answer_of(reply).map(|_| true),
        }
    }

    /// Returns the removed override, or `None` if no override has this id.
    pub(super) fn remove_override(&self, id: &str) -> Result<Option<Value>> {
        let path = format!(
            "/v1/overrides/{}",
            utf8_percent_encode(id, NON_ALPHANUMERIC)
        );
        let reply = self.call(Method::DELETE, &path, String::new())?;
        (reply.0 != StatusCode::NOT_FOUND)
            .then(|| answer_of(reply))
            .transpose()
    }

    /// Fetches every page of the list of overrides.
    pub(super) fn overrides(&self, rule: Option<&str>) -> Result<Vec<Value>> {
        let filter = rule
            .map(|rule| format!("&rule={}", utf8_percent_encode(rule, NON_ALPHANUMERIC)))
            .unwrap_or_default();
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/v1/overrides?limit=1000{filter}{cursor}"))?;
            if page["state"] != "ok" && all.is_empty() {
                eprintln!(
                    "warning: the server cannot reach Redis, so these are the last overrides that \
                     it read"
                );
            }
            all.extend(page["overrides"].as_array().into_iter().flatten().cloned());
            let Some(next) = page["next"].as_str() else {
                return Ok(all);
            };
            cursor = format!("&cursor={next}");
        }
    }

    fn call(&self, method: Method, path: &str, body: String) -> Result<(StatusCode, Value)> {
        match self {
            Self::Server(server) => server.call(method, path, body),
            Self::Direct(direct) => direct.call(&method, path, body),
        }
    }
}

impl Server {
    fn call(&self, method: Method, path: &str, body: String) -> Result<(StatusCode, Value)> {
        let mut request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        let request = request
            .header("Content-Type", "application/json")
            .body(body)
            .context("--url or --token is malformed")?;
        let no_answer = || {
            format!(
                "no answer from {} (choose another with --url, or work with no server by --store and --rules)",
                self.url
            )
        };
        let mut response = self
            .agent
            .run(request)
            .map_err(with_advice)
            .with_context(no_answer)?;
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_ANSWER_BYTES)
            .read_to_vec()
            .with_context(no_answer)?;
        let status = response.status();
        let answer = serde_json::from_slice(&body).ok().filter(Value::is_object);
        Ok((
            status,
            answer.with_context(|| {
                format!("{} answered {status}, and not as Ratewell does", self.url)
            })?,
        ))
    }
}

/// Adds advice to the usual TLS errors, whose own messages do not say what to do.
fn with_advice(error: ureq::Error) -> anyhow::Error {
    use tokio_rustls::rustls::{CertificateError, Error as TlsError};
    let tls_error = match &error {
        ureq::Error::Io(error) => error
            .get_ref()
            .and_then(|cause| cause.downcast_ref::<TlsError>()),
        ureq::Error::Rustls(error) => Some(error),
        _ => None,
    };
    let advice = match (tls_error, &error) {
        (Some(TlsError::InvalidCertificate(CertificateError::UnknownIssuer)), _) => {
            "give its authority with --ca"
        }
        (Some(TlsError::InvalidCertificate(CertificateError::Other(_))), _) => {
            "make a self-signed certificate with -addext basicConstraints=CA:FALSE"
        }
        (Some(TlsError::InvalidMessage(_)), _) => "it does not speak TLS, so try http://",
        (_, ureq::Error::Protocol(_)) => "it may speak TLS, so try https://",
        _ => return error.into(),
    };
    anyhow::anyhow!("{error}; {advice}")
}

fn answer_of((status, answer): (StatusCode, Value)) -> Result<Value> {
    match status {
        StatusCode::OK => Ok(answer),
        StatusCode::UNAUTHORIZED => {
            bail!("the token is missing or wrong; give it with --token, or in RATEWELL_TOKEN")
        }
        _ => bail!(
            "{}",
            printable(
                answer["detail"]
                    .as_str()
                    .unwrap_or(status.as_str())
                    .as_bytes(),
                2_000
            )
        ),
    }
}
