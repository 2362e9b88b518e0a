//! Java's JSSE. It is compiled at run time into memory that belongs to no file, where no uprobe can be put.

use crate::{
    elf::Elf,
    library::{Access, Library},
};

/// Once the agent works, it keeps its jar open at this position, far beyond the end.
pub const AGENT_POSITION: u64 = 0x636f_7272;

pub fn search(elf: &Elf) -> Option<Library> {
    is_virtual_machine(elf).then(|| Library { name: "Java's JSSE".into(), access: Access::Agent })
}

pub fn is_virtual_machine(elf: &Elf) -> bool {
    elf.has_function("JNI_CreateJavaVM")
}
