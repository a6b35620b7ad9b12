//! The playground's files, and the two routes that exist for it.

pub(crate) mod compare;
pub(crate) mod trial;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};

use super::response::{Response, respond};

pub(crate) const STYLE: &str = include_str!("../../../assets/playground/style.css");

const PAGE: &str = include_str!("../../../assets/playground/index.html");
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A path, a content type and the content.
pub(crate) type File = (&'static str, &'static str, &'static str);

macro_rules! script {
    ($name:literal) => {
        (
            concat!("/playground/", $name),
            "text/javascript; charset=utf-8",
            include_str!(concat!("../../../assets/playground/", $name)),
        )
    };
}

const FILES: &[File] = &[
    ("/", "text/html; charset=utf-8", PAGE),
    ("/playground/style.css", "text/css; charset=utf-8", STYLE),
    (
        "/playground/icon.svg",
        "image/svg+xml",
        include_str!("../../../assets/playground/icon.svg"),
    ),
    script!("main.js"),
    script!("api.js"),
    script!("dom.js"),
    script!("try.js"),
    script!("try-code.js"),
    script!("try-results.js"),
    script!("try-settings.js"),
    script!("compare.js"),
    script!("compare-words.js"),
    script!("watch.js"),
    script!("time.js"),
    script!("patch.js"),
    script!("address.js"),
    script!("status.js"),
    script!("rule-cards.js"),
    script!("action-dialog.js"),
    script!("health.js"),
    script!("key-actions.js"),
    script!("key-view.js"),
    script!("limits.js"),
    script!("outcome.js"),
    script!("overrides.js"),
    script!("override-actions.js"),
    script!("repeats.js"),
    script!("traffic.js"),
    script!("key-panel.js"),
    script!("override-list.js"),
];

pub(crate) fn find(path: &str) -> Option<&'static File> {
    FILES.iter().find(|(known, ..)| *known == path)
}

pub(crate) fn serve(&(path, content_type, content): &File, needs_token: bool) -> Response {
    let mut response = if path == "/" && needs_token {
        respond(
            StatusCode::OK,
            content_type,
            content.replacen("<body>", "<body data-needs-token>", 1),
        )
    } else {
        respond(StatusCode::OK, content_type, content)
    };
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
