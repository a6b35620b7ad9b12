//! TLS, passwords, ACL users, databases and Unix sockets.

use std::fs;

use ratewell::{Algorithm, Operation, Store};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use testkit::{Cluster, Redis, free_port, repository};

use crate::traffic::{PATIENT, daily};

/// The rules of the `ACL SETUSER` line in the docs.
fn documented_acl() -> String {
    let docs = fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    docs.lines().find(|line| line.starts_with("ACL SETUSER ratewell")).unwrap().into()
}

async fn runs_everything(url: &str) {
    let store = Store::redis(url).timeout(PATIENT).connect().await.unwrap();
    for algorithm in Algorithm::ALL {
        let limit = crate::limit(*algorithm, "9/d");
        for operation in [Operation::Check, Operation::Record, Operation::Peek, Operation::Refund, Operation::Reset] {
            store.apply(operation, [limit.on("a"), limit.on("b").cost(2)]).await.unwrap();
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
        assert!(error.is_auth() && !format!("{error:?}").contains("PASSWORD"), "{error}");
        error.to_string()
    };
    assert!(refusal(&url.replace("PASSWORD", "PASSWORD2")).await.contains("wrong password"));
    redis.run("ACL SETUSER ratewell -psetex");
    assert!(refusal(&url).await.contains("may not run psetex"));
    redis.run("CONFIG SET requirepass other");
    assert!(refusal(&redis.url()).await.contains("needs a password"));

    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| node.run(&documented_acl()));
    runs_everything(&cluster.url().replace("://", "://ratewell:PASSWORD@")).await;
}

#[tokio::test]
async fn a_unix_socket_and_a_database() {
    let folder = tempfile::TempDir::new().unwrap();
    let socket = folder.path().join("redis.sock");
    let redis = Redis::with_config(&format!("unixsocket {}", socket.display()));
    testkit::eventually("the socket is there", || socket.exists());
    let store =
        Store::redis(&format!("redis+unix://{}?db=5", socket.display())).timeout(PATIENT).connect().await.unwrap();
    store.check(&daily(1), "a").await.unwrap();
    assert!(redis.info("db5").starts_with("keys=1,"));
}

#[tokio::test]
async fn tls_with_a_private_authority_and_a_client_certificate() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let (folder, port) = (tempfile::TempDir::new().unwrap(), free_port());
    let mut config = format!("tls-port {port}\n");
    for (option, pem) in [("ca-cert", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())] {
        fs::write(folder.path().join(option), pem).unwrap();
        config += &format!("tls-{option}-file {}\n", folder.path().join(option).display());
    }
    let mut redis = Redis::with_config(&config);
    redis.process.until_listening(port);

    let to = |host: &str| Store::redis(&format!("rediss://{host}:{port}")).timeout(PATIENT);
    let identified = |host| to(host).tls_identity(certificate.pem(), key.serialize_pem());
    let store = identified("127.0.0.1").tls_ca(authority.pem()).connect().await.unwrap();
    assert_eq!(store.check(&daily(2), "a").await.unwrap().remaining(), 1);

    assert!(to("127.0.0.1").tls_ca(authority.pem()).connect().await.is_err());
    for distrustful in [identified("127.0.0.1"), identified("localhost").tls_ca(authority.pem())] {
        let error = distrustful.connect().await.unwrap_err().to_string();
        assert!(error.contains("certificate"), "{error}");
    }
}
