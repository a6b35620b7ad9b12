//! The tower layer, under axum, hyper and tonic.

use std::net::SocketAddr;

use axum::routing::any;
use axum::{Extension, Router};
use http::{HeaderName, Request, Response};
use http_body_util::{BodyExt, Full};
use ratewell::http::{ClientAddresses, HeaderStyle, IpSet, RateLimitLayer, Slots};
use ratewell::{Decision, Limit, Store};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};

const PREFLIGHT: [(&str, &str); 2] = [
    ("origin", "https://example.com"),
    ("access-control-request-method", "POST"),
];

fn layer(rate: &str) -> RateLimitLayer {
    RateLimitLayer::new(Store::memory(), rate.parse().unwrap())
}

fn app(layer: RateLimitLayer) -> Router {
    let remaining = |decision: Option<Extension<Decision>>| async move {
        format!("{:?}", decision.map(|it| it.remaining()))
    };
    Router::new().fallback(any(remaining)).layer(layer)
}

/// `line` is a method, a path and the peer's address.
async fn send(app: &Router, line: &str, headers: &[(&str, &str)]) -> Response<String> {
    let words: Vec<_> = line.split(' ').collect();
    let mut request = Request::builder().method(words[0]).uri(words[1]);
    if let Some(peer) = words.get(2) {
        request = request.extension(SocketAddr::new(peer.parse().unwrap(), 1));
    }
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let (head, body) = app
        .clone()
        .oneshot(request.body(String::new()).unwrap())
        .await
        .unwrap()
        .into_parts();
    Response::from_parts(
        head,
        String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
    )
}

async fn status(app: &Router, line: &str, headers: &[(&str, &str)]) -> u16 {
    send(app, line, headers).await.status().as_u16()
}

#[tokio::test]
async fn each_address_has_its_limit_and_both_answers_carry_headers() {
    let app = app(layer("1/min").and("5/h".parse().unwrap()));
    let allowed = send(&app, "GET / 192.0.2.1", &[]).await;
    assert_eq!(
        (
            allowed.body().as_str(),
            allowed.headers().get("retry-after")
        ),
        ("Some(0)", None)
    );
    assert_eq!(
        allowed.headers()["ratelimit-policy"],
        r#""1/min";q=1;w=60, "5/h";q=5;w=3600"#
    );

    let denied = send(
        &app,
        "GET / 192.0.2.1",
        &[("x-forwarded-for", "203.0.113.1")],
    )
    .await;
    assert_eq!(
        (denied.status().as_u16(), &denied.headers()["content-type"]),
        (429, &"application/problem+json".parse().unwrap())
    );
    assert!(
        denied.headers().contains_key("retry-after")
            && denied.body().ends_with(r#""violated-policies":["1/min"]}"#)
    );
    assert!(
        denied.headers()["ratelimit"]
            .to_str()
            .unwrap()
            .contains(r#""5/h";r=4"#)
    );
    assert_eq!(status(&app, "GET / 192.0.2.2", &[]).await, 200);
}

#[tokio::test]
async fn a_missing_peer_address_is_an_error_that_says_the_fix() {
    let reply = send(&app(layer("9/min")), "GET /", &[]).await;
    assert!(reply.status() == 500 && reply.body().contains("into_make_service_with_connect_info"));
}

#[tokio::test]
async fn a_trusted_proxy_names_the_client() {
    let app = app(layer("1/h").client_addresses(
        ClientAddresses::new().trusted_proxies(IpSet::parse(["10.0.0.0/8"]).unwrap()),
    ));
    for (chain, expected) in [
        ("192.0.2.1, 203.0.113.9", 200),
        ("192.0.2.2, 203.0.113.9:7", 429),
        ("203.0.113.8", 200),
    ] {
        assert_eq!(
            status(&app, "GET / 10.0.0.1", &[("x-forwarded-for", chain)]).await,
            expected
        );
    }
}

#[tokio::test]
async fn header_values_are_each_charged_and_never_land_in_an_address_count() {
    let (app, long) = (
        app(layer("1/h").key_by_header(HeaderName::from_static("key"))),
        "k".repeat(10_000),
    );
    for (values, expected) in [
        (vec!["ip:192.0.2.1", "192.0.2.1"], 200),
        (vec![], 200),
        (vec![""], 429),
        (vec!["new", "192.0.2.1"], 429),
        (vec!["new", "new"], 200),
        (vec!["a", "b", "c", "d", "e"], 429),
        (vec![&long], 200),
        (vec![&long], 429),
    ] {
        let headers: Vec<_> = values.iter().map(|value| ("key", *value)).collect();
        assert_eq!(
            status(&app, "GET / 192.0.2.1", &headers).await,
            expected,
            "{values:?}"
        );
    }
}

#[tokio::test]
async fn a_respelled_name_or_credential_gets_no_fresh_allowance() {
    for (name, respelled) in [
        ("authorization", ("authorization", "bearer  t1")),
        ("x-key", ("x_key", "Bearer t1")),
    ] {
        let app = app(layer("1/h").key_by_header(HeaderName::from_static(name)));
        assert_eq!(status(&app, "GET /", &[(name, "Bearer t1")]).await, 200);
        assert_eq!(
            status(&app, "GET /", &[(name, "junk"), respelled]).await,
            429
        );
    }
}

#[tokio::test]
async fn limits_keys_costs_and_the_denial_can_be_chosen() {
    let limit: Limit = "10/h".parse().unwrap();
    let layer = RateLimitLayer::per_request(Store::memory(), move |request| {
        (request.uri != "/free").then(|| limit.clone())
    })
    .key_with(|request| request.uri.query().map(String::from))
    .cost_with(|request| request.uri.path()[1..].parse().unwrap())
    .headers(HeaderStyle::X_RATELIMIT)
    .on_denial(|_, decision| {
        Response::builder()
            .status(418)
            .body(format!("{} left", decision.remaining()))
            .unwrap()
    });
    let app = app(layer);
    assert_eq!(send(&app, "GET /free", &[]).await.body(), "None");
    assert_eq!(send(&app, "GET /7?alice", &[]).await.body(), "Some(3)");
    assert_eq!(send(&app, "GET /7?bob", &[]).await.body(), "Some(3)");
    let denied = send(&app, "GET /4?alice", &[]).await;
    assert_eq!(
        (denied.status().as_u16(), denied.body().as_str()),
        (418, "3 left")
    );
    assert!(
        denied.headers().contains_key("retry-after") && !denied.headers().contains_key("ratelimit")
    );
    assert_eq!(
        status(&app, "GET /18446744073709551615?alice", &[]).await,
        418
    );
}

#[tokio::test]
async fn preflights_spend_no_quota_and_have_a_limit_of_their_own() {
    let app = app(layer("2/h"));
    for expected in [200, 200, 429] {
        assert_eq!(status(&app, "OPTIONS / 192.0.2.1", &PREFLIGHT).await, 200);
        assert_eq!(status(&app, "POST / 192.0.2.1", &[]).await, expected);
    }
    for sent in 3..22 {
        assert_eq!(
            status(&app, "OPTIONS / 192.0.2.1", &PREFLIGHT).await,
            if sent < 20 { 200 } else { 429 }
        );
    }
    let denied = send(
        &app.layer(tower_http::cors::CorsLayer::permissive()),
        "POST / 192.0.2.1",
        &PREFLIGHT[..1],
    )
    .await;
    assert!(denied.status() == 429 && denied.headers()["access-control-allow-origin"] == "*");
}

#[tokio::test]
async fn of_nested_layers_the_tighter_one_sets_the_headers() {
    for app in [
        app(layer("1/h")).layer(layer("9/h")),
        app(layer("9/h")).layer(layer("1/h")),
    ] {
        for _ in 0..2 {
            assert_eq!(
                send(&app, "GET / 192.0.2.1", &[]).await.headers()["x-ratelimit-limit"],
                "1"
            );
        }
    }
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn on_redis_two_apps_share_a_limit_hide_the_key_and_outlive_the_store() {
    let mut redis = testkit::Redis::start();
    let mut apps = Vec::new();
    for _ in 0..2 {
        let store = Store::redis(&redis.url())
            .timeout(std::time::Duration::from_secs(30))
            .connect()
            .await
            .unwrap();
        apps.push(app(RateLimitLayer::new(store, "1/h".parse().unwrap())
            .key_by_header(HeaderName::from_static("key"))));
    }
    assert_eq!(status(&apps[0], "GET /", &[("key", "hunter2")]).await, 200);
    assert_eq!(status(&apps[1], "GET /", &[("key", "hunter2")]).await, 429);
    assert!(!redis.keys()[0].contains("hunter2"));
    redis.process.stop();
    assert_eq!(status(&apps[0], "GET /", &[("key", "hunter2")]).await, 429);
    assert_eq!(status(&apps[0], "GET /", &[("key", "new")]).await, 200);
    assert_eq!(status(&apps[0], "GET /", &[("key", "new")]).await, 429);
}

#[tokio::test]
async fn it_serves_under_plain_hyper() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = testkit::Client::new(listener.local_addr().unwrap().port());
    let replies = tokio::task::spawn_blocking(move || [client.get("/"), client.get("/")]);
    let (stream, peer) = listener.accept().await.unwrap();
    let hello = tower::service_fn(|_| async {
        Ok::<_, std::convert::Infallible>(Response::new(Full::from("hello")))
    });
    let service = layer("1/h").layer(hello).map_request(
        move |mut request: Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(peer);
            request
        },
    );
    let (io, service) = (
        hyper_util::rt::TokioIo::new(stream),
        hyper_util::service::TowerToHyperService::new(service),
    );
    hyper::server::conn::http1::Builder::new()
        .serve_connection(io, service)
        .await
        .unwrap();
    let [first, second] = replies.await.unwrap();
    assert_eq!((first.body.as_str(), second.status), ("hello", 429));
}

#[tokio::test]
async fn under_tonic_a_denial_is_resource_exhausted() {
    use tonic::transport::server::{Server, TcpConnectInfo, TcpIncoming};
    use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint =
        tonic::transport::Endpoint::try_from(format!("http://{}", listener.local_addr().unwrap()))
            .unwrap();
    let layer = layer("1/h").peer_with(|request| {
        Some(
            request
                .extensions
                .get::<TcpConnectInfo>()?
                .remote_addr()?
                .ip(),
        )
    });
    let server = Server::builder()
        .layer(layer)
        .add_service(tonic_health::server::health_reporter().1);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    let mut client = HealthClient::new(endpoint.connect().await.unwrap());
    assert!(
        client
            .check(HealthCheckRequest::default())
            .await
            .unwrap()
            .metadata()
            .contains_key("ratelimit")
    );
    let denial = client
        .check(HealthCheckRequest::default())
        .await
        .unwrap_err();
    assert!(
        denial.code() == tonic::Code::ResourceExhausted
            && denial.metadata().contains_key("retry-after")
    );
}

#[tokio::test]
async fn work_that_takes_the_slots_holds_them_past_the_response() {
    let (sender, taken) = std::sync::mpsc::channel();
    let upgrade = move |Extension(slots): Extension<Slots>| async move {
        sender.send(slots).unwrap();
        http::StatusCode::SWITCHING_PROTOCOLS
    };
    let app = Router::new()
        .fallback(any(upgrade))
        .layer(layer("1 concurrent"));
    assert_eq!(status(&app, "GET / 192.0.2.1", &[]).await, 101);
    assert_eq!(status(&app, "GET / 192.0.2.1", &[]).await, 429);
    drop(taken.recv());
    assert_eq!(status(&app, "GET / 192.0.2.1", &[]).await, 101);
}
