//! What a replay prints. `text` and `html` lay out the same `tables` of the `figures`.

mod chart;
mod decision_line;
mod figures;
mod html;
mod keys;
mod tables;
mod text;

pub(super) use self::decision_line::DecisionLine;
pub(super) use self::figures::Report;
