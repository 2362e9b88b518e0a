//! Java's JSSE. It is compiled at run time into memory that belongs to no file, where no uprobe can be put.

use crate::{
    elf::Elf,
    library::{Access, Library},
};

/// A JVM keeps the file open once it has loaded the agent.
pub const AGENT_FILE: &str = "correlator-agent";

pub fn search(elf: &Elf) -> Option<Library> {
    is_virtual_machine(elf).then(|| Library { name: "Java's JSSE".into(), access: Access::Agent })
}

pub fn is_virtual_machine(elf: &Elf) -> bool {
    elf.has_function("JNI_CreateJavaVM")
}
