//! Store URLs. One may hold a password, so no message repeats any part of one that failed to parse.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::error::Error;

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const MAX_HOSTS: usize = 64;

const TLS_IN_QUERY: &str = "take ssl_cert_reqs and other TLS options out of its query, since rediss:// \
     always verifies the server's certificate. If your host signs its own, give its authority's \
     certificate as tls_ca (tlsCa in Node, --store-ca for the server)";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Tcp { host: String, port: u16 },
    Unix(String),
}

impl Address {
    /// `host`, `host:port` or `[v6]:port`.
    fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest
                .split_once(']')
                .ok_or("an IPv6 address needs its closing ]")?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        if host.is_empty()
            || !host
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte))
        {
            return Err("it needs a host name or address; put an IPv6 address in [brackets]");
        }
        let port = match port.strip_prefix(':') {
            None if port.is_empty() => Some(default_port),
            digits => digits
                .and_then(|digits| digits.parse().ok())
                .filter(|port| *port > 0),
        };
        Ok(Self::Tcp {
            host: host.into(),
            port: port.ok_or("the port must be 1 to 65535")?,
        })
    }

    /// An address that this node gave for another. An empty host, or `?`, means this node's own.
    pub(crate) fn peer(&self, host: &str, port: u16) -> Self {
        let host = match self {
            Self::Tcp { host: own, .. } if host.is_empty() || host == "?" => own,
            _ => host.trim_matches(['[', ']']),
        };
        Self::Tcp {
            host: host.into(),
            port,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => f.write_str(path),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Login {
    pub(crate) user: Option<Vec<u8>>,
    pub(crate) password: Option<Vec<u8>>,
    pub(crate) database: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Layout {
    Single,
    Cluster,
    Sentinel { service: String, login: Login },
}

#[derive(Clone)]
pub(crate) struct StoreUrl {
    pub(crate) layout: Layout,
    pub(crate) tls: bool,
    /// The one address is a proxy that spreads keys over several nodes.
    pub(crate) is_sharded: bool,
    /// There is at least one address.
    pub(crate) addresses: Vec<Address>,
    pub(crate) login: Login,
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    (!text.is_empty()).then(|| percent_decode_str(text).collect())
}

fn database(text: &str) -> Result<u32, &'static str> {
    if text.is_empty() {
        Ok(0)
    } else {
        text.parse()
            .map_err(|_| "the database must be a number, as in redis://host/2")
    }
}

fn flag(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err("sharded must be true or false"),
    }
}

impl StoreUrl {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_parts(text.trim()).map_err(|why| Error::invalid(format!("store URL: {why}")))
    }

    fn parse_parts(text: &str) -> Result<Self, &'static str> {
        const SCHEMES: &str = "it must start with redis://, rediss://, redis+unix://, \
                               redis+cluster://, rediss+cluster://, redis+sentinel:// or \
                               rediss+sentinel://";
        let (scheme, rest) = text.split_once("://").ok_or(SCHEMES)?;
        let scheme = scheme.to_ascii_lowercase();
        let (tls, variant) = match scheme.split_once('+').unwrap_or((&scheme, "")) {
            ("redis" | "valkey", variant @ ("" | "unix" | "cluster" | "sentinel")) => {
                (false, variant)
            }
            ("rediss" | "valkeys", variant @ ("" | "cluster" | "sentinel")) => (true, variant),
            _ => return Err(SCHEMES),
        };
        // Splitting at the last @ lets a password hold any character but %, unescaped.
        let (user_info, rest) = rest
            .rsplit_once('@')
            .filter(|_| !rest.starts_with('/'))
            .unwrap_or(("", rest));
        if user_info.contains("password=") {
            return Err("write an @ in a query value as %40");
        }
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let mut login = Login {
            user: decoded(user),
            password: decoded(password),
            database: 0,
        };
        let mut sentinel_login = Login::default();
        let mut is_sharded = false;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match (pair.split_once('=').unwrap_or((pair, "")), variant) {
                (("db", value), _) => login.database = database(value)?,
                (("user" | "username", value), _) => login.user = decoded(value),
                (("pass" | "password", value), _) => login.password = decoded(value),
                (("sentinel_username", value), "sentinel") => sentinel_login.user = decoded(value),
                (("sentinel_password", value), "sentinel") => {
                    sentinel_login.password = decoded(value)
                }
                (("sharded", value), "" | "unix") => is_sharded = flag(value)?,
                // Celery needs this in a URL that it shares with us, and it asks for what we do.
                (("ssl_cert_reqs", "required" | "CERT_REQUIRED"), _) if tls => {}
                ((name, _), _) if name.starts_with("ssl") || name.starts_with("tls") => {
                    return Err(TLS_IN_QUERY);
                }
                _ => {
                    return Err(
                        "its query takes db, username and password; sharded for one address; and \
                         sentinel_username and sentinel_password for Sentinels",
                    );
                }
            }
        }
        if variant == "unix" {
            let path = rest
                .starts_with('/')
                .then(|| percent_decode_str(rest).decode_utf8_lossy().into_owned());
            let path =
                path.ok_or("a socket's path must be absolute, as in redis+unix:///run/redis.sock")?;
            return Ok(Self {
                layout: Layout::Single,
                tls,
                is_sharded,
                addresses: vec![Address::Unix(path)],
                login,
            });
        }

        let (hosts, mut path) = rest.split_once('/').unwrap_or((rest, ""));
        let port = if variant == "sentinel" {
            SENTINEL_PORT
        } else {
            REDIS_PORT
        };
        let addresses = hosts
            .split(',')
            .map(|host| Address::parse(host, port))
            .collect::<Result<Vec<_>, _>>()?;
        let layout = match variant {
            _ if addresses.len() > MAX_HOSTS => return Err("it may have at most 64 hosts"),
            "cluster" => Layout::Cluster,
            "sentinel" => {
                let service;
                (service, path) = path.split_once('/').unwrap_or((path, ""));
                if service.is_empty() {
                    return Err(
                        "it needs the service's name, as in redis+sentinel://host:26379/mymaster",
                    );
                }
                let service = percent_decode_str(service).decode_utf8_lossy().into_owned();
                Layout::Sentinel {
                    service,
                    login: sentinel_login,
                }
            }
            _ if addresses.len() > 1 => {
                return Err("several hosts need redis+cluster:// or redis+sentinel://");
            }
            _ => Layout::Single,
        };
        if !path.is_empty() {
            login.database = database(path.trim_end_matches('/'))?;
        }
        if layout == Layout::Cluster && login.database != 0 {
            return Err("a Cluster has only database 0");
        }
        Ok(Self {
            layout,
            tls,
            is_sharded,
            addresses,
            login,
        })
    }
}

impl fmt::Display for StoreUrl {
    /// The URL without its users and passwords.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (variant, separator) = match (&self.layout, &self.addresses[0]) {
            (Layout::Cluster, _) => ("+cluster", "/"),
            (Layout::Sentinel { .. }, _) => ("+sentinel", "/"),
            (Layout::Single, Address::Unix(_)) => ("+unix", "?db="),
            (Layout::Single, Address::Tcp { .. }) => ("", "/"),
        };
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        write!(
            f,
            "{}{variant}://{}",
            if self.tls { "rediss" } else { "redis" },
            addresses.join(",")
        )?;
        if let Layout::Sentinel { service, .. } = &self.layout {
            write!(f, "/{service}")?;
        }
        match self.login.database {
            0 => Ok(()),
            database => write!(f, "{separator}{database}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_parses_and_prints_without_its_secrets() {
        for (url, shown, user, password) in [
            ("redis://localhost", "redis://localhost:6379", "", ""),
            (" REDIS://h:1/ ", "redis://h:1", "", ""),
            (
                "rediss://ann:p%40ss@[::1]:7000/3",
                "rediss://[::1]:7000/3",
                "ann",
                "p@ss",
            ),
            (
                "rediss://h?ssl_cert_reqs=required",
                "rediss://h:6379",
                "",
                "",
            ),
            ("redis://:a/b?c@d#@h", "redis://h:6379", "", "a/b?c@d#"),
            (
                "redis+unix:///run/r@1.sock?db=2&password=pw",
                "redis+unix:///run/r@1.sock?db=2",
                "",
                "pw",
            ),
            (
                "redis+unix://ann:pw@/run/r.sock",
                "redis+unix:///run/r.sock",
                "ann",
                "pw",
            ),
            (
                "rediss+cluster://:pw@a:1,b",
                "rediss+cluster://a:1,b:6379",
                "",
                "pw",
            ),
            (
                "redis+sentinel://:pw@a,b:2/main/4?sentinel_password=x",
                "redis+sentinel://a:26379,b:2/main/4",
                "",
                "pw",
            ),
        ] {
            let parsed = StoreUrl::parse(url).unwrap();
            assert_eq!(parsed.to_string(), shown);
            assert_eq!(parsed.login.user.unwrap_or_default(), user.as_bytes());
            assert_eq!(
                parsed.login.password.unwrap_or_default(),
                password.as_bytes()
            );
        }
    }

    #[test]
    fn a_bad_url_is_explained_and_never_repeated() {
        for (url, cause) in [
            ("hunter2:6379", "must start with redis://"),
            ("http://:hunter2@h", "must start with redis://"),
            ("redis://ann:hunter2", "port"),
            ("redis://:hunter2@", "host"),
            ("redis://:hunter2@h:99999", "port"),
            ("redis://h/hunter2", "database"),
            ("redis://h?hunter2=1", "query"),
            ("rediss://:hunter2@h?ssl_cert_reqs=none", "tls_ca"),
            ("redis://h?sharded=hunter2", "true or false"),
            ("redis://h?password=x@hunter2", "%40"),
            ("redis://:hunter2@a,b", "redis+cluster://"),
            ("redis+cluster://:hunter2@a/1", "only database 0"),
            ("redis+sentinel://:hunter2@a", "service"),
            ("redis+unix://hunter2.sock", "absolute"),
        ] {
            let message = StoreUrl::parse(url).err().unwrap().to_string();
            assert!(
                message.contains(cause) && !message.contains("hunter2"),
                "{url}: {message}"
            );
        }
    }
}
