//! Finds the TLS libraries in an executable or a shared library, and where they can be probed.
//!
//! A probe replaces an instruction, so a wrong place could crash the target. Each runtime's file gives only places that a
//! symbol names or that it has verified, and otherwise says why it gives none. The files are chosen by observed
//! processes, so nothing in one may cause a panic or unbounded work.

mod boringssl;
mod elf;
mod go;
mod java;
mod language;
mod library;
mod openssl;
mod others;
mod rustls;
mod stripped_openssl;
mod x86;

use elf::Elf;
pub use elf::Input;
pub use java::AGENT_POSITION;
pub use library::{Access, Library, Probe};

/// All that a runtime's file has to offer. `None` means that the file does not have its library.
type Runtime = fn(&Elf) -> Option<Library>;

/// A file has at most one of these. The quickest searches come first, since a new process is racing them.
const RUNTIMES: [Runtime; 6] =
    [go::search, openssl::search, java::search, boringssl::search, stripped_openssl::search, others::search];

/// The TLS libraries in a file. It reads much of a large executable that has no symbols.
pub fn libraries(input: &mut dyn Input) -> Vec<Library> {
    let Some(elf) = Elf::parse(input) else { return Vec::new() };
    let first = RUNTIMES.iter().find_map(|search| search(&elf));
    // One dependency of a Rust program often uses rustls while another uses OpenSSL.
    let rustls = (first.is_none() || elf.was_compiled_by("rustc")).then(|| rustls::search(&elf));
    first.into_iter().chain(rustls.flatten()).collect()
}

/// The language runtime that a file holds, such as "Bun 1.3.11".
pub fn language(input: &mut dyn Input) -> Option<String> {
    language::of(&Elf::parse(input)?)
}
