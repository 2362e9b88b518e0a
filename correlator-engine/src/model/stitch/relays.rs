//! A relay, such as `cat`, `tee` or `socat`, writes the very bytes that it has read. They stay one call.
//!
//! Each stretch of the way is paired by itself, since a relay's write can be seen after the server's read, and the
//! world takes the later stretches for copies. On pipes a relay may carry one direction only, and never see a reply.

use smallvec::SmallVec;

use super::{
    peers::Class,
    pending::{Key, Pending},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::state::call::{Call, Calls, Stage, Standing},
    table::Handle,
    wire::{Channel, Flow, LATE_WRITE, Outcome, Request, Role, Route, Sighting},
};

/// How many of the latest requests that a process has read under one id are compared with what it writes.
const MAX_COMPARED: usize = 64;
/// The most copies of one request, and the most stretches of one way.
const MAX_COPIES: usize = 4;
const MAX_STRETCHES: usize = 16;

impl Stitcher {
    /// Returns whether a request that is being written is a copy. Its pairing is absent if it has ended already.
    pub(super) fn note_copy(
        &mut self,
        calls: &mut Calls,
        (call, pairing): (Handle<Call>, Option<Handle<Pending>>),
        seen: &Sighting,
        route: &Route,
        class: Class,
        request: &Request,
    ) -> bool {
        if seen.flow == Flow::Read || !class.may_be_copy {
            return false;
        }
        let is_lines = matches!(route, Route::Lines);
        let found = self.original(seen, request).and_then(|it| self.open.calls.get_mut(it));
        let Some((original, copy)) = found.zip(calls.get_mut(call).filter(|it| it.stage == Stage::Held))
        else {
            if is_lines && request.role == Role::Opener {
                self.peers.learn(seen.channel, |known| known.is_gateways = true);
            }
            return false;
        };
        // What merges several clients' requests is a gateway, and answers for their ids.
        let way = self.peers.known(original.channel).origin.unwrap_or(original.channel);
        if is_lines && self.peers.known(seen.channel).origin.is_some_and(|origin| origin != way) {
            self.peers.learn(seen.channel, |known| (known.origin, known.is_gateways) = (None, true));
            return false;
        }
        copy.standing = Standing::Copy { of: original.call, reaches_server: class.is_paired || !is_lines };
        original.stretches.get_or_insert_default().after.push((seen.channel, pairing));
        let Pending { handle: before, channel, .. } = *original;
        if !is_lines {
            return true;
        }
        self.peers.learn(channel, |known| known.origin = Some(way));
        self.peers.learn(seen.channel, |known| known.origin = Some(way));
        match pairing.and_then(|it| self.open.calls.get_mut(it)) {
            Some(pending) => pending.stretches.get_or_insert_default().before = Some(before),
            None if class.is_paired => {
                self.end_stretches(calls, before, self.peers.paired(seen.channel), Outcome::Unanswered, seen);
            }
            None => {}
        }
        true
    }

    /// The call on a relayed way that a process has under this id, on whichever stretch.
    pub(super) fn relayed_call(&self, origin: Channel, seen: &Sighting, id: u64) -> Option<Handle<Pending>> {
        let is_on_way =
            |scope| matches!(scope, Scope::Channel(it) if self.peers.known(it).origin == Some(origin));
        let (pending, _) =
            self.open.search(seen.pid, seen.flow.opposite(), id).find(|(_, leg)| is_on_way(leg.scope))?;
        Some(pending.handle)
    }

    /// One stretch has been answered, on `replies`. So have those before it, and the relays wait for nothing more.
    pub(super) fn end_stretches(
        &mut self,
        calls: &mut Calls,
        answered: Handle<Pending>,
        replies: Option<Channel>,
        outcome: Outcome,
        seen: &Sighting,
    ) {
        let before = |&it: &_| self.open.calls.get(it)?.stretches.as_ref()?.before;
        let mut all: SmallVec<[_; 4]> =
            std::iter::successors(Some(answered), before).take(MAX_STRETCHES).collect();
        for &handle in &all {
            let Some(pending) = self.open.calls.get_mut(handle) else { continue };
            pending.replies = pending.replies.max(1);
            replies.into_iter().for_each(|replies| self.peers.pair_one_way(pending.channel, replies));
            if !pending.is_closed {
                self.answer_duplicated(calls, handle, Flow::Write);
            }
            self.close(handle, outcome, seen.time, None);
        }
        let mut next = 0;
        while let Some(&handle) = all.get(next).filter(|_| next < MAX_STRETCHES) {
            next += 1;
            let Some(pending) = self.open.calls.get_mut(handle) else { continue };
            let Some(stretches) = pending.stretches.take() else { continue };
            let is_closed = pending.is_closed;
            all.extend(stretches.after.iter().filter_map(|&(_, after)| after));
            if !stretches.after.is_empty() {
                self.drop_leg(handle, Flow::Read, seen.time);
            } else if !is_closed {
                // Its reader is a log, or a server whose write has yet to be seen.
                self.give_up_after(LATE_WRITE, handle, Flow::Read, seen.time);
            }
            if stretches.before.is_some() {
                self.drop_leg(handle, Flow::Write, seen.time);
            }
        }
    }

    /// The oldest request that the writer has read with these bytes, and not yet copied to this channel.
    fn original(&self, seen: &Sighting, request: &Request) -> Option<Handle<Pending>> {
        let key = Key::IdInProcess(seen.pid, Flow::Read, self.id_key(request.id.as_ref()));
        let read =
            self.open.index.get_reversed(key).take(MAX_COMPARED).filter_map(|it| self.open.calls.get(it));
        let is_free = |pending: &&Pending| {
            let copies = pending.stretches.as_ref().map_or(&[][..], |it| &it.after);
            pending.channel != seen.channel
                && copies.len() < MAX_COPIES
                && copies.iter().all(|&(channel, _)| channel != seen.channel)
        };
        Some(read.filter(|it| request.is_copy_of(&it.request)).filter(is_free).last()?.handle)
    }
}

/// The reader of a copy has answered it, and so is no log. Its client may have been seen to get that reply already.
pub(super) fn credit_server(calls: &mut Calls, copy: Handle<Call>) {
    let Some(Call { standing: Standing::Copy { of, reaches_server }, receiver, .. }) = calls.get_mut(copy)
    else {
        return;
    };
    *reaches_server = true;
    if let (Some(server), of) = (*receiver, *of)
        && let Some(original) = calls.open_mut(of)
    {
        original.receiver = Some(server);
    }
}
