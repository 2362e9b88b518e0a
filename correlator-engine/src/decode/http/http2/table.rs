//! HPACK for an observer, who may have missed the entries that a block refers to.
//!
//! Indices count back from the newest entry, so those added since the last loss are where they should be.
//! The older ones are stood in for by entries with no name. None is larger than the entry that it stands
//! for, so none is evicted sooner, and a field is either right or known to be unknown.

use compcol::hpack::{HeaderField, HpackDecoder};

use crate::{
    decode::buffer::{Budget, TableMemory},
    wire::GapReason,
};

/// Of a block, both as it is sent and as it expands.
pub const MAX_BLOCK: usize = 256 << 10;
const DEFAULT_SIZE: usize = 4096;
const MAX_SIZE: usize = 64 << 10;
const RESIZE_TO_DEFAULT: [u8; 3] = [0x3f, 0xe1, 0x1f];
const NAMELESS_ENTRY: [u8; 3] = [0x40, 0, 0];
const ENTRY_OVERHEAD: usize = 32;
/// Memory held for each byte of a table's nominal size.
const COST: usize = 2;

/// The fields of a block that are certain.
pub struct Fields {
    known: Vec<HeaderField>,
    /// There were others, so an absence proves nothing.
    pub is_partial: bool,
}

impl Fields {
    pub const UNKNOWN: Self = Self { known: Vec::new(), is_partial: true };

    pub fn get(&self, name: &str) -> Option<&str> {
        str::from_utf8(&self.known.iter().find(|field| field.name == name.as_bytes())?.value).ok()
    }

    /// As HTTP/1 would have them.
    pub fn headers(&self) -> Vec<httparse::Header<'_>> {
        let headers = self.known.iter().filter_map(|field| {
            let name = str::from_utf8(&field.name).ok()?;
            let name = if name == ":authority" { "host" } else { name };
            Some(httparse::Header { name, value: field.value.trim_ascii() })
        });
        headers.collect()
    }
}

pub struct HeaderTable {
    /// Made for the next block.
    decoder: Option<HpackDecoder>,
    has_missed_entries: bool,
    /// The most that its entries may come to.
    size: usize,
    memory: TableMemory,
}

impl HeaderTable {
    pub fn new(is_from_start: bool, budget: &Budget) -> Self {
        Self {
            decoder: None,
            has_missed_entries: !is_from_start,
            size: DEFAULT_SIZE,
            memory: TableMemory::new(budget),
        }
    }

    /// A block was missed, and with it any number of new entries.
    pub fn forget(&mut self) {
        (self.decoder, self.has_missed_entries) = (None, true);
        self.memory.resize(0);
    }

    pub fn decode(&mut self, block: &[u8]) -> Result<Fields, GapReason> {
        let (mut decoder, held) = match self.decoder.take() {
            Some(decoder) => (decoder, self.memory.bytes()),
            None if self.has_missed_entries => (of_unknown_entries()?, COST * DEFAULT_SIZE),
            None => (of_default_size()?, 0),
        };
        if is_enlarged_by(block) {
            self.size = MAX_SIZE;
        }
        let mut known = decoder.decode(block).map_err(refusal).inspect_err(|_| self.forget())?;
        // Any of the fields may have become an entry.
        let added: usize =
            known.iter().map(|field| field.name.len() + field.value.len() + ENTRY_OVERHEAD).sum();
        if self.memory.resize((held + COST * added).min(COST * self.size)) {
            self.decoder = Some(decoder);
        } else {
            self.forget();
        }
        let count = known.len();
        known.retain(|field| !field.name.is_empty());
        Ok(Fields { is_partial: known.len() != count, known })
    }
}

/// Whether a block may ask for more than the default size. It can shrink the table first.
fn is_enlarged_by(block: &[u8]) -> bool {
    match block.strip_prefix(&RESIZE_TO_DEFAULT).unwrap_or(block) {
        [0x20..0x3f, next, ..] => (0x20..0x40).contains(next),
        rest => rest.starts_with(&[0x3f]),
    }
}

fn of_default_size() -> Result<HpackDecoder, GapReason> {
    let mut decoder = HpackDecoder::with_limits(MAX_SIZE, MAX_BLOCK);
    decoder.decode(&RESIZE_TO_DEFAULT).map_err(refusal)?;
    Ok(decoder)
}

fn of_unknown_entries() -> Result<HpackDecoder, GapReason> {
    let mut decoder = of_default_size()?;
    decoder.decode(&NAMELESS_ENTRY.repeat(DEFAULT_SIZE / ENTRY_OVERHEAD)).map_err(refusal)?;
    Ok(decoder)
}

fn refusal(error: compcol::Error) -> GapReason {
    match error {
        compcol::Error::OutputLimitExceeded => GapReason::MessageTooLarge,
        _ => GapReason::Malformed,
    }
}
