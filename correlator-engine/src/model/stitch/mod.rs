//! Pairs sightings: the two ends of one request, and each request with its reply.
//!
//! Each end's view of a call is a leg, and a reply is matched to the leg of the end that saw it. So
//! the slower end's sighting of a reply can never be taken for the answer to a later call.

mod endings;
mod logs;
mod peers;
mod pending;
mod redirects;
mod relays;
mod replies;
mod requests;
mod resumptions;
mod reused_ids;
mod scope;
mod stitcher;
mod timeline;
mod twins;

pub use stitcher::Stitcher;
