//! Plaintext of Go's `crypto/tls`. Each probe has all that it needs in the registers and the frame, so a call is hit
//! once, and a read that was waiting before the attach is seen too.

use aya_ebpf::programs::ProbeContext;
use correlator_ebpf::{PLAINTEXT_STREAM, READ, WRITE, function};

use crate::{
    copy::Copier,
    kernel::{Task, read, read_user, repeat},
    session::{self, Key, Session},
    source::Source,
    stream::{self, S_IFSOCK},
};

/// It starts no session on a new connection, since a proxy provokes one by reading a hello with a spare `tls.Conn`.
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
/// How many wrappers may lie between a `tls.Conn` and its socket, and how many words of each are looked at.
const MAX_WRAPPERS: u32 = 8;
const MAX_WORDS: u64 = 16;
/// `net.Conn` has so many methods. A context, a reader or an address has fewer.
const CONN_METHODS: usize = 8;
const POINTER_KIND: u8 = 22;

#[inline(always)]
pub fn report(context: &ProbeContext, copier: &mut Copier, pid: u32, function: u64) -> Option<()> {
    let [ax, bx, cx, di, sp, ip] = registers(context)?;
    let (flow, conn, content, address, length) = if function & function::WRITES != 0 {
        (WRITE, ax, bx as u8, cx, di)
    } else {
        // `Read` has put its receiver and its buffer just above the return address.
        let [conn, buffer] = read_user(sp + 8);
        (READ, conn, APPLICATION_DATA, buffer, ax)
    };
    if length == 0 {
        return None;
    }
    let mut key = [pid.into(), conn];
    if content == HANDSHAKE && matches!(read_user(address), CLIENT_HELLO | SERVER_HELLO) {
        // The address may have been another connection's.
        Session::remove(&key);
    }
    if !Session::find(&key).is_some_and(|untied| untied.is_current()) {
        choose_session(&mut key, content, ip + (function >> function::CODE_LEFT_SHIFT), copier);
    }
    if content != APPLICATION_DATA {
        return None;
    }
    let session = Session::find(&key)?;
    copier.prepare(pid, flow, session.descriptor, length, Source { address, length, ..Source::default() });
    session::send(context, copier, session.id, &mut session.stream);
    None
}

#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
fn registers(context: &ProbeContext) -> Option<[u64; 6]> {
    // SAFETY: they are the probe's own context.
    let registers = unsafe { &*context.regs };
    Some([registers.rax, registers.rbx, registers.rcx, registers.rdi, registers.rsp, registers.rip])
}

#[cfg(not(bpf_target_arch = "x86_64"))]
fn registers(_: &ProbeContext) -> Option<[u64; 6]> {
    None
}

/// Turns the key of a `tls.Conn` into that of its session, which it starts if need be. Go frees nothing by a call,
/// so a tied session goes by its descriptor, and is replaced when that names another socket.
#[inline(never)]
fn choose_session(key: &mut Key, content: u8, end_of_code: u64, copier: &mut Copier) {
    let (pid, conn) = (key[0] as u32, key[1]);
    let mut walk = Walk { object: conn, words: 2, word: 0, end_of_code, descriptor: None };
    repeat(MAX_WRAPPERS * MAX_WORDS as u32, step, &mut walk);
    if let Some(descriptor) = walk.descriptor {
        let file = Task::current().file(descriptor);
        let Some((socket, S_IFSOCK)) = stream::identify(file, &mut copier.scratch) else {
            // It was closed meanwhile, and nobody is left to want the bytes.
            key[1] = 0;
            return;
        };
        // No address is odd.
        key[1] = u64::from(descriptor) << 1 | 1;
        match Session::find(key).filter(|session| session.id == socket ^ PLAINTEXT_STREAM) {
            Some(session) if session.mark == conn => return,
            // TLS inside TLS, as through an HTTPS proxy.
            Some(_) => key[1] = conn,
            None if content == ALERT && !began_unprobed(pid, socket) => return,
            None => {
                let Some(session) = Session::add(key) else { return };
                stream::describe_socket(read(file + at!(file_private)), &mut session.stream.ends);
                session.tie(socket, descriptor.into());
                session.mark = conn;
                return session::announce(pid, socket, content != HANDSHAKE);
            }
        }
    }
    if content == ALERT {
        return;
    }
    let Some(session) = Session::add(key) else { return };
    session.leave_untied(key);
    session.mark(conn + 8);
    session::announce(pid, 0, content != HANDSHAKE);
}

#[inline(always)]
fn began_unprobed(pid: u32, socket: u64) -> bool {
    stream::find(socket).is_none_or(|socket| session::began_unprobed(pid, socket.answered))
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
