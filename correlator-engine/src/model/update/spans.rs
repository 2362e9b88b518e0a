//! An export of spans arrives.

use crate::{
    model::{
        change::{Change, Judge},
        state::forest::SpanSource,
        world::World,
    },
    wire::{CallName, Export, Parent, SpanKind},
};

impl World {
    pub(super) fn take_spans(&mut self, export: Export, source: SpanSource, judge: &mut impl Judge) {
        self.history.prepare_for(&export.spans, &self.calls);
        let mut news = self.forest.add(export, source, self.now);
        self.name_exporters(&news);
        let borrowers: Vec<_> = news.iter().flat_map(|&id| self.borrowers(id)).collect();
        news.extend(borrowers);
        news.sort_by_cached_key(|&id| (self.forest.get(id).map(|span| span.end), id.span.0));
        news.dedup();
        self.learn_from_spans(&news);
        // What the causes show comes first, since the rules of spans leave a call alone that is suspect already.
        self.show_causes(judge);
        self.refine_owners();
        self.show_cancels(judge);
        for span in news.into_iter().filter_map(|id| self.forest.get(id)) {
            judge.judge(self, Change::Span(span));
        }
    }

    /// The spans named like the other calls that went out with the id of this call's span.
    fn borrowers(&self, id: Parent) -> Vec<Parent> {
        let span = self.forest.get(id).filter(|span| span.kind == SpanKind::Client);
        let Some(own) = span.and_then(|span| span.call_name()) else { return Vec::new() };
        let names = self.calls_carrying(id).flat_map(|call| CallName::all_of(&call.request));
        names
            .filter(|name| *name != own)
            .flat_map(|name| self.forest.of_call(&name))
            .map(|span| span.id)
            .collect()
    }
}
