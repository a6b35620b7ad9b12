//! A rule's `except`. It is the mirror of `match`: a doubt about a request counts against the
//! exception.

use http::HeaderName;
use ratewell::http::header_values;
use smallvec::SmallVec;

use super::conditions::Conditions;
use super::pattern::Pattern;
use crate::readings::Readings;

/// Whether, however a backend reads the request, one of the exceptions holds.
pub(crate) fn is_excepted(exceptions: &[Conditions], readings: &Readings) -> bool {
    if exceptions.is_empty() || readings.paths.is_empty() {
        return false;
    }
    let is_covered = |method: &[u8]| {
        let fitting: SmallVec<[_; 4]> = exceptions
            .iter()
            .filter(|it| it.has_method(method) && has_rest(it, readings))
            .collect();
        readings
            .paths
            .iter()
            .all(|path| fitting.iter().any(|it| has_path(it, path, readings)))
    };
    is_covered(readings.request.method)
        && readings
            .method_overrides()
            .is_some_and(|overrides| overrides.iter().all(|method| is_covered(method)))
}

/// Some backends route by the path as it was sent, so that must be spelled as the pattern is.
fn has_path(exception: &Conditions, reading: &[u8], readings: &Readings) -> bool {
    let fits = |pattern: &Pattern| {
        pattern.matches(reading, exception.case_sensitive).is_some()
            && pattern.ends_as(readings.path)
    };
    exception.paths.is_empty() || exception.paths.iter().any(fits) && readings.is_plainly_spelled()
}

fn has_rest(exception: &Conditions, readings: &Readings) -> bool {
    let headers = readings.request.headers;
    let has_only = |(name, values): &(HeaderName, Vec<String>)| {
        headers.contains_key(name)
            && header_values(headers, name)
                .all(|(sent, _)| values.iter().any(|own| own.as_bytes() == sent))
    };
    exception.has_host(readings.request.host) && exception.headers.iter().all(has_only)
}
