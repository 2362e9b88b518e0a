//! The benchmark's floor: the least that a probe can do and still hand over what a target reads and
//! writes. It finds no stream, numbers no byte and follows no fork. For x86-64 only.
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "probes read kernel and user memory; the verifier checks each access")]

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP, pt_regs},
    helpers::{bpf_get_current_pid_tgid, generated},
    macros::{btf_tracepoint, map},
    maps::{HashMap, PerCpuArray, RingBuf},
    programs::BtfTracePointContext,
};
use correlator_ebpf::CHUNK;

#[map]
static RING: RingBuf = RingBuf::with_byte_size(64 << 20, 0);

#[map]
static TARGETS: HashMap<u32, u32> = HashMap::with_max_entries(64, 0);

#[map]
static BUFFERS: PerCpuArray<[u8; CHUNK]> = PerCpuArray::with_max_entries(1, 0);

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    copy(context.arg(0), context.arg(1));
    0
}

#[inline(always)]
fn copy(registers: *const pt_regs, result: i64) -> Option<()> {
    // SAFETY: the verifier checks both loads against BTF.
    let (number, address) = unsafe { ((*registers).orig_rax, (*registers).rsi) };
    let length = result as u64;
    if number > 1 || length.wrapping_sub(1) >= CHUNK as u64 {
        return None;
    }
    TARGETS.get_ptr((bpf_get_current_pid_tgid() >> 32) as u32)?;
    let buffer = BUFFERS.get_ptr_mut(0)?.cast();
    let level = RING.query(BPF_RB_AVAIL_DATA.into());
    let flags =
        if level >> 20 == (level + length + 16) >> 20 { BPF_RB_NO_WAKEUP } else { BPF_RB_FORCE_WAKEUP };
    // SAFETY: the length is checked again on the register that is used, and the helper handles faults.
    unsafe {
        let length = core::ptr::read_volatile(&raw const length).min(CHUNK as u64);
        generated::bpf_probe_read_user(buffer, length as u32, address as _);
        generated::bpf_ringbuf_output((&raw const RING).cast_mut().cast(), buffer, length, flags.into());
    }
    Some(())
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
