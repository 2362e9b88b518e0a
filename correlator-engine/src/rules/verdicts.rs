//! What is held against one call or span, for its record and for the gate.

use super::violation::{Claim, Details, Subject, Violation};
use crate::record::{Level, Rule, Suspicion};

/// Lasts as long as its call or span does.
#[derive(Default)]
pub struct Verdict {
    pub told: Option<Held>,
    /// What would be told but for the policy. Other rules leave it alone all the same.
    pub excused: Option<Held>,
    pub charges: Vec<Charge>,
    pub is_unsettled: bool,
}

/// One violation that makes a call wrong, if it is confirmed.
#[derive(Clone, Copy)]
pub struct Charge {
    pub rule: Rule,
    pub subject: Subject,
    pub level: Level,
    pub is_by_cause: bool,
    /// It is in its finding's count, unless that has been begun again since.
    pub is_counted: bool,
}

pub struct Held {
    /// At the level of its own evidence.
    pub suspicion: Suspicion,
    /// Of the first finding that it was counted in.
    pub subject: Subject,
}

impl Verdict {
    pub fn add(&mut self, violation: &Violation, is_told: bool) {
        if violation.rule.makes_wrong() {
            let Details { rule, subject, level, is_by_cause, .. } = **violation;
            self.charges.push(Charge {
                rule,
                subject,
                level,
                is_by_cause,
                is_counted: is_told && !violation.is_repeat,
            });
        }
        let held = if is_told { &mut self.told } else { &mut self.excused };
        let outranked = held.take_if(|held| violation.outranks && held.suspicion.level < violation.level);
        let Held { suspicion, .. } = held.get_or_insert_with(|| Held {
            suspicion: Suspicion {
                rules: Vec::new(),
                finding: None,
                level: violation.level,
                context: violation.context.cloned(),
                intended: violation.intended,
                lifecycle: violation.lifecycle.clone(),
                is_quarantined: false,
                writes: Vec::new(),
            },
            subject: violation.subject,
        });
        if !suspicion.rules.contains(&violation.rule) {
            suspicion.rules.push(violation.rule);
        }
        if violation.is_by_cause {
            suspicion.intended = violation.intended.or(suspicion.intended);
        }
        if let Some(Held { suspicion: milder, .. }) = outranked {
            suspicion.rules.extend(milder.rules.into_iter().filter(|&rule| rule != violation.rule));
            (suspicion.is_quarantined, suspicion.writes) = (milder.is_quarantined, milder.writes);
        }
        suspicion.is_quarantined |= violation.is_quarantined;
        suspicion.writes.extend(violation.written.filter(|written| !suspicion.writes.contains(written)));
    }

    /// A read stays suspect for as long as any of its writes does.
    pub fn take_back(&mut self, claim: Claim) {
        let mut has_others = false;
        for Held { suspicion, .. } in self.told.iter_mut().chain(&mut self.excused) {
            suspicion.writes.retain(|&written| Some(written) != claim.written);
            has_others |= !suspicion.writes.is_empty();
        }
        if !has_others {
            self.remove(claim.rule);
        }
    }

    pub fn remove(&mut self, rule: Rule) {
        self.charges.retain(|charge| charge.rule != rule);
        for held in [&mut self.told, &mut self.excused] {
            if let Some(Held { suspicion, .. }) = held {
                suspicion.rules.retain(|&it| it != rule);
                suspicion.is_quarantined &= suspicion.rules.iter().any(|rule| rule.quarantines());
            }
            held.take_if(|held| held.suspicion.rules.is_empty());
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.told.iter().chain(&self.excused)
    }
}
