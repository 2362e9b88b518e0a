//! Just enough reading of x86-64 code to prove where a function begins, and to see what it does.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::elf::Elf;

const LEA: u8 = 0x8d;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// How far from a place in it a function may begin or end.
const REACH: u64 = 4096;
/// BoringSSL refers to its main source file in about 80 places, near which lie a few hundred functions.
const MAX_PLACES: usize = 256;
/// For one search, and for one function.
const BUDGET: usize = 1 << 19;
const MAX_INSTRUCTIONS: usize = 2048;
/// The registers that a function must give back as it got them.
const SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// A stretch of a file's code.
pub struct Code {
    address: u64,
    bytes: Vec<u8>,
}

impl Code {
    pub fn read(elf: &Elf, address: u64, length: u64) -> Option<Self> {
        elf.is_code(address).then(|| elf.bytes(address, length))?.map(|bytes| Self { address, bytes })
    }

    /// One instruction after another, with no regard to jumps.
    pub fn from(&self, address: u64) -> impl Iterator<Item = Instruction> {
        let bytes = self.bytes.get(address.wrapping_sub(self.address) as usize..).unwrap_or_default();
        Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
    }

    /// The functions that begin here by saving registers.
    fn functions(&self, budget: &mut usize) -> Vec<Function> {
        let starts = (0..self.bytes.len()).filter(|&at| self.may_begin_function(at));
        starts.filter_map(|at| self.function(self.address + at as u64, budget)).collect()
    }

    /// A push that follows padding, or an instruction from which control cannot go on.
    fn may_begin_function(&self, at: usize) -> bool {
        let (before, after) = self.bytes.split_at(at);
        matches!(after, [0x53 | 0x55, ..] | [0x41, 0x54..=0x57, ..])
            && (before.ends_with(&ENDBR64)
                || matches!(
                    before,
                    [.., 0xcc | 0x90 | 0x00 | 0xc3] | [.., 0xeb, _] | [.., 0xe8 | 0xe9, _, _, _, _]
                ))
    }

    /// Follows every branch. The address is proved to be a function's first push if each way out pops exactly what was
    /// pushed there. That fails inside an instruction or a function, where a probe would do harm.
    fn function(&self, start: u64, budget: &mut usize) -> Option<Function> {
        let (mut blocks, mut seen, mut waiting) = (Vec::new(), BTreeSet::from([start]), vec![start]);
        let floor = budget.saturating_sub(MAX_INSTRUCTIONS);
        while let Some(address) = waiting.pop() {
            let block = self.block(address, budget, floor)?;
            let last = block.last()?;
            if last.flow_control() == FlowControl::ConditionalBranch {
                let next = [last.near_branch_target(), last.next_ip()];
                // The compiler moves code for rare cases far away.
                waiting.extend(next.into_iter().filter(|&it| self.holds(it) && seen.insert(it)));
            }
            blocks.push(block);
        }
        let pushed: Vec<_> = blocks[0].iter().filter_map(pushed_register).collect();
        let exits: Vec<_> = blocks.iter().filter(|block| leaves_function(block)).collect();
        let restores =
            |block: &&Vec<Instruction>| block.iter().rev().filter_map(popped_register).eq(pushed.clone());
        let before = &self.bytes[..(start - self.address) as usize];
        let entry = if before.ends_with(&ENDBR64) { start - ENDBR64.len() as u64 } else { start };
        (!exits.is_empty() && exits.iter().all(restores)).then_some(Function { entry, start, blocks })
    }

    /// The instructions that run from an address up to a condition or a way out.
    fn block(&self, address: u64, budget: &mut usize, floor: usize) -> Option<Vec<Instruction>> {
        let (mut block, mut instructions) = (Vec::new(), self.from(address));
        loop {
            let instruction = instructions.next().filter(|it| !it.is_invalid())?;
            *budget = budget.checked_sub(1).filter(|&left| left >= floor)?;
            if follows_last_call(&block, &instruction) {
                return Some(block);
            }
            block.push(instruction);
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {}
                FlowControl::UnconditionalBranch if self.holds(target) && !leaves_function(&block) => {
                    instructions = self.from(target);
                }
                _ => return Some(block),
            }
        }
    }

    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes.len() as u64
    }
}

pub struct Function {
    /// Where calls go.
    pub entry: u64,
    /// Its first push, which the kernel can emulate under a probe, and need not step through.
    pub start: u64,
    pub blocks: Vec<Vec<Instruction>>,
}

impl Function {
    pub fn holds(&self, address: u64) -> bool {
        self.blocks.iter().flatten().any(|it| (it.ip()..it.next_ip()).contains(&address))
    }

    pub fn calls(&self, other: &Self) -> bool {
        self.blocks.iter().flatten().any(|it| it.is_call_near() && it.near_branch_target() == other.entry)
    }

    /// Whether it changes memory outside its own frame.
    pub fn has_stores(&self) -> bool {
        let has_frame_pointer = self.blocks[0].iter().any(|it| {
            it.mnemonic() == Mnemonic::Mov
                && [it.op0_register(), it.op1_register()] == [Register::RBP, Register::RSP]
        });
        self.blocks.iter().flatten().filter(|it| is_store(it)).any(|it| match it.memory_base() {
            Register::RSP => false,
            Register::RBP => !has_frame_pointer,
            _ => true,
        })
    }
}

/// Where the code takes this address into a register, to within an instruction.
pub fn references(elf: &Elf, target: u64) -> Vec<u64> {
    let Some(text) = elf.section(".text") else { return Vec::new() };
    // Code that may be anywhere can also be linked into a program with a fixed address.
    let absolute =
        if elf.is_position_independent { Vec::new() } else { elf.find(text, &(target as u32).to_le_bytes()) };
    if !absolute.is_empty() {
        return absolute;
    }
    elf.scan(text, 6, |address, piece| {
        let is_reference = |&at: &usize| match piece[at..] {
            [_, mode, a, b, c, d, ..] if mode & 0xc7 == 5 => {
                (address + at as u64 + 6).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
                    == target
            }
            _ => false,
        };
        memchr::memchr_iter(LEA, piece).filter(is_reference).collect()
    })
}

/// The functions around these places, which are in order.
pub fn functions_near(elf: &Elf, places: &[u64]) -> Option<Vec<Function>> {
    let text = elf.section(".text").filter(|_| places.len() <= MAX_PLACES)?;
    let (mut all, mut budget) = (Vec::new(), BUDGET);
    for near in places.chunk_by(|earlier, later| later - earlier <= 2 * REACH) {
        let start = near[0].saturating_sub(REACH).max(text.address);
        let code = Code::read(elf, start, near[near.len() - 1] + REACH - start)?;
        all.extend(code.functions(&mut budget));
    }
    (budget > 0).then_some(all)
}

/// Its last operand, if that is a number.
pub fn immediate(instruction: &Instruction) -> Option<u64> {
    instruction.try_immediate(instruction.op_count().checked_sub(1)?).ok()
}

pub fn is_store(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    instruction.op0_kind() == OpKind::Memory
        && !matches!(instruction.mnemonic(), Cmp | Test | Call | Jmp | Nop | Push | Bt)
}

fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Int3)
}

/// Whether the block has ended in a call that never returns, so that this is part of another function.
fn follows_last_call(block: &[Instruction], next: &Instruction) -> bool {
    let is_call = |it: &Instruction| it.mnemonic() == Mnemonic::Call;
    let makes_frame = next.mnemonic() == Mnemonic::Sub && next.op0_register() == Register::RSP;
    match block {
        // As when a check of the stack has failed.
        [only] if is_call(only) && (is_padding(next) || makes_frame) => true,
        _ => pushed_register(next).is_some() && block.iter().rfind(|it| !is_padding(it)).is_some_and(is_call),
    }
}

/// By a return, or by a jump once the registers are restored.
fn leaves_function(block: &[Instruction]) -> bool {
    block.last().is_some_and(|last| match last.mnemonic() {
        Mnemonic::Ret => true,
        Mnemonic::Jmp => block.iter().any(|it| popped_register(it).is_some()),
        _ => false,
    })
}

fn pushed_register(instruction: &Instruction) -> Option<Register> {
    Some(instruction.op0_register())
        .filter(|it| instruction.mnemonic() == Mnemonic::Push && SAVED.contains(it))
}

fn popped_register(instruction: &Instruction) -> Option<Register> {
    match instruction.mnemonic() {
        Mnemonic::Leave => Some(Register::RBP),
        Mnemonic::Pop => Some(instruction.op0_register()).filter(|it| SAVED.contains(it)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(bytes: &[u8]) -> Vec<u64> {
        Code { address: 0, bytes: bytes.into() }
            .functions(&mut { BUDGET })
            .iter()
            .map(|it| it.start)
            .collect()
    }

    #[test]
    fn a_function_is_found_at_its_first_push() {
        // int3; push rbp; push rbx; test edi, edi; je +3; pop rbx; pop rbp; ret; pop rbx; pop rbp; ret
        let code = [0xcc, 0x55, 0x53, 0x85, 0xff, 0x74, 0x03, 0x5b, 0x5d, 0xc3, 0x5b, 0x5d, 0xc3];
        assert_eq!(starts(&code), [1]);
    }

    #[test]
    fn a_byte_that_only_looks_like_a_push_is_refused() {
        // int3; push rbp; mov eax, 0x90905300; pop rbp; ret
        assert_eq!(starts(&[0xcc, 0x55, 0xb8, 0x00, 0x53, 0x90, 0x90, 0x5d, 0xc3]), [1]);
        // int3; push rbp; nop; push rbx; pop rbx; pop rbp; ret
        assert_eq!(starts(&[0xcc, 0x55, 0x90, 0x53, 0x5b, 0x5d, 0xc3]), [1]);
    }

    #[test]
    fn failures_use_up_the_budget_too() {
        let (code, mut budget) = (Code { address: 0, bytes: [0x90, 0x55].repeat(4096) }, BUDGET);
        assert!(code.functions(&mut budget).is_empty());
        assert_eq!(budget, 0);
    }

    #[test]
    fn one_unbalanced_exit_or_an_endless_loop_disproves_a_function() {
        assert!(starts(&[0xcc, 0x55, 0x74, 0x02, 0x5d, 0xc3, 0xc3]).is_empty());
        assert!(starts(&[0xcc, 0x55, 0xeb, 0xfe]).is_empty());
    }
}
