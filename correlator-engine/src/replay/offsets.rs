//! How far one host's clock is from another's over time, from the bounds that their calls give, as in NTP.

use std::time::Duration;

use crate::wire::{LATE_WRITE, Time};

/// The weight of a call that is surely the same at both ends. Lighter ones count only if they agree to as much.
pub const PROOF: u8 = 6;
/// How many calls before and after it may agree with one.
const NEIGHBOURS: usize = 8;
/// The calls of this long give one reading.
const WINDOW: Duration = Duration::from_secs(5);
/// Two clocks are taken to part by at most one in so many, which is 200 ppm.
const DRIFT: u64 = 5000;
/// A century. Beyond it, a time is damaged.
const MAX_OFFSET: u64 = 100 * 365 * 86_400 * 1_000_000_000;

/// At this time, the offset was within these nanoseconds.
#[derive(Clone, Copy)]
pub struct Bound {
    pub time: Time,
    pub least: i64,
    pub most: i64,
    pub weight: u8,
}

impl Bound {
    fn middle(&self) -> i64 {
        self.least.midpoint(self.most)
    }

    /// What it says of another time.
    fn at(&self, time: Time) -> Self {
        let drift = (time.0.abs_diff(self.time.0) / DRIFT) as i64;
        Self { time, least: self.least - drift, most: self.most + drift, ..*self }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let other = other.at(self.time);
        self.least <= other.most && other.least <= self.most
    }

    fn narrow_by(&mut self, other: Self) {
        if self.agrees_with(&other) {
            let other = other.at(self.time);
            (self.least, self.most) = (self.least.max(other.least), self.most.min(other.most));
        }
    }
}

/// What is added to one host's times to give another's. It has at least one reading.
#[derive(Clone)]
pub struct Offsets(Vec<Bound>);

impl Offsets {
    /// Gives `None` if the calls may be alike by chance.
    pub fn of(mut bounds: Vec<Bound>) -> Option<Self> {
        bounds.retain(|it| it.least.unsigned_abs().max(it.most.unsigned_abs()) < MAX_OFFSET);
        bounds.sort_by_key(|bound| bound.time);
        let is_borne_out = |&(index, bound): &(usize, &Bound)| {
            let near = bounds.iter().skip(index.saturating_sub(NEIGHBOURS)).take(2 * NEIGHBOURS + 1);
            // A write that was seen late keeps a call from agreeing exactly.
            let slack = LATE_WRITE.as_nanos() as i64;
            let loose = Bound { least: bound.least - slack, most: bound.most + slack, ..*bound };
            let is_alone = bounds.len() > 2 && near.clone().filter(|it| loose.agrees_with(it)).count() == 1;
            !is_alone && near.filter(|it| bound.agrees_with(it)).map(|it| it.weight).sum::<u8>() >= PROOF
        };
        let sound: Vec<_> = bounds.iter().enumerate().filter(is_borne_out).map(|(_, bound)| *bound).collect();
        let window = |bound: &Bound| u128::from(bound.time.0) / WINDOW.as_nanos();
        let mut readings: Vec<_> =
            sound.chunk_by(|one, next| window(one) == window(next)).map(consensus).collect();
        // A slow call says little, and a quick one before or after it says more.
        for (from, to) in
            (1..readings.len()).map(|it| (it - 1, it)).chain((1..readings.len()).rev().map(|it| (it, it - 1)))
        {
            let neighbour = readings[from];
            readings[to].narrow_by(neighbour);
        }
        (!readings.is_empty()).then_some(Self(readings))
    }

    /// The same from the other host's side.
    pub fn reversed(&self) -> Self {
        let reverse = |it: &Bound| Bound {
            time: it.time.shifted(it.middle()),
            least: -it.most,
            most: -it.least,
            ..*it
        };
        let mut readings: Vec<_> = self.0.iter().map(reverse).collect();
        readings.sort_by_key(|reading| reading.time);
        Self(readings)
    }

    /// The offset, and by how much it may be wrong.
    pub fn at(&self, time: Time) -> (i64, Duration) {
        let next = self.0.partition_point(|reading| reading.time <= time);
        let (before, after) = (self.0[next.saturating_sub(1)], self.0[next.min(self.0.len() - 1)]);
        let share = match after.time.since(before.time) {
            Duration::ZERO => 0.0,
            between => time.since(before.time).div_duration_f64(between),
        };
        let offset = before.middle() + ((after.middle() - before.middle()) as f64 * share) as i64;
        let [one, other] = [before, after]
            .map(|it| it.at(time))
            .map(|it| offset.abs_diff(it.least).max(offset.abs_diff(it.most)));
        // Readings that disagree have a jump between them, as when a host was suspended.
        let error = if before.agrees_with(&after) { one.min(other) } else { one.max(other) };
        (offset, Duration::from_nanos(error))
    }

    /// When each reading was taken, in order.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = Time> {
        self.0.iter().map(|reading| reading.time)
    }

    /// Of its best reading.
    pub fn least_error(&self) -> u64 {
        self.0.iter().map(|it| it.most.abs_diff(it.least) / 2).min().unwrap_or_default()
    }
}

/// The range that the most calls allow, by Marzullo's algorithm. A write that is seen late gives a false bound.
fn consensus(bounds: &[Bound]) -> Bound {
    let mut best = bounds[bounds.len() / 2];
    let edges = bounds
        .iter()
        .map(|it| it.at(best.time))
        .flat_map(|it| [(it.least, false, i64::from(it.weight)), (it.most, true, -i64::from(it.weight))]);
    let mut edges: Vec<_> = edges.collect();
    edges.sort_unstable();
    let (mut weight, mut heaviest) = (0, 0);
    for (&(least, _, change), &(most, ..)) in edges.iter().zip(&edges[1..]) {
        weight += change;
        if weight > heaviest {
            (heaviest, best.least, best.most) = (weight, least, most);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: i64 = 1_000_000;

    /// Calls of this weight, each at its second and with its offset in milliseconds, to within one.
    fn offsets(weight: u8, calls: &[(u64, i64)]) -> Option<Offsets> {
        let bound = |&(second, offset): &(u64, i64)| {
            let (least, most) = ((offset - 1) * MILLISECOND, (offset + 1) * MILLISECOND);
            Bound { time: Time(second * 1_000_000_000), least, most, weight }
        };
        Offsets::of(calls.iter().map(bound).collect())
    }

    fn at(offsets: &Offsets, second: u64) -> (i64, u128) {
        let (offset, error) = offsets.at(Time(second * 1_000_000_000));
        (offset / MILLISECOND, error.as_millis())
    }

    #[test]
    fn a_false_match_and_a_late_write_move_nothing() {
        let found = offsets(PROOF, &[(1, 500), (2, 470), (3, 500), (20, 90_000), (40, 500)]).unwrap();
        assert_eq!([2, 20, 40].map(|second| at(&found, second).0), [500; 3]);
    }

    #[test]
    fn light_calls_count_only_if_enough_agree() {
        assert!(offsets(PROOF / 3, &[(1, 500), (2, 500), (3, 7000), (4, -300)]).is_none());
        assert!(offsets(PROOF / 3, &[(1, 500), (2, 500), (3, 7000), (4, 500)]).is_some());
    }

    #[test]
    fn the_error_grows_away_from_a_reading_and_covers_a_jump() {
        let found = offsets(PROOF, &[(0, 0), (10, 0), (20, 60_000), (30, 60_000)]).unwrap();
        assert_eq!(
            [10, 15, 1030].map(|second| at(&found, second)),
            [(0, 60_003), (30_000, 30_002), (60_000, 201)]
        );
        assert_eq!(at(&found.reversed(), 5), (0, 2));
    }
}
