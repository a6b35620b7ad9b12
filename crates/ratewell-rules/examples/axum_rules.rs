//! An axum app behind a rules file, with no Ratewell server.
//!
//!     cargo run -p ratewell-rules --example axum_rules -- examples/rules.yaml
//!     for i in 1 2 3 4 5 6; do curl -si -X POST localhost:3000/login | head -1; done
//!
//! Set REDIS_URL to share the limits between several copies, and LISTEN for another address.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::{get, post};
use ratewell::{FailurePolicy, Store};
use ratewell_rules::Rules;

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
    let path = std::env::args()
        .nth(1)
        .ok_or("give the path of a rules file")?;
    let rules = Rules::load(path, store).map_err(|error| error.to_string())?;
    for warning in rules.warnings() {
        eprintln!("warning: {warning}");
    }

    let app = Router::new()
        .route("/", get(|| async { "Hello.\n" }))
        .route("/login", post(|| async { "Welcome.\n" }))
        .layer(rules.layer());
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
