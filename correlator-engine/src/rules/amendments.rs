//! Changes to a finding when one of its calls is judged again, or turns out to have had a consequence.

use std::rc::Rc;

use super::{
    findings::{Findings, Open},
    policy::Policy,
    violation::{Claim, Subject, Violation},
};
use crate::{
    model::{Call, World},
    record::{Evidence, Finding, Label, Level, Phrase, Revision, Rule},
};

/// Of one label, in one finding.
const MAX_ADDED: usize = 3;

impl Open {
    /// Whether something other than the violation at hand confirms it.
    fn rests_on_others(&self) -> bool {
        self.confirmed > 0 || self.has_witness
    }
}

impl Findings {
    /// Puts a violation, or none, in the place of what was held against a call.
    pub fn replace(
        &mut self,
        world: &World,
        call: &Call,
        before: Option<Claim>,
        violation: Option<Violation>,
    ) {
        let Some(before) = before else {
            return violation.into_iter().for_each(|it| self.report(world, it.outranking()));
        };
        let key = (before.rule, before.subject);
        self.take_back(call, before);
        if let Some(violation) = violation {
            let is_same = (violation.rule, violation.subject) == key;
            if is_same {
                self.reword(world, &violation);
            }
            let was_counted = is_same && self.policy.silences(world, &violation);
            self.report(world, violation.repeat_if(was_counted).outranking());
        }
        if self.open.get(&key).is_some_and(|open| open.finding.count == 0 && !open.rests_on_others()) {
            self.withdraw(before.rule, before.subject);
        }
    }

    fn take_back(&mut self, call: &Call, claim: Claim) {
        self.calls.get_or_default(call.handle).take_back(claim);
        self.changed.push_back(call.handle);
        if let Some(open) = self.open.get_mut(&(claim.rule, claim.subject)) {
            open.finding.count = open.finding.count.saturating_sub(1);
            open.finding.calls.retain(|&named| named != call.id);
            self.lists.remove(open.serial, call.id);
            open.confirmed = open.confirmed.saturating_sub((claim.level == Level::Confirmed).into());
        }
    }

    /// Gives a finding the words and the level of a violation that is no graver, unless others keep it confirmed.
    fn reword(&mut self, world: &World, violation: &Violation) {
        let key = (violation.rule, violation.subject);
        let Some(open) =
            self.open.get(&key).filter(|it| violation.level <= it.finding.level && !it.rests_on_others())
        else {
            return;
        };
        let (level, time) = (open.finding.level, open.finding.time);
        self.restate(world, violation);
        let Some(open) = self.open.get_mut(&key) else { return };
        if level == violation.level {
            open.finding.time = time;
        } else {
            // The violation is about to be counted.
            let told = Finding { count: open.finding.count + 1, ..open.current(Revision::LevelChanged) };
            self.records.extend(self.policy.tell(told, Some(level)));
        }
    }

    /// The open findings stay, with their counts. Those whose level the new policy changes are told again.
    pub fn set_policy(&mut self, policy: Rc<Policy>) {
        let former = self.policy.replace(policy);
        for open in self.open.values_mut() {
            let Finding { rule, level, .. } = open.finding;
            if former.level(rule, level) != self.policy.level(rule, level) {
                self.records.extend(self.policy.tell(open.current(Revision::LevelChanged), None));
            }
        }
    }

    /// What is held against the call may yet change, within a few seconds.
    pub fn note_unsettled(&mut self, call: &Call) {
        self.calls.get_or_default(call.handle).is_unsettled = true;
    }

    #[inline]
    pub fn is_unsettled(&self, call: &Call) -> bool {
        self.calls.get(call.handle).is_some_and(|verdict| verdict.is_unsettled)
    }

    /// Adds a line to what a finding will say from now on, unless it has enough of that kind.
    pub fn add_fact(&mut self, rule: Rule, subject: Subject, label: &'static str, phrase: Phrase) {
        let new = Evidence { label: Label::Fact(label), phrase };
        if let Some(Open { finding: Finding { evidence, .. }, .. }) = self.open.get_mut(&(rule, subject)) {
            let alike = || evidence.iter().filter(|it| it.label == new.label);
            if alike().count() < MAX_ADDED && alike().all(|it| it.call() != new.call()) {
                evidence.insert(evidence.iter().take_while(|it| it.label != Label::Doubt).count(), new);
            }
        }
    }
}
