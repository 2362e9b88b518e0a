//! How large an output file grows, and how much of its earlier files is kept.

use std::str::FromStr;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

const SIZE: u64 = 100 << 20;
/// The total is for so many files, unless it is given.
const FILES: u64 = 10;
const LEAST_SIZE: ByteSize = ByteSize::kib(4);

/// A size, or `off`.
#[derive(Clone, Copy)]
pub struct Bound(Option<u64>);

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.parse().ok().filter(|&size| size >= LEAST_SIZE).map(|size: ByteSize| size.as_u64());
        (size.is_some() || text == "off").then_some(Self(size)).ok_or("give a size of at least 4KiB, or off")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    pub size: u64,
    /// Of one output's present and earlier files.
    total: Option<u64>,
}

impl Rotation {
    /// A command that ends by itself rotates only if it is given a bound, and removes nothing unless it is given a total.
    pub fn of(size: Option<Bound>, total: Option<Bound>, is_service: bool) -> Result<Option<Self>> {
        let given_total = total.and_then(|total| total.0);
        let size = match (size, given_total) {
            (Some(Bound(size)), _) => size,
            (None, Some(total)) => Some((total / FILES).clamp(LEAST_SIZE.as_u64(), SIZE)),
            (None, None) => is_service.then_some(SIZE),
        };
        let Some(size) = size else { return Ok(None) };
        let total = total.map_or(is_service.then_some(size.saturating_mul(FILES)), |total| total.0);
        ensure!(
            total.is_none_or(|total| total / 2 >= size),
            "--rotate-total must be at least twice --rotate-size, which is {}, or no earlier file could be kept",
            ByteSize(size)
        );
        Ok(Some(Self { size, total }))
    }

    /// What the present file leaves of the total, once it has its full size.
    pub fn room_for_kept(self) -> Option<u64> {
        Some(self.total? - self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In MiB.
    fn bounds(size: &str, total: &str, is_service: bool) -> Option<(u64, Option<u64>)> {
        let rotation = Rotation::of(size.parse().ok(), total.parse().ok(), is_service).unwrap()?;
        Some((rotation.size >> 20, rotation.total.map(|total| total >> 20)))
    }

    #[test]
    fn a_service_is_bounded_and_a_run_loses_nothing_unless_they_are_told_otherwise() {
        assert_eq!([true, false].map(|it| bounds("", "", it)), [Some((100, Some(1000))), None]);
        assert_eq!([true, false].map(|it| bounds("5MiB", "", it)), [Some((5, Some(50))), Some((5, None))]);
        assert_eq!([true, false].map(|it| bounds("", "50MiB", it)), [Some((5, Some(50))); 2]);
        assert_eq!([bounds("off", "1GiB", true), bounds("", "off", true)], [None, Some((100, None))]);
        assert!(Rotation::of("1MiB".parse().ok(), "1500KiB".parse().ok(), true).is_err());
    }
}
