//! Text that a rule takes literally, and that was probably meant as a variable, a wildcard or a
//! list. Header values and override keys may be secrets, so no warning repeats one.

use ratewell::text::quoted;

/// The message for a value that looks like a variable.
pub const NO_VARIABLES: &str = "Ratewell fills in no variables; write the value itself";

/// Headers in which proxies give the client's address.
const ADDRESS_HEADERS: [&str; 6] = [
    "cf-connecting-ip",
    "true-client-ip",
    "fastly-client-ip",
    "fly-client-ip",
    "x-real-ip",
    "x-azure-clientip",
];

/// `${NAME}`, `$(NAME)`, `$NAME`, `__NAME__` or `{{ name }}`. OData's `$metadata`, in lower case,
/// is none.
pub fn has_variable(text: &str) -> bool {
    let is_name = |rest: &str| {
        rest.bytes()
            .take(2)
            .filter(|byte| byte.is_ascii_uppercase() || *byte == b'_')
            .count()
            == 2
    };
    text.contains("{{")
        || text.starts_with("__") && text.ends_with("__")
        || text
            .split('$')
            .skip(1)
            .any(|rest| rest.starts_with(['{', '(']) || is_name(rest))
}

pub(super) fn doubt_host(host: &str) -> Option<String> {
    let why = if has_variable(host) || host.contains('$') {
        NO_VARIABLES
    } else if !host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || ".-_:[]*".contains(c))
        || host.starts_with('.')
    {
        "no host has such a name; write one such as api.example.com, *.example.com, or a list in [ \
         ]"
    } else {
        return None;
    };
    Some(format!("host {}: {why}", quoted(host)))
}

pub(super) fn doubt_path(path: &str) -> Option<String> {
    let has_pair = |open: char, close: char| {
        path.split_once(open)
            .is_some_and(|(_, rest)| rest.contains(close))
    };
    let why = if has_variable(path) {
        NO_VARIABLES
    } else if path.contains(", ")
        || path.contains(",/")
        || path.contains(" /")
        || path.contains("|/")
    {
        "this is one path; for several, write a list such as [/a, /b]"
    } else if has_pair('<', '>') || has_pair('[', ']') {
        "the brackets are plain text here; for a segment that varies, write {name}"
    } else if path
        .rsplit_once("/*")
        .is_some_and(|(_, name)| !name.is_empty() && name.chars().all(char::is_alphabetic))
    {
        "this matches one segment that ends in those letters; for the rest of a path, write **"
    } else if path.contains(['^', '|', '\\'])
        || path.ends_with('$')
        || path.contains(".+")
        || path.contains("(.")
    {
        "a path is no regular expression; write * within a segment, and ** for any segments"
    } else {
        return None;
    };
    Some(format!("path {}: {why}", quoted(path)))
}

pub(super) fn doubt_header_name(name: &str) -> Option<String> {
    if has_variable(name) {
        return Some(NO_VARIABLES.into());
    }
    let better = quoted(&name.replace('_', "-"));
    name.contains('_').then(|| {
        format!("nginx drops a header whose name has _; write {better}, which matches both")
    })
}

pub(super) fn doubt_header_value(value: &str) -> Option<String> {
    if has_variable(value) {
        return Some(NO_VARIABLES.into());
    }
    let has_wildcard = value.contains('*') && value != "*/*";
    has_wildcard.then(|| {
        "a header's value must match exactly, and * is no wildcard here; list each value".into()
    })
}

pub(super) fn doubt_key(part: &str) -> Option<String> {
    let (kind, name) = part.split_once(':')?;
    let name = name.trim().to_ascii_lowercase();
    if has_variable(part) {
        Some(NO_VARIABLES.into())
    } else if !kind.trim().eq_ignore_ascii_case("header") {
        None
    } else if name == "x-forwarded-for" {
        Some(
            "a client can add to this header; write key: ip, and list your proxies in \
             trusted_proxies"
                .into(),
        )
    } else if ADDRESS_HEADERS.contains(&name.as_str()) {
        Some(format!(
            "this gives each IPv6 address its own allowance; write key: ip, and client_ip_header: \
             {name} at the top"
        ))
    } else {
        doubt_header_name(&name)
    }
}

pub(super) fn doubt_override(key: &str) -> Option<String> {
    // There may be very many, and most are plain.
    if key.bytes().all(|byte| !b"${*".contains(&byte)) && !key.starts_with("__") {
        return None;
    }
    if has_variable(key) {
        return Some(NO_VARIABLES.into());
    }
    key.contains('*')
        .then(|| "an override is for one key, and * is no wildcard here; list each key".into())
}
