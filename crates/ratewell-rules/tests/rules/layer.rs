//! The layer's own options. The server's tests compare its decisions with a gateway's.

use std::net::SocketAddr;

use axum::routing::any;
use axum::{Extension, Router};
use http::{Request, Response};
use http_body_util::BodyExt;
use ratewell::Decision;
use tower::ServiceExt;

use crate::in_memory;

const RULES: &str = "rules:
  - {name: api, match: {path: /api/**}, limit: 1/h}
  - {name: trial, match: {path: /trial}, limit: 0/h, mode: shadow}";

fn routes() -> Router {
    let left = |decision: Option<Extension<Decision>>| async move {
        format!("{:?}", decision.map(|it| it.remaining()))
    };
    Router::new().route("/{*any}", any(left))
}

async fn get(app: &Router, target: &str, peer: Option<&str>) -> (u16, String) {
    let mut request = Request::get(target).body(String::new()).unwrap();
    if let Some(peer) = peer {
        request
            .extensions_mut()
            .insert(SocketAddr::new(peer.parse().unwrap(), 1));
    }
    let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    (
        head.status.as_u16(),
        String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
    )
}

#[tokio::test]
async fn a_handler_finds_the_decision_of_an_enforced_rule() {
    let (app, peer) = (routes().layer(in_memory(RULES).layer()), Some("192.0.2.1"));
    assert_eq!(get(&app, "/api/a", peer).await, (200, "Some(0)".into()));
    assert_eq!(get(&app, "/api/a", peer).await.0, 429);
    for target in ["/free", "/trial"] {
        assert_eq!(get(&app, target, peer).await, (200, "None".into()));
    }
}

#[tokio::test]
async fn under_a_nested_router_rules_see_the_whole_path() {
    let app = Router::new().nest("/api", routes().layer(in_memory(RULES).layer()));
    assert_eq!(
        get(&app, "/api/a", Some("192.0.2.1")).await,
        (200, "Some(0)".into())
    );
}

#[tokio::test]
async fn the_peer_and_the_denial_can_be_chosen() {
    let rules = in_memory(RULES);
    let (status, body) = get(&routes().layer(rules.layer()), "/api/a", None).await;
    assert!(status == 500 && body.contains("into_make_service_with_connect_info"));

    let teapot = |_: &_, _| Response::builder().status(418).body("later").unwrap();
    let app = routes().layer(
        rules
            .layer()
            .peer_with(|_| "192.0.2.1".parse().ok())
            .on_denial(teapot),
    );
    assert_eq!(get(&app, "/api/a", None).await.0, 200);
    assert_eq!(get(&app, "/api/a", None).await, (418, "later".into()));
}
