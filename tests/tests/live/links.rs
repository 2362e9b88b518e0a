//! Root writes through no link that another user controls.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};

use correlator_tests::{Program, shell};

use crate::files::{Directory, EARLIER};

const NOBODY: u32 = 65534;
const REFUSAL: &str = "another user's symbolic link";

fn link(directory: &Directory, name: &str, target: &str, owner: u32) {
    symlink(target, directory.path(name)).unwrap();
    lchown(directory.path(name), Some(owner), None).unwrap();
}

fn folder(directory: &Directory, name: &str, owner: u32, mode: u32) {
    fs::create_dir(directory.path(name)).unwrap();
    lchown(directory.path(name), Some(owner), None).unwrap();
    fs::set_permissions(directory.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn another_users_link_is_refused_at_any_depth() {
    let directory = Directory::new();
    folder(&directory, "theirs", NOBODY, 0o755);
    folder(&directory, "open", 0, 0o777);
    link(&directory, "to-file", "earlier", NOBODY);
    link(&directory, "dangling", "new", NOBODY);
    link(&directory, "to-folder", ".", NOBODY);
    link(&directory, "ours-to-theirs", "to-folder/earlier", 0);
    link(&directory, "theirs/ours", "..", 0);
    link(&directory, "open/ours", "..", 0);
    for flag in ["--json", "--html", "--record"] {
        directory.refuses(&format!("run {flag} to-file -- true"), 125, REFUSAL);
    }
    for path in [
        "dangling",
        "to-folder/new",
        "to-folder/theirs/../earlier",
        "ours-to-theirs",
        "theirs/ours/new",
        "open/ours/new",
    ] {
        directory.refuses(&format!("run --json {path} -- true"), 125, REFUSAL);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn our_own_links_are_followed() {
    let directory = Directory::new();
    folder(&directory, "sticky", 0, 0o1777);
    link(&directory, "sticky/up", "..", 0);
    link(&directory, "to-file", "sticky/up/earlier", 0);
    link(&directory, "loop", "loop", 0);
    directory.refuses("run --json loop -- true", 125, "Too many levels");
    directory.correlator("run --json to-file -- true").run().has_code(0);
    assert!(directory.read("earlier").starts_with(r#"{"type":"start""#));
    for script in [r#""$@" /dev/stdout"#, r#""$@" /dev/fd/3 3>&1"#] {
        let exit = shell(script).followed_by(directory.correlator("replay recording --json")).run();
        assert!(exit.has_code(0).stdout[0].starts_with(r#"{"type":"start""#), "{exit:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn under_sudo_the_invokers_link_leads_only_to_the_invokers_directories() {
    let directory = Directory::new();
    folder(&directory, "home", NOBODY, 0o755);
    link(&directory, "to-home", "home", NOBODY);
    link(&directory, "home/to-roots", "..", NOBODY);
    let sudo = |path| {
        let command = directory.correlator(&format!("run --json {path} -- true"));
        command.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string()).run()
    };
    sudo("to-home/records").has_code(0);
    assert_eq!(fs::metadata(directory.path("home/records")).unwrap().uid(), NOBODY);
    assert!(sudo("home/to-roots/earlier").has_code(125).stderr.contains(REFUSAL));
    directory.is_untouched();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_hard_link_and_another_users_pipe_are_not_written_to() {
    let directory = Directory::new();
    fs::hard_link(directory.path("earlier"), directory.path("twin")).unwrap();
    directory.correlator("run --json twin -- true").run().has_code(0);
    assert_eq!(directory.read("earlier"), EARLIER);

    Program::new("mkfifo").arg(directory.path("pipe")).run().has_code(0);
    lchown(directory.path("pipe"), Some(NOBODY), None).unwrap();
    directory.refuses("run --json pipe -- true", 125, "another user's named pipe");
}
