//! Reading a request's body, within limits of size and time.

use bytes::Bytes;
use http::StatusCode;

use crate::front::listener::{BodyError, HttpRequest};
use crate::front::response::Problem;
use ratewell::text::without_bom;

const MAX_BODY_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Body(Bytes);

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Body {
    pub(crate) async fn read(request: HttpRequest) -> Result<Self, Problem> {
        request
            .into_body()
            .read_all(MAX_BODY_BYTES)
            .await
            .map(Self)
            .map_err(|error| match error {
                BodyError::TooLarge => Problem::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("{error}; the most is 64 KiB"),
                ),
                BodyError::TooSlow => Problem::new(StatusCode::REQUEST_TIMEOUT, error.to_string()),
                BodyError::Broken(_) => error.to_string().into(),
            })
    }

    pub(crate) fn text(&self) -> Result<&str, Problem> {
        std::str::from_utf8(without_bom(&self.0))
            .map_err(|_| "the body must be JSON in UTF-8".into())
    }
}
