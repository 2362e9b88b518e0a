//! Go's `crypto/tls`. The runtime needs a table of its functions for stack traces, so a stripped program has one too.

use correlator_ebpf::function::{CODE_LEFT_SHIFT, GO, READS, WRITES};
use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::{
    elf::{Elf, Section},
    library::{Library, ONLY_X86_64, Search},
    x86::{self, Code},
};

/// With the bytes that their arguments take.
const READ: (&str, u64) = ("crypto/tls.(*Conn).Read", 32);
/// Unlike `Write`, it runs under the connection's lock, and sees the handshake too.
const WRITE: (&str, u64) = ("crypto/tls.(*Conn).writeRecordLocked", 40);
/// The table's first bytes since Go 1.20, and since Go 1.18.
const HEADERS: [&[u8]; 2] = [b"\xf1\xff\xff\xff\0\0\x01\x08", b"\xf0\xff\xff\xff\0\0\x01\x08"];
const MAX_FUNCTION: u64 = 64 << 10;
/// Where `runtime.moduledata` has the start of the code.
const MODULE_TEXT: u64 = 176;

const NO_TABLE: &str = "its table of functions is obfuscated, or older than Go 1.18";
const UNKNOWN_CODE: &str = "it is not as in any known release";

pub fn search(elf: &Elf) -> Option<Library> {
    let (name, probes) = (name(elf)?, probes(elf));
    (probes != Ok(Vec::new())).then(|| Library::new(format!("crypto/tls of {name}"), probes))
}

/// Such as "Go 1.26.3".
pub fn name(elf: &Elf) -> Option<String> {
    let information = elf.bytes(elf.section(".go.buildinfo")?.address + 32, 32).unwrap_or_default();
    let version = information.get(1..).and_then(|it| it.get(..information[0].into())?.strip_prefix(b"go"));
    let version =
        version.unwrap_or_default().iter().take_while(|&&it| it.is_ascii_alphanumeric() || it == b'.');
    Some(format!("Go {}", String::from_iter(version.map(|&it| char::from(it)))).trim_end().into())
}

fn probes(elf: &Elf) -> Search {
    if !elf.is_x86_64 {
        return Err(ONLY_X86_64);
    }
    let table = Table::find(elf).ok_or(NO_TABLE)?;
    let (read, write) = match [READ, WRITE].map(|function| table.code(function)) {
        [Some(read), Some(write)] => (read, write),
        [None, None] => return Ok(Vec::new()),
        _ => return Err(UNKNOWN_CODE),
    };
    let returns = returns_with_arguments_kept(&read).ok_or(UNKNOWN_CODE)?;
    let entry = body(&write).and_then(<[_]>::first).ok_or(UNKNOWN_CODE)?.ip();
    let places = returns.into_iter().map(|address| (address, READS)).chain([(entry, WRITES)]);
    let end = table.end_of_code().ok_or(NO_TABLE)?;
    let probe =
        |(address, role)| elf.probe(address, role | GO | end.checked_sub(address)? << CODE_LEFT_SHIFT);
    places.map(probe).collect::<Option<_>>().ok_or(UNKNOWN_CODE)
}

/// A function first checks for room on its stack, and starts again from its last lines once the stack has grown. The
/// body lies between. The two jumps prove that these instructions are the whole function, and are decoded rightly.
fn body(code: &[Instruction]) -> Option<&[Instruction]> {
    let check = code.iter().take(3).position(|it| it.mnemonic() == Mnemonic::Jbe)?;
    let growth = code.iter().position(|it| it.ip() == code[check].near_branch_target())?;
    let restarts =
        code[growth..].iter().any(|it| it.is_jmp_short_or_near() && it.near_branch_target() == code[0].ip());
    code.get(check + 1..growth).filter(|body| restarts && !body.iter().any(Instruction::is_invalid))
}

/// Each `ret` of `Read`, if its receiver and its buffer lie above the return address by then.
fn returns_with_arguments_kept(code: &[Instruction]) -> Option<Vec<u64>> {
    let body = body(code)?;
    let prologue = &body[..body.iter().position(Instruction::is_call_near)?];
    let frame = prologue.iter().fold(0u64, |frame, it| match it.mnemonic() {
        Mnemonic::Push => frame.wrapping_add(8),
        Mnemonic::Sub if it.op0_register() == Register::RSP => {
            frame.wrapping_add(x86::immediate(it).unwrap_or(0))
        }
        Mnemonic::Add if it.op0_register() == Register::RSP => {
            frame.wrapping_sub(x86::immediate(it).unwrap_or(0))
        }
        _ => frame,
    });
    for (register, above) in [(Register::RAX, 8), (Register::RBX, 16)] {
        let stores_there = |it: &&Instruction| {
            x86::is_store(it)
                && it.memory_base() == Register::RSP
                && it.memory_displacement64() == frame.wrapping_add(above)
        };
        let [store] = body.iter().filter(stores_there).collect::<Vec<_>>()[..] else { return None };
        let mut before = prologue.iter().take_while(|it| it.ip() < store.ip());
        let is_changed = before
            .any(|it| it.op0_kind() == OpKind::Register && it.op0_register().full_register() == register);
        if store.op1_register() != register || is_changed || store.ip() > prologue.last()?.ip() {
            return None;
        }
    }
    let returns: Vec<_> =
        body.iter().filter(|it| it.mnemonic() == Mnemonic::Ret).map(Instruction::ip).collect();
    (!returns.is_empty()).then_some(returns)
}

/// `runtime.pclntab`.
struct Table<'a, 'file> {
    elf: &'a Elf<'file>,
    text: u64,
    names: Section,
    /// Each function's offsets in the code and in this section, in order, and then their descriptions.
    functions: Section,
    count: u64,
}

impl<'a, 'file> Table<'a, 'file> {
    fn find(elf: &'a Elf<'file>) -> Option<Self> {
        // An external linker can merge its section into another.
        let own = elf.sections.iter().find(|section| section.name.ends_with(".gopclntab"));
        let section = own.or(elf.section(".data.rel.ro"))?;
        let mut starts =
            own.map(|it| it.address).into_iter().chain(HEADERS.iter().flat_map(|it| elf.find(section, it)));
        let address = starts.find(|&at| elf.bytes(at, 8).is_some_and(|it| HEADERS.contains(&&*it)))?;
        let [_, count, _, _, names, units, _, _, functions] = elf.numbers::<9, 8>(address)?;
        // Go 1.26 moved the start of the code out of the table.
        let pointer = elf.section(".go.module").map_or(address + 24, |it| it.address + MODULE_TEXT);
        let text = match elf.numbers::<1, 8>(pointer)? {
            [0] => *elf.relocated(pointer, 8)?.first()?,
            [text] => text,
        };
        let part = |from: u64, to| section.part(address.checked_add(from)?, to);
        let names = part(names, address.checked_add(units)?)?;
        let functions = part(functions, section.address + section.size)?;
        (count < functions.size / 8).then_some(Self { elf, text, names, functions, count })
    }

    /// The index has one more entry than there are functions.
    fn end_of_code(&self) -> Option<u64> {
        let [end] = self.elf.numbers::<1, 4>(self.functions.address + self.count * 8)?;
        self.text.checked_add(end)
    }

    fn code(&self, (name, arguments): (&str, u64)) -> Option<Vec<Instruction>> {
        let found = self.elf.find(&self.names, format!("\0{name}\0").as_bytes());
        let offset = (found.first()? + 1 - self.names.address) as u32;
        // A description begins with the offsets of the code and of the name, and the size of the arguments.
        let described = [offset.to_le_bytes(), (arguments as u32).to_le_bytes()].concat();
        let (start, end) = self
            .elf
            .find(&self.functions, &described)
            .into_iter()
            .find_map(|at| self.extent(at.checked_sub(4)?))?;
        let start_address = self.text.checked_add(start)?;
        let code =
            Code::read(self.elf, start_address, end.checked_sub(start).filter(|&it| it <= MAX_FUNCTION)?)?;
        Some(code.from(start_address).collect())
    }

    /// Where a function's code begins and ends, if the index agrees that this is its description.
    fn extent(&self, description: u64) -> Option<(u64, u64)> {
        let [start] = self.elf.numbers::<1, 4>(description)?;
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            let [found, offset, end] = self.elf.numbers::<3, 4>(self.functions.address + middle * 8)?;
            if found == start {
                return (self.functions.address + offset == description).then_some((start, end));
            }
            (low, high) = if found < start { (middle + 1, high) } else { (low, middle) };
        }
        None
    }
}
