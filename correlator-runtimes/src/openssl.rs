//! OpenSSL and its forks, by their symbols.

use correlator_ebpf::function::{EX, FREE, READS, WRITES};

use crate::{elf::Elf, library::Library};

const FUNCTIONS: [(&str, u64); 5] = [
    ("SSL_read_ex", READS | EX),
    ("SSL_write_ex", WRITES | EX),
    ("SSL_read", READS),
    ("SSL_write", WRITES),
    ("SSL_free", FREE),
];

/// Nothing, unless there is a way to read, a way to write and `SSL_free`.
pub fn search(elf: &Elf) -> Option<Library> {
    let mut probes = Vec::new();
    for prefix in ["SSL_free", "SSL_read", "SSL_write"] {
        let before = probes.len();
        for (name, address) in elf.functions(prefix) {
            let cookie = FUNCTIONS.iter().find(|(wanted, _)| *wanted == name).map(|&(_, cookie)| cookie);
            probes.extend(cookie.and_then(|cookie| elf.probe(address, cookie)));
        }
        if probes.len() == before {
            return None;
        }
    }
    Some(Library::new("OpenSSL", Ok(probes)))
}
