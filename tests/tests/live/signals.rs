//! The command gets each signal once, whoever else it was sent to.

use correlator_tests::{Process, correlator, plain};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

/// correlator, which leads its process group, and its command.
fn started(arguments: &str) -> (Process, Pid, Pid) {
    let run = correlator("run").wrapping(plain("count_signals.py").args(arguments)).start();
    let (own, command) = (run.pid().cast_signed(), run.read_line().parse().unwrap());
    (run, Pid::from_raw(own), Pid::from_raw(command))
}

/// correlator takes SIGTERM after the others, so any second copy of those would show before the end.
#[track_caller]
fn assert_no_more_come(run: Process) {
    run.signal(Signal::SIGTERM);
    assert_eq!(run.finish().has_code(0).stdout, [""; 0]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_signal_to_the_group_comes_once() {
    for signal in [Signal::SIGINT, Signal::SIGUSR1] {
        let (run, own, _) = started("");
        // A copy that came before the command had taken the first would merge with it.
        run.signal(Signal::SIGSTOP);
        killpg(own, signal).unwrap();
        assert_eq!(run.read_line(), signal.as_str());
        run.signal(Signal::SIGCONT);
        assert_no_more_come(run);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_signal_to_a_group_that_the_command_has_left_is_passed_on() {
    let (run, own, _) = started("--own-group");
    killpg(own, Signal::SIGINT).unwrap();
    assert_eq!(run.read_line(), "SIGINT");
    assert_no_more_come(run);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_signal_to_each_process_in_turn_comes_once() {
    let (run, own, command) = started("");
    for pid in [own, command] {
        kill(pid, Signal::SIGINT).unwrap();
    }
    assert_eq!(run.read_line(), "SIGINT");
    assert_no_more_come(run);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_signal_to_correlator_alone_is_passed_on() {
    let (run, ..) = started("");
    for _ in 0..3 {
        run.signal(Signal::SIGINT);
        assert_eq!(run.read_line(), "SIGINT");
    }
    assert_no_more_come(run);
}
