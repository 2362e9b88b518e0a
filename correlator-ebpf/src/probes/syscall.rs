//! What each system call means for a stream. All are seen as they return, when the result says how
//! many bytes really moved.

use correlator_ebpf::{READ, WRITE, counter, kind, role};

use crate::{
    batch,
    copy::Copier,
    descriptors, file,
    kernel::{Registers, current_pid, read_user},
    process, ring,
    source::Source,
    targets, transfer,
};

const MSG_OOB: u64 = 0x1;
const MSG_PEEK: u64 = 0x2;
const MSG_TRUNC: u64 = 0x20;
const MSG_ERRQUEUE: u64 = 0x2000;
/// With any of these, a read takes nothing from the stream.
const NOT_FROM_STREAM: u64 = MSG_PEEK | MSG_OOB | MSG_ERRQUEUE;
const SHUT_RD: u32 = 0;
const CLOSE_RANGE_CLOEXEC: u64 = 0x4;
const PROT_EXEC: u64 = 0x4;
const MAP_ANONYMOUS: u64 = 0x20;
const EPIPE: i64 = 32;
const ECONNRESET: i64 = 104;

macro_rules! syscalls {
    ($($name:ident = $x86_64:literal $(, $aarch64:literal)?;)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Syscall { $($name,)* }

        impl Syscall {
            #[inline(always)]
            fn numbered(number: u32) -> Option<Self> {
                if cfg!(bpf_target_arch = "x86_64") {
                    match number { $($x86_64 => Some(Self::$name),)* _ => None }
                } else {
                    match number { $($($aarch64 => Some(Self::$name),)?)* _ => None }
                }
            }
        }
    };
}

syscalls! {
    Read = 0, 63;
    Write = 1, 64;
    Close = 3, 57;
    Mmap = 9, 222;
    Readv = 19, 65;
    Writev = 20, 66;
    Dup2 = 33;
    Sendfile = 40, 71;
    Sendto = 44, 206;
    Recvfrom = 45, 207;
    Sendmsg = 46, 211;
    Recvmsg = 47, 212;
    Shutdown = 48, 210;
    Splice = 275, 76;
    Tee = 276, 77;
    Vmsplice = 278, 75;
    Dup3 = 292, 24;
    Recvmmsg = 299, 243;
    Sendmmsg = 307, 269;
    Preadv2 = 327, 286;
    Pwritev2 = 328, 287;
    CloseRange = 436, 436;
}

#[inline(always)]
pub fn returned(registers: Registers, result: i64) {
    if Syscall::numbered(registers.number()).is_none()
        || (result < 0 && result != -EPIPE && result != -ECONNRESET)
    {
        return;
    }
    let pid = current_pid();
    let role = targets::role_of(pid);
    if !targets::is_observed(role) {
        // Its streams go on unseen. If it comes back, a new description tells correlator so before any of their bytes.
        if role & role::DESCRIBED != 0 {
            targets::remember(pid, 0);
        }
        return;
    }
    if registers.is_32_bit() {
        ring::count(counter::COMPAT_CALLS);
        return;
    }
    if role & role::DESCRIBED == 0 {
        process::describe(kind::FOUND, pid, role);
    }
    // Read again, or the verifier would check all of the above once for each number.
    if let Some(syscall) = Syscall::numbered(registers.number()) {
        report(pid, syscall, registers.arguments(), result);
    }
}

#[inline(always)]
fn report(pid: u32, syscall: Syscall, arguments: [u64; 4], result: i64) {
    use Syscall::*;
    let [descriptor, second, third, fourth] = arguments;
    let moved = result.max(0) as u64;
    let Some(copier) = Copier::of_this_cpu() else { return };
    let mut closed = |kind, first: u64, last: u64| {
        descriptors::closed(kind, pid, first as u32, last as u32, &mut copier.scratch);
    };
    match syscall {
        Mmap if third & PROT_EXEC != 0 && fourth & MAP_ANONYMOUS == 0 => {
            return ring::notify(kind::MAPPED, pid);
        }
        Mmap => return,
        Close => return closed(kind::CLOSE, descriptor, descriptor),
        CloseRange if third & CLOSE_RANGE_CLOEXEC != 0 => return,
        CloseRange => return closed(kind::CLOSE, descriptor, second),
        Dup2 | Dup3 => return closed(kind::REPLACE, second, second),
        // After `SHUT_RD`, bytes already queued can still be read.
        Shutdown if second as u32 == SHUT_RD => return,
        Sendfile | Splice | Tee if moved == 0 => return,
        Shutdown | Sendfile => copier.prepare(pid, WRITE, descriptor, moved, Source::default()),
        Tee => copier.prepare(pid, WRITE, second, moved, Source::default()),
        Splice => {
            copier.prepare(pid, READ, descriptor, moved, Source::default());
            transfer::report_lost(copier);
            copier.prepare(pid, WRITE, third, moved, Source::default());
        }
        Read | Readv | Preadv2 | Recvfrom | Recvmsg => {
            let flags = match syscall {
                Recvfrom => fourth,
                Recvmsg => third,
                _ => 0,
            };
            // With `MSG_TRUNC`, TCP throws the bytes away without filling the buffer.
            let is_discarded = flags & MSG_TRUNC != 0 && moved != 0;
            let source = if is_discarded { Source::default() } else { source(syscall, second, third) };
            if flags & NOT_FROM_STREAM != 0 || (result == 0 && !source.has_room()) {
                return;
            }
            copier.prepare(pid, READ, descriptor, moved, source);
        }
        Write | Writev | Pwritev2 | Sendto | Sendmsg if result == 0 => return,
        Write | Writev | Pwritev2 | Sendto | Sendmsg => {
            copier.prepare(pid, WRITE, descriptor, moved, source(syscall, second, third));
        }
        Vmsplice => {
            copier.prepare(pid, READ, descriptor, moved, source(syscall, second, third));
            if !direct_vmsplice(copier, result == 0) {
                return;
            }
        }
        Recvmmsg if fourth & NOT_FROM_STREAM != 0 => return,
        Sendmmsg | Recvmmsg => {
            let flow = if syscall == Sendmmsg { WRITE } else { READ };
            copier.prepare(pid, flow, descriptor, 0, Source::default());
            // The result counts messages here. An error has ended the flow, as with any other call.
            if result >= 0 && !batch::measure(copier, second, moved, fourth & MSG_TRUNC != 0) {
                return;
            }
        }
    }
    transfer::report(copier);
}

#[inline(always)]
fn source(syscall: Syscall, second: u64, third: u64) -> Source {
    use Syscall::*;
    let [vector, segments] = match syscall {
        Readv | Writev | Preadv2 | Pwritev2 | Vmsplice => [second, third],
        Sendmsg | Recvmsg => read_user(second + 16),
        _ => return Source { address: second, length: third, ..Source::default() },
    };
    Source { vector, segments, ..Source::default() }
}

/// `vmsplice` writes if its end of the pipe allows that, and otherwise reads. Returns whether there is anything
/// to report.
#[inline(never)]
fn direct_vmsplice(copier: &mut Copier, returned_zero: bool) -> bool {
    if !file::is_writable(descriptors::file_of(copier)) {
        return !returned_zero || copier.source.has_room();
    }
    (copier.record.transfer.header.flow, copier.source.is_lent) = (WRITE, true);
    !returned_zero
}
