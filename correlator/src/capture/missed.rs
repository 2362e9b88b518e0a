//! What the probes could not deliver. Each is told once every record before it has been.

use anyhow::Result;
use correlator_ebpf::{self as abi, cause, counter};

use super::{clock::monotonic, consumer::Consumer, maps::Maps, records::Translator};
use correlator_engine::wire::{Event, GapReason, Pid, Time};

const REASONS: [(u64, GapReason); 3] = [
    (cause::FULL_RING, GapReason::ProcessEventsLost),
    (cause::FULL_MAP, GapReason::KernelMapFull),
    (cause::NO_COPIER, GapReason::ProbeSkipped),
];

#[derive(Default)]
pub struct Missed {
    counters: counter::All,
    losses: Vec<abi::Transfer>,
    events: Vec<MissedEvents>,
}

struct MissedEvents {
    /// In the kernel's time.
    time: u64,
    pid: Pid,
    reason: GapReason,
    is_exit: bool,
}

impl Missed {
    pub fn collect(&mut self, maps: &mut Maps, time: Time, consumer: &mut impl Consumer) -> Result<()> {
        let after = maps.counters()?;
        let before = std::mem::replace(&mut self.counters, after);
        let has_moved = |counter: u32| before[counter as usize] != after[counter as usize];
        if has_moved(counter::DROPS) {
            self.losses.extend(maps.take_losses()?);
        }
        if has_moved(counter::MISSES) {
            maps.take_misses()?.for_each(|(pid, missed)| self.note(pid, missed));
        }
        for (counter, reason) in [
            (counter::UNOWNED_MISSES, GapReason::KernelMapFull),
            (counter::COMPAT_CALLS, GapReason::Program32Bit),
        ] {
            if has_moved(counter) {
                consumer.event(Event::Blind { time, reason });
            }
        }
        Ok(())
    }

    /// The process is in doubt from the first miss, and anew from the last.
    fn note(&mut self, pid: Pid, abi::Missed { causes, first, last }: abi::Missed) {
        // An entry can be taken before its probe has filled it in.
        let (causes, last) = if causes == 0 { (cause::FULL_RING, monotonic()) } else { (causes, last) };
        for (cause, reason) in REASONS.into_iter().filter(|(cause, _)| causes & cause != 0) {
            if (1..last).contains(&first) {
                self.events.push(MissedEvents { time: first, pid, reason, is_exit: false });
            }
            let is_exit = cause == cause::FULL_RING && causes & cause::EXIT != 0;
            self.events.push(MissedEvents { time: last, pid, reason, is_exit });
        }
    }

    pub fn tell(&mut self, until: Time, translator: &Translator, consumer: &mut impl Consumer) {
        let time_of = |time| translator.clock.to_event(time);
        for loss in self.losses.extract_if(.., |loss| time_of(loss.header.time) <= until) {
            // What a cipher lost before it was tied shows when it is.
            if loss.descriptor != abi::HELD {
                consumer.event(Event::Dropped(&translator.position(&loss)));
            }
        }
        for MissedEvents { time, pid, reason, is_exit } in
            self.events.extract_if(.., |it| time_of(it.time) <= until)
        {
            let time = time_of(time);
            consumer.event(Event::Missed { time, pid, reason });
            if is_exit {
                consumer.event(Event::Exited { time, pid });
            }
        }
    }
}
