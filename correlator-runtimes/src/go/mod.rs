//! Go's `crypto/tls`. A return probe would crash Go, so `Read` is probed where it copies its result.

mod table;

use correlator_ebpf::function::{
    BY_READER, BY_SLICECOPY, CODE_LEFT_SHIFT, GO, READS, RECEIVER_SHIFT, WRITES,
};
use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::{
    elf::Elf,
    library::{Library, ONLY_X86_64, Search},
    x86,
};
use table::Table;

/// With the bytes that their arguments take.
const READ: (&str, u64) = ("crypto/tls.(*Conn).Read", 32);
/// Unlike `Write`, it runs under the connection's lock, and sees the handshake too.
const WRITE: (&str, u64) = ("crypto/tls.(*Conn).writeRecordLocked", 40);
/// What `Read` calls to copy its result: as a rule, where nothing is inlined, and under the race detector.
const COPIES: [(&str, u64); 3] =
    [("runtime.memmove", 0), ("bytes.(*Reader).Read", BY_READER), ("runtime.slicecopy", BY_SLICECOPY)];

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
    let (read, write) = body(&read).zip(body(&write)).ok_or(UNKNOWN_CODE)?;
    let receiver = place_of_receiver(read).ok_or(UNKNOWN_CODE)?;
    let copy = |it: &Instruction| {
        let callee = table.name_at(it.near_branch_target())?;
        COPIES.iter().find(|(name, _)| callee == name.as_bytes()).map(|(_, how)| (it.ip(), READS | how))
    };
    let [(call, reads)] = read.iter().filter(|it| it.is_call_near()).filter_map(copy).collect::<Vec<_>>()[..]
    else {
        return Err(UNKNOWN_CODE);
    };
    let places = [(call, reads | u64::from(receiver) << RECEIVER_SHIFT), (write[0].ip(), WRITES)];
    let end = table.end_of_code().ok_or(NO_TABLE)?;
    let probe =
        |(address, role)| elf.probe(address, role | GO | end.checked_sub(address)? << CODE_LEFT_SHIFT);
    places.into_iter().map(probe).collect::<Option<_>>().ok_or(UNKNOWN_CODE)
}

/// A function first checks for room on its stack, and starts again from its last lines once the stack has grown. The
/// body lies between. The two jumps prove that these instructions are the whole function, and are decoded rightly.
fn body(code: &[Instruction]) -> Option<&[Instruction]> {
    let check = code.iter().take(3).position(|it| it.mnemonic() == Mnemonic::Jbe)?;
    let growth = code.iter().position(|it| it.ip() == code[check].near_branch_target())?;
    let restarts =
        code[growth..].iter().any(|it| it.is_jmp_short_or_near() && it.near_branch_target() == code[0].ip());
    code.get(check + 1..growth)
        .filter(|body| restarts && !body.is_empty() && !body.iter().any(Instruction::is_invalid))
}

/// How far above the stack pointer a method keeps its receiver, if it puts that there at once and for good.
fn place_of_receiver(body: &[Instruction]) -> Option<u16> {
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
    // Just above the return address.
    let place = frame.wrapping_add(8);
    let stores_there = |it: &&Instruction| {
        x86::is_store(it) && it.memory_base() == Register::RSP && it.memory_displacement64() == place
    };
    let [store] = body.iter().filter(stores_there).collect::<Vec<_>>()[..] else { return None };
    let before = &prologue[..prologue.iter().position(|it| it.ip() == store.ip())?];
    let changes = |it: &Instruction| {
        it.op0_kind() == OpKind::Register && it.op0_register().full_register() == Register::RAX
    };
    (store.op1_register() == Register::RAX && !before.iter().any(changes)).then(|| place.try_into().ok())?
}

#[cfg(test)]
mod tests {
    use iced_x86::Decoder;

    use super::*;

    const CHECK: &[u8] = &[0x49, 0x3b, 0x66, 0x10, 0x76, 0x12]; // cmp rsp, [r14+16]; jbe grow
    const KEEP_RECEIVER: &[u8] = &[0x48, 0x89, 0x44, 0x24, 0x10]; // mov [rsp+16], rax
    const KEEP_BUFFER: &[u8] = &[0x48, 0x89, 0x5c, 0x24, 0x18]; // mov [rsp+24], rbx
    const REST: &[u8] = &[0xe8, 0, 0, 0, 0, 0x5d, 0xc3, 0xeb, 0xe6]; // call; pop rbp; ret; grow: jmp start

    fn receiver(code: &[u8]) -> Option<u16> {
        place_of_receiver(body(&Vec::from_iter(Decoder::new(64, code, 0)))?)
    }

    fn function(first: &[u8], second: &[u8]) -> Vec<u8> {
        [CHECK, &[0x55], first, second, REST].concat()
    }

    #[test]
    fn a_function_is_probed_only_from_its_true_start() {
        let code = function(KEEP_RECEIVER, KEEP_BUFFER);
        assert_eq!(receiver(&code), Some(16));
        for skipped in 1..code.len() {
            assert_eq!(receiver(&code[skipped..]), None, "{skipped}");
        }
    }

    #[test]
    fn a_function_that_does_not_keep_its_receiver_is_refused() {
        let elsewhere = [0x48, 0x89, 0x44, 0x24, 0x20]; // mov [rsp+32], rax
        let other_register = [0x48, 0x89, 0x4c, 0x24, 0x10]; // mov [rsp+16], rcx
        for store in [elsewhere, other_register] {
            assert_eq!(receiver(&function(&store, KEEP_BUFFER)), None);
        }
    }
}
