//! The loop that `run` and `watch` share: from the ring, through the engine, to the outputs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::sys::{
    epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
    signal::SigSet,
    signalfd::{SignalFd, siginfo},
};

use super::{
    access::Access,
    exit::{self, Failure},
    reporting::{Prepared, Reporting, UnstartedGate, Updates},
    signals,
};
use crate::{
    capture::{Capture, Consumer, RingSize, Targets, harm_of_uprobes, privilege},
    gate::Gate,
    keeper::Demotion,
    output::{
        Listen, Outputs,
        terminal::{self, Notices},
    },
};
use correlator_engine::{
    Engine,
    record::{Record, Summary},
    wire::{Event, GapReason, LATE_WRITE, Pid, Skip},
};

/// The probes wake the reader only as the ring fills, so these bound how long an event waits.
const BUSY_PAUSE_MS: u16 = 25;
const IDLE_PAUSE_MS: u16 = 100;
const SHORT_PAUSE_MS: u16 = 10;
const GATE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args, Default)]
pub struct Options {
    /// Size of the kernel's buffer; a larger one loses less in a burst of traffic [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    ring_size: Option<RingSize>,
    /// Receive OTLP here, mark suspect spans and forward all; a bare port is on loopback
    #[arg(long, value_name = "ADDR")]
    gate: Option<Listen>,
    /// Export join records, from which gates find the faults that span hosts
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    join: Option<bool>,
    /// Write the observations, free of payloads, for `replay`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    access: Access,
}

impl Options {
    pub fn of(reporting: Reporting) -> Self {
        Self { reporting, ..Self::default() }
    }

    pub fn gate(&self) -> Option<Listen> {
        self.gate.or(self.reporting.config().output.gate.map(|it| it.0))
    }

    /// All that can be refused before the probes are loaded.
    pub fn prepare(&self) -> Result<Prepared, Failure> {
        let prepared = self.reporting.prepare(self.recording(), self.gate(), &self.access)?;
        if self.joins() && !prepared.exports_spans() {
            let error = anyhow::anyhow!("--join has nowhere to export to; give --otlp-endpoint");
            return Err(Failure::usage(error));
        }
        Ok(prepared)
    }

    fn joins(&self) -> bool {
        self.join.unwrap_or(self.reporting.config().output.join)
    }

    pub fn recording(&self) -> Option<&Path> {
        self.record.as_deref().or_else(|| Some(&self.reporting.config().output.record.as_ref()?.0))
    }
}

pub struct Observer<'a> {
    pub capture: Capture,
    pub outputs: Outputs,
    pub engine: Engine,
    gate: Option<Gate>,
    unstarted_gate: Option<UnstartedGate>,
    demotion: Demotion,
    reporting: &'a Reporting,
    updates: Updates,
    signals: SignalFd,
    epoll: Epoll,
    pause_ms: u16,
}

impl<'a> Observer<'a> {
    /// Blocks `signals`, which [`Self::step`] then returns. `confirm` can still call it off at no cost to any file.
    pub fn start(
        options: &'a Options,
        targets: &Targets,
        signals: SigSet,
        notices: Notices,
        confirm: fn(&SignalFd) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let reporting = &options.reporting;
        let mut prepared = options.prepare()?;
        let signals = signals::receive(signals)?;
        let config = reporting.config();
        let ring_size = options.ring_size.or(config.limits.ring_size.map(|it| it.0)).unwrap_or_default();
        privilege::shed_what_is_needless().map_err(anyhow::Error::from)?;
        let (unstarted_gate, shortfalls) =
            (prepared.take_gate(), privilege::shortfalls(targets.own_children));
        let mut engine = Engine::new(reporting.rules());
        if options.recording().is_some() {
            engine.start_recording();
        }
        if options.joins() {
            engine.start_telling();
        }
        let capture = Capture::start(targets, ring_size, Some(prepared.hand_over_files()?), &mut engine)?;
        let demotion = Demotion::begin(targets.own_children, || capture.can_use_maps())?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(&signals, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        // By level, one record in the ring would end every pause, and nothing would be batched.
        epoll.add(capture.ring_wakeups(), EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))?;
        confirm(&signals)?;
        let mut outputs = reporting.complete(Outputs::new(notices)?, prepared)?;
        if let Some(harm) = harm_of_uprobes() {
            outputs.say(&format!("TLS is not read: {harm}"));
        }
        for (lack, remedy) in shortfalls {
            outputs.say(&format!("{lack}; {remedy}"));
        }
        if let Some(gate) = &unstarted_gate {
            outputs.say(&format!("the gate listens on {}", gate.address()?));
        }
        Ok(Self {
            capture,
            outputs,
            engine,
            gate: None,
            unstarted_gate,
            demotion,
            reporting,
            updates: reporting.updates(),
            signals,
            epoll,
            pause_ms: 0,
        })
    }

    /// Gives up root, and only then takes the gate's connections. Call it before the first step.
    pub fn demote(&mut self) -> Result<()> {
        self.demotion.complete()?.iter().for_each(|warning| self.outputs.warn(warning));
        if let Some(gate) = self.unstarted_gate.take() {
            let gate = self.gate.insert(gate.start()?);
            self.epoll.add(&*gate, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
            self.outputs.tls = gate.tls.clone();
        }
        self.pass_on_told();
        Ok(())
    }

    /// Waits a little, and works off what has come.
    pub fn step(&mut self) -> Result<Option<siginfo>> {
        match self.epoll.wait(&mut [EpollEvent::empty(); 2], self.pause_ms) {
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        self.drain()?;
        Ok(self.signals.read_signal()?)
    }

    /// Keeps the next step from waiting long.
    pub fn hurry(&mut self) {
        self.pause_ms = self.pause_ms.min(SHORT_PAUSE_MS);
    }

    /// Gives the exit code.
    pub fn finish(mut self, command_exit: Option<u8>) -> Result<u8> {
        self.outputs.note_stopping();
        if let Some(code) = command_exit {
            self.engine.command_ended(code, self.capture.survivors()?);
        }
        self.capture.detach(&mut self.engine)?;
        while !self.drain()? {}
        self.capture.finish(&mut self.engine)?;
        if let Some(gate) = self.gate.take() {
            self.outputs.say(&gate.finish(&mut self.engine, self.capture.now() - LATE_WRITE));
        }
        self.engine.finish(self.capture.now());
        self.pass_records();
        Ok(self.reporting.conclude(self.outputs, &summary(&self.engine, &self.capture), command_exit))
    }

    /// Tells of the error, and still writes what is known. Gives the exit code.
    pub fn abort(self, error: &anyhow::Error) -> u8 {
        terminal::report_error(error);
        self.finish(None).err().iter().for_each(terminal::report_error);
        exit::FAILED
    }

    fn pass_records(&mut self) {
        let mut gaps = Vec::new();
        for record in self.engine.records() {
            self.outputs.record(&record);
            if let Record::Gap(gap) = record {
                gaps.push(gap);
            }
        }
        for gap in gaps {
            let obstacle = gap.pid.and_then(|pid| self.obstacle_to_tls(pid));
            if let Some(warning) = self.outputs.unread.note(&gap, obstacle.as_deref()) {
                self.outputs.warn(&warning);
            }
        }
        self.engine.join_records().for_each(|record| self.outputs.join_record(&record));
        self.engine.recorded().for_each(|line| self.outputs.recorded(&line));
    }

    fn obstacle_to_tls(&self, pid: Pid) -> Option<String> {
        // Plaintext that has come since the search outdates it, as when a JVM has been given the agent.
        let sight =
            self.capture.sight(pid).filter(|it| it.is_readable || self.engine.has_no_readable_library(pid));
        harm_of_uprobes().map(String::from).or_else(|| sight?.reason())
    }

    fn recount_unread(&mut self) {
        let over_tls: BTreeSet<_> = self.engine.processes_with_unread_tls().collect();
        let over_websocket: BTreeSet<_> = self.engine.processes_with_unread_websockets().collect();
        let lasts = |pid, reason| match reason {
            GapReason::Tls => over_tls.contains(&pid) || self.engine.has_no_readable_library(pid),
            GapReason::Websocket => over_websocket.contains(&pid),
            GapReason::IoUring => true,
            _ => false,
        };
        self.outputs.unread.forget_ended(Instant::now(), |pid| self.capture.is_running(pid), lasts);
    }

    fn pass_on_told(&mut self) {
        let told = &mut self.capture.told;
        told.remarks.drain(..).for_each(|remark| self.outputs.say(&remark));
        told.warnings.drain(..).for_each(|warning| self.outputs.warn(&warning));
        if let Some(standing) = told.standing.take() {
            let status = &mut self.outputs.status;
            status.set_watched_cgroups(
                standing.watched.iter().map(|(target, &count)| (target.as_str(), count)),
            );
            status.set_kubernetes_connected(standing.is_connected);
            status.set_not_ready(standing.awaits_pods.then_some("the pods are not listed yet"));
        }
    }

    /// Returns whether the ring was emptied.
    fn drain(&mut self) -> Result<bool> {
        let drained = self.capture.drain(&mut self.engine)?;
        self.engine.advance(drained.complete_until);
        if let Some(gate) = &mut self.gate {
            // Spans wait for the wire's evidence, unless capture is too far behind to give it.
            let now = self.capture.now();
            gate.serve(&mut self.engine, now, (drained.complete_until - LATE_WRITE).max(now - GATE_PATIENCE));
        }
        self.pass_records();
        self.pass_on_told();
        if self.outputs.unread.is_due() {
            self.recount_unread();
        }
        self.updates.give_if_due(&mut self.engine, &mut self.outputs);
        self.outputs.refresh(|| summary(&self.engine, &self.capture));
        self.outputs.flush();
        self.pause_ms = match drained.records {
            _ if drained.has_more => 0,
            _ if self.gate.as_ref().is_some_and(Gate::is_holding) => SHORT_PAUSE_MS,
            0 if self.engine.is_settled() => IDLE_PAUSE_MS,
            _ => BUSY_PAUSE_MS,
        };
        Ok(!drained.has_more)
    }
}

/// With what the keeper gave up.
fn summary(engine: &Engine, capture: &Capture) -> Summary {
    let mut summary = engine.summary();
    summary.aged.extend(Some(("library searches", capture.told.skipped_searches)).filter(|it| it.1 > 0));
    summary.evictions.extend(capture.told.overflows.iter().map(|(table, &count)| (table.name(), count)));
    summary
}

impl Consumer for Engine {
    fn event(&mut self, event: Event) {
        Engine::event(self, event);
    }

    fn next_skip(&mut self) -> Option<Skip> {
        Engine::next_skip(self)
    }
}
