//! Gives recordings to the engine, merged by time if there are several.

use anyhow::{Result, bail, ensure};

use super::{
    alignment::{Alignment, Reading},
    reader::Reader,
};
use crate::{
    engine::Engine,
    record::{Summary, Survivor},
    recording::{
        format::{Entry, Line},
        restore::Restorer,
    },
    table::Evictions,
    wall_clock::WallClock,
    wire::{Export, Flow, GapReason, Host, LATE_WRITE, Observation, Time},
};

const MAX_EVICTION_NAMES: usize = 64;

pub struct Player {
    tracks: Vec<Track>,
    alignment: Alignment,
    /// The latest time of any line.
    latest: Time,
    evictions: Evictions,
}

struct Track {
    reader: Reader,
    restorer: Restorer,
    /// With whether lines are missing before it.
    next: Option<(Line, bool)>,
    clock: Option<Time>,
    /// What is added to its times.
    shift: i64,
    /// Of the next line, if calls tie its host's clock to another.
    reading: Option<Reading>,
    wall_clock: WallClock,
}

impl Track {
    /// Hosts that share no call have only the wall clock in common, so their lines follow its steps. A single
    /// recording keeps its own time.
    fn read(&mut self, alignment: &Alignment) -> Result<Option<(Line, bool)>> {
        let mut next = self.reader.next_line()?;
        if let Some((line, _)) = &mut next
            && self.restorer.0 != Host::default()
        {
            self.reading = alignment.at(self.restorer.0, Time(line.time));
            if let Entry::ClockStep { ahead } = line.entry {
                self.wall_clock.step(Time(line.time), ahead);
                (self.shift, line.entry) = (ahead, Entry::Unknown);
            }
            line.shift(self.reading.map_or(self.shift, |reading| reading.offset));
        }
        Ok(next)
    }

    /// Puts spans that came with a line on the clock that the line is on.
    fn align(&self, export: &mut Export, now: Time, reading: Reading, alignment: &Alignment) {
        self.wall_clock.take_in(export, now.shifted(reading.offset.saturating_neg()));
        let aligned =
            |time: Time| time.shifted(alignment.at(self.restorer.0, time).unwrap_or(reading).offset);
        for span in &mut export.spans {
            span.end = aligned(span.end);
            span.start = aligned(span.start).min(span.end);
        }
    }

    /// Nothing that is yet to come from it happened before this time.
    fn complete_until(&self) -> Time {
        match &self.next {
            None => Time::END,
            Some((Line { time, entry: Entry::Clock, .. }, _)) => Time(*time),
            Some((line, _)) => self.clock.unwrap_or(Time(line.time)),
        }
    }
}

impl Player {
    /// Several recordings are opened twice, since a first reading compares their clocks.
    pub fn new(mut open: impl FnMut() -> Result<Vec<Reader>>) -> Result<Self> {
        let mut readers = open()?;
        ensure!(
            readers.len() <= Host::MAX.into(),
            "at most {} recordings can be replayed at once",
            Host::MAX
        );
        let mut alignment = Alignment::default();
        if readers.len() > 1 {
            alignment = Alignment::of(readers)?;
            readers = open()?;
        }
        let first_host = u16::from(readers.len() > 1);
        let mut tracks = Vec::<Track>::new();
        for (reader, host) in readers.into_iter().zip(first_host..) {
            let id = Some(&reader.header.id).filter(|id| !id.is_empty());
            if let Some(twin) = tracks.iter().find(|track| Some(&track.reader.header.id) == id) {
                bail!(
                    "{} and {} are the same recording; give it once, or join its parts with `cat`",
                    twin.reader.name,
                    reader.name
                );
            }
            let mut track = Track {
                reader,
                restorer: Restorer(Host(host)),
                next: None,
                clock: None,
                shift: 0,
                reading: None,
                wall_clock: WallClock::default(),
            };
            track.next = track.read(&alignment)?;
            tracks.push(track);
        }
        Ok(Self { tracks, alignment, latest: Time::default(), evictions: Evictions::new() })
    }

    pub fn recordings(&self) -> impl Iterator<Item = (Host, &Reader)> {
        self.tracks.iter().map(|track| (track.restorer.0, &track.reader))
    }

    /// Of several hosts, what has been found out about their clocks.
    pub fn clocks(&self) -> Vec<String> {
        let name = |host| {
            let reader = self.recordings().find(|&(own, _)| own == host);
            reader.map(|(_, it)| format!("{} ({})", it.name, it.header.host)).unwrap_or_default()
        };
        let hosts = self.recordings().map(|(host, _)| host).filter(|&host| host != Host::default());
        hosts.filter_map(|host| self.alignment.describe(host, name)).collect()
    }

    /// Plays the earliest line. Returns whether there was one.
    pub fn step(&mut self, engine: &mut Engine) -> Result<bool> {
        let waiting = self.tracks.iter_mut().filter_map(|track| Some((track.next.as_ref()?.0.time, track)));
        let Some((_, track)) = waiting.min_by_key(|(time, _)| *time) else { return Ok(false) };
        let reading = track.reading;
        let following = track.read(&self.alignment)?;
        let Some((line, follows_hole)) = std::mem::replace(&mut track.next, following) else {
            return Ok(false);
        };
        let (time, restorer) = (Time(line.time), track.restorer);
        self.latest = self.latest.max(time);
        if let Some(reading) = reading {
            engine.tie_clock(restorer.0, reading.reference, reading.error);
        }
        if follows_hole {
            lose_sight(engine, time);
        }
        match line.entry {
            Entry::Clock => {
                track.clock = Some(time);
                let others = self.tracks.iter().filter(|other| other.restorer.0 != restorer.0);
                engine.advance(others.map(Track::complete_until).fold(time, Time::min));
            }
            Entry::Spans { seen: None, resources, left_out } => {
                let mut export = restorer.export(resources, left_out);
                reading.into_iter().for_each(|it| track.align(&mut export, time, it, &self.alignment));
                engine.screened(time, export);
            }
            Entry::End { evictions, command_exit, left_running } => {
                let survivors = left_running
                    .into_iter()
                    .map(|(pid, program)| Survivor { pid: restorer.0.pid(pid).shown(), program });
                if let Some(code) = command_exit {
                    engine.command_ended(code, survivors);
                }
                evictions.into_iter().for_each(|(name, count)| self.evicted(name, count));
            }
            entry => {
                let mut observation = restorer.observation(time, entry);
                if let (Some(Observation::Spans(seen, export)), Some(reading)) = (&mut observation, reading) {
                    track.align(export, time, reading, &self.alignment);
                    // Spans have their sender's clock, so its sighting of them must be the one that counts.
                    if seen.flow == Flow::Read {
                        seen.time = seen.time + LATE_WRITE + reading.error;
                    }
                }
                observation.into_iter().for_each(|it| engine.observe(it));
            }
        }
        Ok(true)
    }

    /// Returns a warning for each way in which a recording was not whole.
    pub fn finish(&self, engine: &mut Engine) -> Vec<String> {
        let mut warnings = Vec::new();
        for Track { reader, .. } in &self.tracks {
            warnings.extend(reader.damage());
            if !reader.has_ended {
                warnings.push(format!("{} is cut short, and was read up to the cut", reader.name));
                lose_sight(engine, self.latest);
            }
        }
        engine.finish(self.latest);
        warnings
    }

    pub fn summary(&self, engine: &Engine) -> Summary {
        let mut summary = engine.summary();
        summary.evictions.extend(&self.evictions);
        summary
    }

    fn evicted(&mut self, mut name: String, count: u64) {
        name.retain(|letter| !letter.is_control());
        if let Some(total) = self.evictions.get_mut(name.as_str()) {
            *total = total.saturating_add(count);
        } else if self.evictions.len() < MAX_EVICTION_NAMES {
            self.evictions.insert(name.leak(), count);
        }
    }
}

fn lose_sight(engine: &mut Engine, time: Time) {
    engine.observe(Observation::Blind(time));
    engine.gap(GapReason::RecordingIncomplete, time);
}
