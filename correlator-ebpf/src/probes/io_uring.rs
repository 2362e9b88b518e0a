//! Streams that a target reads or writes through an io_uring. Their bytes pass no system call and are not read,
//! so each such stream is reported as a gap.
//!
//! No one tracepoint sees every request together with its file, so there are three hooks.

use core::mem::MaybeUninit;

use aya_ebpf::{bindings::BPF_NOEXIST, macros::map, maps::LruHashMap};
use bytemuck::{Zeroable, must_cast_mut};
use correlator_ebpf::{ABSENT, Header, THROUGH_IO_URING, Transfer, kind, role};

use crate::{
    file,
    kernel::{Task, current_pid, now, read, store, volatile},
    ring, targets,
};

const MAX_TOLD: u32 = 16_384;
/// A stream that stays in use is told of again after so many nanoseconds, since a gap's effect wears off.
const REMINDER: u64 = 5_000_000_000;
const STANDARD_ERROR: u32 = 2;
const REQ_F_FIXED_FILE: u32 = 1;
const SPLICE_F_FD_IN_FIXED: u32 = 1 << 31;
/// The kernel keeps flags in the low bits of a registered file's address.
const FILE_FLAGS: u64 = 7;

// Sets of operations, with a bit for each `IORING_OP_` number.
/// `READV`, `READ_FIXED`, `RECVMSG`, `READ`, `RECV`, `READ_MULTISHOT`, `RECV_ZC` and `READV_FIXED`.
const READS: u64 = 1 << 1 | 1 << 4 | 1 << 10 | 1 << 22 | 1 << 27 | 1 << 49 | 1 << 58 | 1 << 60;
/// `WRITEV`, `WRITE_FIXED`, `SENDMSG`, `WRITE`, `SEND`, `TEE`, `SEND_ZC`, `SENDMSG_ZC` and `WRITEV_FIXED`.
const WRITES: u64 = 1 << 2 | 1 << 5 | 1 << 9 | 1 << 23 | 1 << 26 | 1 << 33 | 1 << 47 | 1 << 48 | 1 << 61;
const SPLICE: u64 = 1 << 30;

/// When each process was last told of, with each stream. An eviction costs a second gap for that stream.
#[map]
static TOLD: LruHashMap<[u64; 2], u64> = LruHashMap::with_max_entries(MAX_TOLD, 0);

#[repr(C)]
#[derive(Zeroable)]
struct Record {
    transfer: Transfer,
    name: [u8; 16],
}

/// A `struct io_kiocb`.
#[derive(Clone, Copy)]
pub struct Request(pub *const u8);

impl Request {
    #[inline(always)]
    fn get<T: Default>(self, offset: u64) -> T {
        read(self.0 as u64 + offset)
    }

    #[inline(always)]
    fn is_among(self, operations: u64) -> bool {
        operations
            .checked_shr(self.get::<u8>(at!(request_operation)).into())
            .is_some_and(|bits| bits & 1 != 0)
    }

    #[inline(always)]
    fn has_registered_file(self) -> bool {
        self.get::<u32>(at!(request_flags)) & REQ_F_FIXED_FILE != 0
    }

    /// The file that a descriptor names now, or an index among the ring's registered files. Zero if there is none.
    #[inline(always)]
    fn file_at(self, number: u32, is_registered: bool) -> u64 {
        if !is_registered {
            return Task::current().file(number);
        }
        let ring: u64 = self.get(at!(request_ring));
        if number >= read(ring + at!(ring_file_count)) {
            return 0;
        }
        let slot: u64 = read(read::<u64>(ring + at!(ring_files)) + u64::from(number) * 8);
        let file = if at!(slot_file) == ABSENT.into() { slot } else { read(slot + at!(slot_file)) };
        file & !FILE_FLAGS
    }

    #[inline(always)]
    fn owner(self) -> Task {
        // SAFETY: the verifier checks the access against BTF, and the kernel turns a fault into zero.
        let follow =
            |base: *const u8, offset| unsafe { base.add(offset as usize).cast::<*const u8>().read() };
        if at!(request_task) == ABSENT.into() {
            Task(follow(follow(self.0, at!(request_submitter)), at!(submitter_task)))
        } else {
            Task(follow(self.0, at!(request_task)))
        }
    }
}

/// The request has no file yet. A ring's polling thread belongs to the process, and shares its descriptors.
#[inline(always)]
pub fn submitted(request: Request) {
    if !request.is_among(READS | WRITES | SPLICE) || !is_current_observed() {
        return;
    }
    let (number, is_registered) = (request.get(at!(request_descriptor)), request.has_registered_file());
    // What is written there is only a log.
    if is_registered || number != STANDARD_ERROR || request.is_among(READS) {
        tell(Task::current(), request.file_at(number, is_registered));
    }
    if request.is_among(SPLICE) {
        let is_registered = request.get::<u32>(at!(splice_flags)) & SPLICE_F_FD_IN_FIXED != 0;
        tell(Task::current(), request.file_at(request.get(at!(splice_input)), is_registered));
    }
}

/// An earlier request of a chain, such as an accept, can register the file after this one was submitted.
#[inline(always)]
pub fn completed(request: Request) {
    if !request.0.is_null()
        && request.is_among(READS | WRITES | SPLICE)
        && request.has_registered_file()
        && is_current_observed()
    {
        tell(Task::current(), request.get(at!(request_file)));
    }
}

/// A multishot read is submitted once, perhaps before the probes were there, and is woken each time that bytes
/// come. That happens in the sender or in an interrupt, so the owner's cgroup cannot be tested, only its role.
#[inline(always)]
pub fn woken(request: Request) {
    if !request.is_among(READS) {
        return;
    }
    let owner = request.owner();
    if targets::role_of(owner.pid()) & (role::TREE | role::DESCRIBED) != 0 {
        tell(owner, request.get(at!(request_file)));
    }
}

#[inline(always)]
fn is_current_observed() -> bool {
    targets::is_observed(targets::role_of(current_pid()))
}

#[inline(never)]
fn tell(task: Task, file: u64) {
    let mut scratch = MaybeUninit::<[u64; 16]>::uninit();
    let Some(stream) = file::stream_id(file, must_cast_mut(clear(&mut scratch))) else { return };
    let (pid, time) = (task.pid(), now());
    let key = [stream, pid.into()];
    // SAFETY: it is one word of a map value.
    let told = TOLD.get_ptr_mut(&key).map(|told| unsafe { &mut *told });
    let is_reminder = told.is_some();
    match told {
        Some(told) if time < volatile(told) + REMINDER => return,
        Some(told) => store(told, time),
        // Another thread was first.
        None if TOLD.insert(&key, &time, BPF_NOEXIST.into()).is_err() => return,
        None => {}
    }
    let mut record = MaybeUninit::<Record>::uninit();
    let record = clear(&mut record);
    let transfer = &mut record.transfer;
    transfer.header = Header { kind: kind::DATA, flow: 0, pid, time };
    (transfer.descriptor, transfer.stream, transfer.offset) = (THROUGH_IO_URING, stream, is_reminder.into());
    // The kernel gives its own threads other names.
    record.name = read(read::<u64>(task.0 as u64 + at!(task_leader)) + at!(task_name));
    if !ring::send(record) && !is_reminder {
        let _ = TOLD.remove(&key);
    }
}

/// Writes whole words. The compiler's own way is a loop over the bytes, which older kernels are slow to verify.
#[inline(always)]
fn clear<T: Zeroable>(value: &mut MaybeUninit<T>) -> &mut T {
    const { assert!(align_of::<T>() == 8) };
    // SAFETY: every word is written, and zeros are a valid `T`.
    unsafe {
        for index in 0..size_of::<T>() / 8 {
            value.as_mut_ptr().cast::<u64>().add(index).write_volatile(0);
        }
        value.assume_init_mut()
    }
}
