//! What is measured, and how often.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Released,
    Current,
}

pub const BOTH_BUILDS: [Build; 2] = [Build::Released, Build::Current];

#[derive(clap::Args)]
pub struct Setup {
    #[arg(long)]
    correlator: PathBuf,
    /// The name of the released build, for the head of the table
    #[arg(long)]
    pub released: String,
    #[arg(long)]
    released_correlator: PathBuf,
    /// This program, built against the released engine
    #[arg(long)]
    released_bench: PathBuf,
    /// The object file of the copy-only probe
    #[arg(long)]
    pub floor: PathBuf,
    #[arg(long)]
    pub python: PathBuf,
    /// Of most rows. Noisy rows take a multiple of it, and slow ones half
    #[arg(long, default_value_t = 6, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub rounds: usize,
}

impl Setup {
    pub fn correlator(&self, build: Build) -> &Path {
        match build {
            Build::Released => &self.released_correlator,
            Build::Current => &self.correlator,
        }
    }

    pub fn bench(&self, build: Build) -> std::io::Result<PathBuf> {
        match build {
            Build::Released => Ok(self.released_bench.clone()),
            Build::Current => std::env::current_exe(),
        }
    }

    pub fn few_rounds(&self) -> usize {
        self.rounds.div_ceil(2)
    }
}
