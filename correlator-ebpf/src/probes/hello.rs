//! Finds the socket under an `SSL*`. Async runtimes never give OpenSSL a descriptor, and they interleave
//! connections, so the order of calls says nothing. But a ClientHello carries a random number in clear
//! text, and the `SSL` structure at each end keeps it. The structure is only searched: none of it leaves.

use aya_ebpf::{
    macros::map,
    maps::{Array, LruHashMap, PerCpuArray},
};
use correlator_ebpf::{Ends, MAX_HANDSHAKES, READ, Transfer, WRITE, function};

use crate::{
    go,
    kernel::{read_user, repeat},
    source::Source,
};

/// A hello opens its stream, or follows a short exchange such as a proxy's `CONNECT`.
const LATEST_OFFSET: u64 = 1024;
/// OpenSSL 3 has the number within this many words of the structure's start.
const INLINE_WORDS: u64 = 96;
/// OpenSSL 1.1.1 and BoringSSL have it within this many words of where the member `s3` points.
const S3_WORDS: u64 = 32;
const OPENSSL_S3: u64 = 168;
const BORING_S3: u64 = 48;
const BORING_RANDOM: u64 = 48;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Key {
    random: u64,
    pid: u32,
    flow: u32,
}

/// The socket on which a hello was seen.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Hello {
    pub stream: u64,
    pub time: u64,
    pub descriptor: u64,
    pub ends: Ends,
}

/// An entry that nobody claims belongs to a library that we cannot read, and is evicted in time.
#[map]
static HELLOS: LruHashMap<Key, Hello> = LruHashMap::with_max_entries(MAX_HANDSHAKES, 0);

/// Where a new entry is made, since `sys_exit` has no stack to spare on older kernels.
#[map]
static HELLO_DRAFTS: PerCpuArray<(Key, Hello)> = PerCpuArray::with_max_entries(1, 0);

/// By pid: the time of a process's latest hello. Processes that share a slot cost each other only a search.
#[map]
static LATEST: Array<u64> = Array::with_max_entries(LATEST_SLOTS, 0);
const LATEST_SLOTS: u32 = 4096;

#[inline(always)]
pub fn latest(pid: u32) -> u64 {
    LATEST.get(pid % LATEST_SLOTS).copied().unwrap_or(0)
}

/// For the bytes of a socket, never for plaintext. Returns whether they are a hello.
#[inline(never)]
pub fn note(transfer: &Transfer, source: &Source) -> bool {
    if transfer.offset > LATEST_OFFSET {
        return false;
    }
    let start = source.start();
    let first = read_user::<u64>(start).to_le_bytes();
    if matches!(first, [0x16, 3, _, _, _, 1 | 2, 0, _]) && transfer.header.flow == WRITE {
        go::greeted(transfer, read_user(start + 11));
    }
    let random = match first {
        [0x16, 3, _, _, _, 1, 0, _] => read_user(start + 11),
        // A blocking server reads the record's header by itself.
        [1, 0, _, _, 3, 3, _, _] => read_user(start + 6),
        _ => return false,
    };
    let Some(draft) = HELLO_DRAFTS.get_ptr_mut(0) else { return true };
    // SAFETY: only `sys_exit` comes here, and the kernel never re-enters a probe on one CPU.
    let (key, hello) = unsafe { &mut *draft };
    *key = Key { random, pid: transfer.header.pid, flow: transfer.header.flow.into() };
    (hello.stream, hello.time) = (transfer.stream, transfer.header.time);
    hello.descriptor = transfer.descriptor.into();
    hello.ends = transfer.ends;
    let _ = HELLOS.insert(&*key, &*hello, 0);
    let _ = LATEST.set(key.pid % LATEST_SLOTS, &hello.time, 0);
    true
}

struct Search {
    ssl: u64,
    key: Key,
}

/// The hello's random number, and where the structure keeps it.
#[derive(Clone, Copy)]
pub struct Mark {
    pub address: u64,
    pub random: u64,
}

/// The client's random number, in a library that keeps it in a known place. Otherwise zero.
#[inline(always)]
pub fn random_in(ssl: u64, function: u64) -> u64 {
    if function & function::BORING != 0 {
        read_user(read_user::<u64>(ssl + BORING_S3) + BORING_RANDOM)
    } else {
        0
    }
}

#[inline(always)]
pub fn find(pid: u32, ssl: u64, function: u64) -> Option<Mark> {
    let mut search = Search { ssl, key: Key { random: 0, pid, flow: 0 } };
    // BoringSSL's `SSL` is small, and the words after it may be another connection's.
    let words = if function & function::BORING != 0 { S3_WORDS } else { 2 * S3_WORDS + INLINE_WORDS };
    repeat(words as u32, try_word, &mut search);
    (search.key.random != 0).then_some(Mark { address: search.ssl, random: search.key.random })
}

extern "C" fn try_word(index: u64, search: &mut Search) -> i64 {
    let address = match index.checked_sub(2 * S3_WORDS) {
        Some(word) => search.ssl + word * 8,
        None if index < S3_WORDS => read_user::<u64>(search.ssl + BORING_S3) + index * 8,
        None => read_user::<u64>(search.ssl + OPENSSL_S3) + (index - S3_WORDS) * 8,
    };
    let key = Key { random: read_user(address), ..search.key };
    if key.random == 0 || !(is_known(key, READ) || is_known(key, WRITE)) {
        return 0;
    }
    (search.ssl, search.key) = (address, key);
    1
}

#[inline(always)]
fn is_known(key: Key, flow: u16) -> bool {
    HELLOS.get_ptr(Key { flow: flow.into(), ..key }).is_some()
}

/// Takes the socket of a mark. One process may hold both ends, and then it must say which this is.
#[inline(always)]
pub fn claim(pid: u32, mark: Mark, is_client: Option<bool>) -> Option<Hello> {
    let key = Key { random: mark.random, pid, flow: 0 };
    let is_client = match (is_known(key, WRITE), is_known(key, READ)) {
        (true, true) => is_client?,
        (has_written, _) => has_written,
    };
    let key = Key { flow: if is_client { WRITE } else { READ }.into(), ..key };
    // SAFETY: the value is copied at once; map memory stays readable while a probe runs.
    let hello = *unsafe { HELLOS.get(key) }?;
    let _ = HELLOS.remove(key);
    Some(hello)
}
