//! `correlator generate`: the manual pages and shell completions, for those who make packages.

use std::{fs, path::PathBuf};

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, Failure};

#[derive(clap::Args)]
pub struct Generate {
    /// Where to write them
    directory: PathBuf,
}

impl Generate {
    pub fn execute(self) -> Result<u8, Failure> {
        self.write().with_context(|| format!("cannot write to {}", self.directory.display()))?;
        Ok(0)
    }

    fn write(&self) -> std::io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut Command::command(), "correlator", &self.directory)?;
        }
        clap_mangen::generate_to(Command::command(), &self.directory)
    }
}
