//! `cargo xtask fuzz`: a spell of each target in `fuzz/`, which goes on from the corpus of the last.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::setup;

const CARGO_FUZZ_VERSION: &str = "0.13.2";
const SECONDS: u32 = 30;

#[derive(clap::Args)]
pub struct Options {
    /// For each target
    #[arg(long, default_value_t = SECONDS)]
    seconds: u32,
    /// [default: all]
    targets: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { seconds: SECONDS, targets: Vec::new() }
    }
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    setup::install_crate(sh, "cargo-fuzz", CARGO_FUZZ_VERSION)?;
    let mut targets = options.targets.clone();
    if targets.is_empty() {
        targets.extend(cmd!(sh, "cargo fuzz list").read()?.lines().map(String::from));
    }
    let seconds = options.seconds.to_string();
    for target in targets {
        let corpus = sh.create_dir(format!("fuzz/corpus/{target}"))?;
        // Our parsers have no `unsafe` code, so they need no sanitizer, and stable Rust will do.
        cmd!(sh, "cargo fuzz run --dev --sanitizer none --features libfuzzer --target-dir target/fuzz")
            .arg(target)
            .arg(corpus)
            .args(["fuzz/seeds", "--", "-dict=fuzz/words.dict", "-verbosity=0", "-print_final_stats=1"])
            .arg(format!("-max_total_time={seconds}"))
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
            .run()?;
    }
    Ok(())
}
