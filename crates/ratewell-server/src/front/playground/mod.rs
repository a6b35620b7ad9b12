//! The playground's files, and the two routes that exist for it.

pub(crate) mod compare;
pub(crate) mod trial;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};

use super::response::{Response, respond};

pub(crate) const STYLE: &str = include_str!("../../../assets/playground/style.css");

const PAGE: &str = include_str!("../../../assets/playground/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A path, a content type and the content.
pub(crate) type File = (&'static str, &'static str, &'static str);

const FILES: &[File] = &[
    ("/", "text/html; charset=utf-8", PAGE),
    ("/playground/style.css", "text/css; charset=utf-8", STYLE),
    (
        "/playground/icon.svg",
        "image/svg+xml",
        include_str!("../../../assets/playground/icon.svg"),
    ),
    (
        "/playground/main.js",
        SCRIPT,
        include_str!("../../../assets/playground/main.js"),
    ),
    (
        "/playground/api.js",
        SCRIPT,
        include_str!("../../../assets/playground/api.js"),
    ),
    (
        "/playground/dom.js",
        SCRIPT,
        include_str!("../../../assets/playground/dom.js"),
    ),
    (
        "/playground/try.js",
        SCRIPT,
        include_str!("../../../assets/playground/try.js"),
    ),
    (
        "/playground/try-code.js",
        SCRIPT,
        include_str!("../../../assets/playground/try-code.js"),
    ),
    (
        "/playground/try-results.js",
        SCRIPT,
        include_str!("../../../assets/playground/try-results.js"),
    ),
    (
        "/playground/try-settings.js",
        SCRIPT,
        include_str!("../../../assets/playground/try-settings.js"),
    ),
    (
        "/playground/compare.js",
        SCRIPT,
        include_str!("../../../assets/playground/compare.js"),
    ),
    (
        "/playground/compare-words.js",
        SCRIPT,
        include_str!("../../../assets/playground/compare-words.js"),
    ),
    (
        "/playground/watch.js",
        SCRIPT,
        include_str!("../../../assets/playground/watch.js"),
    ),
    (
        "/playground/time.js",
        SCRIPT,
        include_str!("../../../assets/playground/time.js"),
    ),
    (
        "/playground/patch.js",
        SCRIPT,
        include_str!("../../../assets/playground/patch.js"),
    ),
    (
        "/playground/address.js",
        SCRIPT,
        include_str!("../../../assets/playground/address.js"),
    ),
    (
        "/playground/status.js",
        SCRIPT,
        include_str!("../../../assets/playground/status.js"),
    ),
    (
        "/playground/rule-cards.js",
        SCRIPT,
        include_str!("../../../assets/playground/rule-cards.js"),
    ),
    (
        "/playground/key-panel.js",
        SCRIPT,
        include_str!("../../../assets/playground/key-panel.js"),
    ),
    (
        "/playground/override-list.js",
        SCRIPT,
        include_str!("../../../assets/playground/override-list.js"),
    ),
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
