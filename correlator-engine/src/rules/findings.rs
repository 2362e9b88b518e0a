//! One cause, one finding: each rule and subject has one entry, which sums the violations and whose level can move.

use std::{collections::VecDeque, rc::Rc};

use super::{
    attribution::{self, Attribution},
    call_lists::CallLists,
    policy::{ActivePolicy, Policy},
    verdicts::{Charge, Verdict},
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, StoredSpan, World},
    record::{Evidence, Finding, Label, Level, Phrase, Record, Revision, Rule},
    table::{Attached, Counter, Handle, Ledger, Table},
};

const MAX_FINDINGS: usize = 4096;
/// How many of its calls a finding names.
pub const MAX_CALLS: usize = 8;
const MAX_TESTS: usize = 8;
/// How many of its suspected calls a finding can still make wrong.
const MAX_SUSPECTS: usize = 1024;

pub struct Findings {
    pub records: Vec<Record>,
    /// The calls whose verdict may have changed.
    pub changed: VecDeque<Handle<Call>>,
    pub policy: ActivePolicy,
    /// For subjects that are known only by a name.
    pub hasher: ahash::RandomState,
    pub(super) open: Table<(Rule, Subject), Open>,
    /// Only a suspicion that has to make room could still have become graver.
    closed_in_doubt: Counter,
    pub(super) calls: Attached<Call, Box<Verdict>>,
    pub(super) spans: Attached<StoredSpan, Box<Verdict>>,
    pub(super) lists: CallLists,
    serial: u64,
    /// How many of the world's renamings the records have followed.
    renamings: u64,
}

pub(super) struct Open {
    pub finding: Finding,
    /// The number in its key.
    pub serial: u64,
    attribution: Attribution,
    /// The count in its latest record.
    told_count: u64,
    /// How many names its place had then.
    told_names: usize,
    /// A witness speaks of the subject, and so of all its calls. One confirmed call speaks only of itself.
    pub has_witness: bool,
    /// A cause has confirmed it, so no guess moves it any more.
    is_proven: bool,
    /// That was the first to confirm it, so it counts only the calls that are wrong.
    counts_only_wrong: bool,
    suspects: Vec<Handle<Call>>,
    /// How many of its violations are confirmed.
    pub confirmed: u64,
}

impl Open {
    /// For a record, with the names as they are now.
    pub fn current(&mut self, revision: Revision) -> Finding {
        (self.finding.identity, self.told_count) =
            (self.attribution.identity(self.finding.rule), self.finding.count);
        self.told_names = self.count_names();
        Finding { revision, ..self.finding.clone() }
    }

    fn count_names(&self) -> usize {
        self.finding.place.as_ref().map_or(0, |place| place.count_names())
    }
}

impl Findings {
    pub fn new(policy: Rc<Policy>, lists_calls: bool, ledger: &mut Ledger) -> Self {
        Self {
            records: Vec::new(),
            changed: VecDeque::new(),
            policy: ActivePolicy::new(policy, ledger),
            hasher: Default::default(),
            open: Table::new(ledger.recent("findings", MAX_FINDINGS)),
            closed_in_doubt: ledger.overflow("findings"),
            calls: Attached::default(),
            spans: Attached::default(),
            lists: CallLists::new(lists_calls, ledger),
            serial: 0,
            renamings: 0,
        }
    }

    /// Adds a violation to its finding, which never falls by this, and to the verdict on its call or span.
    pub fn report(&mut self, world: &World, violation: Violation) {
        if violation.call.into_iter().chain(violation.about).any(Call::may_be_guessed) {
            return;
        }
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
                self.changed
                    .extend((call.outcome.is_some() && !violation.is_by_cause).then_some(call.handle));
            }
            if let Some(span) = violation.span.and_then(|span| world.forest.handle(span.id)) {
                self.spans.get_or_default(span).add(&violation, is_told);
            }
        }
        if let Some((rule, subject)) = violation.replaces {
            self.withdraw(rule, subject);
        }
    }

    /// Puts what a call's cause shows in the place of what it showed before, and of any milder guess by these rules.
    pub fn restate_cause(
        &mut self,
        world: &World,
        call: &Call,
        is_of_kind: fn(Rule) -> bool,
        violation: Option<Violation>,
    ) {
        let earlier = self.charges(call).find(|charge| is_of_kind(charge.rule));
        let is_news = match (earlier, &violation) {
            (None, _) => violation.is_some(),
            (Some(earlier), None) => earlier.is_by_cause,
            // More is known of a wrong call as spans come, and it stays with the finding that first had it.
            (Some(earlier), Some(new)) if earlier.is_by_cause => earlier.level != new.level,
            // A session's first trace is only one of those in which later requests can be stuck.
            (Some(earlier), Some(new))
                if (earlier.rule, new.rule) == (Rule::SessionScopedContext, Rule::CrossedContext) =>
            {
                self.level_of(earlier) < Level::Confirmed
            }
            (Some(earlier), Some(new)) => self.level_of(earlier) < new.level,
        };
        if !is_news {
            return;
        }
        let emptied = earlier.filter(|&earlier| self.uncount(call, earlier));
        violation.into_iter().for_each(|violation| self.report(world, violation));
        if let Some(Charge { rule, subject, .. }) = emptied
            && let Some(open) = self.open.get_mut(&(rule, subject)).filter(|open| open.finding.count == 0)
        {
            (open.is_proven, open.counts_only_wrong) = (false, false);
            self.withdraw(rule, subject);
        }
    }

    /// Returns whether it was in its finding's count.
    fn uncount(&mut self, call: &Call, charge: Charge) -> bool {
        self.calls.get_or_default(call.handle).remove(charge.rule);
        let open = self.open.get_mut(&(charge.rule, charge.subject)).filter(|_| charge.is_counted);
        let Some(open) = open.filter(|open| !open.counts_only_wrong || charge.level == Level::Confirmed)
        else {
            return false;
        };
        open.finding.count = open.finding.count.saturating_sub(1);
        open.finding.calls.retain(|&named| named != call.id);
        self.lists.remove(open.serial, call.id);
        open.finding.intended_parents.retain(|&(named, _)| named != call.id);
        true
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
        let Some(Open { finding, counts_only_wrong: false, .. }) = self.open.get_mut(&(rule, subject)) else {
            return;
        };
        finding.count = finding.count.saturating_sub(cleared);
        if cleared > 0 && finding.count == 0 && (finding.level == Level::Suspected || rule.is_notice()) {
            self.withdraw(rule, subject);
        }
    }

    /// Takes one from a finding's count, and withdraws the finding with the last, whatever its level.
    pub fn retract(&mut self, rule: Rule, subject: Subject) {
        self.discount(rule, subject, 1);
        if self.open.get(&(rule, subject)).is_some_and(|open| open.finding.count == 0) {
            self.withdraw(rule, subject);
        }
    }

    /// The same for one call, which is then no longer suspect of that.
    pub fn clear(&mut self, call: &Call, rule: Rule, subject: Subject) {
        if self.charges(call).any(|charge| charge.rule == rule && charge.is_by_cause) {
            return;
        }
        self.calls.get_or_default(call.handle).remove(rule);
        self.changed.push_back(call.handle);
        if let Some(Open { finding, serial, .. }) =
            self.open.get_mut(&(rule, subject)).filter(|it| it.finding.count > 1)
        {
            self.lists.remove(*serial, call.id);
            finding.calls.retain(|&named| named != call.id);
        }
        self.discount(rule, subject, 1);
    }

    /// Tells of those that go by other names now and, if asked, of those whose counts have changed.
    pub fn update(&mut self, with_counts: bool) {
        for open in self.open.values_mut().filter(|open| open.finding.level != Level::Withdrawn) {
            let is_renamed =
                open.attribution.identity(open.finding.rule).fingerprint != open.finding.identity.fingerprint;
            if is_renamed || (with_counts && open.finding.count != open.told_count) {
                self.records.extend(self.policy.tell(open.current(Revision::Update), None));
            }
        }
    }

    /// Without this, a defect would seem to be a new one once its service has a new name.
    #[inline]
    pub fn follow_names(&mut self, world: &World) {
        if std::mem::replace(&mut self.renamings, world.directory.renamings) != self.renamings {
            self.update(false);
        }
    }

    /// Tells of those whose places have got more names. Pods start all the time, so this works out no other's identity.
    pub fn follow_places(&mut self) {
        for open in self.open.values_mut().filter(|open| open.finding.level != Level::Withdrawn) {
            if open.count_names() != open.told_names {
                self.records.extend(self.policy.tell(open.current(Revision::Placed), None));
            }
        }
    }

    pub fn finish(&mut self) {
        let mut all: Vec<_> =
            std::iter::from_fn(|| self.open.pop_if(|_| true)).map(|(_, open)| open).collect();
        all.sort_by_key(|open| (std::cmp::Reverse(open.finding.level), open.finding.time));
        all.into_iter().for_each(|open| self.close(open));
    }

    fn count(&mut self, world: &World, violation: &Violation) {
        let key = (violation.rule, violation.subject);
        let before = self.open.touch(&key).map(|open| open.finding.level);
        let is_news = before < Some(violation.level);
        if is_news {
            self.restate(world, violation);
        }
        let replaced = violation.replaces.and_then(|replaced| Some(self.open.get(&replaced)?.serial));
        let Some(open) = self.open.get_mut(&key) else { return };
        if violation.is_by_cause && violation.level == Level::Confirmed {
            open.is_proven = true;
            if is_news {
                (open.counts_only_wrong, open.finding.count) = (true, 0);
                open.finding.calls.clear();
                open.finding.intended_parents.clear();
                open.finding.tests.clear();
                open.attribution.forget_servers();
                self.lists.take(open.serial);
            }
        }
        if open.counts_only_wrong && violation.level != Level::Confirmed {
            return;
        }
        open.confirmed += u64::from(violation.level == Level::Confirmed);
        open.attribution.add_server(world, violation);
        let Open { finding, has_witness, suspects, .. } = open;
        if !open.is_proven && !*has_witness && violation.evidence.iter().any(|it| it.label == Label::Witness)
        {
            *has_witness = true;
            self.changed.extend(&*suspects);
        }
        if violation.level == Level::Suspected && suspects.len() < MAX_SUSPECTS {
            suspects.extend(violation.call.map(|call| call.handle));
        }
        finding.count +=
            u64::from(violation.call.is_some() || violation.span.is_some() || violation.afar.is_some());
        if finding.calls.len() < MAX_CALLS {
            let named = violation
                .call
                .or(violation.about.filter(|it| violation.span.is_some() || !finding.calls.contains(&it.id)))
                // A plain request has no record to refer to.
                .filter(|call| !call.is_plain());
            finding.calls.extend(named.map(|call| call.id));
            finding.intended_parents.extend(violation.call.map(|call| call.id).zip(violation.intended));
        }
        let listed = violation.call.or(violation.about).filter(|call| !call.is_plain());
        self.lists.add(open.serial, listed.map(|call| call.id));
        if finding.tests.len() < MAX_TESTS {
            let test = attribution::test_of(world, violation).filter(|&test| !finding.tests.contains(test));
            finding.tests.extend(test.cloned());
        }
        if is_news {
            let revision = if before.is_some() { Revision::LevelChanged } else { Revision::First };
            self.records.extend(self.policy.tell(open.current(revision), before));
        }
        if violation.replaces.is_some() {
            let earlier = replaced.filter(|_| violation.earlier.count > 0).map(|it| self.lists.take(it));
            self.lists.add(
                open.serial,
                earlier.into_iter().flatten().chain(violation.earlier.named.iter().copied()),
            );
            let finding = &mut open.finding;
            finding.count += violation.earlier.count;
            finding.calls.extend(&violation.earlier.named);
            finding.calls.sort();
            finding.calls.truncate(MAX_CALLS);
        }
    }

    /// A finding is in the words of the first violation that had its level.
    pub(super) fn restate(&mut self, world: &World, violation: &Violation) {
        let before = self.open.remove(&(violation.rule, violation.subject));
        if let Some((_, evicted)) = self.open.make_room() {
            self.closed_in_doubt.add(u64::from(evicted.finding.level == Level::Suspected));
            self.close(evicted);
        }
        self.serial += u64::from(before.is_none());
        let serial = before.as_ref().map_or(self.serial, |before| before.serial);
        let (finding, owner) = violation.finding(world, serial);
        let mut open = Open {
            finding,
            serial,
            attribution: Attribution::default(),
            told_count: 0,
            told_names: 0,
            has_witness: false,
            is_proven: false,
            counts_only_wrong: false,
            suspects: Vec::new(),
            confirmed: 0,
        };
        match before {
            Some(Open { finding: earlier, attribution, suspects, .. })
                if earlier.level != Level::Withdrawn =>
            {
                let Finding { count, calls, intended_parents, tests, identity, .. } = earlier;
                open.finding = Finding { count, calls, intended_parents, tests, identity, ..open.finding };
                (open.attribution, open.suspects) = (attribution, suspects);
            }
            Some(withdrawn) => {
                open.suspects = withdrawn.suspects;
                self.lists.take(serial);
            }
            None => {}
        }
        open.attribution.blame(world, violation);
        open.finding.place = open.finding.place.or_else(|| open.attribution.place().cloned());
        self.open.on_behalf_of(owner).insert((violation.rule, violation.subject), open);
    }

    fn revise(&mut self, rule: Rule, subject: Subject, level: Level, amend: impl FnOnce(&mut Vec<Evidence>)) {
        let Some(open) = self.open.get_mut(&(rule, subject)).filter(|open| !open.is_proven) else { return };
        let Open { finding, has_witness, suspects, .. } = open;
        if std::mem::replace(has_witness, level == Level::Confirmed) != *has_witness || finding.level != level
        {
            self.changed.extend(&*suspects);
        }
        if finding.level != level {
            let before = std::mem::replace(&mut finding.level, level);
            amend(&mut finding.evidence);
            self.records.extend(self.policy.tell(open.current(Revision::LevelChanged), Some(before)));
        }
    }

    fn close(&mut self, mut open: Open) {
        let last = Finding { all_calls: self.lists.take(open.serial), ..open.current(Revision::Last) };
        self.records.extend(self.policy.tell(last, None));
    }
}
