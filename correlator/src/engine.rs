//! Decoding, the model and the rules as one machine: events in, records out, with no I/O and no clock.

use crate::{
    context::Parent,
    decode::Decoder,
    event::{Event, Flow, Skip},
    model::{Bearer, Model},
    observation::{Observation, Sighting},
    record::{Record, Summary},
    rules::{Marks, Options, Rules},
    span::Encoding,
    time::Time,
};

pub struct Engine {
    decoder: Decoder,
    model: Model,
    rules: Rules,
    summary: Summary,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        Self {
            decoder: Decoder::new().with_memory_tools(&options.memory_tools),
            model: Model::new(),
            rules: Rules::new(options),
            summary: Summary::default(),
        }
    }

    pub fn event(&mut self, event: Event) {
        self.decoder.event(event);
        self.pass_on();
    }

    pub fn next_skip(&mut self) -> Option<Skip> {
        self.decoder.next_skip()
    }

    /// Every event before `now` has been given.
    pub fn advance(&mut self, now: Time) {
        self.decoder.advance(now);
        self.pass_on();
        self.model.advance(now, &mut self.rules);
    }

    /// Judges an export that the gate holds. Gives `None` if it is malformed.
    pub fn screen(&mut self, body: &[u8], encoding: Encoding, now: Time) -> Option<Vec<(Parent, Marks)>> {
        let export = self.decoder.spans(body, encoding)?;
        let ids: Vec<_> = export.spans.iter().map(|span| span.id).collect();
        self.model.spans_at_once(now, export, &mut self.rules);
        Some(ids.into_iter().filter_map(|id| Some((id, self.rules.marks(self.model.world(), id)?))).collect())
    }

    /// Whether time alone, with no new event, has nothing urgent to bring.
    pub fn is_settled(&self) -> bool {
        self.model.is_settled()
    }

    /// Ends the open calls, and gives every finding its last word.
    pub fn finish(&mut self, now: Time) {
        self.decoder.finish();
        self.pass_on();
        self.model.finish(now, &mut self.rules);
        self.rules.finish();
    }

    pub fn records(&mut self) -> impl Iterator<Item = Record> {
        self.rules.records().drain(..).inspect(|record| self.summary.count(record))
    }

    /// Of the records that have been taken.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary { spans: self.model.world().forest.count, ..self.summary.clone() };
        summary.suppressed.clone_from(self.rules.suppressed());
        self.decoder.report(&mut summary.evictions);
        self.model.report(&mut summary.evictions);
        self.rules.report(&mut summary.evictions);
        summary
    }

    fn pass_on(&mut self) {
        for observation in self.decoder.observations() {
            match observation {
                Observation::Message(sighting, route, message) => {
                    self.model.message(sighting, &route, message);
                }
                Observation::Process(time, pid, change) => self.model.process(time, pid, change),
                Observation::Spans(Sighting { time, pid, flow, .. }, export) => {
                    let bearer =
                        if flow == Flow::Write { Bearer::Sender(pid) } else { Bearer::Receiver(pid) };
                    self.model.spans(time, export, bearer);
                }
                Observation::Blind(time) => self.model.blind(time),
                Observation::Gap(gap) => self.rules.records().push(Record::Gap(gap)),
            }
        }
        self.model.relieve(&mut self.rules);
    }
}
