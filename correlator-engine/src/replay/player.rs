//! Gives recordings to the engine, merged by time if there are several.

use anyhow::{Result, bail, ensure};

use super::reader::Reader;
use crate::{
    engine::Engine,
    record::{Summary, Survivor},
    recording::{
        format::{Entry, Line},
        restore::Restorer,
    },
    table::Evictions,
    wire::{GapReason, Host, Observation, Time},
};

const MAX_EVICTION_NAMES: usize = 64;

pub struct Player {
    tracks: Vec<Track>,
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
}

impl Track {
    /// Several hosts have only the wall clock in common, so their lines follow its steps. One keeps its own time.
    fn read(&mut self) -> Result<Option<(Line, bool)>> {
        let mut next = self.reader.next_line()?;
        if let Some((line, _)) = &mut next
            && self.restorer.0 != Host::default()
        {
            if let Entry::ClockStep { ahead } = line.entry {
                (self.shift, line.entry) = (ahead, Entry::Unknown);
            }
            line.shift(self.shift);
        }
        Ok(next)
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
    pub fn new(readers: Vec<Reader>) -> Result<Self> {
        ensure!(
            readers.len() <= Host::MAX.into(),
            "at most {} recordings can be replayed at once",
            Host::MAX
        );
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
            let mut track =
                Track { reader, restorer: Restorer(Host(host)), next: None, clock: None, shift: 0 };
            track.next = track.read()?;
            tracks.push(track);
        }
        Ok(Self { tracks, latest: Time::default(), evictions: Evictions::new() })
    }

    pub fn recordings(&self) -> impl Iterator<Item = (Host, &Reader)> {
        self.tracks.iter().map(|track| (track.restorer.0, &track.reader))
    }

    /// Plays the earliest line. Returns whether there was one.
    pub fn step(&mut self, engine: &mut Engine) -> Result<bool> {
        let waiting = self.tracks.iter_mut().filter_map(|track| Some((track.next.as_ref()?.0.time, track)));
        let Some((_, track)) = waiting.min_by_key(|(time, _)| *time) else { return Ok(false) };
        let following = track.read()?;
        let Some((line, follows_hole)) = std::mem::replace(&mut track.next, following) else {
            return Ok(false);
        };
        let (time, restorer) = (Time(line.time), track.restorer);
        self.latest = self.latest.max(time);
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
                engine.screened(time, restorer.export(resources, left_out));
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
            entry => restorer.observation(time, entry).into_iter().for_each(|it| engine.observe(it)),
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
