//! Reports the bytes that a system call has moved through a descriptor.

use correlator_ebpf::{PLAINTEXT, WRITE, medium};

use crate::{cipher, copy::Copier, descriptors, hello, java, kernel::Task, pipe::Slots, stream};

const STANDARD_ERROR: u32 = 2;

/// Reports what was prepared. As arguments, the same values would have the verifier check this once for
/// each kind of system call, which takes seconds.
#[inline(never)]
pub fn report(copier: &mut Copier) {
    let file = descriptors::file_of(copier);
    let found = stream::behind(file, &mut copier.scratch).or_else(|| java::announced(copier));
    let Some((id, entry)) = found else { return };
    let descriptor = copier.record.transfer.descriptor;
    // What is written there is only a log. One byte tells correlator who writes it.
    if descriptor == STANDARD_ERROR && copier.record.transfer.header.flow == WRITE {
        copier.to_copy = copier.to_copy.min(1);
    }
    copier.number(id, &mut entry.stream);
    let transfer = &mut copier.record.transfer;
    copier.mark = 0;
    if copier.to_copy != 0 && descriptor & PLAINTEXT == 0 {
        if transfer.ends.medium != medium::PIPE {
            entry.follow_handshake(&transfer.header, hello::note(transfer, &copier.source));
            cipher::seen_on_socket(copier);
        } else if copier.source.is_in_memory() && transfer.in_flight == 0 {
            let slots = Slots::of(file, &mut copier.scratch);
            copier.mark = entry.pipe.plan(&slots, transfer, copier.to_copy as u32);
        }
    }
    copier.send(&mut entry.stream);
    let transfer = &copier.record.transfer;
    if copier.mark != 0 {
        entry.pipe.publish(copier.mark, transfer);
    }
    copier.finish(&mut entry.stream);
    descriptors::used(transfer.header.pid, transfer.descriptor);
}

/// For bytes that never came to user memory. It leaves out the copying, which takes long to verify.
#[inline(never)]
pub fn report_lost(copier: &mut Copier) {
    let file = Task::current().file(copier.record.transfer.descriptor);
    let Some((id, entry)) = stream::behind(file, &mut copier.scratch) else { return };
    copier.number(id, &mut entry.stream);
    if !copier.skip_unwanted(&mut entry.stream) {
        copier.count_the_rest(&mut entry.stream);
    }
    copier.finish(&mut entry.stream);
}
