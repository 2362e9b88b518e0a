//! `correlator generate`: the manual pages and shell completions, for those who make packages.

use std::{fs, io, path::PathBuf};

use anyhow::Context;
use clap_complete::Shell;
use clap_mangen::Man;

use super::exit::Failure;

const EXIT_STATUS: &str = include_str!("../../man/exit_status.roff");
const COMMAND_STATUS: &str = include_str!("../../man/command_status.roff");
const FILES: &str = include_str!("../../man/files.roff");
const ENDING_SIGNALS: &str = include_str!("../../man/ending_signals.roff");
const ENVIRONMENT: &str = include_str!("../../man/environment.roff");
const SEE_ALSO: &str = include_str!("../../man/see_also.roff");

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

    fn write(&self, command: fn() -> clap::Command) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut command(), "correlator", &self.directory)?;
        }
        let mut main = command().disable_help_subcommand(true);
        main.build();
        for command in main.get_subcommands().filter(|it| !it.is_hide_set()).chain([&main]) {
            let (manual, mut page) = (Man::new(command.clone()), Vec::new());
            manual.render(&mut page)?;
            page.extend(sections(command.get_name()).iter().chain(&[SEE_ALSO]).flat_map(|it| it.bytes()));
            fs::write(self.directory.join(manual.get_filename()), page)?;
        }
        Ok(())
    }
}

/// What follows the options on a command's page.
fn sections(command: &str) -> &'static [&'static str] {
    match command {
        "run" => &[include_str!("../../man/run.roff"), EXIT_STATUS, COMMAND_STATUS, ENVIRONMENT, FILES],
        "watch" => &[include_str!("../../man/watch.roff"), ENDING_SIGNALS, EXIT_STATUS, ENVIRONMENT, FILES],
        "gate" => &[include_str!("../../man/gate.roff"), ENDING_SIGNALS, EXIT_STATUS, ENVIRONMENT, FILES],
        "replay" => &[include_str!("../../man/replay.roff"), EXIT_STATUS, ENVIRONMENT, FILES],
        "explain" => &[include_str!("../../man/explain.roff")],
        "doctor" => &[include_str!("../../man/doctor.roff")],
        _ => &[include_str!("../../man/correlator.roff"), EXIT_STATUS, COMMAND_STATUS, ENVIRONMENT, FILES],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_page_has_examples_and_exit_codes_and_the_long_running_commands_have_files_and_signals() {
        for command in ["correlator", "run", "watch", "gate", "replay", "explain", "doctor"] {
            let page = sections(command).concat();
            let has = |heading| page.lines().any(|line| line.replace('"', "") == format!(".SH {heading}"));
            let is_brief = ["explain", "doctor"].contains(&command);
            let expected = [true, true, !is_brief, !is_brief];
            assert_eq!(["EXAMPLES", "EXIT STATUS", "FILES", "SIGNALS"].map(has), expected, "{command}");
        }
    }
}
