//! Markdown tables of figures, each beside what it is compared with.

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Goal {
    fn judge(self, value: f64) -> String {
        let (sign, bound, met) = match self {
            Self::AtLeast(bound) => ("≥", bound, value >= bound),
            Self::AtMost(bound) => ("≤", bound, value <= bound),
            Self::None => return String::new(),
        };
        format!("{sign} {}{}", number(bound), if met { "" } else { ", **missed**" })
    }
}

/// Three significant digits, with thousands marked.
pub(crate) fn number(value: f64) -> String {
    if value < 100.0 {
        let text = format!("{value:.*}", if value < 10.0 { 2 } else { 1 });
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    let unit = 10f64.powi(value.log10() as i32 - 2);
    let digits = format!("{:.0}", (value / unit).round() * unit);
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(crate) fn comparisons(title: &str, beside: &str) {
    println!(
        "\n### {title}\n\n| Case | Unit | Ratewell | {beside} | Ratio | Goal |\n| --- | --- | --: | --: | --: | --- |"
    );
}

pub(crate) fn compare(case: &str, unit: &str, ours: f64, other: f64, goal: Goal) {
    let ratio = ours / other;
    println!("| {case} | {unit} | {} | {} | {} | {} |", number(ours), number(other), number(ratio), goal.judge(ratio));
}

pub(crate) fn figures(title: &str) {
    println!("\n### {title}\n\n| Case | Unit | Figure | Goal |\n| --- | --- | --: | --- |");
}

pub(crate) fn figure(case: &str, unit: &str, value: f64, goal: Goal) {
    println!("| {case} | {unit} | {} | {} |", number(value), goal.judge(value));
}

pub(crate) fn latencies(what: &str, rate: f64, micros: [f64; 3]) {
    let micros = micros.map(number).join(" / ");
    println!("| {what} at half load, {} a second | µs: p50 / p99 / p99.9 | {micros} | |", number(rate));
}
