//! Plaintext of Java's JSSE. Compiled Java lies in no file, so no uprobe can reach it. The agent in `java/` writes each
//! record to `/dev/null` instead, behind a header.

use correlator_ebpf::WRITE;

use crate::{
    cipher::{self, Record},
    copy::Copier,
    kernel::read_user,
    stream::{self, Entry},
};

const MAGIC: [u8; 8] = *b"corrTLS1";
const HEADER: u64 = (MAGIC.len() + size_of::<Record>()) as u64;

/// For a prepared transfer to a file. If it is the agent's, it becomes one of plaintext, whose stream is returned.
#[inline(always)]
pub fn announced(copier: &mut Copier) -> Option<(u64, &'static mut Entry)> {
    let is_write = copier.record.transfer.header.flow == WRITE;
    if !is_write || copier.to_copy < HEADER || read_user::<u64>(copier.source.address).to_le_bytes() != MAGIC
    {
        return None;
    }
    let record: Record = read_user(copier.source.address + MAGIC.len() as u64);
    copier.record.transfer.header.flow = record.flow as u16 & 1;
    copier.to_copy -= HEADER;
    (copier.source.address, copier.source.length) = (copier.source.address + HEADER, copier.to_copy);
    let id = cipher::place(&record, copier);
    Some((id, stream::find(id)?))
}
