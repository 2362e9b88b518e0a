//! `correlator generate`: the manual pages and shell completions, for those who make packages.

use std::{fs, path::PathBuf};

use anyhow::Context;
use clap_complete::Shell;

use super::exit::Failure;

#[derive(clap::Args)]
pub struct Generate {
    /// Where to write them
    directory: PathBuf,
}

impl Generate {
    pub fn execute(self, command: fn() -> clap::Command) -> Result<u8, Failure> {
        self.write(command).with_context(|| format!("cannot write to {}", self.directory.display()))?;
        Ok(0)
    }

    fn write(&self, command: fn() -> clap::Command) -> std::io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut command(), "correlator", &self.directory)?;
        }
        clap_mangen::generate_to(command(), &self.directory)
    }
}
