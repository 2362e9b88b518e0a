//! The running processes whose TLS is not read: a warning when each program is first met, and a count while they last.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use correlator_engine::wire::{Gap, Pid};

const MAX_PROCESSES: usize = 4096;
/// Further programs are counted together, and named only in the summary.
const MAX_PROGRAMS: usize = 64;
const OTHER_PROGRAMS: &str = "(other)";
/// Where no reason is known, as when a new process was faster than its probes, the trouble may be over.
const WITHOUT_REASON: Duration = Duration::from_secs(300);
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Unread {
    /// Each with its program's label, and when it stops counting if it still runs then.
    processes: BTreeMap<Pid, (String, Option<Instant>)>,
    /// A label stays, with a count of zero.
    labels: BTreeSet<String>,
    warned: BTreeSet<(String, Option<String>)>,
    checked: Option<Instant>,
}

impl Unread {
    /// Takes the gap of an encrypted connection, and gives a warning if that is news.
    pub fn note(&mut self, gap: &Gap, reason: Option<&str>) -> Option<String> {
        let (pid, program) = (gap.pid?, gap.program.as_deref().unwrap_or("unknown"));
        // A process chooses its own name.
        let mut label = program.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "_");
        if self.labels.len() >= MAX_PROGRAMS && !self.labels.contains(&label) {
            label = OTHER_PROGRAMS.into();
        }
        self.labels.insert(label.clone());
        if self.processes.len() < MAX_PROCESSES || self.processes.contains_key(&pid) {
            let until = reason.is_none().then(|| Instant::now() + WITHOUT_REASON);
            self.processes.insert(pid, (label.clone(), until));
        }
        let is_news =
            self.warned.len() < 2 * MAX_PROGRAMS && self.warned.insert((label, reason.map(String::from)));
        is_news.then(|| match reason {
            Some(reason) => format!("the TLS of {program} (pid {pid}) is not read: {reason}"),
            None => format!(
                "a TLS connection of {program} (pid {pid}) is not read: it was over before the probes were attached, \
                 or its library is unknown"
            ),
        })
    }

    pub fn forget_ended(&mut self, is_running: impl Fn(Pid) -> bool) {
        if self.processes.is_empty() || self.checked.is_some_and(|checked| checked.elapsed() < RECHECK) {
            return;
        }
        let now = *self.checked.insert(Instant::now());
        self.processes.retain(|&pid, (_, until)| is_running(pid) && until.is_none_or(|until| now < until));
    }

    pub fn by_program(&self) -> BTreeMap<String, u64> {
        let count =
            |label: &String| self.processes.values().filter(|(known, _)| known == label).count() as u64;
        self.labels.iter().map(|label| (label.clone(), count(label))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::wire::{GapReason, Time};

    fn gap(pid: Pid, program: &str) -> Gap {
        Gap { pid: Some(pid), program: Some(program.into()), ..Gap::new(GapReason::Tls, Time(1)) }
    }

    #[test]
    fn a_program_is_warned_of_once_and_each_process_counts_until_it_ends() {
        let mut unread = Unread::default();
        let warnings = [1, 1, 2].map(|pid| unread.note(&gap(pid, "wget"), Some("why")));
        assert_eq!(warnings, [Some("the TLS of wget (pid 1) is not read: why".into()), None, None]);
        assert_eq!(unread.by_program()["wget"], 2);
        unread.forget_ended(|pid| pid == 2);
        assert_eq!(unread.by_program()["wget"], 1);
    }

    #[test]
    fn labels_are_plain_and_few() {
        let mut unread = Unread::default();
        (0..100).for_each(|pid| drop(unread.note(&gap(pid, &format!("a\"\n{pid}")), None)));
        let counts = unread.by_program();
        assert_eq!((counts.len(), counts["a__0"], counts[OTHER_PROGRAMS]), (MAX_PROGRAMS + 1, 1, 36));
    }
}
