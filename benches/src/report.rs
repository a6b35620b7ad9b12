//! Markdown tables of figures, each beside what it is compared with.

use crate::rounds::Rounds;

/// Three significant digits, with thousands marked.
pub(crate) fn number(value: f64) -> String {
    if value < 100.0 {
        let text = format!("{value:.*}", if value < 10.0 { 2 } else { 1 });
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    let unit = 10f64.powi(value.log10() as i32 - 2);
    let digits = format!("{:.0}", (value / unit).round() * unit);
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// The lowest and the highest round. Nothing for what was measured once.
fn spread(rounds: Rounds) -> String {
    let [low, high] = rounds.range().map(number);
    if low == high {
        String::new()
    } else {
        format!("{low} to {high}")
    }
}

pub(crate) fn comparisons(title: &str, beside: &str) {
    println!(
        "\n### {title}\n\n| Case | Unit | Ratewell | {beside} | Ratio | Spread |\n| --- | --- | \
         --: | --: | --: | --- |"
    );
}

/// The ratio is taken within each round, when both had the same machine.
pub(crate) fn compare(case: &str, unit: &str, ours: impl Into<Rounds>, other: impl Into<Rounds>) {
    let (ours, other) = (ours.into(), other.into());
    let ratio = ours / other;
    let [ours, other, median] = [ours, other, ratio].map(|rounds| number(rounds.median()));
    println!(
        "| {case} | {unit} | {ours} | {other} | {median} | {} |",
        spread(ratio)
    );
}

pub(crate) fn figures(title: &str) {
    println!("\n### {title}\n\n| Case | Unit | Figure | Spread |\n| --- | --- | --: | --- |");
}

pub(crate) fn figure(case: &str, unit: &str, value: impl Into<Rounds>) {
    let value = value.into();
    println!(
        "| {case} | {unit} | {} | {} |",
        number(value.median()),
        spread(value)
    );
}

pub(crate) fn latencies(what: &str, rate: f64, micros: [Rounds; 3]) {
    let micros = micros.map(|rounds| number(rounds.median())).join(" / ");
    println!(
        "| {what} at half load, {} a second | µs: p50 / p99 / p99.9 | {micros} | |",
        number(rate)
    );
}
