//! A request that is written to a log is no call. But until it is answered, a server looks like a log.
//!
//! So a channel is taken for a log only while nothing has answered it, and only on a sign: its writer has the same
//! requests on another channel too, it carries their replies as well, or it is a standard output that nobody is
//! seen to read.

use std::{rc::Rc, time::Duration};

use super::{
    pending::{Key, Recent},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::state::call::{Call, Calls, Stage, Standing},
    table::Handle,
    wire::{Direction, Flow, Request, Role, Sighting},
};

/// A log is written within so many requests, and so long, of what it tells of. One match is enough for a channel.
const MAX_RECENT: usize = 16;
const LOG_DELAY: Duration = Duration::from_secs(5);
/// No client sends more before the first reply, so the rest of a log need not wait for one.
const MAX_UNANSWERED: u16 = 1024;

impl Stitcher {
    /// Counts a sighting on a channel that nothing has answered.
    pub(super) fn is_long_log(&mut self, seen: &Sighting) -> bool {
        let known =
            self.peers.learn(seen.channel, |known| known.unanswered = known.unanswered.saturating_add(1));
        known.is_log() && known.unanswered > MAX_UNANSWERED
    }

    pub(super) fn note_repeats(
        &mut self,
        calls: &mut Calls,
        call: Handle<Call>,
        seen: &Sighting,
        request: Rc<Request>,
        is_unanswered: bool,
    ) {
        let unanswered = (is_unanswered && seen.flow == Flow::Write).then_some(call);
        if unanswered.is_some() {
            self.last_unanswered = seen.time;
            self.weigh_unanswered(calls, call, seen);
        }
        // A client may well greet all of its servers alike.
        if request.role == Role::Opener {
            return;
        }
        let new = Recent { request, pid: seen.pid, channel: seen.channel, unanswered };
        if seen.time < self.last_unanswered + LOG_DELAY {
            let is_same = |it: &&Recent| {
                it.pid == new.pid && it.channel != new.channel && it.request.repeats(&new.request)
            };
            for either in self.recent.iter().flatten().filter(is_same).flat_map(|other| [other, &new]) {
                if let Some(call) = either.unanswered {
                    self.peers.learn(either.channel, |known| known.has_repeats = true);
                    set_aside(calls, call, Standing::Logged);
                }
            }
        }
        let recent = &mut self.recent[usize::from(is_unanswered)];
        if recent.len() == MAX_RECENT {
            recent.pop_front();
        }
        recent.push_back(new);
    }

    /// A reply that goes the same way as its request is in a log too.
    pub(super) fn note_logged_reply(&mut self, calls: &mut Calls, seen: &Sighting, id: u64) {
        if seen.flow == Flow::Write
            && self.peers.paired(seen.channel).is_none()
            && let Some(request) = self.open.first(Key::Id(Scope::Channel(seen.channel), Flow::Write, id))
            && let Some(pending) = self.open.calls.get(request)
        {
            self.peers.learn(seen.channel, |known| known.has_repeats = true);
            set_aside(calls, pending.call, Standing::Logged);
        }
    }

    fn weigh_unanswered(&mut self, calls: &mut Calls, call: Handle<Call>, seen: &Sighting) {
        if self.peers.known(seen.channel).is_log() {
            set_aside(calls, call, Standing::Logged);
        } else if seen.is_printed && calls.get(call).is_some_and(|it| it.direction == Direction::ToServer) {
            set_aside(calls, call, Standing::Printed);
        }
    }
}

fn set_aside(calls: &mut Calls, call: Handle<Call>, standing: Standing) {
    if let Some(call) = calls.get_mut(call).filter(|call| matches!(call.stage, Stage::Held | Stage::Aside))
        && matches!(call.standing, Standing::Own | Standing::Printed)
    {
        call.standing = standing;
    }
}
