//! Loads the probes, tells them whom to observe, and turns their records into [`Event`]s.

pub mod btf;
mod cgroups;
mod clock;
mod load;
mod places;
pub mod privilege;
mod records;
mod targets;
mod tls;

use std::{
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use anyhow::Result;
use bytemuck::{must_cast, must_cast_ref};
use correlator_ebpf::{self as abi, counter};
use load::{Probes, Words};
pub use load::{RingSize, check_kernel, try_uprobes};
use nix::sys::signal::Signal;
use records::Translator;
pub use targets::{Cgroup, Targets};
pub use tls::{harm_of_uprobes, inspect};

use correlator_engine::{
    record::Survivor,
    wire::{Event, GapReason, RawProgram, Skip, Time},
};

/// A drain returns after this many records, so that a flood cannot keep signals and outputs waiting.
const MAX_BATCH: usize = 4096;
/// How often to look for what no record tells.
const RECHECK: Duration = Duration::from_secs(1);

/// Takes events, and may answer with bytes that need no copying.
pub trait Consumer {
    fn event(&mut self, event: Event);
    fn next_skip(&mut self) -> Option<Skip>;
}

/// Dropping it detaches the probes.
pub struct Capture {
    probes: Probes,
    translator: Translator,
    counters: counter::All,
    /// Losses taken from the kernel, to be told once every record before them has been.
    losses: Vec<abi::Transfer>,
    recursion_misses: u64,
    misses_checked: Time,
    /// When, and the time of the last record then.
    trees_checked: (Time, Time),
}

pub struct Drained {
    pub records: usize,
    /// Every event before this time has been delivered.
    pub complete_until: Time,
    pub has_more: bool,
}

impl Capture {
    /// Returns once the probes are live. Processes that run already are described to `consumer`.
    pub fn start(targets: &Targets, ring_size: RingSize, consumer: &mut impl Consumer) -> Result<Self> {
        let mut probes = Probes::load(targets, ring_size)?;
        let mut translator = Translator::new(clock::Clock::new());
        let time = translator.clock.now();
        let mut running = targets.cgroup_members();
        targets.enrol(&mut probes.processes, |pid, program| {
            let cgroup = translator.places.id_of(pid).unwrap_or_default();
            let program =
                &RawProgram { cgroup, place: translator.places.find(cgroup, pid), ..program.clone() };
            consumer.event(Event::Running { time, pid, program, found: true });
            running.push(pid);
        })?;
        probes.read_tls(&running)?;
        let counters = Default::default();
        Ok(Self {
            probes,
            translator,
            counters,
            losses: Vec::new(),
            recursion_misses: 0,
            misses_checked: time,
            trees_checked: Default::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.translator.clock.now()
    }

    pub fn cgroups(&mut self) -> &mut cgroups::WatchedCgroups {
        &mut self.probes.cgroups
    }

    /// Whether a process of a `--pid` tree, or of the command's, still runs.
    pub fn has_trees(&mut self) -> bool {
        // Looking is most of an idle daemon's work, and an exit nearly always leaves a record.
        let now = self.now();
        if self.translator.time == self.trees_checked.1 && now.since(self.trees_checked.0) < RECHECK {
            return true;
        }
        self.trees_checked = (now, self.translator.time);
        // One pass can miss both a parent that exits and the child that it leaves.
        (0..2).any(|_| targets::tree_members(&self.probes.processes).next().is_some())
    }

    /// The processes of those trees that still run.
    pub fn survivors(&self) -> Vec<Survivor> {
        let describe = |pid| Some(Survivor { pid, program: targets::name_of(pid)?.into() });
        let mut survivors: Vec<_> =
            targets::tree_members(&self.probes.processes).filter_map(describe).collect();
        survivors.sort_by_key(|survivor| survivor.pid);
        survivors.dedup_by_key(|survivor| survivor.pid);
        survivors
    }

    /// Whether someone else sent the command this signal `within` so long before we were last sent it, or since.
    pub fn command_was_sent(&self, signal: Signal, within: Duration) -> Result<bool> {
        let abi::Signalled { launcher, command } = must_cast(self.probes.signals.get(&(signal as u32), 0)?);
        Ok(command != 0 && command + within.as_nanos() as u64 >= launcher)
    }

    /// Stops new records. Those in the ring can still be drained.
    pub fn detach(&mut self) {
        self.probes.detach();
        self.misses_checked = Time::default();
    }

    pub fn drain(&mut self, consumer: &mut impl Consumer) -> Result<Drained> {
        let began = self.now();
        self.probes.log.flush();
        self.check_counters(began, consumer)?;
        for records in 0..MAX_BATCH {
            let Some(record) = self.probes.ring.next() else {
                self.tell_losses(Time::END, consumer);
                return Ok(Drained { records, complete_until: began, has_more: false });
            };
            self.translator.translate(&record, consumer);
            drop(record);
            while let Some(skip) = consumer.next_skip() {
                self.skip(skip)?;
            }
        }
        let complete_until = began.min(self.translator.time);
        self.tell_losses(complete_until, consumer);
        Ok(Drained { records: MAX_BATCH, complete_until, has_more: true })
    }

    fn tell_losses(&mut self, until: Time, consumer: &mut impl Consumer) {
        let is_due = |loss: &mut abi::Transfer| self.translator.clock.to_event(loss.header.time) <= until;
        for loss in self.losses.extract_if(.., is_due) {
            consumer.event(Event::Dropped(&self.translator.position(&loss)));
        }
    }

    fn skip(&mut self, skip: Skip) -> Result<()> {
        let slot = abi::Half { stream: skip.stream.0, flow: skip.flow as u64 }.skip_slot();
        let entry = abi::Skip {
            stream: skip.stream.0,
            epoch: skip.epoch.into(),
            until_offset: skip.until_offset,
            until_time: self.translator.clock.to_kernel(skip.until_time),
        };
        Ok(self.probes.skips.set(slot, must_cast_ref::<_, Words<4>>(&entry), 0)?)
    }

    fn check_counters(&mut self, time: Time, consumer: &mut impl Consumer) -> Result<()> {
        let after = self.probes.counters.get(&0, 0)?;
        let before = std::mem::replace(&mut self.counters, after);
        let has_moved = |counter: u32| before[counter as usize] != after[counter as usize];
        if has_moved(counter::DROPS) {
            self.losses.extend(self.probes.take_losses()?.into_iter().map(must_cast::<_, abi::Transfer>));
        }
        for (counter, reason) in [
            (counter::LOST_RECORDS, GapReason::ProcessEventsLost),
            (counter::MAP_FULL, GapReason::KernelMapFull),
            (counter::NO_COPIER, GapReason::ProbeSkipped),
            (counter::COMPAT_CALLS, GapReason::Program32Bit),
        ] {
            if has_moved(counter) {
                consumer.event(Event::Blind { time, reason });
            }
        }
        if time.since(self.misses_checked) >= RECHECK {
            self.misses_checked = time;
            // Without a descriptor to spare it cannot be read, and the next look makes up for that.
            let misses = self.probes.recursion_misses().unwrap_or(self.recursion_misses);
            if std::mem::replace(&mut self.recursion_misses, misses) != misses {
                consumer.event(Event::Blind { time, reason: GapReason::ProbeSkipped });
            }
        }
        Ok(())
    }
}

/// Readable each time the ring has filled by another step.
impl AsFd for Capture {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.probes.ring.as_fd()
    }
}
