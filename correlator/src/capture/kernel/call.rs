//! The `bpf` system call, for what aya cannot do.
#![expect(unsafe_code, reason = "aya has no call for these")]

use std::{
    io,
    os::fd::{FromRawFd, OwnedFd},
};

use aya_obj::generated::{
    bpf_attach_type::BPF_TRACE_UPROBE_MULTI, bpf_attr, bpf_cmd, bpf_prog_type::BPF_PROG_TYPE_KPROBE,
};
use nix::libc;

pub type Instruction = [u8; 8];

/// Runs a command that gives a new descriptor.
pub fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: `bpf_attr` is plain integers.
    let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attributes);
    // SAFETY: these commands only read what the attributes point to, and nothing else owns their result.
    unsafe {
        match libc::syscall(libc::SYS_bpf, command as libc::c_int, &raw mut attributes, size_of::<bpf_attr>())
        {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as _)),
        }
    }
}

/// Loads a uprobe program that runs these instructions and returns zero.
pub fn load_trial(instructions: &[Instruction]) -> io::Result<OwnedFd> {
    const RETURN_ZERO: [Instruction; 2] = [[0xb7, 0, 0, 0, 0, 0, 0, 0], [0x95, 0, 0, 0, 0, 0, 0, 0]];
    let code = [instructions, &RETURN_ZERO].concat();
    bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
        attributes.__bindgen_anon_3.prog_type = BPF_PROG_TYPE_KPROBE as u32;
        attributes.__bindgen_anon_3.expected_attach_type = BPF_TRACE_UPROBE_MULTI as u32;
        attributes.__bindgen_anon_3.license = c"GPL".as_ptr() as u64;
        attributes.__bindgen_anon_3.insns = code.as_ptr() as u64;
        attributes.__bindgen_anon_3.insn_cnt = code.len() as u32;
    })
}
