//! The asks of one reply, put together from their fragments. Each is given as soon as it is whole, since its tool
//! can run before the reply ends.

use compact_str::CompactString;

use crate::{
    decode::{
        buffer::{Budget, Buffer},
        framing::{json::Value, json_sequence::Nesting},
    },
    wire::GapReason,
};

const MAX_ASKS: usize = 256;

/// Where a fragment belongs: its choice, and its index in that.
pub type Slot = (u32, u32);

pub struct Draft {
    slot: Slot,
    pub id: Option<CompactString>,
    pub tool: CompactString,
    pub arguments: Buffer,
    nesting: Nesting,
    /// Its arguments are one free text, and no JSON.
    pub is_free_text: bool,
    is_whole: bool,
    is_given: bool,
}

pub struct Asks {
    drafts: Vec<Draft>,
    budget: Budget,
    pub loss: Option<GapReason>,
}

impl Asks {
    pub fn new(budget: &Budget) -> Self {
        Self { drafts: Vec::new(), budget: budget.clone(), loss: None }
    }

    /// Begins an ask. Some servers give all of them one index, and some repeat an ask's id and name in each fragment.
    pub fn open(&mut self, slot: Slot, id: Option<Value>, tool: Value) -> Option<&mut Draft> {
        let (id, tool) = (id.and_then(Value::name).filter(|id| !id.is_empty()), tool.name()?);
        let goes_on = |it: &Draft| it.slot == slot && it.id == id && it.tool == tool && !it.is_whole;
        if tool.is_empty() || self.drafts.iter().any(goes_on) {
            return None;
        }
        if self.drafts.len() == MAX_ASKS {
            self.loss = Some(GapReason::MessageTooLarge);
            return None;
        }
        self.close(|other| other == slot);
        let (arguments, nesting) = (Buffer::new(&self.budget), Nesting::default());
        let draft = Draft {
            slot,
            id,
            tool,
            arguments,
            nesting,
            is_free_text: false,
            is_whole: false,
            is_given: false,
        };
        Some(self.drafts.push_mut(draft))
    }

    /// Adds an object, or a string that holds part of one.
    pub fn extend(&mut self, slot: Slot, fragment: Option<Value>) {
        let draft = self.drafts.iter_mut().rfind(|draft| draft.slot == slot).filter(|draft| !draft.is_whole);
        let Some((draft, fragment)) = draft.zip(fragment) else { return };
        let text = fragment.bytes().unwrap_or(fragment.0.into());
        draft.is_whole = !draft.is_free_text && draft.nesting.end_in(&text).is_some();
        self.loss = self.loss.or(draft.arguments.push(&text).err());
    }

    /// An ask that comes in one piece. A reply may repeat it.
    pub fn add(
        &mut self,
        id: Option<Value>,
        tool: Option<Value>,
        arguments: Option<Value>,
        is_free_text: bool,
    ) {
        let name = id.and_then(Value::name).filter(|id| !id.is_empty());
        if name.is_some() && self.drafts.iter().any(|draft| draft.id == name && draft.is_given) {
            return;
        }
        let slot = (u32::MAX, self.drafts.len() as u32);
        let Some(draft) = tool.and_then(|tool| self.open(slot, id, tool)) else { return };
        draft.is_free_text = is_free_text;
        self.extend(slot, arguments);
        self.close(|other| other == slot);
    }

    /// An ask with no fragments has no arguments. One with broken ones stays open, since a gateway may close it
    /// before its last fragment.
    pub fn close(&mut self, is_closed: impl Fn(Slot) -> bool) {
        for draft in self.drafts.iter_mut().filter(|draft| is_closed(draft.slot)) {
            draft.is_whole |= draft.is_free_text || draft.arguments.trim_ascii().is_empty();
        }
    }

    /// Shows each that has become whole, once.
    pub fn give(&mut self, mut each: impl FnMut(&Draft)) {
        for draft in self.drafts.iter_mut().filter(|draft| draft.is_whole && !draft.is_given) {
            each(draft);
            draft.is_given = true;
            draft.arguments.clear();
        }
    }
}
