//! The life of a process, and the gaps in what was seen of it.

use std::rc::Rc;

use crate::{
    model::{
        change::{Change, Judge},
        state::{
            process::{Process, ProcessId},
            service::Service,
            session::SessionKey,
        },
        world::World,
    },
    wire::{HostPid, Pid, ProcessChange, Program},
};

impl World {
    /// A new one counts as `owner`'s share of the table.
    pub(in crate::model) fn enter_process(&mut self, pid: HostPid, owner: Pid) -> &mut Process {
        self.processes.0.on_behalf_of(owner);
        self.processes.enter(pid, self.now, |evicted| self.works.forget(evicted, &mut self.traces))
    }

    pub(super) fn change_process(&mut self, pid: HostPid, change: ProcessChange, judge: &mut impl Judge) {
        match change {
            ProcessChange::Forked { parent } => {
                self.remove_process(pid);
                let inherited = self.processes.with_pid(pid.host.pid(parent));
                let inherited = inherited.map(|parent| {
                    (parent.ancestry(), parent.program.clone(), Service::working_for(&parent.service).into())
                });
                let child = self.enter_process(pid, parent);
                (child.ancestors, child.program, child.service) = inherited.unwrap_or_default();
                (child.attached, child.is_copy) = (None, true);
            }
            ProcessChange::Executed(program) => {
                let predecessors = self.succession.predecessors(pid.host, &program);
                let service = self.service_of(pid, &program);
                let process = self.enter_process(pid, pid.pid);
                process.service = service;
                (process.program, process.predecessors) = (Some(program.into()), predecessors.into());
                (process.attached, process.is_copy) = (None, false);
                process.load.forget();
                let id = process.id;
                self.forget_works(id);
                if let Some(process) = self.processes.get(id) {
                    judge.judge(self, Change::Started(process));
                }
            }
            ProcessChange::Found(program) => {
                let ancestors = self.processes.with_pid(pid.host.pid(program.parent)).map(Process::ancestry);
                let service = self.service_of(pid, &program);
                let process = self.enter_process(pid, pid.pid);
                (process.program, process.service) = (Some(program.into()), service);
                if let Some(ancestors) = ancestors {
                    process.ancestors = ancestors;
                }
            }
            ProcessChange::Unseen => {
                if let Some(process) = self.processes.with_pid(pid) {
                    self.lose_sight_of(process.id);
                }
            }
            ProcessChange::Installed(software) => {
                self.processes.with_pid(pid).into_iter().for_each(|it| it.service.note_installed(&software));
            }
            ProcessChange::Announced(software) => {
                // A proxy passes on its clients' `User-Agent`.
                let may_be_proxy =
                    |it: &&Process| it.load.begun > 0 && it.service.software().language.is_none();
                let process = self.processes.with_pid(pid).filter(|it| !may_be_proxy(it));
                process.into_iter().for_each(|it| it.service.note_announced(&software));
            }
            ProcessChange::Testing(test) => {
                let runner = self.enter_process(pid, pid.pid).id;
                self.tests.mark(runner, self.now, test);
            }
            ProcessChange::Exited => {
                self.forest.forget_process(pid);
                if let Some(process) =
                    self.processes.with_pid(pid).filter(|process| process.has_waiting_calls)
                {
                    self.stop_waiting_in(process.id, judge);
                }
                if let Some(process) = self.processes.with_pid(pid) {
                    self.settle_in(process.id, judge);
                }
                let Some(process) = self.remove_process(pid) else { return };
                self.succession.note_exit(&process);
                self.tests.note_exit(&process, self.now);
                for server in process.sessionless {
                    self.sessions.end(SessionKey::Sessionless(server), Some(process.id), self.now);
                }
            }
        }
    }

    fn service_of(&mut self, pid: HostPid, program: &Program) -> Rc<Service> {
        match self.processes.with_pid(pid.host.pid(program.parent)).filter(|_| program.is_worker) {
            Some(parent) => Service::working_for(&parent.service).into(),
            None => self.directory.service_of(program).into(),
        }
    }

    pub(super) fn lose_sight_of(&mut self, id: ProcessId) {
        self.forget_works(id);
        if let Some(process) = self.processes.get_mut(id) {
            process.last_gap = Some(self.now);
            process.load.forget();
        }
    }

    pub(super) fn lose_sight_of_all(&mut self) {
        let all: Vec<_> = self.processes.0.values_mut().map(|process| process.id).collect();
        all.into_iter().for_each(|id| self.lose_sight_of(id));
    }

    fn remove_process(&mut self, pid: HostPid) -> Option<Process> {
        let process = self.processes.0.remove(&pid)?;
        self.forget_works(process.id);
        Some(process)
    }

    fn forget_works(&mut self, id: ProcessId) {
        self.works.forget(id, &mut self.traces);
        self.abandon_jobs(id);
    }
}
