//! What a rule works with.

use super::findings::Findings;
use crate::{model::World, record::Level};

/// How many subjects a rule keeps evidence about.
pub const MAX_EVIDENCE: usize = 16_384;

pub struct Case<'a> {
    pub world: &'a World,
    pub findings: &'a mut Findings,
    /// The breaches of house rules that the standards allow are confirmed.
    pub strict: bool,
}

impl Case<'_> {
    /// The level of something that is legal, and against the house rules.
    pub fn suspected_unless_strict(&self) -> Level {
        Level::confirmed_if(self.strict)
    }
}
