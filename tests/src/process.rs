//! A child process that a test talks to, and that never outlives the test.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// Turns a hang into a failure. No passing test comes near it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value, or gives up with `None`.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(value) = probe() {
            return Some(value);
        }
        thread::sleep(Duration::from_millis(10));
    }
    None
}

pub struct Process {
    child: Child,
    lines: Receiver<String>,
    stderr: NamedTempFile,
}

/// How a process ended.
#[derive(Debug)]
pub struct Exit {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    /// The lines that [`Process::read_line`] has not taken.
    pub stdout: Vec<String>,
    pub stderr: String,
}

impl Exit {
    #[track_caller]
    pub fn has_code(&self, expected: i32) -> &Self {
        assert_eq!(self.code, Some(expected), "exit code; standard error:\n{}", self.stderr);
        self
    }
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap())
            .process_group(0);
        let mut child = command.spawn().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.nix_pid(), signal).unwrap();
    }

    /// Of a correlator: its privileged process, which is its first child.
    pub fn keeper(&self) -> u32 {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid())).unwrap();
        children.split(' ').next().unwrap().parse().unwrap()
    }

    /// Stops both processes of a correlator while `work` runs, so that only its probes can see to that.
    pub fn while_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let both = [self.nix_pid(), Pid::from_raw(self.keeper().cast_signed())];
        both.iter().for_each(|&pid| kill(pid, Signal::SIGSTOP).unwrap());
        let result = work();
        both.iter().for_each(|&pid| kill(pid, Signal::SIGCONT).unwrap());
        result
    }

    pub fn write_line(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn read_line(&self) -> String {
        let line = self.next_line();
        line.unwrap_or_else(|| panic!("standard output ended; standard error:\n{}", self.stderr()))
    }

    /// Polls for something that the process will bring about, and fails if it exits first.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        let found = poll(|| {
            let exited = self.child.try_wait().unwrap().is_some();
            let value = probe();
            (exited || value.is_some()).then_some(value)
        });
        found.flatten().unwrap_or_else(|| panic!("{what} never came; standard error:\n{}", self.stderr()))
    }

    /// Waits for a line of standard error that has `words`, and gives what follows them.
    #[track_caller]
    pub fn wait_until_it_says(&mut self, words: &str) -> String {
        let path = self.stderr.path().to_owned();
        self.wait_for(words, || {
            Some(fs::read_to_string(&path).ok()?.split_once(words)?.1.split_once('\n')?.0.to_owned())
        })
    }

    /// Waits until standard error has shown this text so many times.
    #[track_caller]
    pub fn wait_until_it_repeats(&mut self, text: &str, times: usize) {
        let path = self.stderr.path().to_owned();
        self.wait_for(text, || {
            (fs::read_to_string(&path).ok()?.matches(text).count() >= times).then_some(())
        });
    }

    /// Closes standard input, which tells the test servers to stop, and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Exit {
        drop(self.child.stdin.take());
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else {
            panic!("the process did not exit; standard error:\n{}", self.stderr());
        };
        let stdout = std::iter::from_fn(|| self.next_line()).collect();
        Exit { code: status.code(), stdout, stderr: self.stderr() }
    }

    fn next_line(&self) -> Option<String> {
        match self.lines.recv_timeout(PATIENCE) {
            Err(RecvTimeoutError::Timeout) => panic!("no output came; standard error:\n{}", self.stderr()),
            result => result.ok(),
        }
    }

    fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    fn nix_pid(&self) -> Pid {
        Pid::from_raw(self.pid().cast_signed())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the child is reaped, its id may be someone else's.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = killpg(self.nix_pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
