//! The report's words and tables, which the terminal and the page share.

use super::figures::{LimitReport, Percentiles, Report, RuleReport};
use crate::read::Reading;
use ratewell::text::{counted, grouped};

pub(super) struct Table {
    /// The heads come first. The first column is text, and the others are figures.
    pub(super) rows: Vec<Vec<String>>,
    /// What a reader needs to understand it. Each is a sentence, and goes below it.
    pub(super) notes: Vec<String>,
}

impl Table {
    fn with_notes(self, notes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let notes = notes.into_iter().map(Into::into).collect();
        Self { notes, ..self }
    }
}

const ABOUT_PEAKS: [&str; 2] = [
    "A key's peak is the most that it asked for in one period, denied or not.",
    "Half of the keys stayed within p50, 99 in 100 within p99, and 999 in 1,000 within p99.9.",
];
const ABOUT_COMPARISON: [&str; 2] = [
    "Worst span is the most that one key was allowed in any one period.",
    "Unlike the log counts the requests that the sliding log, which is exact, decided otherwise.",
];

/// Formats a count and its share, as in `12 (3.4%)`. A share is never rounded to 0% or 100%.
pub(super) fn share(part: u64, whole: u64) -> String {
    let percent = 100.0 * part as f64 / whole.max(1) as f64;
    let percent = if part == 0 || part == whole {
        percent
    } else {
        percent.clamp(0.01, 99.99)
    };
    format!(
        "{} ({percent:.digits$}%)",
        grouped(part),
        digits = if (0.1..99.9).contains(&percent) {
            1
        } else if percent.fract() == 0.0 {
            0
        } else {
            2
        }
    )
}

pub(super) fn table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<Table> {
    let rows: Vec<_> = [heads.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(Vec::from)
        .collect();
    (rows.len() > 1).then_some(Table {
        rows,
        notes: Vec::new(),
    })
}

impl Report {
    pub(super) fn scope(&self) -> String {
        let files = match &self.files[..] {
            [only] => only.name.clone(),
            all => counted(all.len() as u64, "file"),
        };
        format!("{files}, {} to {}", self.from, self.to)
    }

    /// Describes each distinct way in which the files were read, with one line as an example.
    pub(super) fn readings(&self) -> Vec<[String; 2]> {
        let mut readings = Vec::<[String; 2]>::new();
        for file in &self.files {
            for reading in &file.readings {
                let fields: Vec<_> = reading
                    .fields
                    .iter()
                    .map(|(what, name)| format!("{what}={name}"))
                    .collect();
                let fields = if fields.is_empty() {
                    String::new()
                } else {
                    format!(", with {}", fields.join(", "))
                };
                let order = if file.newest_first {
                    ", newest first"
                } else {
                    ""
                };
                let way = format!("Read as {}{order}{fields}.", reading.format.description());
                if readings.iter().all(|[earlier, _]| *earlier != way) {
                    let place = if self.files.len() > 1 {
                        format!(" of {}", file.name)
                    } else {
                        String::new()
                    };
                    readings.push([
                        way,
                        format!("Line {}{place} is {}", reading.line, understood(reading)),
                    ]);
                }
            }
        }
        readings
    }

    /// A time without its date, if the whole replay is within one day.
    pub(super) fn short_time(&self, time: &str) -> String {
        let (date, clock) = time.split_once('T').unwrap_or_default();
        let clock = clock.get(..8).unwrap_or(clock);
        if [&self.from, &self.to]
            .iter()
            .all(|end| end.starts_with(date))
        {
            clock.into()
        } else {
            format!("{date} {clock}")
        }
    }
}

fn understood(reading: &Reading) -> String {
    let who = if reading.format.is_of_events() {
        "key"
    } else {
        "client"
    };
    let parts = [
        ("time", Some(reading.time.clone())),
        (who, Some(reading.client.clone())),
        ("method", reading.method.clone()),
        ("host", reading.host.clone()),
        ("path", reading.path.clone()),
        ("cost", reading.cost.map(grouped)),
        ("plan", reading.plan.clone()),
    ];
    parts
        .into_iter()
        .filter_map(|(what, text)| Some(format!("{what} {}", text?)))
        .collect::<Vec<_>>()
        .join(", ")
}

impl RuleReport {
    pub(super) fn limits_text(&self) -> String {
        self.limits
            .iter()
            .map(|it| it.limit.clone())
            .collect::<Vec<_>>()
            .join(" and ")
    }

    pub(super) fn advice(&self) -> String {
        let limits: Vec<_> = self
            .limits
            .iter()
            .map(|it| format!("{}/{}", it.peak_use.p99_9, it.period))
            .collect();
        let counted_keys = self.keys - self.keys_left_out;
        let advice = match counted_keys < 1_000 {
            _ if limits.is_empty() => return String::new(),
            _ if counted_keys == 0 => {
                return "Every key is under a plan or an override, so there is no peak to give."
                    .into();
            }
            // With so few keys, the 99.9th percentile is the busiest one, which may be the very
            // abuser.
            true => {
                let peak = |(peak, limit): (&String, &LimitReport)| {
                    let key = limit.busiest_key.as_deref().unwrap_or_default();
                    format!("{peak}, by {key}")
                };
                let peaks: Vec<_> = limits.iter().zip(&self.limits).map(peak).collect();
                let were = if peaks.len() == 1 {
                    "peak was"
                } else {
                    "peaks were"
                };
                format!("The highest {were} {}.", peaks.join(", and "))
            }
            false => format!(
                "A sliding log of {} would spare 99.9% of these keys.",
                limits.join(", or one of ")
            ),
        };
        match self.keys_left_out {
            0 => advice,
            keys => format!(
                "{advice} That leaves out {} under a plan or an override.",
                counted(keys, "key")
            ),
        }
    }

    pub(super) fn tables(&self, report: &Report) -> Vec<Table> {
        let peaks = self.limits.iter().map(|it| {
            let Percentiles {
                p50,
                p99,
                p99_9,
                max,
            } = it.peak_use;
            [
                format!("in any {}", it.period),
                grouped(p50),
                grouped(p99),
                grouped(p99_9),
                grouped(max),
            ]
        });
        let keys = self.most_denied.iter().map(|it| {
            let [first, last] =
                [&it.first_denied, &it.last_denied].map(|time| report.short_time(time));
            [
                it.key.clone(),
                grouped(it.requests),
                grouped(it.denied),
                first,
                last,
            ]
        });
        let (which, seconds) = match self.denied {
            0 => ("Busiest seconds", &self.busiest_seconds),
            _ => ("Seconds with most denials", &self.most_denied_seconds),
        };
        let seconds = seconds.iter().map(|it| {
            [
                report.short_time(&it.time),
                grouped(it.requests),
                grouped(it.denied),
            ]
        });
        let comparisons = self.limits.iter().map(|limit| {
            let rows = limit.comparison.iter().flatten().map(|it| {
                let differs = share(it.differs_from_log, it.allowed + it.denied);
                [
                    it.algorithm.into(),
                    grouped(it.allowed),
                    grouped(it.denied),
                    grouped(it.keys_denied),
                    grouped(it.worst_span),
                    differs,
                ]
            });
            let alone = format!(
                "{} alone under",
                limit.limit.split(' ').next().unwrap_or_default()
            );
            table(
                [
                    &alone,
                    "Allowed",
                    "Denied",
                    "Keys denied",
                    "Worst span",
                    "Unlike the log",
                ],
                rows,
            )
        });
        let mut comparisons: Vec<_> = comparisons.flatten().collect();
        let last = comparisons.pop().map(|it| it.with_notes(ABOUT_COMPARISON));
        let unlisted = self.keys_denied - self.most_denied.len() as u64;
        let unlisted = (unlisted > 0).then(|| format!("... and {} more.", grouped(unlisted)));
        let usual = [
            table(
                [
                    "Most denied keys",
                    "Requests",
                    "Denied",
                    "First denial",
                    "Last denial",
                ],
                keys,
            )
            .map(|it| it.with_notes(unlisted)),
            table([which, "Requests", "Denied"], seconds),
            table(["Peak use by key", "p50", "p99", "p99.9", "max"], peaks)
                .map(|it| it.with_notes(ABOUT_PEAKS)),
        ];
        usual
            .into_iter()
            .flatten()
            .chain(comparisons)
            .chain(last)
            .collect()
    }
}
