//! What processes and servers are called. A name can come late, as with a first export of spans, so those who must
//! tell it hold on to one of these, and ask when they do.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
};

use compact_str::CompactString;

use crate::wire::{ClientInfo, Place, Software};

#[derive(Default)]
pub struct Service {
    /// Absent until it or one of its forks exports spans, which most processes never do.
    exports: OnceCell<Box<Exports>>,
    /// The process of which it is a fork or a worker. That is itself neither.
    original: Option<Rc<Self>>,
    namesakes: Option<Rc<Namesakes>>,
    software: RefCell<Rc<Software>>,
}

#[derive(Default)]
struct Exports {
    own: RefCell<Exported>,
    /// For those of its forks and workers that export nothing before they end.
    of_forks: RefCell<Exported>,
}

/// What all processes share that were started in the same way. A respawn that dies before its first export is still
/// the same service.
#[derive(Default)]
pub struct Namesakes {
    started_as: Option<CompactString>,
    /// Their variables gave that name.
    pub(super) is_configured: Cell<bool>,
    pub(super) place: OnceCell<Rc<Place>>,
    software: Rc<Software>,
    exported: RefCell<Exported>,
}

impl Namesakes {
    pub fn new(started_as: Option<CompactString>, software: Software) -> Rc<Self> {
        Rc::new(Self { started_as, software: software.into(), ..Self::default() })
    }
}

/// The `service.name` in the spans of one process or of several. Which of two comes first is chance, so neither counts.
#[derive(Default)]
enum Exported {
    #[default]
    Nothing,
    One(CompactString),
    Several,
}

impl Exported {
    /// Returns whether that is news.
    fn add(&mut self, name: &CompactString) -> bool {
        *self = match self {
            Self::Nothing => Self::One(name.clone()),
            Self::One(known) if known != name => Self::Several,
            _ => return false,
        };
        true
    }

    fn name(&self) -> Option<CompactString> {
        if let Self::One(name) = self { Some(name.clone()) } else { None }
    }
}

impl Service {
    pub fn started(namesakes: Rc<Namesakes>) -> Self {
        let software = namesakes.software.clone().into();
        Self { exports: OnceCell::new(), original: None, namesakes: Some(namesakes), software }
    }

    pub fn working_for(parent: &Rc<Self>) -> Self {
        let original = parent.original.as_ref().unwrap_or(parent);
        Self { original: Some(original.clone()), software: original.software.clone(), ..Self::default() }
    }

    /// One that is not observed.
    pub fn of_client(ClientInfo { name, software }: ClientInfo) -> Self {
        Self::started(Namesakes::new(name, software))
    }

    pub fn name(&self) -> Option<CompactString> {
        self.given_name().map(|name| self.lasting(name))
    }

    pub fn place(&self) -> Option<&Rc<Place>> {
        self.original.as_deref().unwrap_or(self).namesakes.as_ref()?.place.get()
    }

    /// Nobody has named it, so it goes by a script's or a program's name, which other services may share.
    pub fn is_unnamed(&self) -> bool {
        let namesakes = self.original.as_deref().unwrap_or(self).namesakes.as_ref();
        namesakes.is_some_and(|it| !it.is_configured.get() && it.started_as == self.given_name())
    }

    fn lasting(&self, name: CompactString) -> CompactString {
        self.place().into_iter().fold(name, |name, place| place.lasting(name))
    }

    fn given_name(&self) -> Option<CompactString> {
        match (self.exports.get().map(|it| it.own.borrow()).as_deref(), &self.original) {
            (Some(Exported::One(name)), _) => Some(name.clone()),
            (Some(Exported::Several), _) => self.started_as().cloned(),
            (_, Some(original)) => (original.exports.get())
                .and_then(|it| it.own.borrow().name().or_else(|| it.of_forks.borrow().name()))
                .or_else(|| original.given_name()),
            (_, None) => {
                self.namesakes.as_ref()?.exported.borrow().name().or_else(|| self.started_as().cloned())
            }
        }
    }

    /// Its name before any spans, which is mostly that of its script.
    pub fn started_as(&self) -> Option<&CompactString> {
        self.original.as_deref().unwrap_or(self).namesakes.as_ref()?.started_as.as_ref()
    }

    pub fn software(&self) -> Rc<Software> {
        self.original.as_deref().unwrap_or(self).software.borrow().clone()
    }

    /// Returns whether that can have changed any name.
    pub(in crate::model) fn note_export(&self, name: &CompactString) -> bool {
        let before = self.name();
        if !self.exports().own.borrow_mut().add(name) {
            return false;
        }
        let kin = self
            .original
            .as_ref()
            .map(|it| &it.exports().of_forks)
            .or(self.namesakes.as_ref().map(|it| &it.exported));
        kin.is_some_and(|kin| kin.borrow_mut().add(name)) || self.name() != before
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

    fn exports(&self) -> &Exports {
        self.exports.get_or_init(Box::default)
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
        match (self.introduced.get().cloned(), self.process.get()) {
            (Some(name), Some(process)) => Some(process.lasting(name)),
            (name, process) => name.or_else(|| process?.name()),
        }
    }

    /// Of the first process that was seen to serve the session.
    pub fn place(&self) -> Option<&Rc<Place>> {
        self.process.get()?.place()
    }
}
