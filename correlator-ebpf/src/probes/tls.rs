//! The two uprobe programs. A probe's cookie says which runtime's file deals with it.

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_get_current_pid_tgid, generated::bpf_get_attach_cookie},
    macros::map,
    maps::LruHashMap,
    programs::{ProbeContext, RetProbeContext},
};
use correlator_ebpf::{MAX_HANDSHAKES, cause, function};

use crate::{
    copy::Copier,
    go,
    kernel::{current_pid, now, opaque},
    openssl, ring, rustls,
    session::Call,
    targets,
};

/// Its offset among the registers.
const STACK_POINTER: usize = if cfg!(bpf_target_arch = "x86_64") { 19 * 8 } else { 31 * 8 };
/// What a call puts on the stack, and its return takes off.
const RETURN_ADDRESS: u64 = if cfg!(bpf_target_arch = "x86_64") { 8 } else { 0 };

/// By thread and stack pointer, since calls nest where TLS runs inside TLS.
#[map]
static CALLS: LruHashMap<[u64; 2], Call> = LruHashMap::with_max_entries(MAX_HANDSHAKES, 0);

#[inline(always)]
pub fn entered(context: &ProbeContext) -> Option<()> {
    let pid = current_pid();
    if !targets::is_observed(targets::role_of(pid)) {
        return None;
    }
    // SAFETY: the helper takes the probe's own context.
    let function = unsafe { bpf_get_attach_cookie(context.as_ptr()) };
    if function & function::GO != 0 {
        let copier = Copier::claim(pid)?;
        go::report(context, copier, pid, function);
        copier.release();
        return None;
    }
    // Both are read, since older kernels refuse a read of the context at a chosen offset.
    let (fourth, fifth) = (opaque(context.arg(3)?), opaque(context.arg(4)?));
    let last = if function & function::FLAGS != 0 { fifth } else { fourth };
    let arguments = [context.arg(0)?, context.arg(1)?, context.arg(2)?, last];
    let mut call = Call { function, arguments, noted: [0; 5] };
    if !function::needs_return_probe(function) {
        openssl::entered(pid, &call);
        return None;
    }
    if function & function::RUSTLS != 0 {
        rustls::entered(&mut call);
    } else {
        call.noted[0] = now();
    }
    if CALLS.insert(&[bpf_get_current_pid_tgid(), stack_pointer(context)], &call, 0).is_err() {
        ring::miss(&pid, cause::FULL_MAP);
    }
    None
}

#[inline(always)]
pub fn returned(context: &RetProbeContext) -> Option<()> {
    let key = [bpf_get_current_pid_tgid(), stack_pointer(context) - RETURN_ADDRESS];
    // SAFETY: map memory stays readable while a probe runs, and only this thread writes the entry.
    let call = unsafe { CALLS.get(&key) }?;
    let pid = current_pid();
    if let Some(copier) = Copier::claim(pid) {
        if call.function & function::RUSTLS != 0 {
            rustls::returned(copier, pid, call);
        } else {
            openssl::returned(context, copier, pid, call);
        }
        copier.release();
    }
    let _ = CALLS.remove(&key);
    None
}

#[inline(always)]
fn stack_pointer(context: &impl EbpfContext) -> u64 {
    // SAFETY: a uprobe's context is the registers, and the verifier checks the offset.
    unsafe { context.as_ptr().cast::<u8>().add(STACK_POINTER).cast::<u64>().read_volatile() }
}
