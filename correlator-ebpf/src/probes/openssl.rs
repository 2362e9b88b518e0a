//! Plaintext, taken where it enters and leaves OpenSSL or BoringSSL. Each `SSL*` is a stream of its own.

use aya_ebpf::{macros::map, maps::Array, programs::RetProbeContext};
use correlator_ebpf::{Descriptors, READ, WRITE, function, kind, role};

use crate::{
    copy::Copier,
    hello,
    kernel::{copy_words, now, read_user},
    ring,
    session::{self, Call, Key, Session},
    source::Source,
    targets,
};

/// In nanoseconds.
const HELLO_TAKEN_UP: u64 = 1_000_000_000;

/// The processes whose plaintext has had a TLS hello in it. One that is displaced gets a needless gap.
#[map]
static NESTING: Array<u32> = Array::with_max_entries(NESTING_SLOTS, 0);
const NESTING_SLOTS: u32 = 4096;

/// For the functions that move no data.
#[inline(always)]
pub fn entered(pid: u32, call: &Call) {
    let key = [pid.into(), call.arguments[0]];
    if !has_session(&key, call.function) {
        // It has carried nothing, and if its handshake fails it never will, so its socket hides nothing.
        open(&key, call.function, None);
    }
    if call.function & function::FREE == 0 {
        return;
    }
    // A tied session ends when its socket is closed, which can be long before it is freed.
    if let Some(session) = Session::find(&key).filter(|session| !session.is_tied()) {
        let (header, first) = (ring::header(kind::CLOSE, pid), session.descriptor as u32);
        ring::send(&Descriptors { header, first, last: first, reopened: 0 });
    }
    Session::remove(&key);
}

#[inline(always)]
pub fn returned(context: &RetProbeContext, copier: &mut Copier, pid: u32, call: &Call) -> Option<()> {
    let [ssl, address, _, length_out] = call.arguments;
    let length = match context.ret::<u64>() as i32 {
        ..=0 => 0,
        _ if call.function & function::EX != 0 => read_user(length_out),
        moved => moved as u64,
    };
    let flow = if call.function & function::WRITES != 0 { WRITE } else { READ };
    let key = [pid.into(), ssl];
    if !has_session(&key, call.function) {
        // A client speaks first, in text. Only an HTTP/2 server may be sooner, and its frame starts with zero.
        let is_client = (length != 0).then(|| (flow == WRITE) == (read_user::<u8>(address) != 0));
        open(&key, call.function, is_client);
    }
    if length == 0 {
        return None;
    }
    let session = Session::find(&key)?;
    // One entry point may call another, which has then sent the same bytes.
    let (sent, began) = (&mut session.sent[usize::from(flow & 1)], call.noted[0]);
    if *sent > began {
        return None;
    }
    *sent = now();
    if matches!(read_user::<[u8; 6]>(address), [0x16, 3, _, _, _, 1]) {
        let _ = NESTING.set(pid % NESTING_SLOTS, &pid, 0);
    }
    copier.prepare(pid, flow, session.descriptor, length, Source { address, length, ..Source::default() });
    session::send(copier, session.id, &mut session.stream);
    None
}

/// An address is used again after `SSL_clear` or `exec` with no `SSL_free` between, and a stripped copy has no probe on that.
#[inline(never)]
fn has_session(key: &Key, function: u64) -> bool {
    let Some(session) = Session::find(key) else { return false };
    if session.is_tied() {
        return session.is_current();
    }
    if function & function::BORING != 0 {
        return session.random == hello::random_in(key[1], function);
    }
    // An untied session's mark is the time of the latest hello that was looked for in it. A server takes up a hello
    // some calls after it has read it, so the search goes on for a while.
    let latest = hello::latest(key[0] as u32);
    if session.mark == latest {
        return true;
    }
    if now() - latest > HELLO_TAKEN_UP {
        session.mark = latest;
    }
    hello::find(key[0] as u32, key[1], function).is_none()
}

/// Starts a session. A call that moved nothing has no `is_client`, and starts one only if it finds the socket.
#[inline(never)]
fn open(key: &Key, function: u64, is_client: Option<bool>) {
    let (pid, ssl) = (key[0] as u32, key[1]);
    if let Some(mark) = hello::find(pid, ssl, function)
        && let Some(hello) = hello::claim(pid, mark, is_client)
    {
        let Some(session) = Session::add(key) else { return };
        copy_words(&mut session.stream.ends, &hello.ends);
        session.tie(hello.stream, hello.descriptor);
        session.mark(mark.address);
        // No data precedes the handshake.
        let is_late = function & function::HANDSHAKES == 0 && session::began_unprobed(pid, hello.time);
        session::announce(pid, hello.stream, is_late);
    } else if is_client.is_some() {
        let Some(session) = Session::add(key) else { return };
        session.leave_untied(key);
        session.random = hello::random_in(ssl, function);
        // Inside the TLS to a proxy, a hello is on no socket. Otherwise it was too early, or the session was evicted.
        let is_nested =
            NESTING.get(pid % NESTING_SLOTS) == Some(&pid) && targets::role_of(pid) & role::WHOLE != 0;
        session::announce(pid, 0, !is_nested);
    } else {
        Session::remove(key);
    }
}
