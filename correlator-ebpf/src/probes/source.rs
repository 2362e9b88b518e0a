//! A transfer's bytes, as its system call names them.

use core::mem::offset_of;

use aya_ebpf::helpers::bpf_probe_read_user;

use crate::kernel::{read_user, store};

/// Where a transfer's bytes lie in user memory. With no segment at all, they never came there.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub address: u64,
    pub length: u64,
    pub vector: u64,
    pub segments: u64,
    /// Of `sendmmsg` and `recvmmsg`: the address of the current message's header. Otherwise zero.
    pub message: u64,
    /// How many more bytes that message has moved. Its segments may have room for more.
    pub left_in_message: u32,
    /// How many messages follow it.
    pub later_messages: u32,
    /// The call found the end of the stream after these bytes.
    pub is_last: bool,
    /// The pipe holds the writer's own pages, which can change before they are read.
    pub is_lent: bool,
}

/// A `struct mmsghdr`.
#[repr(C)]
#[derive(Clone, Copy)]
struct MessageHeader {
    name: [u64; 2],
    vector: [u64; 2],
    control_and_flags: [u64; 3],
    moved: u32,
}

pub const MESSAGE_SIZE: u64 = size_of::<MessageHeader>() as u64;

impl Source {
    /// The compiler's own assignment clears the fields that are zero with a loop over their bytes.
    #[inline(always)]
    pub fn set(&mut self, to: Self) {
        let Self {
            address,
            length,
            vector,
            segments,
            message,
            left_in_message,
            later_messages,
            is_last,
            is_lent,
        } = to;
        store(&mut self.address, address);
        store(&mut self.length, length);
        store(&mut self.vector, vector);
        store(&mut self.segments, segments);
        store(&mut self.message, message);
        store(&mut self.left_in_message, left_in_message);
        store(&mut self.later_messages, later_messages);
        store(&mut self.is_last, is_last);
        store(&mut self.is_lent, is_lent);
    }

    /// The address of its first byte.
    #[inline(always)]
    pub fn start(&self) -> u64 {
        if self.segments == 0 { self.address } else { read_user(self.vector) }
    }

    /// False for bytes that went from one kernel object to another, or were thrown away.
    #[inline(always)]
    pub fn is_in_memory(&self) -> bool {
        self.length | self.segments != 0
    }

    /// Only a read that had room for a byte proves, by returning none, that the stream has ended.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.length != 0 || (self.segments != 0 && read_user::<[u64; 2]>(self.vector)[1] != 0)
    }

    /// Moves to the start of the message whose header is at this address.
    #[inline(always)]
    pub fn enter_message(&mut self, header: u64) -> Option<()> {
        [self.vector, self.segments] = try_read(header + offset_of!(MessageHeader, vector) as u64)?;
        self.left_in_message = try_read(header + offset_of!(MessageHeader, moved) as u64)?;
        self.message = header;
        Some(())
    }

    /// Moves on from a segment that is used up. What comes next may be empty too.
    #[inline(always)]
    pub fn advance(&mut self) -> Option<()> {
        if self.message != 0 && self.left_in_message == 0 {
            self.later_messages = self.later_messages.checked_sub(1)?;
            return self.enter_message(self.message + MESSAGE_SIZE);
        }
        self.segments = self.segments.checked_sub(1)?;
        // A `struct iovec` is two words.
        [self.address, self.length] = try_read(self.vector)?;
        self.vector += 16;
        if self.message != 0 {
            self.length = self.length.min(self.left_in_message.into());
            self.left_in_message -= self.length as u32;
        }
        Some(())
    }
}

#[inline(always)]
fn try_read<T>(address: u64) -> Option<T> {
    // SAFETY: the helper handles faults, and every `T` here is plain integers.
    unsafe { bpf_probe_read_user(address as *const T) }.ok()
}
