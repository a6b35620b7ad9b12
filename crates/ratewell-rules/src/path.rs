//! Normalises a request's path. Backends differ on `..`, `%2F`, `\` and `;`, so a path can have
//! several readings.

use std::borrow::Cow;

use memchr::memchr2;
use smallvec::{SmallVec, smallvec};

const MAX_BYTES_WITH_SEMICOLON: usize = 64 << 10;

/// A path with no empty segment and no trailing slash. The root is empty.
pub(crate) type Reading<'a> = Cow<'a, [u8]>;

/// The path and the query of a request's target, which may be a whole URL.
pub(crate) fn split_target(target: &[u8]) -> (&[u8], &[u8]) {
    let (path, rest) = target.split_at(memchr2(b'?', b'#', target).unwrap_or(target.len()));
    let query = rest.strip_prefix(b"?").unwrap_or_default();
    if path.starts_with(b"/") {
        return (path, query);
    }
    let after_scheme = [&b"http://"[..], b"https://"]
        .into_iter()
        .find_map(|scheme| {
            path.split_at_checked(scheme.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
                .map(|(_, rest)| rest)
        });
    let after_host = after_scheme.map(|rest| {
        &rest[rest
            .iter()
            .position(|byte| *byte == b'/')
            .unwrap_or(rest.len())..]
    });
    (after_host.unwrap_or(path), query)
}

pub(crate) fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|byte| *byte == b'/')
        .filter(|segment| !segment.is_empty())
}

/// The distinct readings of a path. There are up to 72, and the first is the normal form.
#[inline]
pub(crate) fn readings(path: &[u8]) -> SmallVec<[Reading<'_>; 1]> {
    // With no early exit, the compiler does many bytes at a time.
    let is_odd = |(&byte, &next): (&u8, &u8)| {
        (next == b'%')
            | (next == b'\\')
            | (next == b';')
            | (byte == b'/') & ((next == b'/') | (next == b'.'))
    };
    if path.starts_with(b"/")
        && !path
            .iter()
            .zip(&path[1..])
            .fold(false, |odd, pair| odd | is_odd(pair))
    {
        return smallvec![path.strip_suffix(b"/").unwrap_or(path).into()];
    }
    odd_readings(path)
}

#[cold]
fn odd_readings(path: &[u8]) -> SmallVec<[Reading<'_>; 1]> {
    let mut spellings = vec![path.to_vec()];
    if path.contains(&b';') {
        spellings.extend([without_parameters(path), before_semicolon(path).to_vec()]);
    }
    let mut spellings: Vec<_> = spellings
        .iter()
        .flat_map(|it| [decode(it, false), decode(it, true)])
        .collect();
    spellings.dedup();
    add_rewritten(&mut spellings, b'\\', |path| {
        path.iter()
            .map(|&byte| if byte == b'\\' { b'/' } else { byte })
            .collect()
    });
    // A gateway may decode `%3B` before the backend drops it.
    add_rewritten(&mut spellings, b';', without_parameters);

    let mut readings = SmallVec::new();
    for spelling in spellings {
        for dots in [
            Dots::AfterMergingSlashes,
            Dots::BeforeMergingSlashes,
            Dots::Kept,
        ] {
            let reading = Reading::from(rejoin(&spelling, dots));
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
}

fn add_rewritten(spellings: &mut Vec<Vec<u8>>, if_it_has: u8, rewrite: impl Fn(&[u8]) -> Vec<u8>) {
    let rewritten: Vec<_> = spellings
        .iter()
        .filter(|it| it.contains(&if_it_has))
        .map(|it| rewrite(it))
        .collect();
    spellings.extend(rewritten);
}

/// As Java's servers do: `/a;x/b;y` is `/a/b`.
fn without_parameters(path: &[u8]) -> Vec<u8> {
    path.split(|byte| *byte == b'/')
        .map(before_semicolon)
        .collect::<Vec<_>>()
        .join(&b'/')
}

/// Some routers take `;` for the start of the query.
fn before_semicolon(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == b';').next().unwrap_or_default()
}

/// Whether the readings of a path would take too much memory. No real path is near it.
pub(crate) fn has_too_many_readings(path: &[u8]) -> bool {
    path.len() > MAX_BYTES_WITH_SEMICOLON && decode(path, false).contains(&b';')
}

/// Whether no backend has cause to read a path otherwise than as it stands. Some normalise nothing,
/// some decode twice, and some drop a control byte or stop at one.
pub(crate) fn is_plainly_spelled(path: &[u8]) -> bool {
    let is_doubtful = |rest: &[u8]| match escaped_byte(rest) {
        Some(b'%') => rest
            .get(3..5)
            .is_some_and(|next| next.iter().all(u8::is_ascii_hexdigit)),
        Some(byte) => {
            byte.is_ascii_control() || byte.is_ascii_alphanumeric() || b"-._".contains(&byte)
        }
        None => rest[0].is_ascii_control() || rest.starts_with(b"//"),
    };
    !(0..path.len()).any(|at| is_doubtful(&path[at..]))
}

/// The byte that an escape at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let [b'%', high, low, ..] = text else {
        return None;
    };
    Some(digit(high)? << 4 | digit(low)?)
}

/// Gives each byte one spelling: itself, or an upper-case escape where it would change how the path
/// splits.
pub(crate) fn decode(path: &[u8], slashes_too: bool) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(path.len());
    let mut rest = path;
    while let [first, after @ ..] = rest {
        let escape = escaped_byte(rest);
        match escape.unwrap_or(*first) {
            b'/' if escape.is_some() && !slashes_too => decoded.extend(b"%2F"),
            b'%' => decoded.extend(b"%25"),
            b'?' => decoded.extend(b"%3F"),
            b'#' => decoded.extend(b"%23"),
            byte => decoded.push(byte),
        }
        rest = if escape.is_some() { &after[2..] } else { after };
    }
    decoded
}

#[derive(Clone, Copy, PartialEq)]
enum Dots {
    /// As nginx does: `/a//..` is `/`.
    AfterMergingSlashes,
    /// As RFC 3986 and browsers do: `/a//..` is `/a`.
    BeforeMergingSlashes,
    Kept,
}

fn rejoin(path: &[u8], dots: Dots) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in path
        .split(|byte| *byte == b'/')
        .filter(|it| !it.is_empty() || dots == Dots::BeforeMergingSlashes)
    {
        match segment {
            b"." if dots != Dots::Kept => {}
            b".." if dots != Dots::Kept => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    kept.into_iter()
        .filter(|segment| !segment.is_empty())
        .flat_map(|segment| b"/".iter().chain(segment))
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn normal(target: &[u8]) -> Vec<u8> {
        readings(split_target(target).0)[0].to_vec()
    }

    #[test]
    fn backends_readings_are_all_offered() {
        let offered: Vec<_> = readings(b"/a/../b%2fc/")
            .iter()
            .map(|it| String::from_utf8_lossy(it).into_owned())
            .collect();
        assert_eq!(offered, ["/b%2Fc", "/a/../b%2Fc", "/b/c", "/a/../b/c"]);
        assert!(readings(b"/p/..%3Bx/..;y/login;z").contains(&b"/p/login"[..].into()));
        assert!(readings(b"/login%3Bz").contains(&b"/login"[..].into()));
        assert_eq!(normal(b"/login;z"), b"/login;z");
        assert_eq!(normal(b"HTTP://host//a/../%6cogin/?x=/y"), b"/login");
        assert_eq!(normal(b"/%252e%252e/%zz"), b"/%252e%252e/%25zz");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2_000) })]

        #[test]
        fn the_normal_form_is_clean_and_final(target in prop::collection::vec(prop::sample::select(&b"//..%%22eEfF5a?#\xff"[..]), 0..24)) {
            let path = normal(&target);
            prop_assert_eq!(&normal(&path), &path);
            prop_assert!(path.split(|byte| *byte == b'/').skip(1).all(|segment| !matches!(segment, b"" | b"." | b"..")));
        }

        #[test]
        fn no_disguise_changes_it(parts in prop::collection::vec(("[a-z0-9~-]{1,5}", 0..5usize, any::<bool>()), 1..6)) {
            let (mut plain, mut disguised) = (String::new(), String::new());
            for (segment, detour, escaped) in parts {
                plain += &format!("/{segment}");
                disguised += ["/", "//", "/./", "/x/../", "/x/%2e%2E/"][detour];
                disguised += &if escaped { segment.bytes().map(|byte| format!("%{byte:02x}")).collect() } else { segment };
            }
            prop_assert_eq!(normal(format!("{disguised}/?a=/b").as_bytes()), plain.as_bytes());
        }
    }
}
