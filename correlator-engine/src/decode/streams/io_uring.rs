//! Streams that a process reads or writes through an io_uring, whose bytes the probes do not see.

use compact_str::CompactString;
use correlator_ebpf::THROUGH_IO_URING;

use crate::{
    decode::shared::Shared,
    wire::{GapReason, Observation, Position},
};

pub fn is_used(at: &Position) -> bool {
    at.descriptor == THROUGH_IO_URING
}

/// Each stream is one gap, and its process stays in doubt for as long as the probes remind us of it.
pub fn note(at: &Position, name: &[u8], shared: &mut Shared) {
    if at.offset == 0 {
        let mut gap = shared.programs.gap(GapReason::IoUring, at.time, at.pid);
        // A process that was in a cgroup before the probes is described only at a system call that they read.
        let name = name.split(|&byte| byte == 0).next();
        gap.program = gap.program.or_else(|| name.map(CompactString::from_utf8_lossy));
        shared.observations.push(Observation::Gap(gap));
    }
    shared.unseen(at);
}
