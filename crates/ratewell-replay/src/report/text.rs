//! The report for a terminal. Text from a log was made printable when the report was built.

use super::figures::Report;
use super::tables::{Table, share};
use ratewell::text::{counted, grouped};

impl Report {
    pub(crate) fn text(&self) -> String {
        let mut text = format!("{}\n", self.scope());
        text.extend(
            self.readings()
                .iter()
                .map(|[way, example]| format!("{way}\n  {example}\n")),
        );
        text += "\n";
        text += &format!(
            "{}: {} allowed, {} denied",
            counted(self.requests, "request"),
            grouped(self.allowed),
            share(self.denied, self.requests)
        );
        for (count, what) in [(self.skipped, "skipped"), (self.late, "late")]
            .into_iter()
            .filter(|(count, _)| *count > 0)
        {
            text += &format!("; {} {what}", counted(count, "line"));
        }
        text += "\n";
        for rule in &self.rules {
            text += &format!(
                "\nRule {}{}: {}\n",
                rule.name,
                if rule.shadow { " (shadow)" } else { "" },
                rule.limits_text()
            );
            if rule.requests == 0 {
                text += "  It matched no request.\n";
                continue;
            }
            text += &format!(
                "  It would deny {} of {},",
                share(rule.denied, rule.requests),
                counted(rule.requests, "request")
            );
            text += &format!(
                " from {} of {}.\n",
                share(rule.keys_denied, rule.keys),
                counted(rule.keys, "key"),
            );
            if rule.denied_by_others > 0 {
                text += &format!(
                    "  Other rules would deny {} more of them.\n",
                    grouped(rule.denied_by_others)
                );
            }
            text += &format!("  {}\n", rule.advice());
            text.extend(rule.tables(self).iter().map(laid_out));
        }
        text
    }
}

fn laid_out(table: &Table) -> String {
    let width = |column: usize| {
        table
            .rows
            .iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let mut text = String::from("\n");
    for row in &table.rows {
        text += &format!("  {:<1$}", row[0], width(0).max(25));
        text.extend(
            row.iter()
                .enumerate()
                .skip(1)
                .map(|(column, cell)| format!("  {cell:>0$}", width(column).max(6))),
        );
        text += "\n";
    }
    text.extend(table.notes.iter().map(|note| format!("  {note}\n")));
    text
}
