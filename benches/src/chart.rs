//! The headline ratios as bars on a logarithmic scale, for docs/performance.md.

use std::sync::Mutex;

use crate::report::number;
use crate::rounds::Rounds;

static BARS: Mutex<Vec<(String, f64)>> = Mutex::new(Vec::new());

pub(crate) fn add(label: impl Into<String>, times_as_fast: Rounds) {
    BARS.lock()
        .unwrap()
        .push((label.into(), times_as_fast.median()));
}

/// Writes performance.svg beside this program.
pub(crate) fn write() {
    const PARITY: f64 = 470.0;
    let bars = BARS.lock().unwrap();
    let height = 50 + 26 * bars.len();
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {height}" font-family="sans-serif" font-size="13">"#
    );
    svg += r##"<rect width="100%" height="100%" fill="#fff"/><text x="10" y="22" font-weight="bold">"##;
    svg += "Ratewell's speed as a multiple of each peer's (logarithmic; left of the line is a \
            loss)</text>\n";
    for ((label, ratio), y) in bars.iter().zip((40..).step_by(26)) {
        let (length, colour) = (
            36.0 * ratio.log2(),
            if *ratio < 1.0 { "#b4380f" } else { "#0b7268" },
        );
        let (left, right) = (PARITY + length.min(0.0), PARITY + length.max(0.0));
        svg += &format!(
            r#"<rect x="{left:.0}" y="{y}" width="{:.0}" height="18" fill="{colour}"/>"#,
            right - left
        );
        svg += &format!(r#"<text x="10" y="{}">{label}</text>"#, y + 14);
        svg += &format!(
            "<text x=\"{:.0}\" y=\"{}\">{}x</text>\n",
            right + 6.0,
            y + 14,
            number(*ratio)
        );
    }
    svg += &format!(
        "<path d=\"M{PARITY} 34V{}\" stroke=\"#555\"/></svg>\n",
        height - 10
    );
    let path = std::env::current_exe()
        .unwrap()
        .with_file_name("performance.svg");
    std::fs::write(&path, svg).unwrap();
    eprintln!("\nThe chart is in {}", path.display());
}
