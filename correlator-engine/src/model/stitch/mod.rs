//! Pairs sightings: the two ends of one request, and each request with its reply.
//!
//! Each end's view of a call is a leg, and a reply is matched to the leg of the end that saw it. So
//! the slower end's sighting of a reply can never be taken for the answer to a later call.

mod endings;
mod peers;
mod pending;
mod replies;
mod requests;
mod scope;
mod stitcher;
mod timeline;

pub use stitcher::Stitcher;
