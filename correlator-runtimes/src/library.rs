//! What a search finds.

#[derive(Clone, Debug, PartialEq)]
pub struct Library {
    pub name: String,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Probes(Vec<Probe>),
    /// It is read if the process has loaded the Java agent.
    Agent,
    /// Why it cannot be read, to follow its name and a colon.
    Unreadable(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    /// In the file.
    pub offset: u64,
    /// Bits of `correlator_ebpf::function`.
    pub cookie: u64,
}

/// The probes of a library, or why it gets none.
pub type Search = Result<Vec<Probe>, &'static str>;

pub const ONLY_X86_64: &str = "it is read only on x86-64";

impl Library {
    pub(crate) fn new(name: impl Into<String>, search: Search) -> Self {
        Self { name: name.into(), access: search.map_or_else(Access::Unreadable, Access::Probes) }
    }

    pub fn probes(&self) -> &[Probe] {
        if let Access::Probes(probes) = &self.access { probes } else { &[] }
    }
}
