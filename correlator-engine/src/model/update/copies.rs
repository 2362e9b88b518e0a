//! Requests that are no calls of their own: a relay's copies, which act on their originals, and those that may
//! only have been logged, which wait aside for a sign that they were not.

use std::rc::Rc;

use crate::{
    model::{
        change::Judge,
        state::call::{Call, Stage, Standing},
        world::World,
    },
    table::Handle,
    wire::{HostPid, Request, Time, Transport},
};

impl World {
    #[inline]
    pub(super) fn admit(&mut self, handle: Handle<Call>, judge: &mut impl Judge) {
        let Some(call) = self.calls.get(handle) else { return };
        if call.standing == Standing::Own {
            return self.open(handle, judge);
        }
        let sender =
            call.written.and_then(|it| self.processes.with_pid(call.host.pid(it.pid))).map(|it| it.id);
        let standing = match call.standing {
            // The stretch before it may be a copy too.
            Standing::Copy { of, reaches_server }
                if let Some(Standing::Copy { of, .. }) = self.standing_aside(of) =>
            {
                Standing::Copy { of, reaches_server }
            }
            standing => standing,
        };
        if let Some(call) = self.calls.get_mut(handle) {
            (call.stage, call.standing, call.sender) = (Stage::Aside, standing, sender);
        }
    }

    /// The call that has been received when this request is read, unless that has been seen to here.
    #[inline]
    pub(super) fn read_as(
        &mut self,
        handle: Handle<Call>,
        (by, thread): (HostPid, u32),
        request: &Rc<Request>,
        judge: &mut impl Judge,
    ) -> Option<Handle<Call>> {
        let Some(standing) = self.standing_aside(handle) else { return Some(handle) };
        if standing == Standing::Printed {
            self.open_late(handle, judge);
            return Some(handle);
        }
        let reader = self.enter_process(by, by.pid).id;
        self.calls.get_mut(handle)?.receiver = Some(reader);
        let Standing::Copy { of, reaches_server } = standing else { return None };
        // The relay goes on serving the call until its copy ends.
        let relay = self.calls.open_mut(of)?.receiver.take();
        self.receive(of, by, thread, request, judge);
        if !reaches_server {
            self.calls.open_mut(of)?.receiver = relay;
        }
        None
    }

    /// The call that has been answered when this request is.
    #[inline]
    pub(super) fn answered_as(&mut self, handle: Handle<Call>, judge: &mut impl Judge) -> Handle<Call> {
        match self.standing_aside(handle).zip(self.calls.get(handle)) {
            // Over HTTP, the reply is yet to pass the relay.
            Some((
                Standing::Copy { of, .. },
                &Call { transport: Transport::Stdio | Transport::Websocket, receiver, failure, .. },
            )) => {
                let of = self.answered_as(of, judge);
                if let Some(original) = self.calls.open_mut(of) {
                    (original.receiver, original.failure) = (receiver.or(original.receiver), failure);
                }
                return of;
            }
            Some((Standing::Printed | Standing::Logged, _)) => self.open_late(handle, judge),
            _ => {}
        }
        handle
    }

    #[inline]
    pub(super) fn discard_if_aside(&mut self, handle: Handle<Call>, at: Time, judge: &mut impl Judge) {
        let Some(call) = self.calls.get_mut(handle).filter(|call| call.stage == Stage::Aside) else { return };
        call.stage = Stage::Ended(at);
        let Call { standing, sender, receiver, .. } = *call;
        if let Standing::Copy { of, .. } = standing
            && let Some(original) = self.calls.get(of)
        {
            let (id, server) = (original.id, original.receiver);
            for party in [sender, receiver].into_iter().flatten().filter(|&party| Some(party) != server) {
                self.update_work(party, id, |work| work.is_request_open = false, judge);
            }
        }
        self.calls.free_if_done(handle);
    }

    #[inline]
    fn standing_aside(&self, call: Handle<Call>) -> Option<Standing> {
        self.calls.get(call).filter(|call| call.stage == Stage::Aside).map(|call| call.standing)
    }

    fn open_late(&mut self, handle: Handle<Call>, judge: &mut impl Judge) {
        if let Some(call) = self.calls.get_mut(handle) {
            (call.stage, call.standing, call.opened) = (Stage::Held, Standing::Own, self.now);
            self.open(handle, judge);
        }
    }
}
