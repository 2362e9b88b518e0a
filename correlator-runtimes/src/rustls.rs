//! rustls, as in Deno. Most of it is inlined into its callers, but its ciphers are trait objects, so their methods stay
//! whole, and their vtables say exactly where they begin.

use std::collections::BTreeSet;

use correlator_ebpf::function::{READS, RUSTLS, WRITES};
use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use crate::{
    elf::Elf,
    library::{Library, ONLY_X86_64, Search},
    x86::{self, Code},
};

/// The release whose messages the probes know.
const KNOWN: &str = "0.23.";
/// Where the ciphers of the two usual providers are made.
const SOURCE_FILES: [&str; 4] = [
    "/src/crypto/ring/tls12.rs",
    "/src/crypto/ring/tls13.rs",
    "/src/crypto/aws_lc_rs/tls12.rs",
    "/src/crypto/aws_lc_rs/tls13.rs",
];
const MAX_PATH: u64 = 64;
/// A cipher's vtable lies within so many words of the location of a panic in the function that makes it.
const REACH: usize = 16;
const MAX_LOCATIONS: usize = 1024;
/// The bytes that each cipher adds to a record.
const OVERHEADS: [u64; 3] = [16, 17, 24];

const NOT_FOUND: &str = "it has no symbols, and its ciphers are not as in any known build";

pub fn search(elf: &Elf) -> Option<Library> {
    // Each panic names its source file, in a directory that has the crate's version.
    let paths: Vec<_> =
        elf.find_constant(b"/rustls-0.").into_iter().filter_map(|at| Path::read(elf, at)).collect();
    let version = &paths.iter().find(|it| it.version.starts_with(KNOWN)).or(paths.first())?.version;
    Some(Library::new(format!("rustls {version}"), probes(elf, version, &paths)))
}

struct Path {
    version: String,
    /// Where it ends, if it is one of the `SOURCE_FILES`.
    end: Option<u64>,
}

impl Path {
    fn read(elf: &Elf, address: u64) -> Option<Self> {
        let address = address + "/rustls-".len() as u64;
        let bytes = elf.bytes(address, MAX_PATH)?;
        let (version, rest) =
            bytes.split_at(bytes.iter().position(|&it| !it.is_ascii_digit() && it != b'.')?);
        let file = SOURCE_FILES.iter().find(|file| rest.starts_with(file.as_bytes()));
        let end = file.map(|file| address + (version.len() + file.len()) as u64);
        Some(Self { version: String::from_utf8_lossy(version).into(), end })
            .filter(|_| rest.starts_with(b"/src/"))
    }
}

fn probes(elf: &Elf, version: &str, paths: &[Path]) -> Search {
    if !version.starts_with(KNOWN) {
        return Err("only rustls 0.23 is read");
    }
    if !elf.is_x86_64 {
        return Err(ONLY_X86_64);
    }
    let ends: BTreeSet<_> =
        paths.iter().filter(|it| it.version.starts_with(KNOWN)).filter_map(|it| it.end).collect();
    let methods = Some(by_symbols(elf))
        .filter(|it| !it.is_empty())
        .or_else(|| by_vtables(elf, &ends))
        .ok_or(NOT_FOUND)?;
    // With one half of a cipher, a connection would seem to be read and would lack its requests or its replies.
    let count = |role| methods.iter().filter(|it| it.1 == role).count();
    if count(READS) == 0 || count(WRITES) == 0 {
        return Err(NOT_FOUND);
    }
    methods.iter().map(|&(address, role)| elf.probe(address, role | RUSTLS).ok_or(NOT_FOUND)).collect()
}

/// Addresses, with what the methods there do.
type Methods = BTreeSet<(u64, u64)>;

fn by_symbols(elf: &Elf) -> Methods {
    let mut methods = Methods::new();
    for (interface, method, role) in
        [("MessageDecrypter", "7decrypt", READS), ("MessageEncrypter", "7encrypt", WRITES)]
    {
        // In the legacy mangling, then in v0. A closure's name goes on after its method's.
        let is_method = |name: &str| {
            name.contains(&format!("{interface}$GT${method}17h"))
                || (name.starts_with("_RNvX") && name.contains(&format!("16{interface}{method}")))
        };
        let functions = elf.functions(interface).into_iter();
        let real = functions
            .filter(|(name, _)| is_method(name) && name.contains("rustls") && !name.contains("Invalid"));
        methods.extend(real.map(|(_, address)| (address, role)));
    }
    methods
}

/// A vtable is a destructor, a size, an alignment and the methods. A panic's location is an address and a length.
fn by_vtables(elf: &Elf, path_ends: &BTreeSet<u64>) -> Option<Methods> {
    let section = elf.section(if elf.is_position_independent { ".data.rel.ro" } else { ".rodata" })?;
    let start = section.address.next_multiple_of(8);
    let words = elf.relocated(start, section.size)?;
    let is_location =
        |pair: &[u64]| pair[1] > 0 && pair[1] < 1024 && path_ends.contains(&pair[0].wrapping_add(pair[1]));
    let locations = words.windows(2).enumerate().filter(|(_, pair)| is_location(pair)).take(MAX_LOCATIONS);
    let near: BTreeSet<_> = locations.flat_map(|(at, _)| at.saturating_sub(REACH)..at + REACH).collect();
    let mut found = Vec::new();
    for at in near {
        let Some(&[_, 16..4096, 8 | 16, first, second]) = words.get(at..at + 5) else { continue };
        if opening(elf, second).is_some_and(|code| adds_overhead(&code)) && elf.is_code(first) {
            found.push((first, WRITES));
        } else if opening(elf, first).is_some_and(|code| checks_length(&code)) {
            found.push((first, READS));
        }
    }
    let reads = found.iter().filter(|it| it.1 == READS).count();
    (2 * reads == found.len()).then(|| found.into_iter().collect())
}

/// A function's instructions up to its first branch.
fn opening(elf: &Elf, address: u64) -> Option<Vec<Instruction>> {
    let code = Code::read(elf, address, 256)?;
    let goes_on = |it: &Instruction| it.flow_control() == FlowControl::Next;
    Some(code.from(address).take(code.from(address).take_while(goes_on).count() + 1).collect())
}

/// `encrypted_payload_len`, an encrypter's second method, adds a constant to its argument and returns.
fn adds_overhead(code: &[Instruction]) -> bool {
    let is_sum = |it: &Instruction| {
        it.mnemonic() == Mnemonic::Lea
            && [it.op0_register(), it.memory_base(), it.memory_index()]
                == [Register::RAX, Register::RSI, Register::None]
            && OVERHEADS.contains(&it.memory_displacement64())
    };
    code.len() <= 6 && code.iter().any(is_sum) && code.last().is_some_and(|it| it.mnemonic() == Mnemonic::Ret)
}

/// `decrypt` first refuses a message that is shorter than its overhead.
fn checks_length(code: &[Instruction]) -> bool {
    let takes_length =
        |it: &Instruction| it.memory_base() == Register::RDX && it.memory_displacement64() == 8;
    let compares = |it: &Instruction| {
        matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Sub)
            && matches!(x86::immediate(it), Some(15 | 16 | 23 | 24))
    };
    code.iter().any(takes_length) && code.iter().any(compares)
}
