//! How long a vendor's response asks us to stay away. PHP has a twin, and spec/vendors.json holds
//! both to the same answers.

use std::time::{Duration, SystemTime};

/// A reset of this many seconds is a Unix time, and a thousand times as many is in milliseconds.
const LEAST_UNIX_TIME: f64 = 1e9;

/// `Date` has whole seconds, so a vendor's clock that seems this close to ours is taken as equal.
const SAME_CLOCK: f64 = 2.0;

/// The names are in any case, and may repeat.
pub(crate) struct VendorHeaders<'a> {
    pub(crate) lines: &'a [(String, String)],
    pub(crate) now: SystemTime,
}

pub(crate) fn is_refusal(status: u16) -> bool {
    matches!(status, 429 | 503)
}

impl VendorHeaders<'_> {
    /// `None` if the response names no time, or only nonsense.
    pub(crate) fn pause(&self, status: u16) -> Option<Duration> {
        let retry_after = || {
            self.longest_in("retry-after")
                .filter(|_| is_refusal(status))
        };
        let resets = || {
            let in_pairs = ["x-ratelimit", "x-rate-limit", "ratelimit"]
                .into_iter()
                .filter_map(|prefix| self.reset_of_pair(prefix));
            let policies = self.values("ratelimit").flat_map(policies_in);
            in_pairs
                .chain(policies.filter_map(|policy| self.reset_of_policy(policy)))
                .reduce(f64::max)
        };
        let seconds = retry_after().or_else(resets)?;
        Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let lines = self.lines.iter();
        lines
            .filter(move |line| line.0.eq_ignore_ascii_case(name))
            .map(|line| line.1.trim())
    }

    fn longest_in(&self, name: &str) -> Option<f64> {
        let values = self.values(name).flat_map(unjoined);
        values
            .filter_map(|text| self.seconds_until(text))
            .reduce(f64::max)
    }

    fn reset_of_pair(&self, prefix: &str) -> Option<f64> {
        let remaining = format!("{prefix}-remaining");
        let is_spent = self
            .values(&remaining)
            .any(|text| number(text) == Some(0.0));
        self.longest_in(&format!("{prefix}-reset"))
            .filter(|_| is_spent)
    }

    /// Reads `"name";r=0;t=5`, or an earlier draft's `limit=10, remaining=0, reset=5`.
    fn reset_of_policy(&self, policy: &str) -> Option<f64> {
        let parameter = |names: [&str; 2]| {
            let mut pairs = policy.split([';', ',']).filter_map(|it| it.split_once('='));
            Some(pairs.find(|pair| names.contains(&pair.0.trim()))?.1.trim())
        };
        let is_spent = number(parameter(["r", "remaining"])?) == Some(0.0);
        self.seconds_until(parameter(["t", "reset"])?)
            .filter(|_| is_spent)
    }

    /// The text is a number of seconds, a Unix time or a date.
    fn seconds_until(&self, text: &str) -> Option<f64> {
        let end = match number(text) {
            Some(seconds) if seconds < LEAST_UNIX_TIME => return Some(seconds),
            Some(seconds) if seconds < LEAST_UNIX_TIME * 1e3 => seconds,
            Some(millis) => millis / 1e3,
            None => date(text)?,
        };
        Some((end - self.vendors_now()).max(0.0))
    }

    fn vendors_now(&self) -> f64 {
        let ours = unix_time(self.now);
        let theirs = self.values("date").find_map(date);
        theirs
            .filter(|theirs| (theirs - ours).abs() > SAME_CLOCK)
            .unwrap_or(ours)
    }
}

/// `fetch` joins a repeated header's values with commas, and a date has a comma of its own.
fn unjoined(line: &str) -> Vec<&str> {
    let pieces: Vec<_> = line.split(", ").collect();
    let are_numbers = pieces.iter().all(|piece| number(piece).is_some());
    if are_numbers { pieces } else { vec![line] }
}

/// In the earlier draft the commas are inside the one policy.
fn policies_in(line: &str) -> Vec<&str> {
    if line.contains("remaining=") {
        vec![line]
    } else {
        line.split(',').collect()
    }
}

fn number(text: &str) -> Option<f64> {
    let is_plain = text.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    text.parse().ok().filter(|_| is_plain)
}

fn date(text: &str) -> Option<f64> {
    if let Ok(time) = httpdate::parse_http_date(text) {
        return Some(unix_time(time));
    }
    let time: jiff::Timestamp = text.parse().ok()?;
    Some(time.as_duration().as_secs_f64())
}

fn unix_time(time: SystemTime) -> f64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn each_response_in_the_spec_gives_its_pause() {
        let spec: Value = serde_json::from_str(include_str!("../../../spec/vendors.json")).unwrap();
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(spec["now"].as_u64().unwrap());
        for case in spec["responses"].as_array().unwrap() {
            let lines: Vec<_> = serde_json::from_value(case["headers"].clone()).unwrap();
            let pause =
                VendorHeaders { lines: &lines, now }.pause(case["status"].as_u64().unwrap() as u16);
            let capped = pause.map(|pause| pause.as_secs_f64().min(86_400.0));
            assert_eq!(capped, case["pause"].as_f64(), "{case}");
        }
    }
}
