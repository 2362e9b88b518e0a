//! What has been found so far: the levels of findings, and what stands against a call or a span.

use super::{
    findings::{Findings, Open},
    verdicts::{Charge, Held, Verdict},
    violation::Subject,
};
use crate::{
    model::{Call, World},
    record::{Level, Rule, Suspicion},
    wire::Span,
};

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

    /// The gravest level at which a rule says that the call is wrong, told or not.
    #[inline]
    pub fn wrongness(&self, call: &Call) -> Option<Level> {
        self.charges(call).map(|charge| self.level_of(charge)).max()
    }

    #[inline]
    pub(super) fn charges(&self, call: &Call) -> impl Iterator<Item = Charge> {
        self.calls.get(call.handle).into_iter().flat_map(|verdict| verdict.charges.iter().copied())
    }

    pub(super) fn level_of(&self, charge: Charge) -> Level {
        self.level_within((charge.rule, charge.subject), charge.level)
    }

    /// A violation is at its own level, unless its finding has since gained a witness, or been lowered or withdrawn.
    fn level_within(&self, key: (Rule, Subject), own: Level) -> Level {
        match self.open.get(&key) {
            Some(Open { finding, has_witness: true, .. }) => finding.level,
            Some(Open { finding, .. }) => finding.level.min(own),
            None => own,
        }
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

    fn standing(&self, Held { suspicion, subject }: &Held) -> Option<Suspicion> {
        let rule = *suspicion.rules.first()?;
        let open = self.open.get(&(rule, *subject));
        let level = self.level_within((rule, *subject), suspicion.level);
        if level == Level::Withdrawn {
            return None;
        }
        let finding = open.map(|open| open.finding.key.clone());
        Some(Suspicion { level: self.policy.level(rule, level), finding, ..suspicion.clone() })
    }
}
