//! The spellings of one credential. Backends ignore the scheme's case, the spaces after it, and
//! Base64's padding.

use std::borrow::Cow;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use http::HeaderName;
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// The one spelling that a header's value is counted under, such as `Bearer t1` for `bEARER  t1`.
/// It borrows the value if the header holds no credential, or the value is spelled so already.
pub fn usual_spelling<'a>(header: &HeaderName, value: &'a [u8]) -> Cow<'a, [u8]> {
    respelled(header, value).map_or(Cow::Borrowed(value), Cow::Owned)
}

fn respelled(header: &HeaderName, value: &[u8]) -> Option<Vec<u8>> {
    if header != AUTHORIZATION && header != PROXY_AUTHORIZATION {
        return None;
    }
    let trimmed = value.trim_ascii();
    let (scheme, rest) = trimmed.split_at(trimmed.iter().position(u8::is_ascii_whitespace)?);
    let mut usual = scheme.to_ascii_lowercase();
    usual[0].make_ascii_uppercase();
    usual.push(b' ');
    match scheme
        .eq_ignore_ascii_case(b"basic")
        .then(|| plain_base64(rest))
        .flatten()
    {
        Some(token) => usual.extend(token.as_bytes()),
        None => usual.extend(rest.trim_ascii()),
    }
    (usual != value).then_some(usual)
}

/// PHP, Python and Node skip whatever is not of the alphabet, and a last digit that completes no
/// byte.
fn plain_base64(token: &[u8]) -> Option<String> {
    let mut digits: Vec<u8> = token
        .iter()
        .copied()
        .filter(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
        .collect();
    if digits.len() % 4 == 1 && digits.len() > 1 {
        digits.pop();
    }
    Some(LENIENT_BASE64.encode(LENIENT_BASE64.decode(digits).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_leads_to_the_usual_one_and_that_to_none() {
        let usual = |value: &str| {
            respelled(&AUTHORIZATION, value.as_bytes()).map(|it| String::from_utf8(it).unwrap())
        };
        for value in ["bearer T1", "BEARER  T1", "Bearer\tT1", " Bearer T1 "] {
            assert_eq!(usual(value).as_deref(), Some("Bearer T1"));
        }
        for value in [
            "basic YTpiYw==",
            "Basic YTpiYw",
            "Basic YTpiYx==",
            "Basic YT.pi Yw=",
        ] {
            assert_eq!(usual(value).as_deref(), Some("Basic YTpiYw=="));
        }
        assert_eq!(usual("Basic YTpi..A").as_deref(), Some("Basic YTpi"));
        for value in ["Bearer t1", "Basic YTpiYw==", "t1", "", " "] {
            assert_eq!(usual(value), None);
        }
        assert_eq!(
            respelled(&HeaderName::from_static("x-api-key"), b"bearer t1"),
            None
        );
    }
}
