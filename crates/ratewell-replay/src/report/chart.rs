//! A rule's requests over time: those admitted above a line, and those denied below it.

use ratewell::text::{grouped, length};

use super::figures::Report;
use super::tables::{Table, table};
use crate::instant::{SECOND, rfc_3339};
use crate::timeline::{Counts, Timeline};

/// The steps between the time labels. A narrow page shows every other label.
const STEPS: u64 = 4;

/// A chart is at least this many bins wide, so that a short log's bars stay narrow.
const LEAST_BINS: u64 = 30;

fn time_of(second: u64, report: &Report) -> String {
    report.short_time(&rfc_3339(second * SECOND))
}

pub(super) fn figures(timeline: &Timeline, report: &Report) -> Option<Table> {
    let rows = timeline.bins.iter().map(|(second, it)| {
        [
            time_of(*second, report),
            grouped(it.admitted()),
            grouped(it.denied),
            grouped(it.denied_by_others),
        ]
    });
    table(
        ["From", "Admitted", "Denied", "Denied by another rule"],
        rows,
    )
}

pub(super) fn drawing(timeline: &Timeline, report: &Report) -> String {
    let Timeline {
        bins,
        bin_seconds,
        total,
        ..
    } = timeline;
    let start = bins.first().map_or(0, |bin| bin.0);
    let last = bins.last().map_or(0, |bin| bin.0);
    // Each label then falls on the edge of a bin.
    let width = ((last - start) / bin_seconds + 1)
        .max(LEAST_BINS)
        .next_multiple_of(STEPS);
    let most = |count: fn(Counts) -> u64| bins.iter().map(|bin| count(bin.1)).max().unwrap_or(0);
    let (above, below) = (
        most(Counts::admitted),
        most(|it| it.denied + it.denied_by_others),
    );
    let scale = 92.0 / (above + below).max(1) as f64;
    let height_of = |count: u64| {
        if count == 0 {
            0.0
        } else {
            (count as f64 * scale).max(1.0)
        }
    };
    let line = 4.0 + above as f64 * scale;

    let mut bars = String::new();
    for (second, it) in bins {
        let (x, time) = ((second - start) / bin_seconds, time_of(*second, report));
        let parts = [
            (
                "admitted",
                "admitted",
                it.admitted(),
                line - height_of(it.admitted()),
            ),
            ("denied", "denied", it.denied, line),
            (
                "elsewhere",
                "denied by another rule",
                it.denied_by_others,
                line + height_of(it.denied),
            ),
        ];
        for (class, what, count, y) in parts.into_iter().filter(|part| part.2 > 0) {
            let height = height_of(count);
            bars += &format!(
                r#"<rect class="{class}" x="{x}.1" width="0.8" y="{y:.2}" height="{height:.2}"><title>{time}: {count} {what}</title></rect>"#
            );
        }
    }
    let mut labels = String::new();
    for x in (0..=width).step_by((width / STEPS) as usize) {
        bars += &format!(r#"<line x1="{x}" x2="{x}" y1="96" y2="100"/>"#);
        let time = time_of(start + x * bin_seconds, report);
        labels += &format!("<span>{}</span>", time.replace(' ', "<br>"));
    }

    let elsewhere = match total.denied_by_others {
        0 => "",
        _ => r#"<span><i class="swatch elsewhere"></i>Denied by another rule</span>"#,
    };
    let (above, below, each) = (grouped(above), grouped(below), length(bin_seconds * 1_000));
    format!(
        r#"<p class=legend><span><i class="swatch admitted"></i>Admitted, above the line: up to {above} in {each}</span>
<span><i class="swatch denied"></i>Denied, below it: up to {below}</span>{elsewhere}</p>
<div><svg class="chart tall" viewBox="0 0 {width} 100" preserveAspectRatio="none" role="img" aria-label="Requests over time">{bars}
<line x1="0" x2="{width}" y1="{line:.2}" y2="{line:.2}"/></svg><p class=axis>{labels}</p></div>"#
    )
}
