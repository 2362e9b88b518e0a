//! What the probes and correlator exchange: ring records, map entries and load-time settings.
//!
//! Internal to correlator. Both sides are built from this one definition and ship in one binary.
#![no_std]

mod layout;
pub mod selection;

use bytemuck::{Pod, Zeroable};
pub use layout::{ABSENT, Layout, Member};

/// The most payload in one record. Twice this must fit in a per-CPU value, which the kernel caps at 32 KiB.
pub const CHUNK: usize = 16_000;
/// The longest write to a pipe that is copied once for both ends. correlator keeps it until both have passed it.
pub const MAX_SHARED_WRITE: u32 = 8 << 20;
/// For so many nanoseconds after bytes were copied at one end, the other may refer to them.
pub const SHARING_TIME: u64 = 500_000_000;
pub const MAX_PROCESSES: u32 = 65_536;
pub const MAX_STREAMS: u32 = 65_536;
pub const MAX_LOSSES: u32 = 16_384;
pub const MAX_MISSES: u32 = 4096;
pub const SKIP_SLOTS: u32 = 16_384;
/// The standard signals, without the real-time ones.
pub const MAX_SIGNALS: u32 = 32;
pub const MAX_HANDSHAKES: u32 = 8_192;
pub const MAX_TLS_SESSIONS: u32 = 32_768;

/// Flipped in a socket's stream id, it gives that of the plaintext that the socket carries.
pub const PLAINTEXT_STREAM: u64 = 1 << 63;
/// Added to a socket's descriptor, it names the plaintext that the socket carries.
pub const PLAINTEXT: u32 = 1 << 31;
/// Marks the made-up descriptor of plaintext whose socket is unknown.
pub const UNTIED: u32 = 3 << 30;

/// The descriptor of plaintext that is held back until its cipher is tied to a socket.
pub const HELD: u32 = u32::MAX;

/// In place of a descriptor that another thread closed while the system call ran.
pub const CLOSED_MEANWHILE: u32 = (1 << 30) - 1;
/// In place of the descriptor of a stream that is used through an io_uring. The record has the process's name for
/// its bytes, and its offset is zero only the first time.
pub const THROUGH_IO_URING: u32 = (1 << 30) - 2;

/// Marks the global pid of a process that has none in correlator's PID namespace.
pub const FOREIGN_PID: u32 = 1 << 31;

/// Fixed when the probes are loaded, so the verifier treats every field as a constant.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Settings {
    pub layout: Layout,
    /// The inode of correlator's PID namespace; zero for the initial one, which needs no translation.
    pub pid_namespace: u32,
    /// Non-zero if cgroups can be targets.
    pub follows_cgroups: u32,
    pub page_size: u32,
    /// Payload is dropped above this fill level, which leaves the rest of the ring to process records.
    pub payload_limit: u32,
    /// The reader is woken each time the fill level passes a multiple of `1 << wake_shift`.
    pub wake_shift: u32,
}

/// Bits of an entry in the `PROCESSES` map.
pub mod role {
    /// Observed wherever it runs, and so are its children.
    pub const TREE: u32 = 1;
    /// Its program and environment have been reported.
    pub const DESCRIBED: u32 = 2;
    /// correlator itself, which is never observed.
    pub const OBSERVER: u32 = 4;
    /// With `OBSERVER`: its children are targets.
    pub const LAUNCHER: u32 = 8;
    /// The launcher's own child. Its children do not inherit this.
    pub const COMMAND: u32 = 16;
    /// Its `exec` was observed, so it has no older TLS connection. Its children do not inherit this.
    pub const WHOLE: u32 = 32;
}

/// Values of [`Header::kind`].
pub mod kind {
    /// A [`Transfer`](super::Transfer), then the bytes.
    pub const DATA: u16 = 1;
    /// A [`Transfer`](super::Transfer): nothing more will flow this way.
    pub const END: u16 = 2;
    /// A [`Descriptors`](super::Descriptors) that were closed.
    pub const CLOSE: u16 = 3;
    /// A [`Descriptors`](super::Descriptors) that now name something else.
    pub const REPLACE: u16 = 4;
    /// A [`Process`](super::Process) that is a copy of its parent.
    pub const FORK: u16 = 5;
    /// A [`Header`](super::Header), then the command line. Opens the description of a process.
    pub const ARGUMENTS: u16 = 6;
    /// A [`Header`](super::Header), then one variable that holds a trace context or names the service, as `NAME=…`.
    pub const VARIABLE: u16 = 7;
    /// A [`Process`](super::Process) with a new program. Closes its description.
    pub const EXEC: u16 = 8;
    /// A [`Process`](super::Process) that was running before it became a target. Closes its description.
    pub const FOUND: u16 = 9;
    /// A [`Header`](super::Header): the last thread has gone.
    pub const EXIT: u16 = 10;
    /// A [`Decrypting`](super::Decrypting).
    pub const DECRYPTING: u16 = 11;
    /// Only in a [`Notice`](super::Notice): the process has mapped code from a file.
    pub const MAPPED: u16 = 12;
    /// Only in a [`Notice`](super::Notice): another thread has become the first, and uprobes go with the old one.
    pub const NEW_LEADER: u16 = 13;
    /// As [`DATA`], of a [`Portion`](super::Portion) that the pipe's other end may refer to.
    pub const SHARED: u16 = 14;
    /// A [`Transfer`](super::Transfer) whose bytes came in `SHARED` records of the pipe's other end.
    pub const ECHO: u16 = 15;
    /// A [`Tie`](super::Tie).
    pub const TIE: u16 = 16;
    /// A [`Header`](super::Header): a cipher's arguments were not as expected, so its connection is not read.
    pub const MISFIT: u16 = 17;
}

/// Bits of a uprobe's cookie, which say what the function does.
pub mod function {
    pub const READS: u64 = 1;
    pub const WRITES: u64 = 2;
    /// The length comes back through the fourth argument.
    pub const EX: u64 = 4;
    pub const FREE: u64 = 8;
    /// It takes a step of the handshake.
    pub const HANDSHAKES: u64 = 16;
    /// It is in a stripped BoringSSL.
    pub const BORING: u64 = 32;
    /// It is Go code. The probe for `WRITES` follows the stack check. That for `READS` is on the call that copies
    /// the plaintext out, which is `memmove` unless one of the next two bits is set.
    pub const GO: u64 = 64;
    pub const BY_READER: u64 = 512;
    pub const BY_SLICECOPY: u64 = 1024;
    /// With `GO` and `READS`, the 16 bits from here on say how far above the stack pointer the receiver is kept.
    pub const RECEIVER_SHIFT: u64 = 16;
    /// With `EX`: flags are the fourth argument, and the length comes back through the fifth.
    pub const FLAGS: u64 = 256;
    /// With `GO`, the bits from here on say how far the program's code goes on after the probe.
    pub const CODE_LEFT_SHIFT: u64 = 32;
    /// It is a method of one of rustls's ciphers.
    pub const RUSTLS: u64 = 128;

    /// A return probe changes the return address, which crashes Go when it moves a stack.
    pub const fn needs_return_probe(function: u64) -> bool {
        function & (READS | WRITES) != 0 && function & GO == 0
    }
}

/// Indexes of the `COUNTERS` map.
pub mod counter {
    /// Times that an entry was left in `LOSSES`.
    pub const DROPS: u32 = 0;
    /// Times that an entry was left in `MISSES`.
    pub const MISSES: u32 = 1;
    /// Times that `MISSES` itself was full, so that it is unknown whose events were missed.
    pub const UNOWNED_MISSES: u32 = 2;
    /// System calls of 32-bit targets.
    pub const COMPAT_CALLS: u32 = 3;

    /// One value of a map, so that one system call reads them all.
    pub type All = [u64; 4];
}

/// Bits of [`Missed::causes`].
pub mod cause {
    /// A record about the process or its descriptors found the ring full.
    pub const FULL_RING: u64 = 1;
    pub const FULL_MAP: u64 = 2;
    /// A call of a TLS library found every copier of its CPU in use.
    pub const NO_COPIER: u64 = 4;
    /// With `FULL_RING`: the last record was that of its exit.
    pub const EXIT: u64 = 8;
}

pub const READ: u16 = 0;
pub const WRITE: u16 = 1;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub kind: u16,
    /// [`READ`] or [`WRITE`], in a [`Transfer`].
    pub flow: u16,
    pub pid: u32,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
}

/// A position in one direction of a stream. Each stands alone, so losing one never spoils the next.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Transfer {
    pub header: Header,
    pub thread: u32,
    pub descriptor: u32,
    /// The inode number, with its file system in the upper half.
    pub stream: u64,
    pub offset: u64,
    /// How many bytes so far were numbered but not delivered. A jump in `offset` that this does not
    /// explain is a record that another CPU has yet to commit.
    pub missed: u64,
    /// How many bytes other CPUs had numbered before this transfer, and were still busy with.
    pub in_flight: u64,
    pub ends: Ends,
    pub portion: Portion,
}

impl Transfer {
    #[inline(always)]
    pub fn half(&self) -> Half {
        Half { stream: self.stream, flow: self.header.flow.into() }
    }
}

/// Some of the bytes of one write to a pipe, named alike at both ends.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Portion {
    /// Tells the write from those before and after it.
    pub write: u32,
    /// Counted from the write's first byte.
    pub start: u32,
    pub length: u32,
    /// The length of the write. Zero at the reader, which does not know it.
    pub total: u32,
}

/// Values of [`Ends::medium`].
pub mod medium {
    pub const PIPE: u32 = 1;
    pub const UNIX: u32 = 2;
    pub const TCP4: u32 = 3;
    pub const TCP6: u32 = 4;
}

/// What a stream is connected to.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Ends {
    pub medium: u32,
    /// Changes when the stream's map entry was evicted, and its numbering began again at zero.
    pub epoch: u32,
    pub network_namespace: u32,
    /// In network byte order, like the addresses.
    pub local_port: u16,
    pub peer_port: u16,
    /// An IP address; for a Unix socket, the kernel addresses of the socket and of its bound name.
    pub local: [u64; 2],
    pub peer: [u64; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Descriptors {
    pub header: Header,
    pub first: u32,
    pub last: u32,
    /// The stream that another thread has opened under the number since, or zero.
    pub reopened: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Process {
    pub header: Header,
    pub parent: u32,
    /// Zero if part of the description could not be read or sent.
    pub complete: u32,
    pub cgroup: u64,
    pub name: [u8; 16],
}

/// A TLS connection whose plaintext will be read from now on.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Decrypting {
    pub header: Header,
    /// The stream that has its ciphertext, or zero if that is unknown.
    pub socket: u64,
    /// Non-zero if it began before the process had its probes.
    pub is_late: u64,
}

/// Gives the plaintext that a cipher has sent as [`HELD`] its place in a socket's stream.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Tie {
    /// Where the first held byte belongs.
    pub transfer: Transfer,
    /// The stream under which it was sent.
    pub cipher: u64,
    pub length: u64,
}

/// What correlator has done for a process: a value of `PROBED`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Probed {
    /// Since when it has had all its probes.
    pub since: u64,
    /// Non-zero if its TLS is read at the ciphers, whose records must be looked for on its sockets.
    pub has_ciphers: u64,
}

/// Tells the thread that attaches uprobes that a process's code has changed, or that it has gone.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Notice {
    /// One of [`kind`].
    pub kind: u32,
    pub pid: u32,
}

/// Events of one process that were missed: a value of `MISSES`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Missed {
    /// Bits of [`cause`].
    pub causes: u64,
    /// In `CLOCK_MONOTONIC`.
    pub first: u64,
    pub last: u64,
}

/// When a signal was last sent, in `CLOCK_MONOTONIC`: a value of `SIGNALS`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Signalled {
    pub launcher: u64,
    /// By anyone but correlator.
    pub command: u64,
}

/// One direction of one stream: the key of `LOSSES`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Half {
    pub stream: u64,
    pub flow: u64,
}

impl Half {
    /// Its index in `SKIPS`. Halves may collide; the one displaced is copied again until it asks anew.
    #[inline(always)]
    pub fn skip_slot(self) -> u32 {
        (self.stream as u32).wrapping_mul(2).wrapping_add(self.flow as u32) % SKIP_SLOTS
    }
}

/// Bytes below an offset need not be copied until a time.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Skip {
    pub stream: u64,
    pub epoch: u64,
    pub until_offset: u64,
    pub until_time: u64,
}

/// As [`Skip::until_offset`]: the whole stream, except for what looks like a message.
pub const MUTED: u64 = u64::MAX;
