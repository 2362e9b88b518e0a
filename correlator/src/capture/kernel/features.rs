//! What the probes need of a kernel. Each is tried, since vendors backport them to kernels of older versions.

use std::path::Path;

use anyhow::{Result, ensure};
use aya::{
    programs::ProgramType,
    sys::{BpfHelper, is_helper_supported},
};

use super::{
    btf,
    call::{Instruction, load_trial},
};

const HELPERS: [(BpfHelper, &str); 4] = [
    (BpfHelper::BPF_FUNC_ringbuf_output, "the ring buffer"),
    (BpfHelper::BPF_FUNC_get_current_task_btf, "bpf_get_current_task_btf"),
    (BpfHelper::BPF_FUNC_get_attach_cookie, "attach cookies"),
    (BpfHelper::BPF_FUNC_loop, "bpf_loop"),
];
/// `r1 = 0; *(r10 - 8) = r1; r1 = atomic_fetch_add(r10 - 8, r1)`
const FETCH_AND_ADD: [Instruction; 3] = [
    [0xb7, 0x01, 0, 0, 0, 0, 0, 0],
    [0x7b, 0x1a, 0xf8, 0xff, 0, 0, 0, 0],
    [0xdb, 0x1a, 0xf8, 0xff, 1, 0, 0, 0],
];

pub fn check_btf() -> Result<()> {
    let remedy = "mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF=y";
    ensure!(Path::new(btf::PATH).exists(), "{} is missing; {remedy}", btf::PATH);
    Ok(())
}

/// Fails with the names of all that the kernel lacks. False means that it takes no trial from this process.
pub fn try_features() -> Result<bool> {
    if load_trial(&[]).is_err() {
        return Ok(false);
    }
    let is_lacking = |helper| is_helper_supported(ProgramType::KProbe, helper).is_ok_and(|has| !has);
    let mut lacking: Vec<_> = HELPERS.iter().filter(|it| is_lacking(it.0)).map(|it| it.1).collect();
    lacking.extend(load_trial(&FETCH_AND_ADD).is_err().then_some("atomic instructions"));
    ensure!(
        lacking.is_empty(),
        "this kernel's eBPF lacks {}; use Linux 5.17 or later, or a kernel with the backports",
        lacking.join(", ")
    );
    Ok(true)
}
