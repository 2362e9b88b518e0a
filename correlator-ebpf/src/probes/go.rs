//! Plaintext of Go's `crypto/tls`. Each probe has all that it needs in the registers and the frame, so a call is hit
//! once, and a read that was waiting before the attach is seen too. Each `*tls.Conn` is a stream of its own.

use aya_ebpf::{
    helpers::generated::bpf_copy_from_user, macros::map, maps::LruHashMap, programs::ProbeContext,
};
use correlator_ebpf::{MAX_HANDSHAKES, PLAINTEXT_STREAM, READ, Transfer, WRITE, function};

use crate::{
    copy::Copier,
    go_socket,
    kernel::{Task, copy_words, read, read_user, repeat},
    session::{self, Key, Session},
    source::Source,
    stream::{self, S_IFSOCK},
};

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
/// Where a hello has its random number.
const RANDOM: u64 = 6;
/// What every HelloRetryRequest has in place of one.
const RETRY: u64 = u64::from_le_bytes([0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11]);
/// Where a `tls.Conn` has the address of its `net.Conn`.
const INNER_CONN: u64 = 8;
const PAGE: u64 = 4096;
const MAX_PAGES: u64 = 1 << 13;

/// By pid and random number: the `tls.Conn` whose hello is on its way to a socket.
#[map]
static GREETINGS: LruHashMap<[u64; 2], u64> = LruHashMap::with_max_entries(MAX_HANDSHAKES, 0);

/// Go passes arguments in these, in this order.
struct Registers {
    arguments: [u64; 4],
    stack: u64,
    instruction: u64,
}

#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
fn registers(context: &ProbeContext) -> Option<Registers> {
    // SAFETY: they are the probe's own context.
    let it = unsafe { &*context.regs };
    Some(Registers { arguments: [it.rax, it.rbx, it.rcx, it.rdi], stack: it.rsp, instruction: it.rip })
}

#[cfg(not(bpf_target_arch = "x86_64"))]
fn registers(_: &ProbeContext) -> Option<Registers> {
    None
}

#[inline(always)]
pub fn report(context: &ProbeContext, copier: &mut Copier, pid: u32, function: u64) -> Option<()> {
    let Registers { arguments, stack, instruction } = registers(context)?;
    let (flow, conn, content, (address, length)) = if function & function::WRITES != 0 {
        (WRITE, arguments[0], arguments[1] as u8, (arguments[2], arguments[3]))
    } else {
        let conn = read_user(stack + (function >> function::RECEIVER_SHIFT & 0xffff));
        (READ, conn, APPLICATION_DATA, copied(function, arguments))
    };
    let key = [pid.into(), conn];
    if content == HANDSHAKE && matches!(read_user(address), CLIENT_HELLO | SERVER_HELLO) {
        greet(&key, read_user(address + RANDOM));
    } else if !Session::find(&key).is_some_and(|session| session.is_current()) {
        join(&key, content, instruction + (function >> function::CODE_LEFT_SHIFT), copier);
    }
    if content != APPLICATION_DATA || length == 0 {
        return None;
    }
    let session = Session::find(&key)?;
    if !session.is_tied() && session.random != 0 {
        // Its hello was on no socket, so it is in memory or inside other TLS.
        session.random = 0;
        session::announce(pid, 0, false);
    }
    copier.prepare(pid, flow, session.descriptor, length, Source { address, length, ..Source::default() });
    session::send(copier, session.id, &mut session.stream);
    None
}

/// What `Read` is about to copy out. The caller's buffer is of no use, since it can be on a stack that moves.
#[inline(always)]
fn copied(function: u64, [first, second, third, fourth]: [u64; 4]) -> (u64, u64) {
    if function & function::BY_READER != 0 {
        let [address, length, _, position] = read_user::<[u64; 4]>(first);
        (address + position, length.saturating_sub(position).min(third))
    } else if function & function::BY_SLICECOPY != 0 {
        (third, second.min(fourth))
    } else {
        (second, third)
    }
}

/// Every connection begins with a hello, so whatever had its address before is forgotten here.
#[inline(never)]
fn greet(key: &Key, random: u64) {
    // A client that is asked to try again repeats its number.
    if Session::find(key).is_some_and(|session| session.random == random) {
        return;
    }
    let Some(session) = Session::add(key) else { return };
    session.leave_untied(key);
    session.mark(key[1] + INNER_CONN);
    session.random = random;
    if random != RETRY {
        let _ = GREETINGS.insert(&[key[0], random], &key[1], 0);
    }
}

/// For a hello that has been written to a socket.
#[inline(never)]
pub fn greeted(transfer: &Transfer, random: u64) {
    let pid = transfer.header.pid;
    // SAFETY: the value is copied at once; map memory stays readable while a probe runs.
    let Some(&conn) = (unsafe { GREETINGS.get(&[pid.into(), random]) }) else { return };
    if let Some(session) = Session::find(&[pid.into(), conn])
        && session.random == random
        && !session.is_tied()
    {
        copy_words(&mut session.stream.ends, &transfer.ends);
        session.tie(transfer.stream, transfer.descriptor.into());
        session::announce(pid, transfer.stream, false);
    }
}

/// Starts the session of a connection whose hello came before the probes.
#[inline(never)]
fn join(key: &Key, content: u8, end_of_code: u64, copier: &mut Copier) {
    let (pid, conn) = (key[0] as u32, key[1]);
    let descriptor = go_socket::descriptor_under(conn, end_of_code).unwrap_or(u32::MAX);
    let file = Task::current().file(descriptor);
    let socket = match stream::identify(file, &mut copier.scratch) {
        // With TLS inside TLS, two lead to one socket.
        Some((id, S_IFSOCK)) if stream::find_or_add(id ^ PLAINTEXT_STREAM).is_some_and(|it| it.told == 0) => {
            id
        }
        _ => 0,
    };
    // A server answers a bad hello with an alert, and so does a proxy that reads one with a spare `tls.Conn`.
    let is_new = || stream::find(socket).is_some_and(|it| !session::began_unprobed(pid, it.answered));
    if content == ALERT && (socket == 0 || is_new()) {
        return;
    }
    let Some(session) = Session::add(key) else { return };
    session.mark(conn + INNER_CONN);
    if let Some(plaintext) = stream::find(socket ^ PLAINTEXT_STREAM) {
        plaintext.told = 1;
        stream::describe_socket(read(file + at!(file_private)), &mut session.stream.ends);
        session.tie(socket, descriptor.into());
    } else {
        session.leave_untied(key);
    }
    session::announce(pid, socket, socket == 0 || !matches!(content, HANDSHAKE | CHANGE_CIPHER_SPEC));
}

/// A write is probed before Go has read its bytes, and only a program that may sleep can bring their pages in.
#[inline(always)]
pub fn touch_pages(context: &ProbeContext) -> Option<()> {
    let [.., address, length] = registers(context)?.arguments;
    let mut first = address & !(PAGE - 1);
    repeat((address + length - first).div_ceil(PAGE).min(MAX_PAGES) as u32, touch_page, &mut first);
    None
}

extern "C" fn touch_page(index: u64, first: &mut u64) -> i64 {
    let mut byte = 0u8;
    // SAFETY: the helper writes one byte, and handles faults.
    let fault = unsafe { bpf_copy_from_user((&raw mut byte).cast(), 1, (*first + index * PAGE) as _) };
    i64::from(fault != 0)
}
