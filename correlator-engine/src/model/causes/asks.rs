//! The tool calls that models have asked for, until their results go back.

use compact_str::CompactString;
use smallvec::SmallVec;

use super::job::{Candidates, MAX_CANDIDATES};
use crate::{
    model::state::{call::Call, process::ProcessId},
    table::{Handle, Index, Ledger, Links, Slab},
    wire::{Ask, Digest, Origin, Time},
};

const MAX_ASKS: usize = 16_384;
/// The providers' limit. Some frameworks cut a longer name, and end it with a hash.
const LONGEST_NAME: usize = 64;

pub struct OpenAsk {
    pub handle: Handle<OpenAsk>,
    pub tool: CompactString,
    pub arguments: Digest,
    pub exchange: Origin,
    pub time: Time,
    /// Those that it may belong to beside its exchange's, since a call fitted both it and their asks.
    pub rivals: Candidates,
    /// The latest call that it has explained.
    pub call: Option<Handle<Call>>,
    links: Links,
}

#[derive(Clone, Copy, Hash)]
pub enum AskKey {
    Arguments(Digest),
    Id(Digest),
    Exchange(Origin),
}

pub struct Asks {
    asks: Slab<OpenAsk>,
    index: Index<(ProcessId, AskKey), OpenAsk>,
    serial: u64,
}

impl Asks {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            asks: Slab::new(ledger.recent("asks of models", MAX_ASKS)),
            index: Index::default(),
            serial: 0,
        }
    }

    pub fn add(
        &mut self,
        process: ProcessId,
        exchange: Origin,
        Ask { tool, arguments, id }: Ask,
        time: Time,
    ) {
        if let Some(mut evicted) = self.asks.make_room() {
            self.index.remove(&mut evicted.links);
        }
        self.serial += 1;
        self.asks.on_behalf_of(process.pid.pid).insert(|handle| {
            let mut links = Links::default();
            for key in [AskKey::Arguments(arguments), AskKey::Exchange(exchange)]
                .into_iter()
                .chain(id.map(AskKey::Id))
            {
                self.index.insert((process, key), self.serial, handle, &mut links);
            }
            OpenAsk {
                handle,
                tool,
                arguments,
                exchange,
                time,
                rivals: Candidates::default(),
                call: None,
                links,
            }
        });
    }

    /// The latest, the oldest of them first, and whether there are more.
    pub fn find(&self, process: ProcessId, key: AskKey) -> (SmallVec<[&OpenAsk; 2]>, bool) {
        let mut latest = self.index.get_reversed((process, key)).filter_map(|ask| self.asks.get(ask));
        let mut found: SmallVec<_> = latest.by_ref().take(MAX_CANDIDATES).collect();
        found.reverse();
        (found, latest.next().is_some())
    }

    pub fn get_mut(&mut self, ask: Handle<OpenAsk>) -> Option<&mut OpenAsk> {
        self.asks.get_mut(ask)
    }

    pub fn remove(&mut self, ask: Handle<OpenAsk>) {
        if let Some(mut ask) = self.asks.remove(ask) {
            self.index.remove(&mut ask.links);
        }
    }
}

/// Whether a model may know a server's tool by this name: with a prefix more or less, or with odd characters replaced.
pub fn is_name_for(known_as: &str, tool: &str) -> bool {
    let letters =
        |name: &str| name.bytes().rev().filter(u8::is_ascii_alphanumeric).collect::<SmallVec<[u8; 64]>>();
    let (known, own) = (letters(known_as), letters(tool));
    let shared = known.len().min(own.len());
    known_as == tool
        || known_as.len() == LONGEST_NAME
        || (shared > 0 && known[..shared].eq_ignore_ascii_case(&own[..shared]))
}
