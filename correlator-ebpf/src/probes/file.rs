//! What a `struct file` is, asked without making an entry for its stream.

use crate::{
    kernel::read,
    members::Scratch,
    stream::{self, AF_INET, AF_INET6, AF_UNIX, S_IFIFO, SOCK_STREAM},
};

const FMODE_WRITE: u32 = 0x2;

#[inline(always)]
pub fn is_writable(file: u64) -> bool {
    read::<u32>(file + at!(file_mode)) & FMODE_WRITE != 0
}

/// For a file that is known to be a socket.
#[inline(always)]
pub fn is_stream_socket(file: u64) -> bool {
    let socket: u64 = read(file + at!(file_private));
    read::<u16>(socket + at!(socket_type)) == SOCK_STREAM
        && matches!(
            read(read::<u64>(socket + at!(socket_sock)) + at!(sock_family)),
            AF_UNIX | AF_INET | AF_INET6
        )
}

/// The id of a pipe or a stream socket.
#[inline(always)]
pub fn stream_id(file: u64, scratch: &mut Scratch) -> Option<u64> {
    let (id, format) = stream::identify(file, scratch)?;
    (format == S_IFIFO || is_stream_socket(file)).then_some(id)
}
