//! How much of a process's TLS can be read.

use serde::{Deserialize, Serialize};

use super::files;
use correlator_engine::wire::Pid;
use correlator_runtimes::Access;

const NO_LIBRARY: &str = "it has no TLS library that correlator knows";
const NO_AGENT: &str = "it is read only with the option -javaagent:correlator-agent.jar";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    /// Whether any of its libraries is read.
    pub is_readable: bool,
    /// The first that is not, and why.
    obstacle: Option<String>,
}

impl Sight {
    pub fn add(&mut self, library: &str, obstacle: Option<&str>) {
        self.is_readable |= obstacle.is_none();
        if let (None, Some(obstacle)) = (&self.obstacle, obstacle) {
            self.obstacle = Some(format!("{library}: {obstacle}"));
        }
    }

    /// Why a connection of the process was not read, as far as that is known.
    pub fn reason(&self) -> Option<String> {
        match (&self.obstacle, self.is_readable) {
            (Some(obstacle), false) => Some(obstacle.clone()),
            (Some(obstacle), true) => Some(format!("it may be made by {obstacle}")),
            (None, false) => Some(NO_LIBRARY.into()),
            (None, true) => None,
        }
    }
}

/// Why a library of this process cannot be read.
pub fn obstacle(access: &Access, pid: Pid) -> Option<&'static str> {
    match access {
        Access::Probes(_) => None,
        Access::Agent => (!files::has_java_agent(pid)).then_some(NO_AGENT),
        Access::Unreadable(reason) => Some(reason),
    }
}
