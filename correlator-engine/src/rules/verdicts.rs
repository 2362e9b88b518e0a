//! What is held against one call or span, for its record and for the gate.

use super::violation::{Subject, Violation};
use crate::record::{Rule, Suspicion};

/// Lasts as long as its call or span does.
#[derive(Default)]
pub struct Verdict {
    pub told: Option<Held>,
    /// What would be told but for the policy. Other rules leave it alone all the same.
    pub excused: Option<Held>,
}

pub struct Held {
    /// At the level of its own evidence.
    pub suspicion: Suspicion,
    /// Of the first finding that it was counted in.
    pub subject: Subject,
}

impl Verdict {
    pub fn add(&mut self, violation: &Violation, is_told: bool) {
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
            },
            subject: violation.subject,
        });
        if !suspicion.rules.contains(&violation.rule) {
            suspicion.rules.push(violation.rule);
        }
        if let Some(Held { suspicion: milder, .. }) = outranked {
            suspicion.rules.extend(milder.rules);
            suspicion.is_quarantined = milder.is_quarantined;
        }
        suspicion.is_quarantined |=
            matches!(violation.rule, Rule::GhostCall | Rule::GhostSpan | Rule::WriteAfterCancel);
    }

    pub fn remove(&mut self, rule: Rule) {
        for held in [&mut self.told, &mut self.excused] {
            held.iter_mut().for_each(|held| held.suspicion.rules.retain(|&it| it != rule));
            held.take_if(|held| held.suspicion.rules.is_empty());
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.told.iter().chain(&self.excused)
    }
}
