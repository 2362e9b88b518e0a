//! Has the keeper load the probes, and turns their records into [`Event`]s.

mod clock;
mod consumer;
mod held;
mod kernel;
mod maps;
mod missed;
mod places;
mod records;

use std::{collections::BTreeMap, os::fd::BorrowedFd, rc::Rc, time::Duration};

use anyhow::Result;
pub use consumer::Consumer;
use correlator_ebpf as abi;
#[cfg(test)]
pub use kernel::is_known_library;
pub use kernel::{
    BTF_PATH, CodeFile, PodFlags, PodSelector, RingSize, Selectors, Sight, Standing, StartLine, Targets,
    Unit, Wanted, check_btf, code_files, harm_of_uprobes, kernel_layout, privilege, survey, try_features,
    try_uprobes, widest_mount,
};
use kernel::{
    Overflow,
    requests::{Found, News, Request, Started, Status},
};
use maps::Maps;
use missed::Missed;
use nix::sys::signal::Signal;
use records::Translator;

use crate::keeper::{Errand, Keeper};
use correlator_engine::{
    record::Survivor,
    table::{Limit, Table},
    wire::{Event, GapReason, Pid, Skip, Software, Time},
};

/// A drain returns after this many records, so that a flood cannot keep signals and outputs waiting.
const MAX_BATCH: usize = 4096;
/// How often to look for what no record tells.
const RECHECK: Duration = Duration::from_secs(1);
/// How often the keeper is asked for its news while there is traffic, and while there is none. A run on trees can
/// be brief, whereas selectors are for a whole node, where each question costs two wake-ups for months.
const BUSY_NEWS_PAUSE: Duration = Duration::from_millis(20);
const NODE_NEWS_PAUSE: Duration = Duration::from_millis(100);
const IDLE_NEWS_PAUSE: Duration = Duration::from_millis(500);

/// Plaintext that was held for less than this at the detach was merely on its way to its socket.
const IN_TRANSIT: Duration = Duration::from_secs(1);
/// An eviction costs only the reason for a process's unread TLS.
const MAX_SIGHTS: usize = 16_384;
const MAX_ENVIRONMENTS: usize = 256;

/// Dropping it detaches the probes.
pub struct Capture {
    pub told: Told,
    maps: Maps,
    keeper: Keeper,
    translator: Translator,
    missed: Missed,
    start_line: Option<StartLine>,
    sights: Table<Pid, Sight>,
    /// So that the processes of one environment share one list.
    environments: Table<Software, Rc<Software>>,
    /// Its news is then no longer asked for, so that the run can still be concluded.
    has_lost_keeper: bool,
    has_selectors: bool,
    recursion_misses: u64,
    news_asked: Time,
    /// When the trees were last looked for, and how many exits there had been by then.
    trees_checked: (Time, u64),
}

/// What the keeper has told that is for the outputs.
#[derive(Default)]
pub struct Told {
    pub remarks: Vec<String>,
    pub warnings: Vec<String>,
    /// Only if it has changed since it was last taken.
    pub standing: Option<Standing>,
    /// How often each of the keeper's tables had no room.
    pub overflows: BTreeMap<Overflow, u64>,
    /// How many processes started too fast for their libraries to be looked up.
    pub skipped_searches: u64,
}

pub struct Drained {
    pub records: usize,
    /// Every event before this time has been delivered.
    pub complete_until: Time,
    pub has_more: bool,
}

impl Capture {
    /// Forks the keeper, and returns once the probes are live. Processes that run already are described to `consumer`.
    pub fn start(
        targets: &Targets,
        ring_size: RingSize,
        errand: Option<Errand>,
        consumer: &mut impl Consumer,
    ) -> Result<Self> {
        let (translator, observer) = (Translator::new(clock::Clock::new()), std::process::id());
        let keeper = Keeper::start(errand, |channel| kernel::serve(channel, targets, ring_size, observer))?;
        let (Started { found }, descriptors) = keeper.channel.await_answer()?;
        let mut descriptors = descriptors.into_iter();
        let mut capture = Self {
            told: Told::default(),
            maps: Maps::open(&mut descriptors)?,
            start_line: descriptors.next().map(StartLine::from),
            keeper,
            translator,
            missed: Missed::default(),
            sights: Table::new(Limit::cache(MAX_SIGHTS)),
            environments: Table::new(Limit::cache(MAX_ENVIRONMENTS)),
            has_lost_keeper: false,
            has_selectors: false,
            recursion_misses: 0,
            news_asked: Time::default(),
            trees_checked: Default::default(),
        };
        capture.tell_found(found, consumer);
        capture.ask_for_news(Request::News, consumer)?;
        Ok(capture)
    }

    pub fn now(&self) -> Time {
        self.translator.clock.now()
    }

    /// Readable each time the ring has filled by another step.
    pub fn ring_wakeups(&self) -> BorrowedFd<'_> {
        self.maps.ring_wakeups()
    }

    pub fn can_use_maps(&self) -> bool {
        self.maps.counters().is_ok()
    }

    /// Has the keeper read the configuration's targets again. After an error the old ones stand.
    pub fn retarget(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        let found = self.keeper.channel.ask(&Request::Retarget)?;
        self.tell_found(found, consumer);
        self.trees_checked = Default::default();
        self.ask_for_news(Request::News, consumer)
    }

    /// Whether a selector waits for targets, or a process of a `--pid` tree or of the command's still runs.
    pub fn has_targets(&mut self) -> Result<bool> {
        if self.has_selectors {
            return Ok(true);
        }
        // Looking is most of a drain's fixed cost, and an exit nearly always leaves a record.
        let (now, exits) = (self.now(), self.translator.exits);
        if exits == self.trees_checked.1 && now.since(self.trees_checked.0) < RECHECK {
            return Ok(true);
        }
        self.trees_checked = (now, exits);
        self.keeper.channel.ask(&Request::HasTrees).inspect_err(|_| self.has_lost_keeper = true)
    }

    /// The processes of the trees that still run.
    pub fn survivors(&self) -> Result<Vec<Survivor>> {
        let named: BTreeMap<Pid, String> = self.keeper.channel.ask(&Request::Survivors)?;
        Ok(named.into_iter().map(|(pid, name)| Survivor { pid, program: name.into() }).collect())
    }

    /// Whether someone else sent the command this signal `within` so long before we were last sent it, or since.
    pub fn command_was_sent(&self, signal: Signal, within: Duration) -> Result<bool> {
        let abi::Signalled { launcher, command } = self.maps.signalled(signal)?;
        Ok(command != 0 && command + within.as_nanos() as u64 >= launcher)
    }

    pub fn signal_command(&self, command: Pid, signal: Signal) -> Result<()> {
        self.keeper.channel.tell(&Request::Signal { command, signal: signal as i32 })
    }

    /// What can be read of a process's TLS, as far as that is known. It outlasts the process.
    pub fn sight(&self, pid: Pid) -> Option<&Sight> {
        self.sights.get(&pid)
    }

    pub fn is_running(&self, pid: Pid) -> bool {
        self.keeper.channel.ask(&Request::IsRunning(pid)).unwrap_or(false)
    }

    /// Where the command waits for its uprobes, if it can have any.
    pub fn take_start_line(&mut self) -> Option<StartLine> {
        self.start_line.take()
    }

    /// Stops new records. Those in the ring can still be drained.
    pub fn detach(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.ask_for_news(Request::Detach, consumer)
    }

    /// Once the last record has been drained, what is still held will find no socket.
    pub fn finish(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.translator.held.expire(self.now() + held::PATIENCE - IN_TRANSIT, consumer);
        self.ask_for_news(Request::News, consumer)
    }

    pub fn drain(&mut self, consumer: &mut impl Consumer) -> Result<Drained> {
        let began = self.now();
        self.translator.clock.step().into_iter().for_each(|step| consumer.event(step));
        self.missed.collect(&mut self.maps, began, consumer)?;
        let pause = match self.translator.time + RECHECK > began {
            true if self.has_selectors => NODE_NEWS_PAUSE,
            true => BUSY_NEWS_PAUSE,
            false => IDLE_NEWS_PAUSE,
        };
        if began.since(self.news_asked) >= pause {
            self.ask_for_news(Request::News, consumer)?;
        }
        for records in 0..MAX_BATCH {
            let Some(record) = self.maps.next_record() else {
                self.missed.tell(Time::END, &self.translator, consumer);
                self.translator.held.expire(began, consumer);
                return Ok(Drained { records, complete_until: began, has_more: false });
            };
            self.translator.translate(&record, &self.keeper.channel, consumer);
            drop(record);
            while let Some(skip) = consumer.next_skip() {
                self.skip(skip)?;
            }
        }
        let complete_until = began.min(self.translator.time);
        self.missed.tell(complete_until, &self.translator, consumer);
        self.translator.held.expire(complete_until, consumer);
        Ok(Drained { records: MAX_BATCH, complete_until, has_more: true })
    }

    fn tell_found(&mut self, found: Vec<Found>, consumer: &mut impl Consumer) {
        found.into_iter().for_each(|found| self.translator.found(found, &self.keeper.channel, consumer));
    }

    fn ask_for_news(&mut self, request: Request, consumer: &mut impl Consumer) -> Result<()> {
        self.news_asked = self.now();
        if self.has_lost_keeper {
            return Ok(());
        }
        let news = self.keeper.channel.ask(&request).inspect_err(|_| self.has_lost_keeper = true);
        let News { sights, installed, changes, released, status } = news?;
        // At the time of the last record, so that it comes before the exit of a process that was brief.
        let time = self.translator.time;
        for (pid, software) in installed {
            let software =
                self.environments.touch_or_insert_with(software.clone(), || software.into()).clone();
            consumer.event(Event::Installed { time, pid, software });
        }
        for (pid, sight) in sights {
            consumer.event(Event::Searched { pid, is_readable: sight.is_readable });
            self.sights.insert(pid, sight);
        }
        for (cgroup, names) in changes.places {
            self.translator.places.change(cgroup, names, time, consumer);
        }
        released.into_iter().for_each(|pid| consumer.event(Event::Released { time: self.news_asked, pid }));
        self.told.remarks.extend(changes.remarks);
        self.told.warnings.extend(changes.warnings);
        for (table, count) in changes.overflows {
            *self.told.overflows.entry(table).or_default() += count;
        }
        if let Some(Status { recursion_misses, skipped_searches, standing }) = status {
            if std::mem::replace(&mut self.recursion_misses, recursion_misses) != recursion_misses {
                consumer.event(Event::Blind { time: self.news_asked, reason: GapReason::ProbeSkipped });
            }
            self.told.skipped_searches = skipped_searches;
            if let Some(standing) = standing {
                self.has_selectors = !standing.watched.is_empty();
                self.told.standing = Some(standing);
            }
        }
        Ok(())
    }

    fn skip(&mut self, skip: Skip) -> Result<()> {
        let half = abi::Half { stream: skip.stream.0, flow: skip.flow as u64 };
        let entry = abi::Skip {
            stream: skip.stream.0,
            epoch: skip.epoch.into(),
            until_offset: skip.until_offset,
            until_time: self.translator.clock.to_kernel(skip.until_time),
        };
        self.maps.skip(half, &entry)
    }
}
