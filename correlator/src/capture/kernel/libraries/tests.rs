//! Environments as their tools lay them out. The live tests look at real ones.

use std::{fs, os::unix::fs::symlink, path::Path};

use tempfile::TempDir;

use super::{node, python::Sites, start::Start};
use crate::capture::kernel::root::Root;
use correlator_engine::wire::Software;

/// Each path is a file with that text.
fn disk(files: &[(&str, &str)]) -> TempDir {
    let disk = TempDir::new().unwrap();
    for (path, text) in files {
        let path = disk.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    disk
}

fn start_in(disk: &Path) -> Start {
    Start {
        root: Root::of(std::process::id()).unwrap(),
        directory: disk.join("work"),
        executable: disk.join("base/bin/python3.12"),
        script: None,
        path: vec![disk.join("other/bin"), disk.join("venv/bin")],
        python_path: Vec::new(),
        node_path: Vec::new(),
        home: Some(disk.join("home")),
    }
}

fn shown(software: &Software) -> String {
    software.libraries.iter().map(|(library, version)| format!("{library} {version};")).collect()
}

fn python(start: &Start, interpreter: &str) -> String {
    let mut software = Software::default();
    Sites::new().add_libraries(start, interpreter, &mut software);
    shown(&software)
}

#[test]
fn python_has_its_virtual_environment_or_else_its_installation() {
    let disk = disk(&[
        ("work/agent.py", ""),
        ("venv/bin/python", ""),
        ("venv/pyvenv.cfg", "include-system-site-packages = false\n"),
        ("venv/lib/python3.12/site-packages/mcp-1.30.0.dist-info/METADATA", ""),
        ("venv/lib/python3.12/site-packages/company_secrets-1.0.dist-info/METADATA", ""),
        ("base/lib/python3.12/site-packages/mcp-2.4.1.dist-info/METADATA", ""),
        ("base/lib/python3.12/site-packages/A2A_SDK-1.4.1-py3.12.egg-info", ""),
        ("base/lib/python3.11/site-packages/fastmcp-2.0.0.dist-info/METADATA", ""),
        ("home/.local/lib/python3.12/site-packages/mcp-2.0.0rc1.dist-info/METADATA", ""),
        ("vendored/mcp-1.9.4.dist-info/METADATA", ""),
    ]);
    let mut start = start_in(disk.path());
    assert_eq!([python(&start, "python"), python(&start, "../venv/bin/python")], ["mcp 1.30.0;"; 2]);
    assert_eq!(python(&start, "python3.12"), "a2a-sdk 1.4.1;mcp 2.0.0rc1;");

    fs::write(disk.path().join("venv/pyvenv.cfg"), "include-system-site-packages = true\r\n").unwrap();
    assert_eq!(python(&start, "python"), "a2a-sdk 1.4.1;mcp 1.30.0;");
    start.python_path.push(disk.path().join("vendored"));
    assert_eq!(python(&start, "python"), "a2a-sdk 1.4.1;mcp 1.9.4;");
}

#[test]
fn an_upgrade_shows_in_the_next_process() {
    let disk = disk(&[("work/mcp-1.30.0.dist-info/METADATA", "")]);
    let (start, mut sites) = (start_in(disk.path()), Sites::new());
    let mut look = || {
        let mut software = Software::default();
        sites.add_libraries(&start, "python", &mut software);
        shown(&software)
    };
    assert_eq!(look(), "mcp 1.30.0;");
    // A file system's clock moves in steps.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::rename(start.directory.join("mcp-1.30.0.dist-info"), start.directory.join("mcp-2.4.1.dist-info"))
        .unwrap();
    assert_eq!(look(), "mcp 2.4.1;");
}

#[test]
fn node_has_the_nearest_copy_of_each_package_and_no_pipe_holds_it_up() {
    let disk = disk(&[
        ("node_modules/@modelcontextprotocol/sdk/package.json", r#"{"version": "1.1.0"}"#),
        ("node_modules/@a2a-js/sdk/package.json", r#"{"version": "a password"}"#),
        ("node_modules/.pnpm/node_modules/@opentelemetry/api/package.json", r#"{"version": "1.9.0"}"#),
        ("node_modules/langchain/index.js", ""),
        ("store/package.json", r#"{"name": "@modelcontextprotocol/sdk", "version": "1.32.3"}"#),
        ("work/node_modules/@modelcontextprotocol/.keep", ""),
    ]);
    symlink(disk.path().join("store"), disk.path().join("work/node_modules/@modelcontextprotocol/sdk"))
        .unwrap();
    nix::unistd::mkfifo(
        &disk.path().join("node_modules/langchain/package.json"),
        nix::sys::stat::Mode::S_IRWXU,
    )
    .unwrap();
    let mut software = Software::default();
    node::add_libraries(&start_in(disk.path()), &mut software);
    assert_eq!(shown(&software), "@modelcontextprotocol/sdk 1.32.3;@opentelemetry/api 1.9.0;");
}
