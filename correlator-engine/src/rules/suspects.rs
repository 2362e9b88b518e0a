//! What is held against single calls and spans, for their records and for the gate.

use std::hash::Hash;

use super::{Charge, Rule, Subject};
use crate::{record::Suspicion, table::Table};

/// As many as there can be open calls.
const MAX_SUSPECTS: usize = 32_768;

/// Each with the subject of the first finding that it was counted in.
pub struct Suspects<K>(Table<K, Box<(Suspicion, Subject)>>);

impl<K: Hash + Eq> Suspects<K> {
    pub fn new() -> Self {
        Self(Table::new("suspects", MAX_SUSPECTS))
    }

    pub fn add(&mut self, key: K, charge: &Charge) {
        let (suspicion, _) = &mut **self.0.touch_or_insert_with(key, || {
            let suspicion = Suspicion {
                rules: Vec::new(),
                finding: None,
                level: charge.level,
                context: charge.context.cloned(),
                intended: charge.intended,
                lifecycle: charge.lifecycle.map(ToString::to_string),
                is_quarantined: false,
            };
            Box::new((suspicion, charge.subject))
        });
        if !suspicion.rules.contains(&charge.rule) {
            suspicion.rules.push(charge.rule);
        }
        suspicion.is_quarantined |=
            matches!(charge.rule, Rule::GhostCall | Rule::GhostSpan | Rule::WriteAfterCancel);
    }

    pub fn get(&self, key: &K) -> Option<&(Suspicion, Subject)> {
        if self.0.is_empty() { None } else { self.0.get(key).map(|entry| &**entry) }
    }
}
