//! What the TLS runtimes share: a call in progress, and the stream of a connection's plaintext.

use aya_ebpf::{macros::map, maps::LruHashMap};
use bytemuck::Zeroable;
use correlator_ebpf::{
    Decrypting, MAX_HANDSHAKES, MAX_TLS_SESSIONS, PLAINTEXT, PLAINTEXT_STREAM, Probed, UNTIED, cause, kind,
    medium,
};

use crate::{
    copy::Copier,
    kernel::{now, read_user, zeroed},
    ring,
    stream::Stream,
};

/// Kept until the call returns and says how many bytes moved.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Call {
    pub function: u64,
    pub arguments: [u64; 4],
    /// For OpenSSL, when it began. For rustls, its message, which the call may change.
    pub noted: [u64; 5],
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Session {
    pub id: u64,
    pub descriptor: u64,
    /// While this address holds this number, the library's object is the same connection.
    pub mark_address: u64,
    pub mark: u64,
    /// Of Go and of a stripped BoringSSL: the random number of its hello.
    pub random: u64,
    /// Of OpenSSL: when each flow's bytes were last sent.
    pub sent: [u64; 2],
    pub stream: Stream,
}

/// A pid, and the address of the library's object.
pub type Key = [u64; 2];

/// After an eviction, the connection goes on with a gap.
#[map]
static SESSIONS: LruHashMap<Key, Session> = LruHashMap::with_max_entries(MAX_TLS_SESSIONS, 0);
static BLANK: Session = zeroed();

/// Written by correlator.
#[map]
static PROBED: LruHashMap<u32, Probed> = LruHashMap::with_max_entries(MAX_HANDSHAKES, 0);

#[inline(always)]
pub fn probed(pid: u32) -> Option<&'static Probed> {
    // SAFETY: map memory stays readable while a probe runs.
    unsafe { PROBED.get(pid) }
}

/// Whether a connection that had carried no data by this time may have done so before its process had probes.
#[inline(always)]
pub fn began_unprobed(pid: u32, empty_until: u64) -> bool {
    probed(pid).is_none_or(|probed| empty_until <= probed.since)
}

/// Tells correlator that a connection's plaintext follows. Zero stands for an unknown socket.
#[inline(always)]
pub fn announce(pid: u32, socket: u64, is_late: bool) {
    ring::send(&Decrypting { header: ring::header(kind::DECRYPTING, pid), socket, is_late: is_late.into() });
}

/// Sends what the copier was prepared for.
#[inline(always)]
pub fn send(copier: &mut Copier, id: u64, stream: &mut Stream) {
    copier.number(id, stream);
    copier.send(stream);
    copier.finish(stream);
}

impl Session {
    #[inline(always)]
    pub fn find(key: &Key) -> Option<&'static mut Self> {
        // SAFETY: the entry stays valid while a probe runs, and its counts change only atomically.
        SESSIONS.get_ptr_mut(key).map(|session| unsafe { &mut *session })
    }

    /// Takes the place of any that the key had.
    #[inline(always)]
    pub fn add(key: &Key) -> Option<&'static mut Self> {
        if SESSIONS.insert(key, &BLANK, 0).is_err() {
            ring::miss(&(key[0] as u32), cause::FULL_MAP);
            return None;
        }
        Self::find(key)
    }

    #[inline(always)]
    pub fn remove(key: &Key) {
        let _ = SESSIONS.remove(key);
    }

    /// An address can be used for another connection with no call that we see between.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        read_user::<u64>(self.mark_address) == self.mark
    }

    #[inline(always)]
    pub fn mark(&mut self, address: u64) {
        (self.mark_address, self.mark) = (address, read_user(address));
    }

    /// Its ends must be the socket's already.
    #[inline(always)]
    pub fn tie(&mut self, socket: u64, descriptor: u64) {
        (self.id, self.descriptor) = (socket ^ PLAINTEXT_STREAM, descriptor | u64::from(PLAINTEXT));
        self.stream.ends.epoch = now() as u32;
    }

    /// Gives it made-up addresses, which no other stream has.
    #[inline(always)]
    pub fn leave_untied(&mut self, &[pid, object]: &Key) {
        (self.id, self.descriptor) = (now() ^ (pid << 42), (object >> 4 << 1) | u64::from(UNTIED));
        let ends = &mut self.stream.ends;
        (ends.medium, ends.epoch) = (medium::UNIX, self.id as u32);
        (ends.local[0], ends.peer[0]) = (self.id, self.id ^ PLAINTEXT_STREAM);
    }

    #[inline(always)]
    pub fn is_tied(&self) -> bool {
        self.descriptor as u32 & UNTIED != UNTIED
    }
}
