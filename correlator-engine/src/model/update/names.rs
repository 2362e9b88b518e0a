//! Keeps the names of processes and servers up to date, and gives those of a call's two ends.

use std::rc::Rc;

use compact_str::CompactString;

use crate::{
    model::{
        state::{
            call::Call,
            process::ProcessId,
            service::{ServerName, Service},
        },
        world::World,
    },
    table::Handle,
    wire::{Direction, Parent, Protocol, Role, Transport},
};

impl World {
    pub fn server_of(&self, call: &Call) -> Option<&Rc<ServerName>> {
        let is_a2a = call.protocol == Protocol::A2a;
        let by_card = if is_a2a { self.directory.agent(call.server, call.request.agent) } else { None };
        by_card.or_else(|| Some(&self.session(call)?.server_name))
    }

    pub fn client_of(&self, call: &Call) -> Option<&Rc<Service>> {
        let client = if call.direction == Direction::ToServer { call.sender } else { call.receiver };
        let observed = client.and_then(|client| self.processes.get(client));
        observed.map(|process| &process.service).or_else(|| self.session(call)?.client.as_ref())
    }

    /// A call has been given its session, which may be new.
    pub(super) fn name_ends(&mut self, call: Handle<Call>, is_new: bool) {
        let Some(call) = self.calls.get(call).filter(|call| is_new || call.request.role == Role::Opener)
        else {
            return;
        };
        let Some(session) = call.session.and_then(|session| self.sessions.get_mut(session)) else { return };
        // Another server may have taken the port, and the reply to an opener will say which.
        let known = self.directory.endpoints.get(&call.server).filter(|_| call.request.role != Role::Opener);
        session.server_name = known.cloned().map(ServerName::introduced).unwrap_or_default().into();
        let (sender, info) =
            (call.sender.filter(|_| call.direction == Direction::ToServer), call.request.client());
        session.client = match sender.and_then(|sender| self.processes.get(sender)) {
            Some(process) => {
                info.iter().for_each(|info| process.service.note_announced(&info.software));
                Some(process.service.clone())
            }
            // What stands in for a session is shared by all clients that are not observed.
            None => info.filter(|_| session.is_real).map(|info| Service::of_client(info.clone()).into()),
        };
        if let Some(receiver) = call.receiver {
            self.name_server_after(call.handle, receiver);
        }
    }

    pub(super) fn name_server_after(&mut self, call: Handle<Call>, receiver: ProcessId) -> Option<()> {
        let call = self.calls.get(call).filter(|call| call.direction == Direction::ToServer)?;
        let name = &mut self.sessions.get_mut(call.session?)?.server_name;
        let service = &self.processes.get(receiver)?.service;
        let first = name.process.get_or_init(|| service.clone());
        if !Rc::ptr_eq(first, service) && first.name() != service.name() {
            *name =
                ServerName { introduced: name.introduced.clone(), process: service.clone().into() }.into();
        }
        Some(())
    }

    /// An empty name is an SDK's default.
    pub(super) fn introduce_server(&mut self, call: Handle<Call>, name: &CompactString) -> Option<()> {
        let call = self.calls.get(call).filter(|call| call.direction == Direction::ToServer)?;
        if name.is_empty() {
            return self.directory.endpoints.remove(&call.server).map(drop);
        }
        if call.transport != Transport::Stdio {
            self.directory.endpoints.insert(call.server, name.clone());
        }
        self.sessions.get(call.session?)?.server_name.introduced.get_or_init(|| name.clone());
        Some(())
    }

    pub(super) fn name_exporters(&mut self, spans: &[Parent]) {
        for span in spans.iter().filter_map(|&id| self.forest.get(id)) {
            let Some(process) = span.exporter.and_then(|pid| self.processes.with_pid(pid)) else { continue };
            if let Some(place) = process.service.place() {
                span.resource.place.get_or_init(|| place.clone());
            }
            if span.resource.chosen_name().is_some_and(|name| process.service.note_export(name)) {
                self.directory.renamings += 1;
            }
        }
    }
}
