//! One cause, one finding: each rule and subject has one entry, with a count and a level that can move.

use std::rc::Rc;

use super::{Account, Case, Charge, Claimed, Policy, Rule, Subject, policy::Censor, suspects::Suspects};
use crate::{
    model::Process,
    record::{Finding, Level, Record, Revision, Suspicion},
    table::{Evictions, Table},
    wire::{CallId, Context, Parent},
};

const MAX_FINDINGS: usize = 4096;
/// How many of its calls a finding names.
const MAX_CALLS: usize = 8;

pub struct Findings {
    pub records: Vec<Record>,
    open: Table<(Rule, Subject), Finding>,
    calls: Suspects<CallId>,
    spans: Suspects<Parent>,
    /// What would be suspect but for the policy. Other rules leave it alone all the same.
    excused_calls: Suspects<CallId>,
    excused_spans: Suspects<Parent>,
    pub censor: Censor,
    /// For subjects that are known only by a name.
    pub hasher: ahash::RandomState,
    serial: u64,
}

impl Case<'_> {
    /// A finding never falls by this. `account` is asked for only if the finding is new, or rises.
    pub fn charge(&mut self, charge: Charge, account: impl FnOnce() -> Account) -> Option<Claimed> {
        let Charge { rule, level, subject, call, span, context, intended, .. } = charge;
        if self.findings.censor.silences(self.world, &charge) {
            self.findings.censor.count_silenced(rule);
            return self.mark(charge);
        }
        let Findings { open, records, serial, censor, .. } = &mut *self.findings;
        let known = open.touch(&(rule, subject)).map(|finding| finding.level);
        if known.is_none_or(|known| known < level) {
            let before = open.remove(&(rule, subject));
            records.extend(open.make_room().and_then(|(_, evicted)| last_word(censor, evicted)));
            *serial += u64::from(before.is_none());
            let process = charge.culprit(self.world);
            let Account { message, evidence } = account();
            let revision = if before.is_some() { Revision::LevelChanged } else { Revision::First };
            let (key, count, calls, intended_parents) = match before {
                Some(before) if before.level != Level::Withdrawn => {
                    (before.key, before.count, before.calls, before.intended_parents)
                }
                Some(before) => (before.key, 0, Vec::new(), Vec::new()),
                None => (format!("{}-{serial}", rule.name()), 0, Vec::new(), Vec::new()),
            };
            let finding = Finding {
                key,
                rule,
                level,
                count,
                calls,
                intended_parents,
                message,
                evidence,
                intended,
                revision,
                time: self.world.now,
                context: context.cloned().or_else(|| Some(Context::of(span?.id))),
                pid: process
                    .map(|process| process.id.pid)
                    .or_else(|| Some(call?.sender?.pid))
                    .or_else(|| span?.exporter),
                place: process.and_then(|process| process.program.as_ref()?.place.clone()),
                program: process.and_then(Process::name).or_else(|| span?.resource.service.as_ref()).cloned(),
                lifecycle: charge.lifecycle.map(ToString::to_string),
            };
            open.on_behalf_of(finding.pid.unwrap_or_default()).insert((rule, subject), finding);
        }

        let finding = open.get_mut(&(rule, subject))?;
        finding.count += u64::from(call.is_some() || span.is_some());
        if finding.calls.len() < MAX_CALLS {
            finding.calls.extend(call.or(charge.about).map(|call| call.id));
            finding.intended_parents.extend(call.map(|call| call.id).zip(intended));
        }
        if known.is_none_or(|known| known < level) {
            records.extend(censor.tell(finding.clone(), known));
        }
        self.mark(charge)
    }

    /// Makes the call or span suspect, without counting it.
    pub fn mark(&mut self, charge: Charge) -> Option<Claimed> {
        let Findings { calls, spans, excused_calls, excused_spans, censor, .. } = &mut *self.findings;
        let is_told =
            censor.level(charge.rule, charge.level) != Level::Notice && !censor.silences(self.world, &charge);
        if is_told || charge.level != Level::Notice {
            let (calls, spans) = if is_told { (calls, spans) } else { (excused_calls, excused_spans) };
            charge.call.into_iter().for_each(|call| calls.add(call.id, &charge));
            charge.span.into_iter().for_each(|span| spans.add(span.id, &charge));
        }
        Some(Claimed)
    }

    /// One of those counted has been cleared. With the last, a suspected finding is withdrawn.
    pub fn discount(&mut self, rule: Rule, subject: Subject) {
        let Some(finding) = self.findings.open.get_mut(&(rule, subject)) else { return };
        finding.count = finding.count.saturating_sub(1);
        if (finding.count, finding.level) == (0, Level::Suspected) {
            self.withdraw(rule, subject);
        }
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
            finding.evidence.retain(|evidence| evidence.label != "witness");
            finding.evidence.push(crate::record::Evidence { label: super::wording::DOUBT, text: doubt() });
        });
    }

    pub fn withdraw(&mut self, rule: Rule, subject: Subject) {
        self.findings.revise((rule, subject), Level::Withdrawn, |_| {});
    }
}

impl Findings {
    pub fn new(policy: Rc<Policy>) -> Self {
        Self {
            records: Vec::new(),
            open: Table::new("findings", MAX_FINDINGS),
            calls: Suspects::new(),
            spans: Suspects::new(),
            excused_calls: Suspects::new(),
            excused_spans: Suspects::new(),
            censor: Censor::new(policy),
            hasher: Default::default(),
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

    pub fn level(&self, rule: Rule, subject: Subject) -> Option<Level> {
        self.open.get(&(rule, subject)).map(|finding| finding.level)
    }

    pub fn is_charged(&self, call: CallId, rule: Rule) -> bool {
        let mut charges = self.calls.get(&call).into_iter().chain(self.excused_calls.get(&call));
        charges.any(|(suspicion, _)| suspicion.rules.contains(&rule))
    }

    pub fn has_claimed_call(&self, call: CallId) -> bool {
        self.of_call(call).is_some()
            || self.excused_calls.get(&call).and_then(|it| self.standing(it)).is_some()
    }

    /// The rules that hold something against a span, told or not.
    pub fn rules_against(&self, span: Parent) -> Vec<Rule> {
        let charges = self.spans.get(&span).into_iter().chain(self.excused_spans.get(&span));
        charges.filter_map(|it| self.standing(it)).flat_map(|suspicion| suspicion.rules).collect()
    }

    pub fn of_call(&self, call: CallId) -> Option<Suspicion> {
        self.standing(self.calls.get(&call)?)
    }

    pub fn of_span(&self, span: Parent) -> Option<Suspicion> {
        self.standing(self.spans.get(&span)?)
    }

    /// At the level that its finding has by now.
    fn standing(&self, (suspicion, subject): &(Suspicion, Subject)) -> Option<Suspicion> {
        let rule = *suspicion.rules.first()?;
        let finding = self.open.get(&(rule, *subject));
        let level = self.censor.level(rule, finding.map_or(suspicion.level, |finding| finding.level));
        let finding = finding.map(|finding| finding.key.clone());
        (level != Level::Withdrawn).then(|| Suspicion { level, finding, ..suspicion.clone() })
    }

    pub fn finish(&mut self) {
        let mut findings: Vec<_> =
            std::iter::from_fn(|| self.open.pop_if(|_| true)).map(|(_, it)| it).collect();
        findings.sort_by_key(|finding| (std::cmp::Reverse(finding.level), finding.time));
        self.records.extend(findings.into_iter().filter_map(|finding| last_word(&self.censor, finding)));
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.open.report(evictions);
        self.censor.report(evictions);
    }

    fn revise(&mut self, key: (Rule, Subject), level: Level, amend: impl FnOnce(&mut Finding)) {
        if let Some(finding) = self.open.get_mut(&key).filter(|finding| finding.level != level) {
            let before = std::mem::replace(&mut finding.level, level);
            finding.revision = Revision::LevelChanged;
            amend(finding);
            self.records.extend(self.censor.tell(finding.clone(), Some(before)));
        }
    }
}

fn last_word(censor: &Censor, finding: Finding) -> Option<Record> {
    censor.tell(Finding { revision: Revision::Last, ..finding }, None)
}
