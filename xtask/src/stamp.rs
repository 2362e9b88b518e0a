//! Skips an installation whose lock file has not changed.

use std::path::Path;

use anyhow::Result;
use xshell::Shell;

/// Runs `install` unless `directory` was last filled from this very `lock`.
///
/// The stamp is written last and lives inside the directory, so an interrupted or deleted
/// installation is made again.
pub fn install_once(
    sh: &Shell,
    directory: &Path,
    lock: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let stamp = directory.join(".installed-from");
    if sh.read_file(&stamp).is_ok_and(|installed| installed == lock) {
        return Ok(());
    }
    sh.remove_path(directory)?;
    install()?;
    Ok(sh.write_file(stamp, lock)?)
}
