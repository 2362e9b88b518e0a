//! `sendmmsg` and `recvmmsg`. On a stream, all the messages of one call are one transfer.

use correlator_ebpf::READ;

use crate::{
    copy::Copier,
    descriptors, file,
    kernel::{repeat, volatile},
    source::{MESSAGE_SIZE, Source},
};

/// The most steps that the kernel allows a loop. `recvmmsg` itself has no limit.
const MAX_MESSAGES: u64 = 1 << 23;

/// Completes a transfer that was prepared with no bytes, from the headers of the messages that were moved.
/// Returns whether there is anything to report.
#[inline(never)]
pub fn measure(mut copier: &mut Copier, headers: u64, count: u64, truncates: bool) -> bool {
    // Most of these calls are a resolver's, on a datagram socket.
    if count == 0 || !file::is_stream_socket(descriptors::file_of(copier)) {
        return false;
    }
    let count = count.min(MAX_MESSAGES) as u32;
    // The loop goes backwards, and so leaves the source at the first message.
    copier.source.message = headers + u64::from(count) * MESSAGE_SIZE;
    repeat(count, add_previous, &mut copier);
    let source = &mut copier.source;
    source.later_messages = count - 1;
    if copier.record.transfer.header.flow != READ {
        source.is_last = false;
    } else if truncates {
        // TCP has thrown the bytes away without filling the buffers.
        (source.message, source.segments) = (0, 0);
    }
    volatile(&copier.to_copy) != 0 || volatile(&copier.source.is_last)
}

extern "C" fn add_previous(_: u64, copier: &mut &mut Copier) -> i64 {
    let source = &mut copier.source;
    if source.enter_message(source.message - MESSAGE_SIZE).is_none() {
        // Another thread has unmapped the headers. What was counted so far is reported as lost.
        source.set(Source::default());
        return 1;
    }
    source.is_last |= copier.to_copy == 0 && source.left_in_message == 0 && source.has_room();
    copier.to_copy += u64::from(source.left_in_message);
    0
}
