//! TLS on both listeners, with curl, PHP and our own command as the clients.

use std::fs;
use std::path::Path;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use testkit::{Server, eventually, program, repository};

/// Writes `AUTHORITY.pem`, and a certificate from it with its key, as `NAME.crt` and `NAME.key`.
fn issue(folder: &Path, authority: &str, name: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, authority);
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &issuer)
        .unwrap();
    fs::write(folder.join(format!("{authority}.pem")), issuer.pem()).unwrap();
    fs::write(folder.join(format!("{name}.crt")), certificate.pem()).unwrap();
    fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
}

fn serve(folder: &Path, flags: &str) -> Server {
    Server::start(
        crate::ratewell(&["serve"])
            .args(flags.split(' '))
            .current_dir(folder),
    )
}

/// The status and the version of HTTP; `000 0` if there was no answer.
fn curl(folder: &Path, url: &str, options: &str) -> String {
    let mut curl = Command::new(program("curl"));
    curl.args([
        "-s",
        "--noproxy",
        "*",
        "-o",
        "/dev/null",
        "-w",
        "%{http_code} %{http_version}",
        url,
    ]);
    String::from_utf8(
        curl.args(options.split(' '))
            .current_dir(folder)
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap()
}

#[test]
fn the_api_serves_tls_and_takes_a_new_certificate_with_no_restart() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    issue(folder, "first", "api");
    let server = serve(folder, "--tls-cert api.crt --tls-key api.key");
    let url = server.url().replace("http", "https");
    let health = |options| curl(folder, &format!("{url}/healthz"), options);
    assert_eq!(
        [
            health("--cacert first.pem --http2"),
            health("--cacert first.pem --http1.1")
        ],
        ["200 2", "200 1.1"]
    );
    assert!(!curl(folder, &server.url(), "--http1.1").starts_with("200"));

    let script = r#"require $argv[1];
        $client = new Ratewell\Client($argv[2], timeout: 30, onFailure: Ratewell\OnFailure::Throw, caFile: "first.pem");
        echo $client->limiter("5/h")->allow("alice")->remaining, $client->limiter("5/h")->allow("alice")->remaining;"#;
    let mut php = Command::new(program("php"));
    php.args(["-r", script])
        .arg(repository().join("clients/php/autoload.php"))
        .arg(&url)
        .current_dir(folder);
    assert_eq!(String::from_utf8_lossy(&php.output().unwrap().stdout), "43");
    assert!(
        crate::ratewell(&["status", "--url", &url, "--ca", "first.pem"])
            .current_dir(folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(
        crate::failure(&mut crate::ratewell(&["status", "--url", &url])).contains("certificate")
    );

    issue(folder, "unused", "other");
    fs::copy(folder.join("other.crt"), folder.join("api.crt")).unwrap();
    eventually("it refuses half a pair", || {
        server
            .process
            .output()
            .contains("the key is not this certificate's")
    });
    assert_eq!(health("--cacert first.pem"), "200 2");
    issue(folder, "second", "api");
    eventually("it has the new one", || {
        health("--cacert second.pem") == "200 2"
    });
    assert_eq!(health("--cacert first.pem"), "000 0");
}

#[test]
fn the_gateway_listener_can_require_a_client_certificate() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    [
        ("ours", "own"),
        ("gateways", "nginx"),
        ("others", "stranger"),
    ]
    .into_iter()
    .for_each(|(by, name)| issue(folder, by, name));
    let pair = "--gateway-listen 127.0.0.1:0 --gateway-tls-cert own.crt --gateway-tls-key own.key";
    let server = serve(
        folder,
        &format!("{pair} --gateway-tls-client-ca gateways.pem"),
    );
    let url = format!(
        "https://127.0.0.1:{}/v1/forward-auth",
        server.gateway_port()
    );
    let ask = |options: &str| curl(folder, &url, &format!("--cacert ours.pem {options}"));
    assert_eq!(ask("--cert nginx.crt --key nginx.key --http1.1"), "204 1.1");
    assert_eq!(ask("--cert nginx.crt --key nginx.key --http2"), "204 2");
    assert!(
        ask("--cert stranger.crt --key stranger.key").starts_with("000")
            && ask("--http2").starts_with("000")
    );

    let mut swapped = crate::ratewell(&["serve", "--tls-cert", "own.key", "--tls-key", "own.crt"]);
    assert!(
        crate::failure(swapped.current_dir(folder))
            .contains("--tls-cert: the file is not a PEM certificate")
    );
}
