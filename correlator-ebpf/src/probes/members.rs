//! Reads several members of a kernel structure in one call, since a call costs more than its bytes.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;

use crate::kernel::read;

pub type Scratch = [u8; 128];

/// Offsets are constants to the verifier, so it keeps only one side of each test here.
pub struct Members<'a> {
    base: u64,
    first: u64,
    length: u64,
    bytes: &'a Scratch,
}

impl<'a> Members<'a> {
    /// From the member at the offset `first` to the word at `last`. A fault gives zeros.
    #[inline(always)]
    pub fn read(base: u64, first: u64, last: u64, bytes: &'a mut Scratch) -> Self {
        let length = (last + 8).saturating_sub(first).min(bytes.len() as u64);
        // SAFETY: `length` fits the buffer, and the helper handles faults.
        unsafe { bpf_probe_read_kernel(bytes.as_mut_ptr().cast(), length as u32, (base + first) as _) };
        Self { base, first, length, bytes }
    }

    /// A member that this kernel has put elsewhere is read by itself.
    #[inline(always)]
    pub fn get<T: Copy + Default>(&self, offset: u64) -> T {
        if offset < self.first || offset + size_of::<T>() as u64 > self.first + self.length {
            return read(self.base + offset);
        }
        // SAFETY: the member lies inside what was read, and is plain integers.
        unsafe { self.bytes.as_ptr().add((offset - self.first) as usize).cast::<T>().read_volatile() }
    }
}
