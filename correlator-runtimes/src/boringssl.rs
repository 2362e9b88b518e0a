//! BoringSSL with no symbols, as Bun and grpcio have it. Each error that it reports names its source file and has a
//! reason from the public header, so a function is known by its reasons, whichever compiler built it.

use std::collections::BTreeSet;

use correlator_ebpf::function::{BORING, HANDSHAKES, READS, WRITES};
use iced_x86::Instruction;
use memchr::memmem;

use crate::{
    elf::Elf,
    library::{Library, ONLY_X86_64, Search},
    x86::{self, Function},
};

const SOURCE_FILE: &[u8] = b"ssl/ssl_lib.cc\0";
const MAX_PATH: u64 = 256;
/// How many bytes of code it takes to report an error.
const CALL: u64 = 32;

const SHOULD_NOT_HAVE_BEEN_CALLED: u64 = 66;
const BAD_LENGTH: u64 = 111;
const CONNECTION_TYPE_NOT_SET: u64 = 134;
const HANDSHAKE_FAILURE: u64 = 215;
const UNINITIALIZED: u64 = 226;

const NOT_FOUND: &str = "it has no symbols, and its code is not as in any known build";
const INLINED: &str = "it has no symbols, and SSL_read or SSL_write is inlined in its callers";

pub fn search(elf: &Elf) -> Option<Library> {
    let found = *elf.find_constant(SOURCE_FILE).first()?;
    Some(Library::new("BoringSSL", probes(elf, found)))
}

/// A function, and the numbers that it passes with each error.
struct Candidate {
    function: Function,
    errors: Vec<BTreeSet<u64>>,
}

impl Candidate {
    fn reports(&self, reasons: &[u64]) -> bool {
        reasons.iter().all(|reason| self.errors.iter().any(|error| error.contains(reason)))
    }

    fn reports_only(&self, reason: u64) -> bool {
        self.errors.iter().all(|error| error.contains(&reason))
    }
}

fn probes(elf: &Elf, found: u64) -> Search {
    if !elf.is_x86_64 {
        return Err(ONLY_X86_64);
    }
    let file_name = start_of_text(elf, found).ok_or(NOT_FOUND)?;
    let references = x86::references(elf, file_name);
    let functions = x86::functions_near(elf, &references).ok_or(NOT_FOUND)?.into_iter();
    let all: Vec<_> =
        functions.map(|function| Candidate { errors: errors(&function, file_name), function }).collect();
    let write = only(&all, |it| it.reports(&[BAD_LENGTH, HANDSHAKE_FAILURE, UNINITIALIZED]))?;
    let fill =
        only(&all, |it| it.reports(&[HANDSHAKE_FAILURE, UNINITIALIZED]) && !it.reports(&[BAD_LENGTH]))?;
    // `SSL_read` is `SSL_peek`, inlined or called, and then consumes what that has copied.
    let peeks =
        |it: &Candidate| it.reports_only(SHOULD_NOT_HAVE_BEEN_CALLED) && it.function.calls(&fill.function);
    let peek = only(&all, |it| peeks(it) && !it.function.has_stores());
    let calls_peek =
        |it: &Candidate| it.errors.is_empty() && peek.is_ok_and(|peek| it.function.calls(&peek.function));
    let read = only(&all, |it| it.function.has_stores() && (peeks(it) || calls_peek(it)))?;
    let originals: Vec<_> = [read, write].into_iter().chain(peek).collect();
    if references.iter().any(|&reference| is_in_copy(elf, reference, &originals, file_name)) {
        return Err(INLINED);
    }
    let handshake =
        only(&all, |it| it.reports(&[CONNECTION_TYPE_NOT_SET]) && write.function.calls(&it.function));
    let functions = [(read, READS), (write, WRITES)].into_iter().chain(handshake.map(|it| (it, HANDSHAKES)));
    functions.map(|(it, role)| elf.probe(it.function.start, role | BORING).ok_or(NOT_FOUND)).collect()
}

/// Whether an error of one of these functions, with its line number, is also reported at a place outside them.
fn is_in_copy(elf: &Elf, reference: u64, originals: &[&Candidate], file_name: u64) -> bool {
    let around = elf.bytes(reference.saturating_sub(CALL), 2 * CALL).unwrap_or_default();
    let is_there = |&number: &u64| {
        number == file_name || memmem::find(&around, &(number as u32).to_le_bytes()).is_some()
    };
    !originals.iter().any(|it| it.function.holds(reference))
        && originals
            .iter()
            .flat_map(|it| &it.errors)
            .any(|error| error.len() >= 3 && error.iter().all(is_there))
}

/// Two matches are as good as none.
fn only(all: &[Candidate], is_wanted: impl Fn(&Candidate) -> bool) -> Result<&Candidate, &'static str> {
    match all.iter().filter(|it| is_wanted(it)).collect::<Vec<_>>()[..] {
        [one] => Ok(one),
        _ => Err(NOT_FOUND),
    }
}

/// The code refers to the whole path, whose directories differ between builds.
fn start_of_text(elf: &Elf, inside: u64) -> Option<u64> {
    let before = elf.bytes(inside.checked_sub(MAX_PATH)?, MAX_PATH)?;
    Some(inside - before.iter().rev().take_while(|byte| byte.is_ascii_graphic()).count() as u64)
}

fn errors(function: &Function, file_name: u64) -> Vec<BTreeSet<u64>> {
    let names_file = |it: &Instruction| {
        x86::immediate(it) == Some(file_name)
            || (it.is_ip_rel_memory_operand() && it.ip_rel_memory_address() == file_name)
    };
    let calls = function.blocks.iter().flat_map(|block| block.split(Instruction::is_call_near));
    calls
        .filter(|call| call.iter().any(names_file))
        .map(|call| call.iter().filter_map(x86::immediate).collect())
        .collect()
}
