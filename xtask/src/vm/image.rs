//! The guest's only file system: the package, and what the tests need of the host, at its paths there.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{apt, dist, python, workspace};

/// Busybox stands in for every other command.
const COMMANDS: [&str; 8] =
    ["install", "mount", "prlimit", "openssl", "sh", "setpriv", "systemctl", "unshare"];
const SYSTEMD: &str = "/lib/systemd/systemd";
/// Parts of the names of what no test program imports, and what is most of the library's size.
const UNUSED_PYTHON: [&str; 9] =
    ["site-packages", "test", "config-", "idlelib", "tkinter", "lib2to3", "ensurepip", "pydoc_data", ".opt-"];

pub struct Image {
    pub archive: PathBuf,
    pub init: String,
}

pub fn build(sh: &Shell, binary: &Path, filters: &str) -> Result<Image> {
    let directory = sh.create_dir("target/vm")?;
    let find = |command| apt::which(command).with_context(|| format!("`{command}` is not on PATH"));
    let (busybox, live, guest) = (find("busybox")?, test_binary(sh, "live")?, test_binary(sh, "guest")?);
    let commands = COMMANDS.into_iter().map(find).collect::<Result<Vec<_>>>()?;

    let mut script = format!("#!{}\n", find("sh")?.display());
    for (name, value) in [
        ("BUSYBOX", busybox.as_os_str()),
        ("SYSTEMD", SYSTEMD.as_ref()),
        ("LIVE_TESTS", live.as_os_str()),
        ("GUEST_TESTS", guest.as_os_str()),
        ("FILTERS", filters.as_ref()),
        ("PATH", &std::env::join_paths(commands.iter().filter_map(|command| command.parent()))?),
    ] {
        script += &format!("export {name}='{}'\n", value.to_string_lossy().replace('\'', r"'\''"));
    }
    let init = directory.join("init");
    sh.write_file(&init, script + include_str!("init.sh"))?;
    fs::set_permissions(&init, Permissions::from_mode(0o755))?;

    let mut files = python_files(sh)?;
    files.extend(commands.into_iter().chain([busybox, live, guest, SYSTEMD.into(), init.clone()]));
    let openssl = cmd!(sh, "openssl version -d").quiet().read()?;
    files.push(
        Path::new(openssl.split('"').nth(1).context("OpenSSL names no directory")?).join("openssl.cnf"),
    );
    let package = sh.create_temp_dir()?;
    dist::stage(sh, binary, package.path())?;
    let mut installed = Vec::new();
    collect(package.path(), &[], &mut installed)?;
    files.extend(libraries(sh, &[&files[..], &[binary.into()]].concat())?);
    let archive = directory.join("initramfs.cpio");
    // The kernel unpacks one archive after the other.
    let output = File::create(&archive)?;
    pack(sh, Path::new("/"), &files, &output)?;
    pack(sh, package.path(), &installed, &output)?;
    Ok(Image { archive, init: init.display().to_string() })
}

fn test_binary(sh: &Shell, name: &str) -> Result<PathBuf> {
    let messages = cmd!(sh, "cargo test --package correlator-tests --test {name} --no-run")
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let executable = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        if message["target"]["name"] == name {
            message["executable"].as_str().map(PathBuf::from)
        } else {
            None
        }
    };
    messages.lines().find_map(executable).with_context(|| format!("cargo built no test named {name}"))
}

/// The interpreter, its standard library and the test programs, but no installed package.
fn python_files(sh: &Shell) -> Result<Vec<PathBuf>> {
    let interpreter = python::program("new", "python");
    let query = "import sysconfig; print(sysconfig.get_path('stdlib'))";
    let library = cmd!(sh, "{interpreter} -c {query}").quiet().read()?;
    let mut files =
        vec![interpreter.canonicalize()?, python::directory("new").join("pyvenv.cfg"), interpreter];
    collect(Path::new(&library), &UNUSED_PYTHON, &mut files)?;
    for programs in ["demo", "tests/programs"] {
        collect(&workspace::root().join(programs), &[], &mut files)?;
    }
    Ok(files)
}

fn collect(directory: &Path, unwanted: &[&str], files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if unwanted.iter().any(|part| entry.file_name().to_string_lossy().contains(part)) {
            continue;
        }
        match entry.path() {
            path if path.is_dir() => collect(&path, unwanted, files)?,
            path => files.extend(path.exists().then_some(path)),
        }
    }
    Ok(())
}

/// The shared libraries that these files load.
fn libraries(sh: &Shell, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let linked = files.iter().filter(|file| file.extension().is_none_or(|it| it != "py" && it != "pyc"));
    // It fails for each file that is not dynamically linked.
    let listing = cmd!(sh, "ldd {linked...}").quiet().ignore_status().ignore_stderr().read()?;
    let paths = listing.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
    Ok(paths.map(PathBuf::from).collect())
}

fn pack(sh: &Shell, root: &Path, files: &[PathBuf], archive: &File) -> Result<()> {
    // The kernel makes no missing directory, and this order puts each before what it holds.
    let paths: BTreeSet<_> =
        files.iter().flat_map(|file| file.strip_prefix(root)).flat_map(Path::ancestors).collect();
    let list = workspace::root().join("target/vm/list");
    sh.write_file(&list, paths.iter().map(|path| format!("./{}\n", path.display())).collect::<String>())?;
    let status = Command::new("cpio")
        .args(["--create", "--format=newc", "--dereference", "--owner=0:0", "--quiet"])
        .current_dir(root)
        .stdin(File::open(list)?)
        .stdout(archive.try_clone()?)
        .status()?;
    ensure!(status.success(), "cpio could not pack the guest's files");
    Ok(())
}
