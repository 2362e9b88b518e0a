//! The probes. Each hook leaves at once unless the current process is a target.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]
#![expect(unsafe_code, reason = "probes read kernel and user memory; the verifier checks each access")]
#![expect(
    clippy::needless_borrows_for_generic_args,
    reason = "a map value passed by value is copied to the stack"
)]

#[macro_use]
mod kernel;
mod batch;
mod cgroups;
mod cipher;
mod copy;
mod descriptors;
mod file;
mod go;
mod go_socket;
mod hello;
mod io_uring;
mod java;
mod members;
mod openssl;
mod pipe;
mod process;
mod ring;
mod rustls;
mod session;
mod signals;
mod source;
mod stream;
mod syscall;
mod targets;
mod tls;
mod transfer;

use aya_ebpf::{
    macros::{btf_tracepoint, uprobe, uretprobe},
    programs::{BtfTracePointContext, ProbeContext, RetProbeContext},
};
use kernel::{Registers, Task};

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    syscall::returned(Registers(context.arg(0)), context.arg(1));
    0
}

#[btf_tracepoint(function = "sched_process_fork")]
fn sched_process_fork(context: BtfTracePointContext) -> i32 {
    process::forked(Task(context.arg(1)));
    0
}

#[btf_tracepoint(function = "sched_process_exec")]
fn sched_process_exec(context: BtfTracePointContext) -> i32 {
    process::executed(context.arg(1));
    0
}

#[btf_tracepoint(function = "sched_process_exit")]
fn sched_process_exit(_context: BtfTracePointContext) -> i32 {
    process::exited();
    0
}

#[btf_tracepoint(function = "cgroup_mkdir")]
fn cgroup_mkdir(context: BtfTracePointContext) -> i32 {
    cgroups::made(context.arg(0), context.arg(1));
    0
}

#[btf_tracepoint(function = "cgroup_rmdir")]
fn cgroup_rmdir(context: BtfTracePointContext) -> i32 {
    cgroups::removed(context.arg(0));
    0
}

#[btf_tracepoint(function = "signal_generate")]
fn signal_generate(context: BtfTracePointContext) -> i32 {
    signals::sent(context.arg(0), Task(context.arg(2)));
    0
}

#[btf_tracepoint(function = "io_uring_submit_req")]
fn io_uring_submit_req(context: BtfTracePointContext) -> i32 {
    io_uring::submitted(io_uring::Request(context.arg(0)));
    0
}

#[btf_tracepoint(function = "io_uring_complete")]
fn io_uring_complete(context: BtfTracePointContext) -> i32 {
    io_uring::completed(io_uring::Request(context.arg(1)));
    0
}

#[btf_tracepoint(function = "io_uring_task_add")]
fn io_uring_task_add(context: BtfTracePointContext) -> i32 {
    io_uring::woken(io_uring::Request(context.arg(0)));
    0
}

#[uprobe]
fn tls_entered(context: ProbeContext) -> u32 {
    tls::entered(&context);
    0
}

#[uprobe(sleepable)]
fn go_writing(context: ProbeContext) -> u32 {
    go::touch_pages(&context);
    0
}

#[uretprobe]
fn tls_returned(context: RetProbeContext) -> u32 {
    tls::returned(&context);
    0
}

/// The kernel offers its tracing helpers only to GPL-compatible programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses an endless loop, so probes that could panic do not load.
    loop {}
}
