//! Loads the probes, tells them whom to observe, and turns their records into [`Event`]s.

mod clock;
mod consumer;
mod held;
mod kernel;
mod records;

use std::{os::fd::BorrowedFd, time::Duration};

use anyhow::Result;
pub use consumer::Consumer;
use correlator_ebpf::{self as abi, counter};
#[cfg(test)]
pub use kernel::is_known_library;
pub use kernel::{
    BTF_PATH, Cgroup, CodeFile, RingSize, Sight, StartLine, Targets, check_btf, code_files, harm_of_uprobes,
    kernel_layout, privilege, try_features, try_uprobes,
};
use kernel::{Libraries, Probes, Renewal};
use nix::sys::signal::Signal;
use records::Translator;

use correlator_engine::{
    record::Survivor,
    table::{Limit, Table},
    wire::{Event, GapReason, Pid, Skip, Time},
};

/// A drain returns after this many records, so that a flood cannot keep signals and outputs waiting.
const MAX_BATCH: usize = 4096;
/// How often to look for what no record tells.
const RECHECK: Duration = Duration::from_secs(1);

/// Plaintext that was held for less than this at the detach was merely on its way to its socket.
const IN_TRANSIT: Duration = Duration::from_secs(1);
/// An eviction costs only the reason for a process's unread TLS.
const MAX_SIGHTS: usize = 16_384;

/// Dropping it detaches the probes.
pub struct Capture {
    probes: Probes,
    translator: Translator,
    counters: counter::All,
    sights: Table<Pid, Sight>,
    /// Losses taken from the kernel, to be told once every record before them has been.
    losses: Vec<abi::Transfer>,
    recursion_misses: u64,
    misses_checked: Time,
    /// When the trees were last looked for, and how many exits there had been by then.
    trees_checked: (Time, u64),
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
        let mut translator = Translator::new(clock::Clock::new(), Libraries::start()?);
        let probes = Probes::start(targets, ring_size, |time, pid, program| {
            translator.found(time, pid, program, consumer);
        })?;
        let counters = Default::default();
        Ok(Self {
            probes,
            translator,
            counters,
            sights: Table::new(Limit::cache(MAX_SIGHTS)),
            losses: Vec::new(),
            recursion_misses: 0,
            misses_checked: Time::default(),
            trees_checked: Default::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.translator.clock.now()
    }

    /// Readable each time the ring has filled by another step.
    pub fn ring_wakeups(&self) -> BorrowedFd<'_> {
        self.probes.ring_wakeups()
    }

    /// Readable when a watched cgroup may have been made anew.
    pub fn cgroup_wakeups(&self) -> Option<BorrowedFd<'_>> {
        self.probes.cgroup_wakeups()
    }

    pub fn renew_cgroups(&mut self) -> Renewal {
        self.probes.renew_cgroups()
    }

    /// Whether a process of a `--pid` tree, or of the command's, still runs.
    pub fn has_trees(&mut self) -> bool {
        // Looking is most of a drain's fixed cost, and an exit nearly always leaves a record.
        let (now, exits) = (self.now(), self.translator.exits);
        if exits == self.trees_checked.1 && now.since(self.trees_checked.0) < RECHECK {
            return true;
        }
        self.trees_checked = (now, exits);
        self.probes.has_trees()
    }

    /// The processes of those trees that still run.
    pub fn survivors(&self) -> Vec<Survivor> {
        self.probes.survivors()
    }

    /// Whether someone else sent the command this signal `within` so long before we were last sent it, or since.
    pub fn command_was_sent(&self, signal: Signal, within: Duration) -> Result<bool> {
        let abi::Signalled { launcher, command } = self.probes.signalled(signal)?;
        Ok(command != 0 && command + within.as_nanos() as u64 >= launcher)
    }

    /// What can be read of a process's TLS, as far as that is known. It outlasts the process.
    pub fn sight(&self, pid: Pid) -> Option<&Sight> {
        self.sights.get(&pid)
    }

    pub fn is_running(&self, pid: Pid) -> bool {
        self.probes.has_process(pid)
    }

    /// Where the command waits for its uprobes, if it can have any.
    pub fn take_start_line(&mut self) -> Option<StartLine> {
        self.probes.take_start_line()
    }

    /// How many processes started too fast for their libraries to be looked up.
    pub fn skipped_searches(&self) -> u64 {
        self.translator.libraries.skipped
    }

    /// Stops new records. Those in the ring can still be drained.
    pub fn detach(&mut self, consumer: &mut impl Consumer) {
        self.tell_sights(consumer);
        self.probes.detach();
        self.misses_checked = Time::default();
    }

    /// Once the last record has been drained, what is still held will find no socket.
    pub fn finish(&mut self, consumer: &mut impl Consumer) {
        self.translator.held.expire(self.now() + held::PATIENCE - IN_TRANSIT, consumer);
    }

    pub fn drain(&mut self, consumer: &mut impl Consumer) -> Result<Drained> {
        let began = self.now();
        self.probes.flush_log();
        self.translator.clock.step().into_iter().for_each(|step| consumer.event(step));
        self.check_counters(began, consumer)?;
        while let Some((pid, software)) = self.translator.libraries.next_result() {
            // At the time of the last record, so that it comes before the exit of a process that was brief.
            consumer.event(Event::Installed { time: self.translator.time, pid, software });
        }
        self.tell_sights(consumer);
        for records in 0..MAX_BATCH {
            let Some(record) = self.probes.next_record() else {
                self.tell_losses(Time::END, consumer);
                self.translator.held.expire(began, consumer);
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
        self.translator.held.expire(complete_until, consumer);
        Ok(Drained { records: MAX_BATCH, complete_until, has_more: true })
    }

    fn tell_sights(&mut self, consumer: &mut impl Consumer) {
        while let Some((pid, sight)) = self.probes.next_sight() {
            consumer.event(Event::Searched { pid, is_readable: sight.is_readable });
            self.sights.insert(pid, sight);
        }
    }

    fn tell_losses(&mut self, until: Time, consumer: &mut impl Consumer) {
        let is_due = |loss: &mut abi::Transfer| self.translator.clock.to_event(loss.header.time) <= until;
        for loss in self.losses.extract_if(.., is_due) {
            // What a cipher lost before it was tied shows when it is.
            if loss.descriptor != abi::HELD {
                consumer.event(Event::Dropped(&self.translator.position(&loss)));
            }
        }
    }

    fn skip(&mut self, skip: Skip) -> Result<()> {
        let half = abi::Half { stream: skip.stream.0, flow: skip.flow as u64 };
        let entry = abi::Skip {
            stream: skip.stream.0,
            epoch: skip.epoch.into(),
            until_offset: skip.until_offset,
            until_time: self.translator.clock.to_kernel(skip.until_time),
        };
        self.probes.skip(half, &entry)
    }

    fn check_counters(&mut self, time: Time, consumer: &mut impl Consumer) -> Result<()> {
        let after = self.probes.counters()?;
        let before = std::mem::replace(&mut self.counters, after);
        let has_moved = |counter: u32| before[counter as usize] != after[counter as usize];
        if has_moved(counter::DROPS) {
            self.losses.extend(self.probes.take_losses()?);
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
