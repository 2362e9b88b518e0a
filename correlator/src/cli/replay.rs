//! `correlator replay`: judges recordings again, with no probes and no privilege.

use std::{
    fs::File,
    io::{self, BufReader, Seek},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{exit::Failure, reporting::Reporting, signals};
use crate::output::{Outputs, terminal::Notices};
use correlator_engine::{
    Engine,
    replay::{Player, Reader},
};

/// A replay that is over sooner shows no progress.
const PROGRESS_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Replay {
    /// A file that --record wrote; several are judged together, as the parts of one or as different hosts'
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reporting: Reporting,
}

impl Replay {
    pub fn execute(mut self) -> Result<u8, Failure> {
        self.reporting.forget_configured_outputs();
        signals::survive_size_limit()?;
        let files = self.files.iter().map(|path| open(path, self.files.len() > 1));
        let files: Vec<_> = files.collect::<Result<_>>().map_err(Failure::usage)?;
        let readers = || {
            let parts = self.files.iter().zip(&files).map(|(path, file)| read(path, file));
            parts.collect::<Result<_>>().map(Reader::join_parts)
        };
        let mut player = Player::new(readers).map_err(Failure::usage)?;
        let mut engine = Engine::new(self.reporting.rules());
        let hosts: Vec<_> = player.recordings().map(|(_, reader)| reader.header.host.as_str()).collect();
        let outputs = Outputs::of_host(hosts.join(", "), Notices::AtTheEnd)?;
        let mut outputs =
            self.reporting.complete(outputs, self.reporting.prepare(None, None, &Default::default())?)?;
        if player.recordings().count() > 1 {
            for (host, Reader { name, header, .. }) in player.recordings() {
                outputs.say(&format!(
                    "pids of {name} ({}) are shown plus {}",
                    header.host,
                    host.pid(0).shown()
                ));
            }
        }
        player.clocks().iter().for_each(|finding| outputs.say(finding));
        for (_, Reader { name, .. }) in player.recordings().filter(|(_, reader)| reader.header.part > 0) {
            outputs
                .say(&format!("{name} lacks its earlier parts, so faults in its first minute can be missed"));
        }
        if !self.reporting.rules().memory_tools.is_empty() {
            outputs.say("memory tools are those that were configured while recording");
        }

        let size = self.files.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        let mut next_progress = Instant::now() + PROGRESS_PAUSE;
        while player.step(&mut engine).map_err(Failure::usage)? {
            write_records(&mut engine, &mut outputs);
            if next_progress <= Instant::now() {
                next_progress = Instant::now() + PROGRESS_PAUSE;
                outputs.refresh(|| engine.summary());
                if !self.reporting.uses_standard_output() {
                    let read = player.recordings().map(|(_, reader)| reader.bytes_read).sum();
                    outputs.show_progress(progress(read, size));
                }
                outputs.flush();
            }
        }
        let warnings = player.finish(&mut engine);
        write_records(&mut engine, &mut outputs);
        warnings.iter().for_each(|warning| outputs.warn(warning));
        Ok(self.reporting.conclude(outputs, &player.summary(&engine), None))
    }
}

/// Unlike capture, a replay can wait for its outputs.
fn write_records(engine: &mut Engine, outputs: &mut Outputs) {
    for record in engine.records() {
        outputs.record(&record);
        outputs.await_room();
    }
}

/// A pipe that must be read twice is first copied to a file with no name.
fn open(path: &Path, is_read_twice: bool) -> Result<Arc<File>> {
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    if is_read_twice && file.stream_position().is_err() {
        let copy = tempfile::tempfile().and_then(|mut copy| io::copy(&mut file, &mut copy).map(|_| copy));
        file = copy.with_context(|| format!("cannot copy {} to a temporary file", path.display()))?;
    }
    Ok(file.into())
}

fn read(path: &Path, file: &Arc<File>) -> Result<Reader> {
    // A pipe is read once, and is at its start.
    _ = (&**file).rewind();
    Reader::open(path.display().to_string(), Box::new(BufReader::new(file.clone())))
}

/// The size of a pipe is zero.
fn progress(read: u64, size: u64) -> String {
    if size == 0 || read > size {
        return format!("replaying: {}", bytesize::ByteSize(read));
    }
    format!("replaying: {}% of {}", read * 100 / size, bytesize::ByteSize(size))
}
