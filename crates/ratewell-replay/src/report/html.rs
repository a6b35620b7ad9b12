//! The report as one page with no script, in the playground's style.

use super::figures::{Report, RuleReport};
use super::tables::{self, Table, share};
use crate::instant::{SECOND, rfc_3339};
use crate::timeline::Timeline;
use ratewell::text::grouped;

const REPORT_STYLE: &str = include_str!("../../assets/report.css");

/// How many time labels a chart has. A narrow page shows fewer.
const TICKS: u64 = 5;

/// A chart is at least this many bins wide, so that a short log's bars stay narrow.
const LEAST_BINS: u64 = 30;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

fn facts(facts: &[(&str, String)]) -> String {
    let each: String = facts
        .iter()
        .map(|(label, value)| format!("<p>{label}<b>{}</b></p>", escaped(value)))
        .collect();
    format!("<div class=facts>{each}</div>")
}

fn table(table: &Table) -> String {
    let row = |(index, cells): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            cells
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell)))
                .collect::<String>()
        )
    };
    format!(
        "<div class=scrolls tabindex=0><table>{}</table></div>",
        table.iter().enumerate().map(row).collect::<String>()
    )
}

/// Draws admitted requests above the line, and denied ones below it.
fn chart(
    Timeline {
        bins, bin_seconds, ..
    }: &Timeline,
    report: &Report,
) -> String {
    let (start, last) = (
        bins.first().map_or(0, |bin| bin.0),
        bins.last().map_or(0, |bin| bin.0),
    );
    let width = ((last - start) / bin_seconds + 1).max(LEAST_BINS);
    let above = bins
        .iter()
        .map(|(_, it)| it.requests - it.denied)
        .max()
        .unwrap_or(0);
    let below = bins.iter().map(|(_, it)| it.denied).max().unwrap_or(0);
    let scale = 92.0 / (above + below).max(1) as f64;
    let line = 4.0 + above as f64 * scale;
    let time_of = |second: u64| report.short_time(&rfc_3339(second * SECOND));
    let mut bars = String::new();
    for (second, counts) in bins {
        let (x, time) = ((second - start) / bin_seconds, time_of(*second));
        for (class, count) in [
            ("admitted", counts.requests - counts.denied),
            ("denied", counts.denied),
        ]
        .into_iter()
        .filter(|it| it.1 > 0)
        {
            let height = (count as f64 * scale).max(1.0);
            let y = if class == "denied" {
                line
            } else {
                line - height
            };
            bars += &format!(
                r#"<rect class="{class}" x="{x}.1" width="0.8" y="{y:.2}" height="{height:.2}"><title>{time}: {count} {class}</title></rect>"#
            );
        }
    }
    let tick = |nth: u64| {
        format!(
            "<span>{}</span>",
            time_of(start + width * bin_seconds * nth / (TICKS - 1))
        )
    };
    let ticks: String = (0..TICKS).map(tick).collect();
    let rows = bins.iter().map(|(second, it)| {
        [
            time_of(*second),
            grouped(it.requests - it.denied),
            grouped(it.denied),
        ]
    });
    let figures = tables::table(["From", "Admitted", "Denied"], rows)
        .as_ref()
        .map(table)
        .unwrap_or_default();
    format!(
        r#"<p class=legend><span><i class="swatch admitted"></i>Admitted, above the line: up to {above} in {bin_seconds} s</span>
<span><i class="swatch denied"></i>Denied, below it: up to {below}</span></p>
<div><svg class="chart tall" viewBox="0 0 {width} 100" preserveAspectRatio="none" role="img" aria-label="Requests over time">{bars}
<line x1="0" x2="{width}" y1="{line:.2}" y2="{line:.2}"/></svg><p class=axis>{ticks}</p></div>
<details><summary>Each bar's time and figures</summary>{figures}</details>"#
    )
}

fn card(rule: &RuleReport, report: &Report) -> String {
    let shadow = if rule.shadow {
        "<span class=tag>shadow</span>"
    } else {
        ""
    };
    let heading = format!(
        "<div><h2>{}{shadow}</h2><p class=hint>{}</p></div>",
        escaped(&rule.name),
        escaped(&rule.limits_text())
    );
    if rule.requests == 0 {
        return format!("<section class=card>{heading}<p>It matched no request.</p></section>\n");
    }
    let figures = facts(&[
        ("Requests", grouped(rule.requests)),
        ("Would be denied", share(rule.denied, rule.requests)),
        ("Keys", grouped(rule.keys)),
        ("Keys with a denial", share(rule.keys_denied, rule.keys)),
    ]);
    let (chart, advice, tables) = (
        chart(&rule.timeline, report),
        escaped(&rule.advice()),
        rule.tables(report).iter().map(table).collect::<String>(),
    );
    format!(
        "<section class=card>{heading}{figures}{chart}<p class=verdict>{advice}</p><div \
         class=tables>{tables}</div></section>\n"
    )
}

impl Report {
    pub(crate) fn html(&self, style: &str) -> String {
        let figures = facts(&[
            ("Requests", grouped(self.requests)),
            ("Allowed", grouped(self.allowed)),
            ("Denied", share(self.denied, self.requests)),
            ("Lines skipped", grouped(self.skipped)),
            ("Lines late", grouped(self.late)),
        ]);
        let reading = |[way, example]: &[String; 2]| {
            format!("<p class=hint>{}<br>{}</p>", escaped(way), escaped(example))
        };
        let readings: String = self.readings().iter().map(reading).collect();
        let warnings: String = self
            .warnings
            .iter()
            .map(|it| format!("<p class=problem>{}</p>", escaped(it)))
            .collect();
        let (scope, cards) = (
            escaped(&self.scope()),
            self.rules
                .iter()
                .map(|rule| card(rule, self))
                .collect::<String>(),
        );
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Ratewell replay</title>
<style>{style}{REPORT_STYLE}</style>
<header><h1>Ratewell replay</h1><p class=hint>{scope}. Times are in UTC.</p></header>
<main>{warnings}<div class=stack><section class=card>{figures}{readings}</section>
{cards}</div></main>
</html>
"#
        )
    }
}
