//! Plaintext of rustls 0.23, taken at `MessageEncrypter::encrypt` and `MessageDecrypter::decrypt`. They are called
//! through vtables, so they are never inlined and keep their arguments: the result's place, the cipher, the message and
//! its sequence number. Rust promises no layout, so each record's addresses and lengths are checked against each other.

use correlator_ebpf::{READ, WRITE, function, kind};

use crate::{
    cipher::{self, Record},
    copy::Copier,
    kernel::{read_user, repeat},
    ring,
    session::{self, Call},
    source::Source,
    stream,
};

/// Its place in the enum `ContentType`.
const APPLICATION_DATA: u8 = 3;
/// A result's first byte is below this for each error that a cipher gives.
const FIRST_SUCCESS: u8 = 19;
const HEADER: u64 = 5;
const TAG: u64 = 16;
/// TLS 1.2's GCM sends part of the nonce before the ciphertext.
const NONCE: u64 = 8;
const MAX_RECORD: u64 = 1 << 15;
const MAX_CHUNKS: u32 = 4096;

#[inline(always)]
pub fn entered(call: &mut Call) {
    call.noted = read_user(call.arguments[2]);
    if call.function & function::READS != 0 {
        // It is decrypted in place.
        call.noted[4] = read_user(call.noted[0] + call.noted[1] - 8);
    }
}

#[inline(always)]
pub fn returned(copier: &mut Copier, pid: u32, call: &Call) -> Option<()> {
    let [result, cipher, _, sequence] = call.arguments;
    let result: [u64; 4] = read_user(result);
    if (result[0] as u8) < FIRST_SUCCESS {
        return None;
    }
    let tail = if call.function & function::READS != 0 {
        decrypted(copier, pid, &call.noted, &result)
    } else {
        encrypted(copier, pid, &call.noted, &result)
    };
    let Some(tail) = tail else {
        // Once for each cipher is enough.
        if sequence == 0 {
            ring::send(&ring::header(kind::MISFIT, pid));
        }
        return None;
    };
    let id = cipher::place(&Record { cipher, sequence, tail, flow: 0 }, copier);
    session::send(copier, id, &mut stream::find(id)?.stream);
    None
}

/// Prepares the copier, and gives the record's tail.
#[inline(always)]
fn decrypted(copier: &mut Copier, pid: u32, message: &[u64; 5], result: &[u64; 4]) -> Option<u64> {
    let ([ciphertext, whole, .., tail], [_, address, length, content]) = (*message, *result);
    let skipped = address.wrapping_sub(ciphertext);
    if (skipped != 0 && skipped != NONCE) || length > MAX_RECORD || skipped + length + TAG > whole {
        return None;
    }
    let length = if content as u8 == APPLICATION_DATA { length } else { 0 };
    copier.prepare(pid, READ, 0, length, Source { address, length, ..Source::default() });
    Some(tail)
}

/// The message is one slice, or a range of a list of slices, which is laid out like a list of `iovec`.
#[inline(always)]
fn encrypted(copier: &mut Copier, pid: u32, message: &[u64; 5], result: &[u64; 4]) -> Option<u64> {
    let ([vector, first, second, end, content], [_, a, b, whole]) = (*message, *result);
    let length = if vector == 0 { second } else { end.wrapping_sub(second) };
    // A `Vec` has its capacity and its address in either order.
    let ciphertext = a.max(b);
    let overhead = whole.wrapping_sub(length).wrapping_sub(HEADER + TAG);
    if length > MAX_RECORD || (overhead > 1 && overhead != NONCE) {
        return None;
    }
    let length = if content as u8 == APPLICATION_DATA { length } else { 0 };
    copier.prepare(pid, WRITE, 0, length, Source { address: first, length, ..Source::default() });
    if vector != 0 {
        copier.source.set(Source { vector, segments: first, ..Source::default() });
        repeat(MAX_CHUNKS, skip_chunk, &mut (&mut copier.source, second));
    }
    Some(read_user(ciphertext + whole - 8))
}

extern "C" fn skip_chunk(_: u64, (source, to_skip): &mut (&mut Source, u64)) -> i64 {
    if source.segments == 0 {
        return 1;
    }
    let [address, length] = read_user::<[u64; 2]>(source.vector);
    let skipped = length.min(*to_skip);
    (source.address, source.length) = (address + skipped, length - skipped);
    (source.vector, source.segments) = (source.vector + 16, source.segments - 1);
    *to_skip -= skipped;
    i64::from(source.length != 0)
}
