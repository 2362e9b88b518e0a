//! When both ends are observed, each message is seen twice in quick succession. It is parsed once.

use crate::wire::Message;

/// Enough for a few sessions whose two ends take turns.
const SLOTS: usize = 4;
/// Beyond this, keeping a copy costs a client that is observed alone more than it saves a pair.
const MAX_LENGTH: usize = 4096;

#[derive(Default)]
pub struct Echoes {
    slots: [(Vec<u8>, Option<Message>); SLOTS],
    next: usize,
}

impl Echoes {
    pub fn take(&mut self, text: &[u8]) -> Option<Message> {
        // Messages that begin alike mostly have their id at the end.
        let is_same = |kept: &[u8]| kept.last_chunk::<16>() == text.last_chunk() && kept == text;
        self.slots.iter_mut().find(|(kept, message)| message.is_some() && is_same(kept))?.1.take()
    }

    /// `message` must be all that `text` means, to whoever reads it.
    pub fn keep(&mut self, text: &[u8], message: &Message) {
        if text.len() <= MAX_LENGTH {
            let (kept, slot) = &mut self.slots[self.next];
            text.clone_into(kept);
            *slot = Some(message.clone());
            self.next = (self.next + 1) % SLOTS;
        }
    }
}
