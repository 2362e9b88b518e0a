//! The names that outlive a process or a session, and so name the next one.

use std::rc::Rc;

use compact_str::CompactString;

use super::service::{Namesakes, ServerName, Service};
use crate::{
    table::{Ledger, Table},
    wire::{AgentCard, Digest, Language, Program, Software},
};

const MAX_NAMES: usize = 4096;

pub struct Directory {
    /// By the command line, the cgroup and the name at the start.
    namesakes: Table<(Digest, u64, CompactString), Rc<Namesakes>>,
    /// The latest `serverInfo` of each MCP endpoint, for sessions whose opener was not seen.
    pub(in crate::model) endpoints: Table<Digest, CompactString>,
    /// By the server, and the agent at it.
    agents: Table<(Digest, Digest), Rc<ServerName>>,
    /// Rises whenever a process goes by another name than before.
    pub renamings: u64,
}

impl Directory {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            namesakes: Table::new(ledger.recent("service names", MAX_NAMES)),
            endpoints: Table::new(ledger.recent("endpoint names", MAX_NAMES)),
            agents: Table::new(ledger.recent("agent cards", MAX_NAMES)),
            renamings: 0,
        }
    }

    pub(in crate::model) fn service_of(&mut self, program: &Program) -> Service {
        let name = program.service.as_ref().unwrap_or(&program.name);
        let language = program.language.or_else(|| Language::of_interpreter(&program.name));
        let new = || Namesakes::new(Some(name.clone()), Software::in_language(language));
        let key = (program.command, program.cgroup, name.clone());
        let namesakes = self.namesakes.touch_or_insert_with(key, new);
        namesakes.is_configured.set(program.is_configured);
        program.place.iter().for_each(|place| _ = namesakes.place.set(place.clone()));
        Service::started(namesakes.clone())
    }

    pub(in crate::model) fn add_card(&mut self, AgentCard { name, server, agents }: AgentCard) {
        let name = Rc::new(ServerName::introduced(name));
        agents.into_iter().for_each(|agent| self.agents.insert((server, agent), name.clone()));
    }

    pub(in crate::model) fn agent(&self, server: Digest, agent: Digest) -> Option<&Rc<ServerName>> {
        self.agents.get(&(server, agent)).or_else(|| self.agents.get(&(server, Digest::default())))
    }
}
