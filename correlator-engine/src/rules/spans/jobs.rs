//! The second witness of a bleed, for an agent that serves no requests: its root spans are its jobs.

use std::time::Duration;

use smallvec::SmallVec;

use super::concurrent_sessions::ConcurrentSessions;
use crate::{
    model::{Call, CallIndex, Lockstep, OwnCalls, Pair, ROUNDING, Thread, Timing, World},
    record::{Level, Lifecycle, Phrase, Rule, phrase},
    rules::{
        case::{Case, MAX_EVIDENCE},
        values::named,
        violation::{Subject, Violation},
    },
    table::{Counter, Handle, Ledger, Table, push_recent},
    wire::{CallId, HostPid, Role, Span, SpanKind, Time},
};

/// A call is compared with this many of the jobs around it, so the cost does not grow with how many overlap.
const MAX_JOBS_OF_CALL: u8 = 8;
/// How many of a job's stale calls are kept, and how many of the calls before it are looked at.
const MAX_CALLS: usize = 4096;
/// How many calls outside all jobs can still be explained by a job that comes later.
const MAX_IDLE: usize = 256;
/// How many of a process's root spans are kept, to know what came between two jobs.
const MAX_ROOTS: usize = 32;
/// With one idle call for this many stale ones, the roots merely coincide with calls, as a heartbeat does.
const STALE_FOR_EACH_IDLE: usize = 4;
/// The most by which a span seems to end early, where times are cut to milliseconds.
const TRUNCATION: Duration = Duration::from_millis(1);

type Fault = (Rule, Subject);

/// An operation in a trace that its process or its session began with.
struct Candidate {
    call: Handle<Call>,
    /// What it would be if it were stale, and the opener whose trace it keeps.
    fault: Fault,
    since: Option<CallId>,
    jobs: u8,
}

#[derive(Clone)]
struct Job {
    span: Span,
    stale: Vec<Handle<Call>>,
    timing: Timing,
    own_calls: OwnCalls,
    /// The calls' session was opened beside another job.
    is_concurrent: bool,
    /// A call began in it, and ended after it.
    is_outlasted: bool,
}

/// When a root span ended, and whether it had stale calls.
type Root = (Time, bool);

/// The jobs during which one subject's calls were stale.
struct Tally {
    earliest: Job,
    latest: Job,
    stale: usize,
    /// When the calls began that no job has enclosed so far, and how many more there were.
    idle: Vec<Time>,
    more_idle: usize,
    /// How many calls were counted, and whether the finding was confirmed, on this evidence alone.
    counted: u64,
    is_witness: bool,
    lockstep: Lockstep,
}

impl Tally {
    fn new(job: &Job) -> Self {
        let (earliest, latest) = (job.clone(), job.clone());
        Self {
            earliest,
            latest,
            stale: 0,
            idle: Vec::new(),
            more_idle: 0,
            counted: 0,
            is_witness: false,
            lockstep: Lockstep::default(),
        }
    }

    fn idle(&self) -> usize {
        self.idle.len() + self.more_idle
    }

    fn is_coincidence(&self) -> bool {
        self.idle() * STALE_FOR_EACH_IDLE >= self.stale
    }

    fn note_idle(&mut self, began: Time) {
        if self.idle.len() < MAX_IDLE { self.idle.push(began) } else { self.more_idle += 1 }
    }

    /// Returns the job to compare it with. Jobs can come in any order.
    fn add(&mut self, job: &Job) -> Job {
        self.stale += job.stale.len();
        self.idle.retain(|&began| began + ROUNDING < job.span.start || job.span.end + ROUNDING < began);
        if self.latest.span.end < job.span.end {
            std::mem::replace(&mut self.latest, job.clone())
        } else if job.span.end < self.earliest.span.end {
            std::mem::replace(&mut self.earliest, job.clone())
        } else {
            self.latest.clone()
        }
    }
}

pub struct Jobs {
    tallies: Table<Subject, Tally>,
    /// The latest of each process.
    roots: Table<HostPid, SmallVec<[Root; 1]>>,
    concurrent: ConcurrentSessions,
    /// By their sender.
    candidates: CallIndex<Candidate>,
    /// When each of those began, by its sender and its fault.
    beginnings: CallIndex<Time>,
    /// How many of the history's calls have been looked at.
    indexed: u64,
    left_out: Counter,
}

impl Jobs {
    pub fn new(ledger: &mut Ledger) -> Self {
        let tallies = Table::new(ledger.recent("jobs", MAX_EVIDENCE));
        Self {
            tallies,
            roots: Table::new(ledger.recent("root spans", MAX_EVIDENCE)),
            concurrent: ConcurrentSessions::new(ledger),
            candidates: CallIndex::default(),
            beginnings: CallIndex::default(),
            indexed: 0,
            left_out: ledger.ageing("calls of overlapping jobs"),
        }
    }

    pub fn was_stale(&self, subject: Subject) -> bool {
        self.tallies.get(&subject).is_some_and(|tally| !tally.is_coincidence())
    }

    pub fn span_arrived(&mut self, case: &mut Case, span: &Span) {
        let is_job = span.parent.is_none()
            && span.kind != SpanKind::Client
            && span.role().is_none_or(|role| role == Role::Operation);
        if is_job && let Some(process) = span.exporter {
            self.index_new_calls(case.world);
            self.concurrent.note_job(case.world, process, span);
            let faults = self.stale_calls(case.world, process, span);
            let roots = self.roots.touch_or_default(process);
            let idle_since =
                roots.iter().map(|&(end, _)| end).filter(|&end| end <= span.start + ROUNDING).max();
            if roots.iter().all(|&(end, _)| end != span.end) {
                push_recent(roots, MAX_ROOTS, (span.end, !faults.is_empty()));
            }
            for (fault, stale) in faults {
                if let Some(job) =
                    job(case.world, span, stale, idle_since.unwrap_or_default(), &self.concurrent)
                {
                    self.add_job(case, process, fault, job);
                }
            }
        }
    }

    fn index_new_calls(&mut self, world: &World) {
        for call in world.history.after(self.indexed, &world.calls) {
            let Some(sender) = call.sender else { continue };
            if call.request.role == Role::Opener {
                self.concurrent.note_opener(call, sender.pid);
            } else if call.is_operation()
                && let Some(candidate) = candidate(world, call)
            {
                self.beginnings.insert((sender.pid, candidate.fault), call, call.began);
                self.candidates.insert(sender.pid, call, candidate);
            }
        }
        self.indexed = world.history.count();
        self.candidates.prune(world.history.start());
        self.beginnings.prune(world.history.start());
    }

    /// By fault, in the order of their first calls.
    fn stale_calls(
        &mut self,
        world: &World,
        process: HostPid,
        job: &Span,
    ) -> Vec<(Fault, Vec<Handle<Call>>)> {
        let (mut faults, mut places) = (Vec::new(), ahash::HashMap::default());
        self.candidates.retain(process, job.start..=job.end, |candidate| {
            let Some(call) = world.calls.get(candidate.call) else { return false };
            if world.is_stale_in_job(call, candidate.since, job) && !world.is_explained(call) {
                let place = *places.entry(candidate.fault).or_insert_with(|| {
                    faults.push((candidate.fault, Vec::new()));
                    faults.len() - 1
                });
                if faults[place].1.len() < MAX_CALLS {
                    faults[place].1.push(call.handle);
                }
            }
            candidate.jobs += 1;
            self.left_out.add(u64::from(candidate.jobs == MAX_JOBS_OF_CALL));
            candidate.jobs < MAX_JOBS_OF_CALL
        });
        faults
    }

    fn add_job(&mut self, case: &mut Case, process: HostPid, fault @ (rule, subject): Fault, job: Job) {
        let idle_from = match self.tallies.get(&subject) {
            Some(tally) if [tally.earliest.span.id, tally.latest.span.id].contains(&job.span.id) => return,
            Some(tally) => tally.latest.span.end + ROUNDING,
            None => Time(0),
        };
        let tally = self.tallies.touch_or_insert_with(subject, || Tally::new(&job));
        let before = self.beginnings.get((process, fault), idle_from..=job.span.start - ROUNDING);
        before.rev().take(MAX_CALLS).for_each(|&began| tally.note_idle(began));
        let other = tally.add(&job);
        if job.is_outlasted {
            tally.lockstep.refute();
        }
        if tally.idle() > 0 && std::mem::take(&mut tally.is_witness) {
            case.findings.lower(
                rule,
                subject,
                "this is background work, since calls were sent between jobs too",
            );
        }
        if tally.lockstep.is_refuted() && std::mem::take(&mut tally.is_witness) {
            case.findings.lower(
                rule,
                subject,
                "this is background work, since a job ended while one of the calls was open",
            );
        }
        if tally.is_coincidence() {
            return case.findings.discount(rule, subject, std::mem::take(&mut tally.counted));
        }
        if other.span.id.trace != job.span.id.trace {
            let pair = if other.span.end < job.span.end { [&other, &job] } else { [&job, &other] };
            let is_between = |&(end, is_stale): &Root| {
                !is_stale && pair[0].span.end < end && end <= pair[1].span.start + ROUNDING
            };
            let is_in_a_row = !self.roots.get(&process).is_some_and(|roots| roots.iter().any(is_between));
            report_pair(case, fault, tally, pair, is_in_a_row);
        }
    }
}

/// Two jobs in different traces had stale calls.
fn report_pair(
    case: &mut Case,
    fault @ (rule, subject): Fault,
    tally: &mut Tally,
    [first, second]: [&Job; 2],
    is_in_a_row: bool,
) {
    let world = case.world;
    let is_fully_seen = world
        .exporter(&second.span)
        .is_none_or(|it| it.was_seen_from_start() && !it.had_recent_gap(world.now));
    let is_witness = first.span.end <= second.span.start + ROUNDING
        && tally.idle() == 0
        && !tally.lockstep.is_refuted()
        && is_fully_seen
        && have_caused_calls(world, [first, second], is_in_a_row, &mut tally.lockstep);
    tally.is_witness |= is_witness && case.findings.level(rule, subject) != Some(Level::Confirmed);
    let witness = is_witness.then(|| {
        phrase!(
            "stale in two jobs in a row, and silent between them: traces {} and {}",
            first.span.id.trace,
            second.span.id.trace
        )
    });
    // Listed first, since a violation revives what was held against the calls of a withdrawn finding.
    let mut uncounted = Vec::new();
    for job in [first, second] {
        let calls = job.stale.iter().filter_map(|&call| world.calls.get(call));
        uncounted.extend(calls.filter(|call| !case.findings.is_suspect(call)).map(|call| (call, &job.span)));
    }
    uncounted.sort_by_key(|(call, _)| call.id);
    uncounted.dedup_by_key(|(call, _)| call.id);
    tally.counted += uncounted.len() as u64;
    for (call, job) in uncounted {
        case.findings.report(world, violation(world, fault, call, job, witness.clone()));
    }
    if let Some(witness) = witness {
        case.findings.confirm(rule, subject, witness);
    }
}

/// Nothing if the job has a session of its own, beside another that may be running and has the same.
fn job(
    world: &World,
    span: &Span,
    mut stale: Vec<Handle<Call>>,
    idle_since: Time,
    concurrent: &ConcurrentSessions,
) -> Option<Job> {
    let is_outlasted = stale
        .iter()
        .filter_map(|&call| world.calls.get(call))
        .any(|call| span.end + TRUNCATION < call.ended());
    stale.retain(|&call| world.calls.get(call).is_some_and(|call| call.ended() <= span.end + ROUNDING));
    let calls = || stale.iter().filter_map(|&call| world.calls.get(call));
    let (first, own_calls) = (calls().next()?, world.calls_of_job(span));
    if own_calls == OwnCalls::OnOwnSession && !world.has_outlived_start_up(first) {
        return None;
    }
    let mut timing = Timing::of(span.start, span.end, calls())?;
    timing.thread = Thread::OfJob;
    timing.idle_before = span.start.since(idle_since.max(world.session(first)?.began));
    let is_concurrent = concurrent.has(world, first);
    Some(Job { span: span.clone(), is_concurrent, is_outlasted, stale, timing, own_calls })
}

/// The calls' own trace may be that of a job which runs beside these. If its root is known to have ended, less will do.
fn have_caused_calls(
    world: &World,
    [first, second]: [&Job; 2],
    is_in_a_row: bool,
    lockstep: &mut Lockstep,
) -> bool {
    let pair = Pair(&first.timing, &second.timing);
    let is_first_alike = is_in_a_row && !lockstep.has_weighed() && pair.is_alike() && !pair.keeps_pace();
    let is_in_step = if is_in_a_row { lockstep.weigh(pair) } else { pair.has_long_silence() };
    let call = first.stale.first().and_then(|&call| world.calls.get(call));
    let has_own_calls = first.own_calls.max(second.own_calls) != OwnCalls::None;
    match call.is_some_and(|call| world.has_outlived_start_up(call)) {
        true => is_in_step || (is_first_alike && !has_own_calls),
        false => is_in_step && !has_own_calls && !first.is_concurrent && !second.is_concurrent,
    }
}

fn candidate(world: &World, call: &Call) -> Option<Candidate> {
    let inheritance = world.inheritance(call, call.request.carriers().next()?.0)?;
    let (fault, since) = match inheritance.environment {
        Some(_) => ((Rule::ProcessScopedContext, Subject::Process(call.sender?)), None),
        None => ((Rule::SessionScopedContext, Subject::Session(world.session(call)?.id)), inheritance.since),
    };
    Some(Candidate { call: call.handle, fault, since, jobs: 0 })
}

fn violation<'a>(
    world: &World,
    (rule, subject): Fault,
    call: &'a Call,
    job: &Span,
    witness: Option<Phrase>,
) -> Violation<'a> {
    let new = |message| Violation::new(rule, Level::confirmed_if(witness.is_some()), subject, message);
    let violation = match world.session(call).zip(call.request.traces().next()) {
        Some((session, trace)) if rule == Rule::SessionScopedContext => {
            let opener = session.openers.iter().find_map(|opener| {
                Some(phrase!("{}  {}", opener.carrier_in(trace)?, named(opener.call, &opener.request)))
            });
            new("calls stay in the trace that opened their session, whichever job makes them")
                .optional_fact("opener", opener)
                .lifecycle(session.real_id().map(Lifecycle::Session))
        }
        _ => new("calls stay in the trace that their process was started in, whichever job makes them"),
    };
    violation
        .call(call)
        .intended(Some(job.id))
        .fact("job", job)
        .seen(call)
        .witness(witness)
        .doubt("this is background work of that trace, which runs beside the jobs")
}
