//! Plaintext, taken where it enters and leaves OpenSSL. Each `SSL*` is a stream of its own.

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_get_current_pid_tgid, generated::bpf_get_attach_cookie},
    macros::map,
    maps::LruHashMap,
    programs::{ProbeContext, RetProbeContext},
};
use bytemuck::Zeroable;
use correlator_ebpf::{
    Decrypting, Descriptors, MAX_HANDSHAKES, MAX_TLS_SESSIONS, PLAINTEXT, PLAINTEXT_STREAM, READ, UNTIED,
    WRITE, counter, function, kind, medium,
};

use crate::{
    copy::Copier,
    hello,
    kernel::{current_pid, now, read_user},
    ring,
    source::Source,
    stream::Stream,
    targets,
};

/// The arguments of a call, kept until it returns and says how many bytes moved.
#[repr(C)]
#[derive(Clone, Copy)]
struct Call {
    function: u64,
    ssl: u64,
    buffer: u64,
    length_out: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
struct Session {
    id: u64,
    descriptor: u64,
    /// While this address holds this number, the `SSL*` is the same connection. Both are zero if untied.
    mark_address: u64,
    mark: u64,
    stream: Stream,
}

#[map]
static CALLS: LruHashMap<u64, Call> = LruHashMap::with_max_entries(MAX_HANDSHAKES, 0);

/// By pid and `SSL*`. After an eviction, the connection goes on as an untied one, with a gap.
#[map]
static SESSIONS: LruHashMap<[u64; 2], Session> = LruHashMap::with_max_entries(MAX_TLS_SESSIONS, 0);

/// Written by correlator: since when each process has had all its probes.
#[map]
static PROBED: LruHashMap<u32, u64> = LruHashMap::with_max_entries(MAX_HANDSHAKES, 0);

#[inline(always)]
pub fn entered(context: &ProbeContext) -> Option<()> {
    let pid = current_pid();
    if !targets::is_observed(targets::role_of(pid)) {
        return None;
    }
    // SAFETY: the helper takes the probe's own context.
    let function = unsafe { bpf_get_attach_cookie(context.as_ptr()) };
    let call = Call { function, ssl: context.arg(0)?, buffer: context.arg(1)?, length_out: context.arg(3)? };
    if function == function::FREE {
        freed(pid, call.ssl);
    } else if CALLS.insert(bpf_get_current_pid_tgid(), call, 0).is_err() {
        ring::count(counter::MAP_FULL);
    }
    None
}

#[inline(always)]
pub fn returned(context: &RetProbeContext) -> Option<()> {
    let thread = bpf_get_current_pid_tgid();
    // SAFETY: the value is copied at once; map memory stays readable while a probe runs.
    let call = *unsafe { CALLS.get(thread) }?;
    // Where one entry point calls another, this leaves nothing for the outer one to report again.
    let _ = CALLS.remove(thread);
    let length = match context.ret::<u64>() as i32 {
        ..=0 => 0,
        _ if call.function & function::EX != 0 => read_user(call.length_out),
        moved => moved as u64,
    };
    let flow = if call.function & function::WRITES != 0 { WRITE } else { READ };
    let source = Source { address: call.buffer, length, ..Source::default() };
    let key = [current_pid().into(), call.ssl];
    if !is_current(&key) {
        open(&key, flow, &source);
    }
    if source.length == 0 {
        return None;
    }
    // SAFETY: the entry stays valid while a probe runs, and its counts change only atomically.
    let session = unsafe { &mut *SESSIONS.get_ptr_mut(key)? };
    let copier = Copier::claim()?;
    copier.prepare(key[0] as u32, flow, session.descriptor, length, source);
    copier.number(session.id, &mut session.stream);
    copier.send(context, &mut session.stream);
    copier.finish(&mut session.stream);
    copier.release();
    None
}

/// An address is used again after `SSL_clear` or `exec`, with no `SSL_free` between.
#[inline(always)]
fn is_current(key: &[u64; 2]) -> bool {
    // SAFETY: map memory stays readable while a probe runs.
    unsafe { SESSIONS.get(key) }.is_some_and(|session| read_user::<u64>(session.mark_address) == session.mark)
}

/// Starts a session. A call that moved nothing starts one only if it finds the socket.
#[inline(never)]
fn open(key: &[u64; 2], flow: u16, source: &Source) {
    let [pid, ssl] = *key;
    let mut session = Session::zeroed();
    let mut record = Decrypting { header: ring::header(kind::DECRYPTING, pid as u32), socket: 0, is_late: 1 };
    // A client speaks first, in text. Only an HTTP/2 server may be sooner, and its frame starts with zero.
    let is_client = (source.length != 0).then(|| (flow == WRITE) == (read_user::<u8>(source.address) != 0));
    if let Some(mark) = hello::find(pid as u32, ssl)
        && let Some(hello) = hello::claim(pid as u32, mark, is_client)
    {
        (session.id, session.descriptor) =
            (hello.stream ^ PLAINTEXT_STREAM, hello.descriptor | u64::from(PLAINTEXT));
        (session.mark_address, session.mark, session.stream.ends) = (mark.address, mark.random, hello.ends);
        // SAFETY: as above.
        let probed = unsafe { PROBED.get(pid as u32) }.copied().unwrap_or(u64::MAX);
        (record.socket, record.is_late) = (hello.stream, (hello.time < probed).into());
    } else if source.length != 0 {
        (session.id, session.descriptor) = (now() ^ (pid << 42), (ssl >> 4) | u64::from(UNTIED));
        // Made-up addresses, which no other stream has.
        let ends = &mut session.stream.ends;
        (ends.medium, ends.local[0], ends.peer[0]) =
            (medium::UNIX, session.id, session.id ^ PLAINTEXT_STREAM);
    } else {
        let _ = SESSIONS.remove(key);
        return;
    }
    session.stream.ends.epoch = record.header.time as u32;
    if SESSIONS.insert(key, session, 0).is_err() {
        ring::count(counter::MAP_FULL);
    } else {
        ring::send(&record);
    }
}

/// A tied session ends when its socket is closed, which can be long before it is freed.
#[inline(always)]
fn freed(pid: u32, ssl: u64) {
    let key = [pid.into(), ssl];
    // SAFETY: map memory stays readable while a probe runs.
    match unsafe { SESSIONS.get(key) } {
        Some(session) if session.mark == 0 => {
            let first = session.descriptor as u32;
            ring::send(&Descriptors {
                header: ring::header(kind::CLOSE, pid),
                first,
                last: first,
                reopened: 0,
            });
        }
        Some(_) => {}
        // It carried nothing, as when its handshake failed, so its socket hid nothing.
        None => open(&key, READ, &Source::default()),
    }
    let _ = SESSIONS.remove(key);
}
