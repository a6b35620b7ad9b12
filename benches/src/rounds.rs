//! A figure with its value in each round. Arithmetic goes round by round.

use std::ops::{Div, Mul, Sub};

pub(crate) const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
pub(crate) struct Rounds(pub(crate) [f64; ROUNDS]);

impl Rounds {
    fn sorted(mut self) -> [f64; ROUNDS] {
        self.0.sort_by(f64::total_cmp);
        self.0
    }

    pub(crate) fn median(self) -> f64 {
        self.sorted()[ROUNDS / 2]
    }

    pub(crate) fn range(self) -> [f64; 2] {
        [self.sorted()[0], self.sorted()[ROUNDS - 1]]
    }

    fn with(self, other: impl Into<Self>, combine: fn(f64, f64) -> f64) -> Self {
        let other = other.into();
        Self(std::array::from_fn(|round| {
            combine(self.0[round], other.0[round])
        }))
    }
}

impl From<f64> for Rounds {
    fn from(value: f64) -> Self {
        Self([value; ROUNDS])
    }
}

impl<T: Into<Self>> Div<T> for Rounds {
    type Output = Self;

    fn div(self, other: T) -> Self {
        self.with(other, f64::div)
    }
}

impl<T: Into<Self>> Mul<T> for Rounds {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        self.with(other, f64::mul)
    }
}

impl Sub for Rounds {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, f64::sub)
    }
}

impl Div<Rounds> for f64 {
    type Output = Rounds;

    fn div(self, other: Rounds) -> Rounds {
        Rounds::from(self) / other
    }
}
