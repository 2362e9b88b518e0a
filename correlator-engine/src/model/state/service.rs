//! What processes and servers are called. A name can come late, as with a first export of spans, so those who must
//! tell it hold on to one of these, and ask when they do.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use compact_str::CompactString;

use crate::wire::{ClientInfo, Software};

#[derive(Default)]
pub struct Service {
    /// The `service.name` of its first spans.
    exported: OnceCell<CompactString>,
    /// Absent if its variables and its command line say nothing, nor its program.
    started_as: Option<CompactString>,
    /// The process of which it is a fork or a worker. That is itself neither.
    original: Option<Rc<Self>>,
    namesakes: Option<Rc<RefCell<Namesakes>>>,
    software: RefCell<Rc<Software>>,
}

/// What the processes that were started in the same way have called themselves. A respawn or a worker that dies
/// before its first export is still the same service.
#[derive(Default)]
pub enum Namesakes {
    #[default]
    Silent,
    Agreed(CompactString),
    Divided,
}

impl Service {
    pub fn started(name: CompactString, software: Software, namesakes: Rc<RefCell<Namesakes>>) -> Self {
        let software = RefCell::new(software.into());
        Self { started_as: Some(name), namesakes: Some(namesakes), software, ..Self::default() }
    }

    pub fn working_for(parent: &Rc<Self>) -> Self {
        let original = parent.original.as_ref().unwrap_or(parent);
        Self { original: Some(original.clone()), software: original.software.clone(), ..Self::default() }
    }

    /// One that is not observed.
    pub fn of_client(ClientInfo { name, software }: ClientInfo) -> Self {
        Self { started_as: name, software: RefCell::new(software.into()), ..Self::default() }
    }

    pub fn name(&self) -> Option<CompactString> {
        match (self.exported.get(), &self.original) {
            (Some(name), _) => Some(name.clone()),
            (None, Some(original)) => original.name(),
            (None, None) => match self.namesakes.as_deref().map(RefCell::borrow).as_deref() {
                Some(Namesakes::Agreed(name)) => Some(name.clone()),
                _ => self.started_as.clone(),
            },
        }
    }

    /// Its name before any spans, which is mostly that of its script.
    pub fn started_as(&self) -> Option<&CompactString> {
        self.original.as_deref().unwrap_or(self).started_as.as_ref()
    }

    pub fn software(&self) -> Rc<Software> {
        self.original.as_deref().unwrap_or(self).software.borrow().clone()
    }

    /// Returns whether that has changed any name.
    pub(in crate::model) fn note_export(&self, name: &CompactString) -> bool {
        if self.exported.get().is_some() {
            return false;
        }
        let is_renamed = self.name().as_ref() != Some(name);
        self.exported.get_or_init(|| name.clone());
        if let Some(namesakes) = &self.namesakes {
            namesakes.replace_with(|known| match known {
                Namesakes::Agreed(agreed) if agreed != name => Namesakes::Divided,
                Namesakes::Divided => Namesakes::Divided,
                _ => Namesakes::Agreed(name.clone()),
            });
        }
        is_renamed
    }

    /// What is on disk counts before what requests say, which may be another's that a proxy passes on.
    pub(in crate::model) fn note_installed(&self, installed: &Rc<Software>) {
        let joined = Software::clone(installed).joined(&self.software());
        self.set_software(if joined == **installed { installed.clone() } else { joined.into() });
    }

    pub(in crate::model) fn note_announced(&self, announced: &Software) {
        let known = self.software();
        let joined = Software::clone(&known).joined(announced);
        if joined != *known {
            self.set_software(joined.into());
        }
    }

    fn set_software(&self, software: Rc<Software>) {
        self.original.as_deref().unwrap_or(self).software.replace(software);
    }
}

/// The far end of a session.
#[derive(Default)]
pub struct ServerName {
    /// From its `serverInfo` or its agent card.
    pub(in crate::model) introduced: OnceCell<CompactString>,
    pub(in crate::model) process: OnceCell<Rc<Service>>,
}

impl ServerName {
    pub fn introduced(name: CompactString) -> Self {
        Self { introduced: name.into(), process: OnceCell::new() }
    }

    pub fn name(&self) -> Option<CompactString> {
        self.introduced.get().cloned().or_else(|| self.process.get()?.name())
    }
}
