//! One cause, one finding: each rule and subject has one entry, which sums the violations and whose level can move.

use std::rc::Rc;

use super::{
    policy::{ActivePolicy, Policy},
    verdicts::{Held, Verdict},
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Process, StoredSpan, World},
    record::{Evidence, Finding, Label, Level, Phrase, Record, Revision, Rule, Suspicion},
    table::{Attached, Ledger, Table},
    wire::{Context, Span},
};

const MAX_FINDINGS: usize = 4096;
/// How many of its calls a finding names.
pub const MAX_CALLS: usize = 8;

pub struct Findings {
    pub records: Vec<Record>,
    pub policy: ActivePolicy,
    /// For subjects that are known only by a name.
    pub hasher: ahash::RandomState,
    open: Table<(Rule, Subject), Open>,
    calls: Attached<Call, Box<Verdict>>,
    spans: Attached<StoredSpan, Box<Verdict>>,
    serial: u64,
}

struct Open {
    finding: Finding,
    /// A witness speaks of the subject, and so of all its calls. One confirmed call speaks only of itself.
    has_witness: bool,
}

impl Findings {
    pub fn new(policy: Rc<Policy>, ledger: &mut Ledger) -> Self {
        Self {
            records: Vec::new(),
            policy: ActivePolicy::new(policy, ledger),
            hasher: Default::default(),
            open: Table::new(ledger.live("findings", MAX_FINDINGS)),
            calls: Attached::default(),
            spans: Attached::default(),
            serial: 0,
        }
    }

    /// Adds a violation to its finding, which never falls by this, and to the verdict on its call or span.
    pub fn report(&mut self, world: &World, violation: Violation) {
        let is_silenced = self.policy.silences(world, &violation);
        if !violation.is_repeat {
            if is_silenced {
                self.policy.count_silenced(violation.rule);
            } else {
                self.count(world, &violation);
            }
        }
        let is_told = !is_silenced && self.policy.level(violation.rule, violation.level) != Level::Notice;
        if is_told || violation.level != Level::Notice {
            if let Some(call) = violation.call {
                self.calls.get_or_default(call.handle).add(&violation, is_told);
            }
            if let Some(span) = violation.span.and_then(|span| world.forest.handle(span.id)) {
                self.spans.get_or_default(span).add(&violation, is_told);
            }
        }
        if let Some((rule, subject)) = violation.replaces {
            self.withdraw(rule, subject);
        }
    }

    /// Raises a finding on a witness that comes after its calls. What it said of them stands.
    pub fn confirm(&mut self, rule: Rule, subject: Subject, witness: impl Into<Phrase>) {
        self.revise(rule, subject, Level::Confirmed, |evidence| {
            evidence.retain(|it| ![Label::Doubt, Label::Witness].contains(&it.label));
            evidence.push(Evidence { label: Label::Witness, phrase: witness.into() });
        });
    }

    /// Takes a finding's witness away.
    pub fn lower(&mut self, rule: Rule, subject: Subject, doubt: impl Into<Phrase>) {
        self.revise(rule, subject, Level::Suspected, |evidence| {
            evidence.retain(|it| it.label != Label::Witness);
            evidence.push(Evidence { label: Label::Doubt, phrase: doubt.into() });
        });
    }

    pub fn withdraw(&mut self, rule: Rule, subject: Subject) {
        self.revise(rule, subject, Level::Withdrawn, |_| {});
    }

    /// Some of those counted have been cleared. With the last, a finding that needed no more than them is withdrawn.
    pub fn discount(&mut self, rule: Rule, subject: Subject, cleared: u64) {
        let Some(Open { finding, .. }) = self.open.get_mut(&(rule, subject)) else { return };
        finding.count = finding.count.saturating_sub(cleared);
        if cleared > 0 && finding.count == 0 && (finding.level == Level::Suspected || rule.is_notice()) {
            self.withdraw(rule, subject);
        }
    }

    /// The same for one call, which is then no longer suspect of that.
    pub fn clear(&mut self, call: &Call, rule: Rule, subject: Subject) {
        self.calls.get_or_default(call.handle).remove(rule);
        if let Some(Open { finding, .. }) =
            self.open.get_mut(&(rule, subject)).filter(|it| it.finding.count > 1)
        {
            finding.calls.retain(|&named| named != call.id);
        }
        self.discount(rule, subject, 1);
    }

    pub fn finish(&mut self) {
        let mut all: Vec<_> =
            std::iter::from_fn(|| self.open.pop_if(|_| true)).map(|(_, it)| it.finding).collect();
        all.sort_by_key(|finding| (std::cmp::Reverse(finding.level), finding.time));
        all.into_iter().for_each(|finding| self.close(finding));
    }

    fn count(&mut self, world: &World, violation: &Violation) {
        let key = (violation.rule, violation.subject);
        let before = self.open.touch(&key).map(|open| open.finding.level);
        let is_news = before < Some(violation.level);
        if is_news {
            self.restate(world, violation);
        }
        let Some(Open { finding, has_witness }) = self.open.get_mut(&key) else { return };
        *has_witness |= violation.evidence.iter().any(|it| it.label == Label::Witness);
        finding.count += u64::from(violation.call.is_some() || violation.span.is_some());
        if finding.calls.len() < MAX_CALLS {
            let named = violation
                .call
                .or(violation.about.filter(|it| violation.span.is_some() || !finding.calls.contains(&it.id)));
            finding.calls.extend(named.map(|call| call.id));
            finding.intended_parents.extend(violation.call.map(|call| call.id).zip(violation.intended));
        }
        if is_news {
            self.records.extend(self.policy.tell(finding.clone(), before));
        }
        if violation.replaces.is_some() {
            finding.count += violation.earlier.count;
            finding.calls.extend(&violation.earlier.named);
            finding.calls.sort();
            finding.calls.truncate(MAX_CALLS);
        }
    }

    /// A finding is in the words of the first violation that had its level.
    fn restate(&mut self, world: &World, violation: &Violation) {
        let (rule, call, span) = (violation.rule, violation.call, violation.span);
        let before = self.open.remove(&(rule, violation.subject)).map(|open| open.finding);
        if let Some((_, evicted)) = self.open.make_room() {
            self.close(evicted.finding);
        }
        let revision = if before.is_some() { Revision::LevelChanged } else { Revision::First };
        let (key, count, calls, intended_parents) = match before {
            Some(it) if it.level != Level::Withdrawn => (it.key, it.count, it.calls, it.intended_parents),
            Some(withdrawn) => (withdrawn.key, 0, Vec::new(), Vec::new()),
            None => {
                self.serial += 1;
                (format!("{}-{}", rule.name(), self.serial), 0, Vec::new(), Vec::new())
            }
        };
        let process = violation.culprit(world);
        let pid =
            process.map(|it| it.id).or_else(|| call?.sender).map(|id| id.pid).or_else(|| span?.exporter);
        let finding = Finding {
            key,
            rule,
            level: violation.level,
            count,
            calls,
            intended_parents,
            message: violation.message.clone(),
            evidence: violation.evidence.clone(),
            intended: violation.intended,
            revision,
            time: world.now,
            context: violation.context.cloned().or_else(|| Some(Context::of(span?.id))),
            pid: pid.map(|pid| pid.shown()),
            place: process.and_then(|process| process.program.as_ref()?.place.clone()),
            program: process.and_then(Process::name).or_else(|| span?.resource.service.as_ref()).cloned(),
            lifecycle: violation.lifecycle.clone(),
        };
        self.open.on_behalf_of(pid.map_or(0, |pid| pid.pid));
        self.open.insert((rule, violation.subject), Open { finding, has_witness: false });
    }

    fn revise(&mut self, rule: Rule, subject: Subject, level: Level, amend: impl FnOnce(&mut Vec<Evidence>)) {
        let Some(Open { finding, has_witness }) = self.open.get_mut(&(rule, subject)) else { return };
        *has_witness = level == Level::Confirmed;
        if finding.level != level {
            let before = std::mem::replace(&mut finding.level, level);
            finding.revision = Revision::LevelChanged;
            amend(&mut finding.evidence);
            self.records.extend(self.policy.tell(finding.clone(), Some(before)));
        }
    }

    fn close(&mut self, finding: Finding) {
        self.records.extend(self.policy.tell(Finding { revision: Revision::Last, ..finding }, None));
    }
}

/// What has been found so far.
impl Findings {
    pub fn level(&self, rule: Rule, subject: Subject) -> Option<Level> {
        self.open.get(&(rule, subject)).map(|open| open.finding.level)
    }

    /// Whether this rule has found fault with the call, told or not.
    pub fn has_violated(&self, call: &Call, rule: Rule) -> bool {
        self.calls
            .get(call.handle)
            .is_some_and(|it| it.all().any(|held| held.suspicion.rules.contains(&rule)))
    }

    /// Whether any violation stands against the call, told or not.
    pub fn is_suspect(&self, call: &Call) -> bool {
        self.calls.get(call.handle).is_some_and(|it| it.all().any(|held| self.standing(held).is_some()))
    }

    /// The rules whose violations stand against a span, told or not.
    pub fn rules_against(&self, world: &World, span: &Span) -> Vec<Rule> {
        let held = self.verdict_on(world, span).into_iter().flat_map(Verdict::all);
        held.filter_map(|held| self.standing(held)).flat_map(|suspicion| suspicion.rules).collect()
    }

    #[inline]
    pub fn of_call(&self, call: &Call) -> Option<Suspicion> {
        self.standing(self.calls.get(call.handle)?.told.as_ref()?)
    }

    pub fn of_span(&self, world: &World, span: &Span) -> Option<Suspicion> {
        self.standing(self.verdict_on(world, span)?.told.as_ref()?)
    }

    fn verdict_on(&self, world: &World, span: &Span) -> Option<&Verdict> {
        Some(self.spans.get(world.forest.handle(span.id)?)?)
    }

    /// At its own level, unless its finding has since gained a witness, or been lowered or withdrawn.
    fn standing(&self, Held { suspicion, subject }: &Held) -> Option<Suspicion> {
        let rule = *suspicion.rules.first()?;
        let open = self.open.get(&(rule, *subject));
        let level = match open {
            Some(Open { finding, has_witness: true }) => finding.level,
            Some(Open { finding, .. }) => finding.level.min(suspicion.level),
            None => suspicion.level,
        };
        if level == Level::Withdrawn {
            return None;
        }
        let finding = open.map(|open| open.finding.key.clone());
        Some(Suspicion { level: self.policy.level(rule, level), finding, ..suspicion.clone() })
    }
}
