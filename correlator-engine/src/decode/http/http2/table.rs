//! HPACK for an observer, who may have missed the entries that a block refers to.
//!
//! Indices count back from the newest entry, so those added since the last loss are where they should be.
//! The older ones are stood in for by entries with no name. None is larger than the entry that it stands
//! for, so none is evicted sooner, and a field is either right or known to be unknown.

use compcol::hpack::{HeaderField, HpackDecoder};

use crate::{
    decode::buffer::{Budget, Reservation},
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

#[derive(Default)]
pub struct HeaderTable(Option<(HpackDecoder, Reservation)>);

impl HeaderTable {
    /// A block was missed, and with it any number of new entries.
    pub fn forget(&mut self) {
        self.0 = None;
    }

    pub fn decode(&mut self, block: &[u8], budget: &Budget) -> Result<Fields, GapReason> {
        let (mut decoder, mut reservation) = match self.0.take() {
            Some(state) => state,
            None => (of_unknown_entries()?, budget.reserve(COST * DEFAULT_SIZE)?),
        };
        if matches!(block, [0x20..0x40, ..]) && !block.starts_with(&RESIZE_TO_DEFAULT) {
            reservation = budget.reserve(COST * MAX_SIZE)?;
        }
        let mut known = decoder.decode(block).map_err(refusal)?;
        self.0 = Some((decoder, reservation));
        let count = known.len();
        known.retain(|field| !field.name.is_empty());
        Ok(Fields { is_partial: known.len() != count, known })
    }
}

fn of_unknown_entries() -> Result<HpackDecoder, GapReason> {
    let mut decoder = HpackDecoder::with_limits(MAX_SIZE, MAX_BLOCK);
    decoder.decode(&RESIZE_TO_DEFAULT).map_err(refusal)?;
    decoder.decode(&NAMELESS_ENTRY.repeat(DEFAULT_SIZE / ENTRY_OVERHEAD)).map_err(refusal)?;
    Ok(decoder)
}

fn refusal(error: compcol::Error) -> GapReason {
    match error {
        compcol::Error::OutputLimitExceeded => GapReason::MessageTooLarge,
        _ => GapReason::Malformed,
    }
}
