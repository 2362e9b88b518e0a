//! When correlator and its command were each sent a signal. Neither can tell from a signal whether it was
//! sent to it alone, or to a group with the other in it.

use aya_ebpf::{macros::map, maps::Array};
use correlator_ebpf::{MAX_SIGNALS, Signalled, role};

use crate::{
    kernel::{Task, current_pid, now},
    targets,
};

#[map]
static SIGNALS: Array<Signalled> = Array::with_max_entries(MAX_SIGNALS, 0);

#[inline(always)]
pub fn sent(signal: u32, receiver: Task) -> Option<()> {
    let times = SIGNALS.get_ptr_mut(signal)?;
    let role = targets::role_of(receiver.pid());
    // SAFETY: each field is one word of a map value.
    unsafe {
        if role & role::LAUNCHER != 0 {
            (*times).launcher = now();
        } else if role & role::COMMAND != 0 && targets::role_of(current_pid()) & role::OBSERVER == 0 {
            (*times).command = now();
        }
    }
    None
}
