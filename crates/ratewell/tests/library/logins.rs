//! TLS, passwords, ACL users, databases and Unix sockets.

use std::fs;

use ratewell::{Algorithm, Operation, Store};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use testkit::{Cluster, Redis, documented_acl, free_port};

use crate::traffic::{PATIENT, daily};

async fn runs_everything(url: &str) {
    let store = Store::redis(url).timeout(PATIENT).connect().await.unwrap();
    for algorithm in Algorithm::ALL {
        let limit = crate::limit(*algorithm, "9/d");
        for operation in [
            Operation::Check,
            Operation::Record,
            Operation::Peek,
            Operation::Refund,
            Operation::Reset,
        ] {
            store
                .apply(operation, [limit.on("a"), limit.on("b").cost(2)])
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn the_documented_acl_is_enough_and_each_lack_is_named() {
    let redis = Redis::start();
    redis.run(&documented_acl());
    let url = redis.url().replace("://", "://ratewell:PASSWORD@");
    runs_everything(&format!("{url}/2")).await;

    let refusal = async |url: &str| {
        let error = Store::connect(url).await.unwrap_err();
        assert!(
            error.is_auth() && !format!("{error:?}").contains("PASSWORD"),
            "{error}"
        );
        error.to_string()
    };
    assert!(
        refusal(&url.replace("PASSWORD", "PASSWORD2"))
            .await
            .contains("wrong password")
    );
    redis.run("ACL SETUSER ratewell -psetex");
    assert!(refusal(&url).await.contains("may not run psetex"));
    redis.run("CONFIG SET requirepass other");
    assert!(refusal(&redis.url()).await.contains("needs a password"));

    let cluster = Cluster::start();
    cluster
        .nodes
        .iter()
        .for_each(|node| node.run(&documented_acl()));
    runs_everything(&cluster.url().replace("://", "://ratewell:PASSWORD@")).await;
}

#[tokio::test]
async fn a_unix_socket_and_a_database() {
    let folder = tempfile::TempDir::new().unwrap();
    let socket = folder.path().join("redis.sock");
    let redis = Redis::with_config(&format!("unixsocket {}", socket.display()));
    testkit::eventually("the socket is there", || socket.exists());
    let store = Store::redis(&format!("redis+unix://{}?db=5", socket.display()))
        .timeout(PATIENT)
        .connect()
        .await
        .unwrap();
    store.check(&daily(1), "a").await.unwrap();
    assert!(redis.info("db5").starts_with("keys=") && redis.info("db0").is_empty());
}

/// A private authority, and one certificate from it.
struct Certificates {
    folder: tempfile::TempDir,
}

impl Certificates {
    fn for_host(host: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.into()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        let folder = tempfile::TempDir::new().unwrap();
        for (name, pem) in [
            ("ca-cert", authority.pem()),
            ("cert", certificate.pem()),
            ("key", key.serialize_pem()),
        ] {
            fs::write(folder.path().join(name), pem).unwrap();
        }
        Self { folder }
    }

    fn pem(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    fn redis_config(&self, port: u16) -> String {
        let line = |name| {
            format!(
                "tls-{name}-file {}\n",
                self.folder.path().join(name).display()
            )
        };
        format!(
            "tls-port {port}\n{}",
            ["ca-cert", "cert", "key"].map(line).concat()
        )
    }
}

#[tokio::test]
async fn a_tls_cluster_that_announces_addresses_is_verified_by_the_seeds_name() {
    let (certificates, mut ports) = (Certificates::for_host("localhost"), Vec::new());
    let cluster = Cluster::with_config(|| {
        ports.push(free_port());
        certificates.redis_config(ports[ports.len() - 1]) + "tls-auth-clients no\ntls-cluster yes"
    });
    let to = |host: &str| {
        Store::redis(&format!("rediss+cluster://{host}:{}", ports[0]))
            .timeout(PATIENT)
            .tls_ca(certificates.pem("ca-cert"))
    };
    let store = to("localhost").connect().await.unwrap();
    for key in 0..30 {
        assert_eq!(
            store
                .check(&daily(2), key.to_string())
                .await
                .unwrap()
                .remaining(),
            1
        );
    }
    assert!(cluster.nodes.iter().all(|node| !node.keys().is_empty()));
    let error = to("127.0.0.1").connect().await.unwrap_err().to_string();
    assert!(error.contains("certificate"), "{error}");
}

#[tokio::test]
async fn tls_with_a_private_authority_and_a_client_certificate() {
    let (certificates, port) = (Certificates::for_host("127.0.0.1"), free_port());
    let mut redis = Redis::with_config(&certificates.redis_config(port));
    redis.process.until_listening(port);

    let to = |host: &str| Store::redis(&format!("rediss://{host}:{port}")).timeout(PATIENT);
    let identified =
        |host| to(host).tls_identity(certificates.pem("cert"), certificates.pem("key"));
    let store = identified("127.0.0.1")
        .tls_ca(certificates.pem("ca-cert"))
        .connect()
        .await
        .unwrap();
    assert_eq!(store.check(&daily(2), "a").await.unwrap().remaining(), 1);

    assert!(
        to("127.0.0.1")
            .tls_ca(certificates.pem("ca-cert"))
            .connect()
            .await
            .is_err()
    );
    for distrustful in [
        identified("127.0.0.1"),
        identified("localhost").tls_ca(certificates.pem("ca-cert")),
    ] {
        let error = distrustful.connect().await.unwrap_err().to_string();
        assert!(error.contains("certificate"), "{error}");
    }
}
