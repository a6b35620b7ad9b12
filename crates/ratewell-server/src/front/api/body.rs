//! Reading a request's body, within limits of size and time.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::front::listener::Request;
use crate::front::response::Problem;
use crate::text::without_bom;

const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Body(Bytes);

impl Body {
    pub(crate) async fn read(request: Request) -> Result<Self, Problem> {
        let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large; the most is 64 KiB");
        if hyper::body::Body::size_hint(request.body()).lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(request.into_body(), MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => Ok(Self(body.to_bytes())),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(format!("the body could not be read: {error}").into()),
            Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within 10 seconds")),
        }
    }

    pub(crate) fn text(&self) -> Result<&str, Problem> {
        std::str::from_utf8(without_bom(&self.0)).map_err(|_| "the body must be JSON in UTF-8".into())
    }
}
