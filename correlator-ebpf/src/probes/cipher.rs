//! Plaintext that is taken from a cipher, one record at a time. A cipher knows nothing of its socket, but the last
//! bytes of a record are part of its authentication tag, and so are unique. A system call that ends with them ties the
//! two together. Until then correlator holds the plaintext back, so bytes that were on no socket are never decoded.

use aya_ebpf::{macros::map, maps::LruHashMap};
use bytemuck::Zeroable;
use correlator_ebpf::{
    HELD, Header, MAX_TLS_SESSIONS, PLAINTEXT, PLAINTEXT_STREAM, READ, WRITE, cause, kind, medium,
};

use crate::{
    copy::Copier,
    kernel::{Task, copy_words, fetch_add, now, read_user, repeat, zeroed},
    ring,
    session::{self, Key},
    stream::{self, Entry},
};

/// An entry waits for microseconds, between a system call and its cipher.
const MAX_TAILS: u32 = 8_192;
const IOV_MAX: u32 = 1024;
/// Values of [`Entry::told`].
const TOLD_WHOLE: u64 = 1;
const TOLD_LATE: u64 = 2;

/// One record, as it passes its cipher.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub cipher: u64,
    pub sequence: u64,
    /// The last eight bytes of its ciphertext.
    pub tail: u64,
    pub flow: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
struct Cipher {
    /// The stream of its held plaintext.
    id: u64,
    next_sequence: u64,
    is_late: u64,
    /// Zero until it is tied.
    socket: u64,
    descriptor: u64,
}

/// After an eviction, a cipher is tied again, with a gap.
#[map]
static CIPHERS: LruHashMap<Key, Cipher> = LruHashMap::with_max_entries(2 * MAX_TLS_SESSIONS, 0);
static BLANK: Cipher = zeroed();

/// By [`tail_key`]: the socket and descriptor that a read came from, or the key of the cipher that awaits a write.
#[map]
static TAILS: LruHashMap<[u64; 2], [u64; 2]> = LruHashMap::with_max_entries(MAX_TAILS, 0);

#[inline(always)]
fn tail_key(pid: u32, flow: u16, tail: u64) -> [u64; 2] {
    [u64::from(pid) << 1 | u64::from(flow), tail]
}

/// Gives the copier, which has the record's plaintext prepared, its descriptor. Returns the id of its stream, or zero.
#[inline(never)]
pub fn place(record: &Record, copier: &mut Copier) -> u64 {
    let Header { pid, flow, .. } = copier.record.transfer.header;
    let key = [pid.into(), record.cipher];
    let Some(cipher) = cipher_of(&key, record.sequence) else { return 0 };
    if cipher.socket != 0 && stream::find(cipher.socket ^ PLAINTEXT_STREAM).is_none() {
        cipher.socket = 0;
    }
    if cipher.socket == 0 {
        let tail = tail_key(pid, flow, record.tail);
        if flow == WRITE {
            let _ = TAILS.insert(&tail, &key, 0);
        // SAFETY: map memory stays readable while a probe runs.
        } else if let Some(&[socket, descriptor]) = unsafe { TAILS.get(&tail) } {
            (cipher.socket, cipher.descriptor) = (socket, descriptor);
            tie(cipher, copier);
        }
    }
    if copier.to_copy == 0 {
        return 0;
    }
    if cipher.socket != 0 {
        copier.record.transfer.descriptor = cipher.descriptor as u32 | PLAINTEXT;
        return cipher.socket ^ PLAINTEXT_STREAM;
    }
    let Some(held) = stream::find_or_add(cipher.id) else { return 0 };
    held.stream.ends.medium = medium::UNIX;
    copier.record.transfer.descriptor = HELD;
    cipher.id
}

/// A sequence number out of turn means that the address has a new cipher, or that records went unseen.
#[inline(always)]
fn cipher_of(key: &Key, sequence: u64) -> Option<&'static mut Cipher> {
    // SAFETY: the entry stays valid while a probe runs, and a library uses a cipher in one thread at a time.
    let find = || CIPHERS.get_ptr_mut(key).map(|cipher| unsafe { &mut *cipher });
    if let Some(cipher) = find().filter(|cipher| cipher.next_sequence == sequence) {
        cipher.next_sequence += 1;
        return Some(cipher);
    }
    if CIPHERS.insert(key, &BLANK, 0).is_err() {
        ring::miss(&(key[0] as u32), cause::FULL_MAP);
    }
    let cipher = find()?;
    cipher.id = (now() ^ key[1].rotate_left(32)) | PLAINTEXT_STREAM;
    (cipher.next_sequence, cipher.is_late) = (sequence + 1, (sequence != 0).into());
    Some(cipher)
}

/// For a socket's transfer that has been numbered.
#[inline(never)]
pub fn seen_on_socket(copier: &mut Copier) {
    let transfer = &copier.record.transfer;
    let Header { pid, flow, .. } = transfer.header;
    if session::probed(pid).is_none_or(|probed| probed.has_ciphers == 0) {
        return;
    }
    let mut end = End { address: 0, left: copier.to_copy, vector: copier.source.vector };
    if copier.source.segments == 0 {
        end.address = copier.source.address + end.left;
    } else {
        repeat(IOV_MAX, pass_segment, &mut end);
    }
    let tail = tail_key(pid, flow, read_user(end.address - 8));
    if tail[1] == 0 {
        return;
    }
    if flow == READ {
        let _ = TAILS.insert(&tail, &[transfer.stream, transfer.descriptor.into()], 0);
        return;
    }
    // SAFETY: map memory stays valid while a probe runs. The library is still in its write, and not in the cipher.
    let writer = unsafe { TAILS.get(&tail).and_then(|key| CIPHERS.get_ptr_mut(key)?.as_mut()) };
    if let Some(cipher) = writer.filter(|cipher| cipher.socket == 0) {
        (cipher.socket, cipher.descriptor) = (transfer.stream, transfer.descriptor.into());
        tie(cipher, copier);
    }
}

struct End {
    address: u64,
    left: u64,
    vector: u64,
}

extern "C" fn pass_segment(index: u64, end: &mut End) -> i64 {
    let [address, length] = read_user::<[u64; 2]>(end.vector + index * 16);
    let moved = length.min(end.left);
    (end.address, end.left) = (address + moved, end.left - moved);
    i64::from(end.left == 0)
}

/// Makes room for the held plaintext in the stream of the socket that the cipher now names.
#[inline(never)]
fn tie(cipher: &mut Cipher, copier: &mut Copier) {
    let Header { pid, flow, .. } = copier.record.transfer.header;
    let id = cipher.socket ^ PLAINTEXT_STREAM;
    let (Some(socket), Some(plaintext)) = (stream::find(cipher.socket), stream::find_or_add(id)) else {
        cipher.socket = 0;
        return;
    };
    if plaintext.stream.ends.medium == 0 {
        copy_words(&mut plaintext.stream.ends, &socket.stream.ends);
        plaintext.stream.ends.epoch = now() as u32;
    }
    let is_late = cipher.is_late != 0 || session::began_unprobed(pid, socket.answered);
    let news = if is_late { TOLD_LATE } else { TOLD_WHOLE };
    if plaintext.told < news {
        plaintext.told = news;
        session::announce(pid, cipher.socket, is_late);
    }
    let Some(held) = stream::find(cipher.id) else { return };
    let length = held.stream.counts[usize::from(flow & 1)].offset;
    stream::remove(cipher.id);
    send_tie(cipher, plaintext, length, copier);
}

#[inline(always)]
fn send_tie(cipher: &Cipher, plaintext: &mut Entry, length: u64, copier: &mut Copier) {
    let header = Header { kind: kind::TIE, time: now(), ..copier.record.transfer.header };
    let counts = &mut plaintext.stream.counts[usize::from(header.flow & 1)];
    let tie = &mut copier.tie;
    let transfer = &mut tie.transfer;
    (transfer.header, transfer.thread) = (header, Task::current().thread());
    (transfer.stream, transfer.descriptor) =
        (cipher.socket ^ PLAINTEXT_STREAM, cipher.descriptor as u32 | PLAINTEXT);
    (transfer.offset, transfer.missed, transfer.in_flight) =
        (fetch_add(&mut counts.offset, length), counts.missed, 0);
    fetch_add(&mut counts.finished, length);
    copy_words(&mut transfer.ends, &plaintext.stream.ends);
    (tie.cipher, tie.length) = (cipher.id, length);
    ring::send(tie);
}
