//! gRPC load as Envoy makes it: many calls at once over one connection.

use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::net::TcpStream;

use crate::wrk::KEYS;

pub(crate) const CONFIG: &str =
    "domain: api\ndescriptors: [{key: user, rate_limit: {rate: 1/s, burst: 100000000}}]";

/// A protobuf field of under 128 bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

fn message(key: usize) -> Bytes {
    let entry = [field(1, b"user"), field(2, key.to_string().as_bytes())].concat();
    let request = [field(1, b"api"), field(2, &field(1, &entry))].concat();
    [&[0, 0, 0, 0, request.len() as u8], &request[..]]
        .concat()
        .into()
}

/// Calls a second from 64 callers, and how many were answered. Each answer must be OK.
pub(crate) async fn load(port: u16) -> (f64, f64) {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (sender, connection) = h2::client::Builder::new()
        .initial_connection_window_size(1 << 30)
        .handshake(stream)
        .await
        .unwrap();
    tokio::spawn(connection);
    let (messages, started) = (
        std::sync::Arc::<[Bytes]>::from_iter((0..KEYS).map(message)),
        Instant::now(),
    );
    let uri = http::Uri::from_static(
        "http://ratewell/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
    );
    let callers = (0..64).map(|caller| {
        let (mut sender, messages, uri) = (sender.clone(), messages.clone(), uri.clone());
        async move {
            let mut calls = 0;
            while started.elapsed() < Duration::from_secs(2) {
                sender = sender.ready().await.unwrap();
                let head = http::Request::post(uri.clone())
                    .header("content-type", "application/grpc")
                    .body(())
                    .unwrap();
                let (response, mut body) = sender.send_request(head, false).unwrap();
                body.send_data(messages[(calls * 64 + caller) % KEYS].clone(), true)
                    .unwrap();
                let mut answer = response.await.unwrap().into_body();
                assert_eq!(
                    answer.data().await.unwrap().unwrap()[5..7],
                    [8, 1],
                    "overall_code is not OK"
                );
                assert_eq!(
                    answer.trailers().await.unwrap().unwrap()["grpc-status"],
                    "0"
                );
                calls += 1;
            }
            calls as f64
        }
    });
    let calls: f64 = tokio::task::JoinSet::from_iter(callers)
        .join_all()
        .await
        .iter()
        .sum();
    (calls / started.elapsed().as_secs_f64(), calls)
}
