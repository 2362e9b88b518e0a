//! What takes the frames that a framer finds.

use crate::wire::{BodyEnd, GapReason};

pub trait Frames {
    /// A line outside HTTP. Returns whether it was a message.
    fn line(&mut self, line: &[u8]) -> bool;
    fn request(&mut self, head: &httparse::Request);
    /// Returns false if no body can follow, whatever the head says.
    fn response(&mut self, head: &httparse::Response) -> bool;
    fn body(&mut self, bytes: &[u8]);
    /// Part of the body is missing, and the rest will follow.
    fn body_gap(&mut self);
    fn end(&mut self, ending: BodyEnd);
    fn lost(&mut self, reason: GapReason, bytes: u64);
    fn http2(&mut self);
}
