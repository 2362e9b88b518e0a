//! Which read of a request belongs to which write.
//!
//! Equal bytes are not enough. Replicas send the same `initialize` at once, and an observed client may call a remote
//! server while a remote client calls an observed one.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    names::Names,
    sights::{OtherEnd, Sight, Sights},
};
use crate::{
    table::{Table, only},
    wire::{Clocks, Digest, Flow, LATE_WRITE, Role, Route, Time},
};

/// How long a choice waits for the answers, at most.
const PATIENCE: Duration = Duration::from_secs(1);
/// With nothing else to go by, the two ends must see a message within this time of each other.
const TRAVEL: Duration = Duration::from_millis(500);
const MAX_CANDIDATES: usize = 16;
/// Elimination among more takes too long, and seldom succeeds.
const MAX_WEIGHED: usize = 8;

type Candidates<'a> = SmallVec<[&'a Sight; 2]>;

/// What two equal requests share, that those of different callers would not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Proof {
    None,
    /// A session or a message id, which a retry has too.
    Sender,
    /// The client's port, or an earlier request.
    Connection,
}

pub struct Evidence<'a> {
    pub sights: &'a Sights,
    pub names: &'a Names,
    pub clocks: &'a Clocks,
    /// For a connection, its name at the other end.
    pub partners: &'a Table<u64, u64>,
    /// Every observation before this time has been noted.
    pub now: Time,
}

impl<'a> Evidence<'a> {
    /// Gives `None` while more evidence is worth waiting for, unless `must_choose`.
    pub fn choose(&self, own: &'a Sight, must_choose: bool) -> Option<OtherEnd> {
        let candidates = self.candidates(own);
        let has_waited = |time| must_choose || own.seen.time + time <= self.now;
        let Some(&first) = candidates.first() else {
            // A name that has been passed on is costly to change.
            let wait = match self.clocks.has_ties() {
                true => PATIENCE,
                false if self.names.is_new(own) => LATE_WRITE,
                false => return Some(OtherEnd::Unknown),
            };
            return has_waited(wait).then_some(OtherEnd::Unknown);
        };
        let rivals = self.candidates(first);
        let is_sole = is_one_end(&candidates) && is_one_end(&rivals) && rivals[0].handle == own.handle;
        let is_proved = self.proof(own, first) != Proof::None;
        if is_sole && is_proved {
            return Some(OtherEnd::Found(first.handle));
        }
        let all_are_answered = candidates.iter().chain(&rivals).all(|it| it.answer.is_some());
        let is_enough = all_are_answered || (is_sole && is_distinctive(own));
        if !has_waited(if is_enough { LATE_WRITE } else { PATIENCE }) {
            return None;
        }
        if candidates.len().max(rivals.len()) <= MAX_WEIGHED
            && let Some(other) = self.by_elimination(own, &candidates)
        {
            return Some(OtherEnd::Found(other.handle));
        }
        // Calls that follow each other at both ends do so in the same order.
        if candidates.len() == rivals.len()
            && [&candidates, &rivals].into_iter().all(are_in_turn)
            && let Some(turn) = rivals.iter().position(|it| it.handle == own.handle)
        {
            return Some(OtherEnd::Found(candidates[turn].handle));
        }
        // A guess must put no call in another's session, and name no wrong pair of processes.
        let has_session = own.session().or(own.answer.and_then(|it| it.session)).is_some();
        let are_answers_alike =
            all_are_answered && (!has_session || own.seen.pid.host == first.seen.pid.host);
        let may_guess = match [&candidates, &rivals].map(is_one_process) {
            [true, true] => {
                are_answers_alike || is_proved || !(has_session || own.request.role == Role::Opener)
            }
            [false, false] => false,
            _ => are_answers_alike,
        };
        let nearest = candidates.iter().min_by_key(|it| it.seen.time.0.abs_diff(own.seen.time.0));
        Some(nearest.filter(|_| may_guess).map_or(OtherEnd::Unknown, |it| OtherEnd::Guessed(it.handle)))
    }

    /// The one that can have no other end, or else the only one, if no rival needs it as much.
    fn by_elimination(&self, own: &'a Sight, candidates: &Candidates<'a>) -> Option<&'a Sight> {
        let has_only =
            |sight, other: &Sight| matches!(self.candidates(sight)[..], [it] if it.handle == other.handle);
        if let [other] = candidates[..] {
            let mut rivals = self.candidates(other).into_iter().filter(|it| it.handle != own.handle);
            return rivals.all(|rival| !has_only(rival, other)).then_some(other);
        }
        only(candidates.iter().copied().filter(|other| has_only(other, own)))
    }

    /// Of those that may be its other end, the ones with the best proof. The oldest comes first.
    fn candidates(&self, own: &'a Sight) -> Candidates<'a> {
        let ends = |other| if own.seen.flow == Flow::Write { (own, other) } else { (other, own) };
        let fitting: Candidates = (self.sights.alike(own, own.seen.flow.opposite()))
            .filter(|&other| other.other_end == OtherEnd::Unknown && self.fits(ends(other)))
            .collect();
        let with_proof = |proof| -> Candidates {
            let proved = fitting.iter().copied().filter(|other| self.proof(own, other) == proof);
            proved.take(MAX_CANDIDATES).filter(|&other| !self.is_copy(ends(other))).collect()
        };
        let mut by_proof = [Proof::Connection, Proof::Sender, Proof::None].into_iter().map(with_proof);
        by_proof.find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn proof(&self, one: &Sight, other: &Sight) -> Proof {
        let session = |it: &Sight| it.session().map(|session| self.names.session(session));
        if (one.client_port() != 0 && one.client_port() == other.client_port())
            || self.partners.get(&one.connection) == Some(&other.connection)
        {
            Proof::Connection
        } else if one.request.message_id.is_some()
            || (one.session().is_some() && session(one) == session(other))
        {
            Proof::Sender
        } else {
            Proof::None
        }
    }

    fn fits(&self, (write, read): (&Sight, &Sight)) -> bool {
        let hosts = (write.seen.pid.host, read.seen.pid.host);
        let Some(error) = self.clocks.error(hosts.0, hosts.1) else { return false };
        // Writes that were seen late may have misled the comparison of two clocks.
        let error = if hosts.0 == hosts.1 { error } else { error + LATE_WRITE };
        write.seen.time <= read.seen.time + LATE_WRITE + error
            && write.answer.is_none_or(|got| read.seen.began <= got.time + error)
            && is_same_request(write, read)
            && self.has_same_answer(write, read, error)
            && (is_distinctive(write)
                || self.proof(write, read) != Proof::None
                || self.is_prompt(write, read, error))
    }

    /// Whether the write passes on what was read, as a relay or a gateway does.
    fn is_copy(&self, (write, read): (&Sight, &Sight)) -> bool {
        // The next of many equal requests that a relay reads is not the one that it has just written.
        if write.is_forwarded
            && write.seen.pid == read.seen.pid
            && self.proof(write, read) != Proof::Connection
        {
            return true;
        }
        let between = read.seen.time..=write.seen.time;
        let is_original = |it: &Sight| it.seen.pid == write.seen.pid && between.contains(&it.seen.time);
        !between.is_empty() && self.sights.alike(write, Flow::Read).any(is_original)
    }

    fn has_same_answer(&self, write: &Sight, read: &Sight, error: Duration) -> bool {
        let (Some(got), Some(given)) = (write.answer, read.answer) else { return true };
        let is_comparable = write.seen.pid.host == read.seen.pid.host && is_whole(write, read);
        (!is_comparable || got.session == given.session)
            && got.status == given.status
            && given.time <= got.time + LATE_WRITE + error
    }

    /// Whether the request, and the answer if there is one, were seen at both ends at about the same time.
    fn is_prompt(&self, write: &Sight, read: &Sight, error: Duration) -> bool {
        let answered = |it: &Sight| it.answer.map_or(self.now, |answer| answer.time);
        let (got, given) = (answered(write), answered(read));
        read.seen.time <= write.seen.time + 4 * TRAVEL + error
            && got.max(given) <= got.min(given) + TRAVEL + error
    }
}

/// Equal requests on one connection arrive in their order.
fn is_one_end(sights: &Candidates) -> bool {
    sights.first().is_some_and(|first| sights.iter().all(|it| it.connection == first.connection))
}

/// Whether each was answered before the next came, by one clock.
fn are_in_turn(sights: &Candidates) -> bool {
    sights.is_sorted_by(|one, next| {
        one.seen.pid.host == next.seen.pid.host && one.answer.is_some_and(|it| it.time <= next.seen.began)
    })
}

fn is_one_process(sights: &Candidates) -> bool {
    sights.iter().all(|it| it.seen.pid == sights[0].seen.pid)
}

/// Replicas may have been started with one context, and open their sessions in it.
fn is_distinctive(sight: &Sight) -> bool {
    !sight.request.is_bare() && sight.request.role != Role::Opener
}

/// Over HTTP/2, one end may know headers that the other does not.
fn is_whole(one: &Sight, other: &Sight) -> bool {
    !one.request.has_unknown_headers && !other.request.has_unknown_headers
}

/// Their outlines are equal. Digests can be compared too, if they are of one host.
fn is_same_request(one: &Sight, other: &Sight) -> bool {
    let header = |it: &Sight| it.request.header.as_ref().map(|header| header.parent);
    let is_whole = is_whole(one, other);
    if matches!(one.route, Route::Lines) != matches!(other.route, Route::Lines)
        || (is_whole
            && (header(one) != header(other) || one.session().is_some() != other.session().is_some()))
    {
        return false;
    }
    if one.seen.pid.host != other.seen.pid.host {
        return true;
    }
    // The stitcher pairs TLS whose socket is unknown. A recording of the first release has no spellings.
    !(one.seen.is_untied || other.seen.is_untied)
        && one.request.content == other.request.content
        && (!is_whole
            || (one.request.spelling == other.request.spelling && one.request.spelling != Digest::default()))
}
