//! From a descriptor to its stream. A stream is the kernel's object, whatever number names it.

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    macros::map,
    maps::{LruHashMap, PerCpuArray},
};
use bytemuck::Zeroable;
use correlator_ebpf::{Ends, Header, MAX_STREAMS, medium};

use crate::{
    kernel::{now, read, zeroed},
    members::{Members, Scratch},
    pipe::Pipe,
};

const S_IFMT: u16 = 0o170000;
pub const S_IFIFO: u16 = 0o010000;
pub const S_IFSOCK: u16 = 0o140000;
pub const SOCK_STREAM: u16 = 1;
pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Counts {
    pub offset: u64,
    pub missed: u64,
    /// The bytes of the transfers that their probes are done with.
    pub finished: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Stream {
    /// Indexed by flow.
    pub counts: [Counts; 2],
    pub ends: Ends,
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Entry {
    pub stream: Stream,
    pub pipe: Pipe,
    /// Of a socket: when its TLS hello was answered, before which it carried no data. Zero if no hello was seen.
    pub answered: u64,
    /// Of plaintext: how much correlator has been told of its socket. Zero until a library has claimed that.
    pub told: u64,
}

/// An eviction loses no byte: the next transfer makes a new entry, with a new epoch.
#[map]
static STREAMS: LruHashMap<u64, Entry> = LruHashMap::with_max_entries(MAX_STREAMS, 0);

/// Where a new entry is made. All the frames of a probe share 512 bytes of stack, and older kernels
/// round each one up to 32.
#[map]
static DRAFTS: PerCpuArray<Entry> = PerCpuArray::with_max_entries(1, 0);

impl Entry {
    /// Until the answer comes, `answered` is at the end of time, less the flow in which the hello went.
    #[inline(always)]
    pub fn follow_handshake(&mut self, header: &Header, is_hello: bool) {
        if is_hello {
            self.answered = u64::MAX - u64::from(header.flow);
        } else if self.answered == u64::MAX - u64::from(header.flow ^ 1) {
            self.answered = header.time;
        }
    }
}

static BLANK: Entry = zeroed();

#[inline(always)]
pub fn find(id: u64) -> Option<&'static mut Entry> {
    // SAFETY: map memory stays valid while a probe runs, and what other CPUs change is read word by word.
    STREAMS.get_ptr_mut(id).map(|entry| unsafe { &mut *entry })
}

/// For a stream that is no kernel object. Its maker fills in the ends while their medium is zero.
#[inline(always)]
pub fn find_or_add(id: u64) -> Option<&'static mut Entry> {
    find(id).or_else(|| {
        let _ = STREAMS.insert(id, &BLANK, BPF_NOEXIST.into());
        find(id)
    })
}

#[inline(always)]
pub fn remove(id: u64) {
    let _ = STREAMS.remove(id);
}

/// The id and entry of a pipe or a stream socket. Files and terminals give nothing.
#[inline(always)]
pub fn behind(file: u64, scratch: &mut Scratch) -> Option<(u64, &'static mut Entry)> {
    let (id, format) = identify(file, scratch)?;
    let entry = STREAMS.get_ptr_mut(id).or_else(|| add(id, file, format))?;
    // SAFETY: map memory stays valid while a probe runs, and what other CPUs change is read word by word.
    Some((id, unsafe { &mut *entry }))
}

/// The id and the format of a pipe or a socket.
#[inline(always)]
pub fn identify(file: u64, scratch: &mut Scratch) -> Option<(u64, u16)> {
    if file == 0 {
        return None;
    }
    let inode = Members::read(read(file + at!(file_inode)), at!(inode_mode), at!(inode_number), scratch);
    let format = inode.get::<u16>(at!(inode_mode)) & S_IFMT;
    if format != S_IFIFO && format != S_IFSOCK {
        return None;
    }
    let id = (inode.get::<u64>(at!(inode_superblock)) << 32) ^ inode.get::<u64>(at!(inode_number));
    Some((id, format))
}

#[inline(always)]
fn add(id: u64, file: u64, format: u16) -> Option<*mut Entry> {
    // SAFETY: only `sys_exit` comes here, and the kernel never re-enters a probe on one CPU.
    let draft = unsafe { &mut *DRAFTS.get_ptr_mut(0)? };
    // The rest of a draft is never written, and stays zero.
    let ends = &mut draft.stream.ends;
    *ends = Ends { epoch: now() as u32, ..Ends::zeroed() };
    if format == S_IFIFO {
        ends.medium = medium::PIPE;
    } else {
        describe_socket(read(file + at!(file_private)), ends)?;
    }
    // If another thread was first, its entry stands.
    let _ = STREAMS.insert(id, &*draft, BPF_NOEXIST.into());
    STREAMS.get_ptr_mut(id)
}

#[inline(always)]
pub fn describe_socket(socket: u64, ends: &mut Ends) -> Option<()> {
    if read::<u16>(socket + at!(socket_type)) != SOCK_STREAM {
        return None;
    }
    let sock: u64 = read(socket + at!(socket_sock));
    match read(sock + at!(sock_family)) {
        AF_UNIX => {
            // The peer has no inode before `accept` or after `close`, but its address holds throughout.
            let peer: u64 = read(sock + at!(unix_peer));
            ends.medium = medium::UNIX;
            ends.local = [sock, read(sock + at!(unix_name))];
            ends.peer = [peer, read(peer + at!(unix_name))];
            return Some(());
        }
        AF_INET => {
            ends.medium = medium::TCP4;
            ends.local[0] = read::<u32>(sock + at!(sock_local4)).into();
            ends.peer[0] = read::<u32>(sock + at!(sock_peer4)).into();
        }
        AF_INET6 => {
            ends.medium = medium::TCP6;
            ends.local = read(sock + at!(sock_local6));
            ends.peer = read(sock + at!(sock_peer6));
        }
        _ => return None,
    }
    ends.local_port = read(sock + at!(sock_local_port));
    ends.peer_port = read(sock + at!(sock_peer_port));
    ends.network_namespace = read(read::<u64>(sock + at!(sock_net)) + at!(net_inode));
    Some(())
}
