//! What the user has said about the rules: other levels, and what not to report.
//!
//! It changes what is told, and never how the rules reason.

use std::{collections::BTreeMap, rc::Rc};

use compact_str::CompactString;
use wildmatch::WildMatch;

use super::{attribution::Attribution, violation::Violation};
use crate::{
    model::{Call, Party, World},
    record::{Evidence, Finding, Identity, Label, Level, Record, Rule, phrase},
    table::{Ledger, Table},
    wire::{Digest, Direction, PlaceNames},
};

const MAX_SERVERS: usize = 16_384;

#[derive(Clone, Default)]
pub struct Policy {
    /// `None` turns a rule off.
    pub levels: BTreeMap<Rule, Option<Level>>,
    pub suppressions: Vec<Suppression>,
}

/// Matches what meets all the conditions that it has.
#[derive(Clone, Default)]
pub struct Suppression {
    pub rule: Option<Rule>,
    /// Of the process at fault, or the service of the span.
    pub program: Option<WildMatch>,
    /// The server's address or program.
    pub server: Option<WildMatch>,
    pub tool: Option<WildMatch>,
    /// The name that the process at fault has now, or the one that it started with.
    pub service: Option<WildMatch>,
    pub server_service: Option<WildMatch>,
    /// Of the pod of the process at fault.
    pub namespace: Option<WildMatch>,
    pub workload: Option<WildMatch>,
}

impl Policy {
    pub(super) fn level(&self, rule: Rule, found: Level) -> Level {
        match self.levels.get(&rule) {
            Some(&Some(set)) if found != Level::Withdrawn => set,
            _ => found,
        }
    }

    pub fn rules_off(&self) -> Vec<Rule> {
        self.levels.iter().filter(|(_, level)| level.is_none()).map(|(&rule, _)| rule).collect()
    }

    /// Whether every finding on this program would be silenced, so that its unread traffic hides none.
    pub fn excuses(&self, program: &str) -> bool {
        self.suppressions.iter().any(|suppression| match suppression {
            Suppression {
                program: Some(pattern),
                rule: None,
                server: None,
                tool: None,
                service: None,
                server_service: None,
                namespace: None,
                workload: None,
            } => pattern.matches(program),
            _ => false,
        })
    }
}

/// A policy at work.
pub struct ActivePolicy {
    policy: Rc<Policy>,
    /// A call is judged when it is sent, so its server's program is known only from earlier calls.
    servers: Table<Digest, CompactString>,
    pub suppressed: BTreeMap<Rule, u64>,
}

impl ActivePolicy {
    pub fn new(policy: Rc<Policy>, ledger: &mut Ledger) -> Self {
        Self {
            policy,
            servers: Table::new(ledger.live("server names", MAX_SERVERS)),
            suppressed: BTreeMap::new(),
        }
    }

    /// Gives the one that held until now.
    pub fn replace(&mut self, policy: Rc<Policy>) -> Rc<Policy> {
        std::mem::replace(&mut self.policy, policy)
    }

    pub fn note_server(&mut self, world: &World, call: &Call) {
        if self.policy.suppressions.iter().any(|it| it.server.is_some())
            && let Some(name) = server_program(world, call)
        {
            self.servers.insert(call.server, name.clone());
        }
    }

    /// The level at which a finding is told.
    pub fn level(&self, rule: Rule, found: Level) -> Level {
        self.policy.level(rule, found)
    }

    pub fn silences(&self, world: &World, violation: &Violation) -> bool {
        self.is_off(violation.rule)
            || self.policy.suppressions.iter().any(|it| self.matches(it, world, violation))
    }

    pub fn count_silenced(&mut self, rule: Rule) {
        if !self.is_off(rule) {
            *self.suppressed.entry(rule).or_default() += 1;
        }
    }

    /// The record of a revision, unless the user would see no change from the level `before`.
    pub fn tell(&self, mut finding: Finding, before: Option<Level>) -> Option<Record> {
        let level = self.level(finding.rule, finding.level);
        if level != finding.level {
            let phrase = phrase!("the level is set there; by its evidence, it is {}", finding.level.name());
            finding.evidence.push(Evidence { label: Label::Config, phrase });
            finding.level = level;
        }
        before
            .is_none_or(|before| self.level(finding.rule, before) != level)
            .then(|| Record::Finding(finding.into()))
    }

    fn is_off(&self, rule: Rule) -> bool {
        self.policy.levels.get(&rule) == Some(&None)
    }

    fn matches(&self, suppression: &Suppression, world: &World, violation: &Violation) -> bool {
        let Suppression { rule, program, server, tool, service, server_service, namespace, workload } =
            suppression;
        let call = || violation.call.or(violation.about).or_else(|| world.call_of(violation.span?));
        let afar = violation.afar.as_deref();
        let is_program = |pattern: &WildMatch| {
            let service = violation.span.and_then(|span| span.resource.service.as_ref());
            let culprit = violation.culprit(world);
            let distant = afar.and_then(|it| it.culprit.program.as_ref());
            culprit.iter().filter_map(Party::name).chain(service).chain(distant).any(|it| pattern.matches(it))
        };
        let is_server = |pattern: &WildMatch| {
            call().is_some_and(|call| {
                let name = server_program(world, call).or_else(|| self.servers.get(&call.server));
                name.is_some_and(|name| pattern.matches(name))
                    || call.address().is_some_and(|address| pattern.matches(&address.to_string()))
            })
        };
        let is_tool = |pattern: &WildMatch| {
            call()
                .and_then(|call| call.request.tool.as_ref())
                .or(afar.and_then(|it| it.tool.as_ref()))
                .is_some_and(|it| pattern.matches(it))
        };
        let is_service = |pattern: &WildMatch| {
            let mut attribution = Attribution::default();
            attribution.blame(world, violation);
            let Identity { service, started_as, .. } = attribution.identity(violation.rule);
            service.iter().chain(&started_as).any(|it| pattern.matches(it))
        };
        let is_server_service = |pattern: &WildMatch| {
            call()
                .and_then(|call| world.server_of(call)?.name())
                .or_else(|| afar?.server.clone())
                .is_some_and(|it| pattern.matches(&it))
        };
        let is_in = |pattern: &WildMatch, name: fn(&PlaceNames) -> Option<&str>| {
            let mut attribution = Attribution::default();
            attribution.blame(world, violation);
            attribution
                .place()
                .is_some_and(|it| name(&it.names.borrow()).is_some_and(|it| pattern.matches(it)))
        };
        rule.is_none_or(|rule| rule == violation.rule)
            && namespace.as_ref().is_none_or(|it| is_in(it, |names| names.namespace.as_deref()))
            && workload.as_ref().is_none_or(|it| is_in(it, |names| names.workload.as_deref()))
            && program.as_ref().is_none_or(is_program)
            && server.as_ref().is_none_or(is_server)
            && tool.as_ref().is_none_or(is_tool)
            && server_service.as_ref().is_none_or(is_server_service)
            && service.as_ref().is_none_or(is_service)
    }
}

fn server_program<'a>(world: &'a World, call: &Call) -> Option<&'a CompactString> {
    world
        .processes
        .get(if call.direction == Direction::ToServer { call.receiver } else { call.sender }?)?
        .name()
}
