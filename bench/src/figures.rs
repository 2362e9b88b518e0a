//! Repeated measurements, and how they are shown.

use anyhow::Result;

/// One value for each round.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

/// Each round measures every case once, so that a drift of the machine touches all alike.
pub fn alternate<C: Copy, const N: usize>(
    rounds: usize,
    cases: [C; N],
    mut measure: impl FnMut(C) -> Result<f64>,
) -> Result<[Samples; N]> {
    let mut samples = [(); N].map(|()| Samples::default());
    for _ in 0..rounds {
        for (samples, case) in samples.iter_mut().zip(cases) {
            samples.0.push(measure(case)?);
        }
    }
    Ok(samples)
}

impl Samples {
    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self(self.0.iter().copied().map(change).collect())
    }

    /// Round by round.
    pub fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(&own, &other)| combine(own, other)).collect())
    }

    pub fn ratio(&self, base: &Self) -> Self {
        self.with(base, |own, base| own / base)
    }

    pub fn sum(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The median, then the least and the greatest.
    pub fn shown(&self, decimals: usize, unit: &str) -> String {
        let mut values = self.0.clone();
        values.sort_by(f64::total_cmp);
        let [least, median, greatest] = [0, values.len() / 2, values.len() - 1].map(|index| values[index]);
        format!("{median:.decimals$}{unit} ({least:.decimals$} to {greatest:.decimals$})")
    }
}

pub fn row(measure: &str, figure: impl std::fmt::Display) {
    println!("| {measure} | {figure} |");
}
