//! One cause, one finding: each rule and subject has one entry, with a count and a level that can move.

use std::rc::Rc;

use super::{Account, Case, Claimed, Rule};
use crate::{
    context::{Context, Parent},
    model::{Call, Process, ProcessId, TaskKey},
    observation::Digest,
    record::{CallId, Finding, Level, Record, Revision, SessionId, Suspicion},
    table::{Evictions, Table},
};

const MAX_FINDINGS: usize = 4096;
/// How many of its calls a finding names.
const MAX_CALLS: usize = 8;

/// What is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Session(SessionId),
    Process(ProcessId),
    Task(TaskKey),
    Program(Digest),
    /// A client, if it is observed, and a server.
    Pair(Option<ProcessId>, Digest),
    Reader(Option<ProcessId>, TaskKey),
}

impl Subject {
    /// A call's sender, or its server's callers if that is not observed.
    pub fn sender_of(call: &Call) -> Self {
        call.sender.map_or(Self::Pair(None, call.server), Self::Process)
    }
}

pub struct Charge<'a> {
    rule: Rule,
    level: Level,
    subject: Subject,
    call: Option<&'a Call>,
    process: Option<&'a Process>,
    context: Option<&'a Rc<Context>>,
    intended: Option<Parent>,
    lifecycle: Option<&'a dyn std::fmt::Display>,
}

impl<'a> Charge<'a> {
    pub fn new(rule: Rule, level: Level, subject: Subject) -> Self {
        Self {
            rule,
            level,
            subject,
            call: None,
            process: None,
            context: None,
            intended: None,
            lifecycle: None,
        }
    }

    /// Counts the call, and makes it suspect.
    pub fn call(self, call: &'a Call) -> Self {
        Self { call: Some(call), context: self.context.or(call.request.context()), ..self }
    }

    /// Who is at fault, if no call is.
    pub fn process(self, process: Option<&'a Process>) -> Self {
        Self { process, ..self }
    }

    /// The context at fault, if it need not be the call's first.
    pub fn context(self, context: &'a Rc<Context>) -> Self {
        Self { context: Some(context), ..self }
    }

    pub fn intended(self, intended: Option<Parent>) -> Self {
        Self { intended, ..self }
    }

    /// The session or task that owns the context.
    pub fn lifecycle(self, lifecycle: &'a dyn std::fmt::Display) -> Self {
        Self { lifecycle: Some(lifecycle), ..self }
    }
}

pub struct Findings {
    pub records: Vec<Record>,
    open: Table<(Rule, Subject), Finding>,
    /// Bounded by the open calls.
    suspects: ahash::HashMap<CallId, Box<Suspicion>>,
    serial: u64,
}

impl Case<'_> {
    /// A finding never falls by this. `account` is asked for only if the finding is new, or rises.
    pub fn charge(&mut self, charge: Charge, account: impl FnOnce() -> Account) -> Option<Claimed> {
        let Charge { rule, level, subject, call, context, intended, .. } = charge;
        let Findings { open, records, serial, suspects } = &mut *self.findings;
        let lifecycle = || charge.lifecycle.map(ToString::to_string);
        let known = open.touch(&(rule, subject)).map(|finding| finding.level);
        if known.is_none_or(|known| known < level) {
            let before = open.remove(&(rule, subject));
            records.extend(open.make_room().map(|(_, evicted)| last_word(evicted)));
            *serial += u64::from(before.is_none());
            let process = charge.process.or_else(|| self.world.sender(call?));
            let Account { message, evidence } = account();
            let revision = if before.is_some() { Revision::LevelChanged } else { Revision::First };
            let (key, count, calls) = match before {
                Some(before) if before.level != Level::Withdrawn => (before.key, before.count, before.calls),
                Some(before) => (before.key, 0, Vec::new()),
                None => (format!("{}-{serial}", rule.name()), 0, Vec::new()),
            };
            let finding = Finding {
                key,
                rule,
                level,
                count,
                calls,
                message,
                evidence,
                intended,
                revision,
                time: self.world.now,
                context: context.cloned(),
                pid: process.map(|process| process.id.pid),
                program: process.and_then(Process::name).cloned(),
                lifecycle: lifecycle(),
            };
            open.insert((rule, subject), finding);
        }

        let finding = open.get_mut(&(rule, subject))?;
        if let Some(call) = call {
            count(finding, call.id);
            if level != Level::Notice {
                let is_quarantined = matches!(rule, Rule::GhostCall | Rule::WriteAfterCancel);
                let suspicion = suspects.entry(call.id).or_insert_with(|| {
                    let (level, context, lifecycle) = (finding.level, context.cloned(), lifecycle());
                    Suspicion { rules: Vec::new(), level, context, intended, lifecycle, is_quarantined }
                        .into()
                });
                suspicion.rules.push(rule);
                suspicion.is_quarantined |= is_quarantined;
            }
        }
        if known.is_none_or(|known| known < level) {
            records.push(Record::Finding(finding.clone()));
        }
        Some(Claimed)
    }

    /// Raises a finding on evidence that comes after its calls. What it said of them stands.
    pub fn confirm(
        &mut self,
        rule: Rule,
        subject: Subject,
        label: &'static str,
        witness: impl FnOnce() -> String,
    ) {
        self.findings.revise((rule, subject), Level::Confirmed, |finding| {
            finding.evidence.retain(|evidence| ![super::wording::DOUBT, label].contains(&evidence.label));
            finding.evidence.push(crate::record::Evidence { label, text: witness() });
        });
    }

    pub fn lower(&mut self, rule: Rule, subject: Subject, doubt: impl FnOnce() -> String) {
        self.findings.revise((rule, subject), Level::Suspected, |finding| {
            finding.evidence.push(crate::record::Evidence { label: super::wording::DOUBT, text: doubt() });
        });
    }

    pub fn withdraw(&mut self, rule: Rule, subject: Subject) {
        self.findings.revise((rule, subject), Level::Withdrawn, |_| {});
    }
}

impl Findings {
    pub fn new() -> Self {
        Self {
            records: Vec::new(),
            open: Table::new("findings", MAX_FINDINGS),
            suspects: Default::default(),
            serial: 0,
        }
    }

    /// Counts earlier calls that proved to be affected too; `named` are the first few.
    pub fn add_earlier(&mut self, rule: Rule, subject: Subject, named: &[CallId], total: u64) {
        let Some(finding) = self.open.get_mut(&(rule, subject)) else { return };
        finding.count += total;
        finding.calls.extend(named);
        finding.calls.sort();
        finding.calls.truncate(MAX_CALLS);
    }

    pub fn is_charged(&self, call: CallId, rule: Rule) -> bool {
        self.suspects.get(&call).is_some_and(|suspicion| suspicion.rules.contains(&rule))
    }

    pub fn take_suspicion(&mut self, call: CallId) -> Option<Box<Suspicion>> {
        if self.suspects.is_empty() { None } else { self.suspects.remove(&call) }
    }

    pub fn finish(&mut self) {
        let mut findings: Vec<_> =
            std::iter::from_fn(|| self.open.pop_if(|_| true)).map(|(_, it)| it).collect();
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.level), finding.time));
        self.records.extend(findings.into_iter().map(last_word));
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.open.report(evictions);
    }

    fn revise(&mut self, key: (Rule, Subject), level: Level, amend: impl FnOnce(&mut Finding)) {
        if let Some(finding) = self.open.get_mut(&key).filter(|finding| finding.level != level) {
            (finding.level, finding.revision) = (level, Revision::LevelChanged);
            amend(finding);
            self.records.push(Record::Finding(finding.clone()));
        }
    }
}

fn count(finding: &mut Finding, call: CallId) {
    finding.count += 1;
    if finding.calls.len() < MAX_CALLS {
        finding.calls.push(call);
    }
}

fn last_word(finding: Finding) -> Record {
    Record::Finding(Finding { revision: Revision::Last, ..finding })
}
