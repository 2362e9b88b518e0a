//! A transfer's bytes, as its system call names them.

use crate::kernel::read_user;

/// Where a transfer's bytes lie in user memory. With no segment at all, they never came there.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub address: u64,
    pub length: u64,
    pub vector: u64,
    pub segments: u64,
}

impl Source {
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
}
