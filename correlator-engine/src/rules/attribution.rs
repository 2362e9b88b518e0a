//! Whom a finding names: the service at fault, the server that it called, and the tests that were running.

use std::{collections::BTreeSet, rc::Rc};

use compact_str::CompactString;

use super::violation::Violation;
use crate::{
    model::{ServerName, Service, World},
    record::{Fingerprint, Identity, Rule},
    wire::{Actor, Direction, Place, Software},
};

const MAX_SERVERS: usize = 64;

#[derive(Default)]
pub struct Attribution {
    service: Option<Rc<Service>>,
    /// Of a span at fault. One process can export those of several services.
    span_service: Option<CompactString>,
    span_software: Rc<Software>,
    span_place: Option<Rc<Place>>,
    servers: Vec<Rc<ServerName>>,
    /// In place of all that, the process on another host, and the server that it called.
    afar: Option<(Rc<Actor>, Option<CompactString>)>,
}

impl Attribution {
    /// The process at fault is that of the violation in whose words the finding is.
    pub fn blame(&mut self, world: &World, violation: &Violation) {
        self.afar = violation.afar.as_ref().map(|afar| (afar.culprit.clone(), afar.server.clone()));
        let client = || {
            let call = violation.call.filter(|call| call.direction == Direction::ToServer)?;
            world.client_of(call).filter(|_| violation.blamed.is_none()).cloned()
        };
        self.service = violation.culprit(world).and_then(|party| party.service).or_else(client);
        let is_of_span = violation.blamed.is_none() && (violation.call.is_none() || self.service.is_none());
        let resource = violation.span.filter(|_| is_of_span).map(|span| &span.resource);
        self.span_service = resource.and_then(|resource| resource.chosen_name()).cloned();
        self.span_place = resource.and_then(|resource| resource.place.get()).cloned();
        self.span_software = Software::in_language(resource.and_then(|resource| resource.language)).into();
    }

    pub fn add_server(&mut self, world: &World, violation: &Violation) {
        let Some(server) = violation.call.or(violation.about).and_then(|call| world.server_of(call)) else {
            return;
        };
        let is_known = self.servers.iter().any(|known| Rc::ptr_eq(known, server))
            || self.servers.iter().any(|known| known.name() == server.name());
        if !is_known && self.servers.len() < MAX_SERVERS {
            self.servers.push(server.clone());
        }
    }

    /// It is known even if the process has exited.
    pub fn place(&self) -> Option<&Rc<Place>> {
        let of_process = || self.span_place.as_ref().or_else(|| self.service.as_ref()?.place());
        self.afar.as_ref().map_or_else(of_process, |(actor, _)| actor.place.as_ref())
    }

    pub fn forget_servers(&mut self) {
        self.servers.clear();
    }

    /// By the names as they are now.
    pub fn identity(&self, rule: Rule) -> Identity {
        if let Some((actor, server)) = &self.afar {
            return Identity {
                fingerprint: Fingerprint::of(rule, actor.service.as_deref(), server.as_deref())
                    .within(actor.qualifier.as_deref()),
                workload: actor.qualifier.clone(),
                service: actor.service.clone(),
                servers: server.iter().cloned().collect(),
                ..Identity::default()
            };
        }
        let process = self.service.as_deref();
        let of_span =
            self.span_service.clone().map(|name| self.place().iter().fold(name, |name, it| it.lasting(name)));
        let unnamed = process.filter(|process| of_span.is_none() && process.is_unnamed());
        let workload = unnamed.and_then(|process| process.place()?.workload());
        let service = of_span.or_else(|| process?.name());
        let servers: BTreeSet<_> = self.servers.iter().filter_map(|server| server.name()).collect();
        let server = servers.first().filter(|_| servers.len() == 1);
        Identity {
            fingerprint: Fingerprint::of(rule, service.as_deref(), server.map(CompactString::as_str))
                .within(workload.as_deref()),
            workload,
            service,
            servers: servers.into_iter().collect(),
            started_as: self.service.as_ref().and_then(|service| service.started_as().cloned()),
            software: self.service.as_ref().map_or_else(|| self.span_software.clone(), |it| it.software()),
        }
    }
}

/// The test that was running when the call was sent or the span began, which can be long before the evidence comes.
pub fn test_of<'a>(world: &'a World, violation: &Violation) -> Option<&'a CompactString> {
    let call = violation.call.or(violation.about);
    let time = call.map(|call| call.began).or(violation.span.map(|span| span.start)).unwrap_or(world.now);
    let sender = call.and_then(|call| world.sender(call));
    world.tests.running(sender.or_else(|| world.processes.get(violation.culprit(world)?.id)), time)
}
