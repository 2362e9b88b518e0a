//! Repeated measurements, and the table that shows them.

use anyhow::Result;

/// One value for each round.
pub struct Samples<T = f64>(Vec<T>);

/// Each round measures every case once, and every second one does so backwards, so that a drift of the
/// machine touches all alike.
pub fn alternate<C: Copy, T, const N: usize>(
    rounds: usize,
    cases: [C; N],
    mut measure: impl FnMut(C) -> Result<T>,
) -> Result<[Samples<T>; N]> {
    let mut samples = [(); N].map(|()| Samples(Vec::new()));
    let mut order: Vec<_> = (0..N).collect();
    for _ in 0..rounds {
        for &index in &order {
            samples[index].0.push(measure(cases[index])?);
        }
        order.reverse();
    }
    Ok(samples)
}

impl<T> Samples<T> {
    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Samples {
        Samples(self.0.iter().map(figure).collect())
    }
}

impl Samples {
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

    pub fn greatest(&self) -> Self {
        Self(self.0.iter().copied().max_by(f64::total_cmp).into_iter().collect())
    }

    /// The median, then its confidence interval.
    fn shown(&self, decimals: usize) -> String {
        let mut values = self.0.clone();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = f64::midpoint(values[last / 2], values[last.div_ceil(2)]);
        if last == 0 {
            return format!("{median:.decimals$}");
        }
        let outside = outside_interval(values.len());
        format!(
            "{median:.decimals$} ({:.decimals$} to {:.decimals$})",
            values[outside],
            values[last - outside]
        )
    }
}

/// How many values at each end lie outside the 95% confidence interval of the median, whatever their
/// distribution: each is below the true median as often as a coin shows heads.
fn outside_interval(count: usize) -> usize {
    let mut log_chance = count as f64 * 0.5_f64.ln();
    let mut tail = 0.0;
    for heads in 0..count {
        tail += log_chance.exp();
        if tail > 0.025 {
            return heads.saturating_sub(1);
        }
        log_chance += ((count - heads) as f64 / (heads + 1) as f64).ln();
    }
    0
}

pub fn print_head(released: &str) {
    println!("| Measure | Rounds | {released} | This build | Ratio |\n|---|---|---|---|---|");
}

/// A row with the figures of the released build and of this one.
pub fn compare(measure: &str, decimals: usize, [released, current]: [Samples; 2]) {
    let (rounds, ratio) = (current.0.len(), current.ratio(&released).shown(2));
    println!(
        "| {measure} | {rounds} | {} | {} | {ratio} |",
        released.shown(decimals),
        current.shown(decimals)
    );
}

/// A row that the released build has no part in.
pub fn row(measure: &str, decimals: usize, samples: Samples) {
    println!("| {measure} | {} | | {} | |", samples.0.len(), samples.shown(decimals));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interval_is_that_of_the_sign_test() {
        assert_eq!([3, 6, 9, 12, 48, 100].map(outside_interval), [0, 0, 1, 2, 16, 39]);
        let samples = Samples((1..=12).rev().map(f64::from).collect());
        assert_eq!(samples.shown(1), "6.5 (3.0 to 10.0)");
    }

    #[test]
    fn cases_take_turns_in_both_directions() {
        let mut clock = 0..;
        let [first, second] = alternate(3, [(), ()], |()| Ok(clock.next().unwrap())).unwrap();
        assert_eq!((first.0, second.0), (vec![0, 3, 4], vec![1, 2, 5]));
    }
}
