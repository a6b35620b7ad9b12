//! The report as one page with no script, in the playground's style.

use super::chart;
use super::figures::{Report, RuleReport};
use super::tables::{Table, share};
use ratewell::text::{counted, grouped};

const REPORT_STYLE: &str = include_str!("../../assets/report.css");

const MOST_WARNINGS_UNFOLDED: usize = 3;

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

/// On a narrow page each row is stacked, so each cell carries its head.
fn table(Table { rows, notes }: &Table) -> String {
    let heads: Vec<_> = rows[0].iter().map(|head| escaped(head)).collect();
    let mut html = String::from("<div><table><tr>");
    html.extend(heads.iter().map(|head| format!("<th>{head}</th>")));
    for row in &rows[1..] {
        html += "<tr>";
        for (head, cell) in heads.iter().zip(row) {
            html += &format!(r#"<td data-head="{head}">{}</td>"#, escaped(cell));
        }
    }
    html + &format!(
        "</table><p class=hint>{}</p></div>",
        escaped(&notes.join(" "))
    )
}

/// All of the warnings, in one notice. A long list starts folded, so that it hides no result.
fn notice(warnings: &[String]) -> String {
    if warnings.is_empty() {
        return String::new();
    }
    let items: String = warnings
        .iter()
        .map(|it| format!("<li>{}</li>", escaped(it)))
        .collect();
    let open = if warnings.len() <= MOST_WARNINGS_UNFOLDED {
        " open"
    } else {
        ""
    };
    let count = counted(warnings.len() as u64, "warning");
    format!(
        "<details class=problem{open}><summary>{count}, which may change these figures</summary><ul>{items}</ul></details>"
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
    let mut figures = vec![
        ("Requests", grouped(rule.requests)),
        ("Admitted", grouped(rule.timeline.total.admitted())),
        ("Would be denied", share(rule.denied, rule.requests)),
        ("Keys", grouped(rule.keys)),
        ("Keys with a denial", share(rule.keys_denied, rule.keys)),
    ];
    if rule.denied_by_others > 0 {
        figures.insert(
            3,
            ("Denied by another rule", grouped(rule.denied_by_others)),
        );
    }
    let bars = chart::figures(&rule.timeline, report)
        .as_ref()
        .map(table)
        .unwrap_or_default();
    let (figures, chart, advice, tables) = (
        facts(&figures),
        chart::drawing(&rule.timeline, report),
        escaped(&rule.advice()),
        rule.tables(report).iter().map(table).collect::<String>(),
    );
    format!(
        "<section class=card>{heading}{figures}{chart}\
         <details><summary>Each bar's time and figures</summary>{bars}</details>\
         <p class=verdict>{advice}</p><div class=tables>{tables}</div></section>\n"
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
        let warnings = notice(&self.warnings);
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
<main><div class=stack><section class=card>{figures}{warnings}{readings}</section>
{cards}</div></main>
</html>
"#
        )
    }
}
