//! Values in numbered slots, behind handles that cannot outlive them.

use std::{
    hash::{Hash, Hasher},
    marker::PhantomData,
    num::NonZeroU32,
};

use super::{
    ledger::Limit,
    queue::{OWNERS, Place, Queue},
};
use crate::wire::Pid;

const SMALL: usize = 512;

/// Names one value of a slab. Once that value is gone it finds nothing, even if the slot is in use again.
pub struct Handle<V> {
    pub(super) slot: u32,
    pub(super) generation: NonZeroU32,
    of: PhantomData<fn() -> V>,
}

impl<V> Handle<V> {
    pub(super) fn cast<W>(self) -> Handle<W> {
        Handle { slot: self.slot, generation: self.generation, of: PhantomData }
    }

    fn bits(self) -> u64 {
        u64::from(self.generation.get()) << 32 | u64::from(self.slot)
    }
}

// Derived, these would ask the same of `V`.
impl<V> Copy for Handle<V> {}
impl<V> Clone for Handle<V> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<V> Eq for Handle<V> {}
impl<V> PartialEq for Handle<V> {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}
impl<V> Hash for Handle<V> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.bits());
    }
}

struct Slot<V> {
    generation: NonZeroU32,
    value: Option<V>,
}

/// A value is in the main queue or, if the slab has one, in the side queue. Each has its own limit, so that
/// what has ended, for one, cannot push out what is live.
pub struct Slab<V> {
    slots: Vec<Slot<V>>,
    /// Apart from the slots, so that a change of order reads little memory.
    places: Vec<Place>,
    free: Vec<u32>,
    main: Queue,
    side: Queue,
    owner: u16,
}

impl<V> Slab<V> {
    pub fn new(limit: Limit) -> Self {
        Self::with_side(limit, Limit::cache(0))
    }

    pub(super) fn with_side(main: Limit, side: Limit) -> Self {
        let (main, side) = (Queue::new(main), Queue::new(side));
        Self { slots: Vec::new(), places: Vec::new(), free: Vec::new(), main, side, owner: 0 }
    }

    /// Values that are added from now on count as this process's share.
    pub fn on_behalf_of(&mut self, pid: Pid) -> &mut Self {
        self.owner = (pid as usize % OWNERS) as u16;
        self
    }

    #[inline]
    pub fn get(&self, handle: Handle<V>) -> Option<&V> {
        self.slots
            .get(handle.slot as usize)
            .filter(|slot| slot.generation == handle.generation)?
            .value
            .as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, handle: Handle<V>) -> Option<&mut V> {
        let slot = self.slots.get_mut(handle.slot as usize)?;
        if slot.generation == handle.generation { slot.value.as_mut() } else { None }
    }

    /// `make` is given the handle of the value that it makes.
    #[inline]
    pub fn insert(&mut self, make: impl FnOnce(Handle<V>) -> V) -> Handle<V> {
        if let Some(victim) = self.victim(false) {
            self.discard(victim);
        }
        let slot = self.free.pop().unwrap_or_else(|| self.grow());
        let place = &mut self.places[slot as usize];
        (place.owner, place.is_aside) = (self.owner, false);
        self.main.push(&mut self.places, slot);
        let handle = self.handle(slot);
        self.slots[slot as usize].value = Some(make(handle));
        handle
    }

    /// Evicts a value if the main queue is full, for an owner that has more to do than drop it.
    pub fn make_room(&mut self) -> Option<V> {
        let victim = self.victim(false)?;
        self.remove(victim)
    }

    pub fn remove(&mut self, handle: Handle<V>) -> Option<V> {
        self.vacate(handle)?.take()
    }

    /// Like [`Self::remove`], and spares moving a large value.
    #[inline]
    pub fn discard(&mut self, handle: Handle<V>) {
        if let Some(value) = self.vacate(handle) {
            *value = None;
        }
    }

    /// The first in line of the main queue.
    pub fn oldest(&self) -> Option<Handle<V>> {
        Some(self.handle(self.main.oldest()?))
    }

    /// In no particular order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.slots.iter_mut().filter_map(|slot| slot.value.as_mut())
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        // Pages cost nothing until they are used, whereas each move to a larger block leaves a hole in the heap.
        if self.slots.len() == SMALL {
            self.slots.reserve(self.main.cap());
        }
        self.slots.push(Slot { generation: NonZeroU32::MIN, value: None });
        self.places.push(Place::default());
        self.places.len() as u32 - 1
    }

    #[inline]
    fn vacate(&mut self, handle: Handle<V>) -> Option<&mut Option<V>> {
        self.get(handle)?;
        let (queue, places) = self.queue_of(handle.slot);
        queue.remove(places, handle.slot);
        self.free.push(handle.slot);
        let slot = &mut self.slots[handle.slot as usize];
        slot.generation = slot.generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        Some(&mut slot.value)
    }

    fn queue_of(&mut self, slot: u32) -> (&mut Queue, &mut [Place]) {
        let queue = if self.places[slot as usize].is_aside { &mut self.side } else { &mut self.main };
        (queue, &mut self.places)
    }
}

/// For a table, which knows that these slots are in use.
impl<V> Slab<V> {
    pub(super) fn handle(&self, slot: u32) -> Handle<V> {
        Handle { slot, generation: self.slots[slot as usize].generation, of: PhantomData }
    }

    pub(super) fn at(&self, slot: u32) -> &V {
        self.slots[slot as usize].value.as_ref().expect("an indexed slot is in use")
    }

    pub(super) fn at_mut(&mut self, slot: u32) -> &mut V {
        self.slots[slot as usize].value.as_mut().expect("an indexed slot is in use")
    }

    #[inline]
    pub(super) fn touch(&mut self, slot: u32) {
        let (queue, places) = self.queue_of(slot);
        queue.touch(places, slot);
    }

    #[inline]
    pub(super) fn victim(&mut self, of_side: bool) -> Option<Handle<V>> {
        let slot = if of_side { &mut self.side } else { &mut self.main }.victim(&self.places)?;
        Some(self.handle(slot))
    }

    /// Goes round the queue for ever.
    pub(super) fn in_line_from(&self, slot: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(slot), |&slot| Some(self.places[slot as usize].next))
    }

    pub(super) fn is_aside(&self, slot: u32) -> bool {
        self.places[slot as usize].is_aside
    }

    pub(super) fn change_queue(&mut self, slot: u32) {
        let (queue, places) = self.queue_of(slot);
        queue.remove(places, slot);
        places[slot as usize].is_aside ^= true;
        let (queue, places) = self.queue_of(slot);
        queue.push(places, slot);
    }
}
