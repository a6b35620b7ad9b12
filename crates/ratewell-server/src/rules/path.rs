//! Normalises a request's path. Backends differ on `..` and `%2F`, so a path can have several readings.

use std::borrow::Cow;

use memchr::memchr2;
use smallvec::{SmallVec, smallvec};

/// A path with no empty segment and no trailing slash. The root is empty.
pub(super) type Reading<'a> = Cow<'a, [u8]>;

/// The path and the query of a request's target, which may be a whole URL.
pub(super) fn split_target(target: &[u8]) -> (&[u8], &[u8]) {
    let (path, rest) = target.split_at(memchr2(b'?', b'#', target).unwrap_or(target.len()));
    let query = rest.strip_prefix(b"?").unwrap_or_default();
    if path.starts_with(b"/") {
        return (path, query);
    }
    let after_scheme = [&b"http://"[..], b"https://"].into_iter().find_map(|scheme| {
        path.split_at_checked(scheme.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
            .map(|(_, rest)| rest)
    });
    let after_host = after_scheme.map(|rest| &rest[rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len())..]);
    (after_host.unwrap_or(path), query)
}

pub(super) fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|byte| *byte == b'/').filter(|segment| !segment.is_empty())
}

/// The distinct readings of a path. The first is the normal form, which keys use.
pub(super) fn readings(path: &[u8]) -> SmallVec<[Reading<'_>; 1]> {
    // With no early exit, the compiler does many bytes at a time.
    let is_odd = |(&byte, &next): (&u8, &u8)| (next == b'%') | (byte == b'/') & ((next == b'/') | (next == b'.'));
    if path.starts_with(b"/") && !path.iter().zip(&path[1..]).fold(false, |odd, pair| odd | is_odd(pair)) {
        return smallvec![path.strip_suffix(b"/").unwrap_or(path).into()];
    }
    let mut readings = SmallVec::new();
    for decoded in [decode(path, false), decode(path, true)] {
        for resolve_dots in [true, false] {
            let reading = Reading::from(rejoin(&decoded, resolve_dots));
            if !readings.contains(&reading) {
                readings.push(reading);
            }
        }
    }
    readings
}

/// Gives each byte one spelling: itself, or an upper-case escape where it would change how the path splits.
pub(super) fn decode(path: &[u8], slashes_too: bool) -> Vec<u8> {
    let (mut decoded, mut rest) = (Vec::with_capacity(path.len()), path);
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    while let [first, after @ ..] = rest {
        let escape = match rest {
            [b'%', high, low, ..] => digit(*high).zip(digit(*low)).map(|(high, low)| high << 4 | low),
            _ => None,
        };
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

fn rejoin(path: &[u8], resolve_dots: bool) -> Vec<u8> {
    let mut joined = Vec::with_capacity(path.len() + 1);
    for segment in segments(path) {
        match segment {
            b"." if resolve_dots => {}
            b".." if resolve_dots => joined.truncate(joined.iter().rposition(|byte| *byte == b'/').unwrap_or(0)),
            _ => {
                joined.push(b'/');
                joined.extend(segment);
            }
        }
    }
    joined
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
        let offered: Vec<_> =
            readings(b"/a/../b%2fc/").iter().map(|it| String::from_utf8_lossy(it).into_owned()).collect();
        assert_eq!(offered, ["/b%2Fc", "/a/../b%2Fc", "/b/c", "/a/../b/c"]);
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
