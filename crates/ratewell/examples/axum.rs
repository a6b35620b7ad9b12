//! An axum app with a limit for each address, and a stricter one on logins.
//!
//!     cargo run --example axum --features redis,tower
//!     curl -i localhost:3000/
//!
//! Set REDIS_URL to share the limits between several copies, and LISTEN for another address.

use std::net::SocketAddr;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Extension, Router};
use ratewell::http::RateLimitLayer;
use ratewell::{Decision, FailurePolicy, Limit, Store};
use tower_http::cors::CorsLayer;

async fn hello(Extension(decision): Extension<Decision>) -> String {
    format!("Hello. You have {} requests left.\n", decision.remaining())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = match std::env::var("REDIS_URL") {
        Ok(url) => {
            Store::redis(&url)
                .on_failure(FailurePolicy::Local)
                .connect()
                .await?
        }
        Err(_) => Store::memory(),
    };
    let logins = Limit::sliding_log(3, Duration::from_secs(60))
        .named("login")
        .build()?;
    let app = Router::new()
        .route("/", get(hello))
        .route(
            "/login",
            post(|| async { "Welcome.\n" }).layer(RateLimitLayer::new(store.clone(), logins)),
        )
        .layer(RateLimitLayer::new(store, "10/min".parse()?))
        // Added last, so it is outermost and a browser can read the 429 too.
        .layer(CorsLayer::permissive());

    let listener = tokio::net::TcpListener::bind(
        std::env::var("LISTEN")
            .as_deref()
            .unwrap_or("127.0.0.1:3000"),
    )
    .await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(
        listener,
        app.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .await?;
    Ok(())
}
