//! The second witness of a bleed, for an agent that serves no requests: its root spans are its jobs.

use smallvec::SmallVec;

use crate::{
    model::{Call, ROUNDING, World},
    record::{Level, Rule},
    rules::{Account, Case, Charge, MAX_EVIDENCE, Subject, wording::named},
    table::Table,
    wire::{Parent, Role, Span, SpanKind, Time},
};

/// How many of the calls made during a job, by anyone, are looked at.
const MAX_SCANNED: usize = 4096;

/// How many calls outside all jobs can still be explained by a job that comes later.
const MAX_IDLE: usize = 256;
/// With one idle call for this many stale ones, the roots merely coincide with calls, as a heartbeat does.
const STALE_FOR_EACH_IDLE: usize = 4;

type Fault = (Rule, Subject);

/// The jobs during which calls were stale.
struct Record {
    earliest: Span,
    latest: Span,
    stale: usize,
    /// When the calls began that no job has enclosed so far, and how many more there were.
    idle: Vec<Time>,
    more_idle: usize,
    /// How many calls were counted, and whether the finding was confirmed, on this evidence alone.
    charged: usize,
    is_witness: bool,
}

impl Record {
    fn new(world: &World, fault: Fault, job: &Span) -> Self {
        let (earliest, latest) = (job.clone(), job.clone());
        let mut record = Self {
            earliest,
            latest,
            stale: 0,
            idle: Vec::new(),
            more_idle: 0,
            charged: 0,
            is_witness: false,
        };
        record.note_idle(world, fault, Time(0), job);
        record
    }

    fn note_idle(&mut self, world: &World, fault: Fault, from: Time, job: &Span) {
        for past in world.calls_between(from, job.start - ROUNDING).rev().take(MAX_SCANNED) {
            if is_sent_by(past.call, job) && kept(world, past.call).is_some_and(|it| it.0 == fault) {
                match self.idle.len() {
                    MAX_IDLE => self.more_idle += 1,
                    _ => self.idle.push(past.call.began),
                }
            }
        }
    }

    fn idle(&self) -> usize {
        self.idle.len() + self.more_idle
    }

    fn is_coincidence(&self) -> bool {
        self.idle() * STALE_FOR_EACH_IDLE >= self.stale
    }

    /// Returns the job to compare it with. Jobs can come in any order.
    fn add(&mut self, world: &World, fault: Fault, job: &Span) -> Span {
        self.idle.retain(|&began| began + ROUNDING < job.start || job.end + ROUNDING < began);
        if self.latest.end < job.end {
            self.note_idle(world, fault, self.latest.end + ROUNDING, job);
            std::mem::replace(&mut self.latest, job.clone())
        } else if job.end < self.earliest.end {
            std::mem::replace(&mut self.earliest, job.clone())
        } else {
            self.latest.clone()
        }
    }
}

pub struct Jobs(Table<Subject, Record>);

impl Jobs {
    pub fn new() -> Self {
        Self(Table::new("jobs", MAX_EVIDENCE))
    }

    pub fn was_stale(&self, subject: Subject) -> bool {
        self.0.get(&subject).is_some_and(|it| !it.is_coincidence())
    }

    pub fn ended(&mut self, case: &mut Case, job: &Span) {
        let is_job = job.parent.is_none() && job.kind != SpanKind::Client && job.exporter.is_some();
        if !is_job || job.role().is_some_and(|role| role != Role::Operation) {
            return;
        }
        let mut faults = SmallVec::<[Fault; 1]>::new();
        for (fault, _) in stale_calls(case.world, job) {
            if !faults.contains(&fault) {
                faults.push(fault);
                self.weigh(case, fault, job);
            }
        }
    }

    fn weigh(&mut self, case: &mut Case, fault @ (rule, subject): Fault, job: &Span) {
        let world = case.world;
        if self.0.get(&subject).is_some_and(|it| [it.earliest.id, it.latest.id].contains(&job.id)) {
            return;
        }
        let record = self.0.touch_or_insert_with(subject, || Record::new(world, fault, job));
        record.stale += stale_calls(world, job).filter(|(it, _)| *it == fault).count();
        let other = record.add(world, fault, job);
        if record.idle() > 0 && std::mem::take(&mut record.is_witness) {
            case.lower(rule, subject, || {
                "this is background work, since calls were sent between jobs too".into()
            });
        }
        if record.is_coincidence() {
            return (0..std::mem::take(&mut record.charged)).for_each(|_| case.discount(rule, subject));
        }
        if other.id.trace == job.id.trace {
            return;
        }

        let [previous, job] = if other.end < job.end { [&other, job] } else { [job, &other] };
        let is_fully_seen =
            world.exporter(job).is_none_or(|it| it.was_seen_from_start() && !it.had_recent_gap(world.now));
        let is_witness = previous.end <= job.start + ROUNDING && record.idle() == 0 && is_fully_seen;
        record.is_witness |= is_witness && case.findings.level(rule, subject) != Some(Level::Confirmed);
        let level = if is_witness { Level::Confirmed } else { Level::Suspected };
        let witness = || {
            format!(
                "stale in two jobs in a row, and silent between them: traces {} and {}",
                previous.id.trace, job.id.trace
            )
        };
        // Listed first, since a charge revives what was held against the calls of a withdrawn finding.
        let mut uncounted: Vec<_> = [previous, job]
            .into_iter()
            .flat_map(|job| stale_calls(world, job).map(move |(it, call)| (it, call, job)))
            .filter(|(it, call, _)| *it == fault && !case.findings.has_claimed_call(call.id))
            .collect();
        uncounted.sort_by_key(|(_, call, _)| call.id);
        uncounted.dedup_by_key(|(_, call, _)| call.id);
        record.charged += uncounted.len();
        for (_, call, job) in uncounted {
            let mut charge = Charge::new(rule, level, subject).call(call).intended(Some(job.id));
            if let Subject::Session(session) = &subject
                && world.session(call).is_some_and(|it| it.is_real)
            {
                charge = charge.lifecycle(session);
            }
            case.charge(charge, || {
                account(world, call, job, rule)
                    .with_some("witness", is_witness.then(witness))
                    .doubt(!is_witness, "this is background work of that trace, which runs beside the jobs")
            });
        }
        if is_witness {
            case.confirm(rule, subject, "witness", witness);
        }
    }
}

/// The operations that a job's process made within it, in a trace that it had from before.
fn stale_calls<'a>(world: &'a World, job: &'a Span) -> impl Iterator<Item = (Fault, &'a Call)> {
    let during = move || world.calls_between(job.start, job.end).take(MAX_SCANNED);
    let reached: SmallVec<[_; 2]> = during()
        .filter(|past| past.call.request.traces().any(|trace| trace == job.id.trace))
        .fold(SmallVec::new(), |mut servers, past| {
            servers.extend((!servers.contains(&past.call.server)).then_some(past.call.server));
            servers
        });
    let first = during().next().map(|past| past.call.id);
    during().filter(move |past| is_sent_by(past.call, job) && past.ended <= job.end + ROUNDING).filter_map(
        move |past| {
            let (fault, opener) = kept(world, past.call).filter(|_| !reached.contains(&past.call.server))?;
            opener.is_none_or(|opener| Some(opener) < first).then_some((fault, past.call))
        },
    )
}

fn is_sent_by(call: &Call, job: &Span) -> bool {
    call.is_operation() && call.sender.map(|sender| sender.pid) == job.exporter
}

/// The fault that a call would be if it were stale, and the opener whose trace it keeps.
fn kept(world: &World, call: &Call) -> Option<(Fault, Option<crate::wire::CallId>)> {
    let (Parent { trace, .. }, _) = call.request.carriers().next()?;
    if let Some(sender) =
        world.sender(call).filter(|it| it.environment().is_some_and(|given| given.trace() == Some(trace)))
    {
        return Some(((Rule::ProcessScopedContext, Subject::Process(sender.id)), None));
    }
    let session = world.session(call)?;
    let opener = session.openers.iter().find(|opener| opener.carrier_in(trace).is_some())?;
    Some(((Rule::SessionScopedContext, Subject::Session(session.id)), Some(opener.call)))
}

fn account(world: &World, call: &Call, job: &Span, rule: Rule) -> Account {
    let trace = call.request.traces().next();
    let openers = world.session(call).into_iter().flat_map(|session| &session.openers);
    let opener = openers.filter_map(|opener| Some((opener, opener.carrier_in(trace?)?))).next();
    let account = match opener.filter(|_| rule == Rule::SessionScopedContext) {
        Some((opener, context)) => {
            Account::new("calls stay in the trace that opened their session, whichever job makes them")
                .carried("opener", named(opener.call, &opener.request), Some(context))
        }
        None => Account::new(
            "calls stay in the trace that their process was started in, whichever job makes them",
        ),
    };
    account.with("job", job).seen(call)
}
