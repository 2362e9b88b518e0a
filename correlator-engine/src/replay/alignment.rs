//! Puts each host on the clock of the first one that calls lead to, directly or by way of others.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use super::{offsets::Offsets, reader::Reader, survey};
use crate::wire::{Host, Time};

/// Has only the hosts that share a call with another.
#[derive(Default)]
pub struct Alignment {
    /// The next host on the way to its reference, and the offsets to that. A reference has none.
    hosts: BTreeMap<Host, Option<(Host, Offsets)>>,
}

/// Where a host's clock stands at one moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub reference: Host,
    /// The nanoseconds that are added to its times.
    pub offset: i64,
    pub error: Duration,
}

impl Alignment {
    /// Reads the recordings to their ends.
    pub fn of(readers: Vec<Reader>) -> Result<Self> {
        let pairs = survey::bounds(readers)?.into_iter();
        let mut pairs: Vec<_> =
            pairs.filter_map(|(hosts, bounds)| Some((hosts, Offsets::of(bounds)?))).collect();
        pairs.sort_by_cached_key(|(_, offsets)| offsets.least_error());
        let mut hosts = BTreeMap::new();
        while let Some(reference) = pairs.iter().map(|((first, _), _)| *first).min() {
            hosts.insert(reference, None);
            // The most exact pair that reaches a further host.
            while let Some(index) = pairs
                .iter()
                .position(|((first, second), _)| hosts.contains_key(first) != hosts.contains_key(second))
            {
                let ((first, second), offsets) = pairs.remove(index);
                match hosts.contains_key(&first) {
                    true => hosts.insert(second, Some((first, offsets))),
                    false => hosts.insert(first, Some((second, offsets.reversed()))),
                };
            }
            pairs.retain(|((first, _), _)| !hosts.contains_key(first));
        }
        Ok(Self { hosts })
    }

    /// Absent for a host that shares no call.
    pub fn at(&self, host: Host, time: Time) -> Option<Reading> {
        let mut reading = Reading { reference: host, offset: 0, error: Duration::ZERO };
        while let Some((next, offsets)) = self.hosts.get(&reading.reference)? {
            let (offset, error) = offsets.at(time.shifted(reading.offset));
            reading = Reading {
                reference: *next,
                offset: reading.offset.saturating_add(offset),
                error: reading.error + error,
            };
        }
        Some(reading)
    }

    /// For the user. Absent for a reference.
    pub fn describe(&self, host: Host, name: impl Fn(Host) -> String) -> Option<String> {
        let Some(link) = self.hosts.get(&host) else {
            return Some(format!(
                "no call ties the clock of {} to another, so its times are taken as they are",
                name(host)
            ));
        };
        let (_, offsets) = link.as_ref()?;
        let (first, last) =
            (self.at(host, offsets.times().next()?)?, self.at(host, offsets.times().next_back()?)?);
        let error = first.error.max(last.error).max(Duration::from_millis(1));
        let seconds = |it: Reading| it.offset.unsigned_abs() as f64 / 1e9;
        let side = |it: Reading| if it.offset > 0 { "behind" } else { "ahead of" };
        let drift = match u128::from(first.offset.abs_diff(last.offset)) > 2 * error.as_nanos() {
            true => format!(" at first, and {:.3} s {} it at last", seconds(last), side(last)),
            false => String::new(),
        };
        Some(format!(
            "the clock of {} is {:.3} s {} that of {}{drift}, to within {} ms",
            name(host),
            seconds(first),
            side(first),
            name(first.reference),
            error.as_nanos().div_ceil(1_000_000)
        ))
    }
}
