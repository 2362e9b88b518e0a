//! Finds the socket under a Go `tls.Conn` whose hello was not seen, by following its `net.Conn` and the wrappers of that.

use crate::kernel::{read_user, repeat};

/// How many wrappers may lie between a `tls.Conn` and its socket, and how many words of each are looked at.
const MAX_WRAPPERS: u32 = 8;
const MAX_WORDS: u64 = 16;
/// `net.Conn` has so many methods. A context, a reader or an address has fewer.
const CONN_METHODS: usize = 8;
const POINTER_KIND: u8 = 22;

#[inline(always)]
pub fn descriptor_under(conn: u64, end_of_code: u64) -> Option<u32> {
    let mut walk = Walk { object: conn, words: 2, word: 0, end_of_code, descriptor: None };
    repeat(MAX_WRAPPERS * MAX_WORDS as u32, step, &mut walk);
    walk.descriptor
}

/// From a `tls.Conn` down to its socket, through each wrapper's first field that can hold a `net.Conn`.
struct Walk {
    object: u64,
    words: u64,
    word: u64,
    end_of_code: u64,
    descriptor: Option<u32>,
}

extern "C" fn step(_: u64, walk: &mut Walk) -> i64 {
    if walk.word + 1 >= walk.words {
        return 1;
    }
    let [table, value] = read_user::<[u64; 2]>(walk.object + walk.word * 8);
    walk.word += 1;
    let Some(concrete) = connection_type(table, walk.end_of_code) else { return 0 };
    // A `net.TCPConn` begins with its `netFD`, and a wrapper may begin with the `net.TCPConn`.
    let first = read_user(value);
    walk.descriptor = descriptor_in(first).or_else(|| descriptor_in(read_user(first)));
    if walk.descriptor.is_some() {
        return 1;
    }
    let is_pointer = read_user::<u8>(concrete + 23) & 31 == POINTER_KIND;
    let size: u64 = read_user(if is_pointer { read_user(concrete + 48) } else { concrete });
    // A probe cannot read a page that the program has never touched, as it may not have the type's.
    let words = if size == 0 { MAX_WORDS / 2 } else { (size / 8).min(MAX_WORDS) };
    (walk.object, walk.words, walk.word) = (value, words, 0);
    0
}

/// The concrete type, if this is the method table of an interface such as `net.Conn`. A table has the interface, the
/// type, its hash and then the methods. Types lie after the code.
#[inline(always)]
fn connection_type(table: u64, end_of_code: u64) -> Option<u64> {
    let [interface, concrete] = read_user::<[u64; 2]>(table);
    if interface < end_of_code || concrete < end_of_code {
        return None;
    }
    let methods: [u64; CONN_METHODS] = read_user(table + 24);
    methods.iter().all(|method| (1..end_of_code).contains(method)).then_some(concrete)
}

/// The descriptor, if this is the `netFD` of a stream socket.
#[inline(always)]
fn descriptor_in(address: u64) -> Option<u32> {
    let [flags, family, socket_type] = read_user::<[u64; 3]>(address + 48);
    let is_stream = flags as u8 == 1 && matches!(family, 1 | 2 | 10) && socket_type == 1;
    is_stream.then(|| read_user(address + 16))
}
