//! OpenSSL 3, linked in and stripped of its symbols. Each error that it reports names its function.

use correlator_ebpf::function::{EX, FLAGS, READS, WRITES};

use crate::{
    elf::Elf,
    library::{Library, ONLY_X86_64, Search},
    x86::{self, Function},
};

/// From OpenSSL 3.3 on, the writing function has an argument for flags, and refuses those that it does not know.
const UNSUPPORTED_WRITE_FLAG: u64 = 412;
const NOT_FOUND: &str = "it has no symbols, and is older than OpenSSL 3 or not as in any known build";

pub fn search(elf: &Elf) -> Option<Library> {
    elf.find_constant(b"ssl/ssl_lib.c\0").first()?;
    Some(Library::new("OpenSSL", probes(elf)))
}

/// `SSL_read`, `SSL_write` and their `_ex` forms all go through these two.
fn probes(elf: &Elf) -> Search {
    if !elf.is_x86_64 {
        return Err(ONLY_X86_64);
    }
    let read = named(elf, b"ssl_read_internal\0").ok_or(NOT_FOUND)?;
    let write = named(elf, b"ssl_write_internal\0").ok_or(NOT_FOUND)?;
    let has_flags =
        write.blocks.iter().flatten().any(|it| x86::immediate(it) == Some(UNSUPPORTED_WRITE_FLAG));
    let writes = if has_flags { WRITES | FLAGS } else { WRITES };
    let probes = [elf.probe(read.start, READS | EX), elf.probe(write.start, writes | EX)];
    probes.into_iter().collect::<Option<_>>().ok_or(NOT_FOUND)
}

/// The one function that has every use of this name. A use elsewhere would be an inlined copy, which no probe would see.
fn named(elf: &Elf, name: &[u8]) -> Option<Function> {
    let [address] = elf.find_constant(name)[..] else { return None };
    let uses = x86::references(elf, address);
    let functions = x86::functions_near(elf, &uses)?.into_iter();
    let mut users: Vec<_> = functions.filter(|function| uses.iter().any(|&at| function.holds(at))).collect();
    users.pop().filter(|function| users.is_empty() && uses.iter().all(|&at| function.holds(at)))
}
