//! Why a run proves nothing under `--fail-on`, or too little for `--min-verified`.

use super::config::Percent;
use correlator_engine::{record::Summary, wire::GapReason};

/// A run with no operation has verified nothing.
pub fn why_unverified(summary: &Summary, Percent(least): Percent) -> Option<String> {
    let (right, all) = (summary.verdicts.right, summary.operations);
    (right as f64 * 100.0 < least * all.max(1) as f64).then(|| {
        format!("{right} of {all} operations are known to be right, and --min-verified asks for {least}%")
    })
}

pub fn why_inconclusive(summary: &Summary, requires_coverage: bool) -> Option<&'static str> {
    if summary.has_no_wire && summary.spans == 0 && summary.join_records.is_none() {
        Some("no span was seen")
    } else if !summary.has_no_wire && summary.calls == 0 {
        Some("no call was seen")
    } else if summary.lost_bytes > summary.excused_bytes {
        Some("bytes were lost, and a fault could be among them")
    } else if !requires_coverage {
        None
    } else if summary.gaps.contains_key(&GapReason::RecordingIncomplete) {
        Some("a fault could be in what the recording lacks; --require-coverage=false accepts that")
    } else if summary.command_exit.is_some_and(|code| code != 0) {
        Some("the recorded command failed; --require-coverage=false accepts that")
    } else if summary.has_gaps() {
        Some(
            "a fault could be in what was not read; if that is no agent's, excuse its program with [[suppress]], \
             or else give --require-coverage=false",
        )
    } else if !summary.evictions.is_empty() {
        Some("a fault could be in what was forgotten; split the run, or give --require-coverage=false")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::{
        record::Record,
        wire::{Gap, Time},
    };

    /// With coverage required, and without.
    fn codes(summary: &Summary) -> [u8; 2] {
        [true, false].map(|requires_coverage| why_inconclusive(summary, requires_coverage).map_or(0, |_| 4))
    }

    fn one_call() -> Summary {
        Summary { calls: 1, ..Summary::default() }
    }

    #[test]
    fn every_gap_counts_unless_it_is_excused() {
        for (reason, bytes, expected) in [
            (GapReason::Dropped, Some(9), [4, 4]),
            (GapReason::DroppedUnrecognised, Some(9), [4, 0]),
            (GapReason::Tls, None, [4, 0]),
            (GapReason::TlsBeforeAttach, None, [4, 0]),
        ] {
            let (mut summary, gap) = (one_call(), Gap { bytes, ..Gap::new(reason, Time(1)) });
            summary.count(&Record::Gap(Gap { excused: true, ..gap.clone() }));
            assert_eq!(codes(&summary), [0, 0], "{reason:?}");
            summary.count(&Record::Gap(gap));
            assert_eq!(codes(&summary), expected, "{reason:?}");
        }
    }

    #[test]
    fn a_recording_that_is_cut_or_of_a_failed_command_proves_nothing() {
        let cut = Summary { gaps: [(GapReason::RecordingIncomplete, 1)].into(), ..one_call() };
        let [succeeded, failed] = [0, 7].map(|code| Summary { command_exit: Some(code), ..one_call() });
        assert_eq!([&cut, &failed, &succeeded].map(codes), [[4, 0], [4, 0], [0, 0]]);
    }

    #[test]
    fn the_share_of_right_operations_must_reach_the_least_that_is_asked() {
        let code = |right, operations, least: &str| {
            let mut summary = Summary { operations, ..one_call() };
            summary.verdicts.right = right;
            why_unverified(&summary, least.parse().unwrap()).map_or(0, |_| 4)
        };
        assert_eq!([code(9, 10, "90"), code(9, 10, "90.1%"), code(0, 0, "1"), code(0, 0, "0")], [0, 4, 4, 0]);
        assert!(["101", "-1", "NaN", "most"].iter().all(|text| text.parse::<Percent>().is_err()));
    }

    #[test]
    fn what_was_forgotten_counts() {
        assert_eq!(codes(&Summary { evictions: [("spans", 1)].into(), ..one_call() }), [4, 0]);
    }
}
