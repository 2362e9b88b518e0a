//! The processes with traffic that cannot be read: a warning when each program is first met, and a count while it lasts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use correlator_engine::wire::{Gap, GapReason, Pid};

const MAX_PROCESSES: usize = 4096;
/// Further programs are counted together, and named only in the summary.
const MAX_LABELS: usize = 64;
const MAX_CAUSES: usize = 4;
const OTHER_PROGRAMS: &str = "(other)";
const UNKNOWN_CAUSE: &str =
    "it was over before the probes were attached, is inside other TLS, or its library is unknown";
/// A gap counts for at least so long, so that a series of short connections gives a steady count.
const DOUBT: Duration = Duration::from_secs(300);
const RECHECK: Duration = Duration::from_secs(1);

/// A program's name in plain letters, and what cannot be read.
type Label = (String, GapReason);

#[derive(Default)]
pub struct Unread {
    /// Each with the time of its latest gap.
    processes: BTreeMap<(Pid, Label), Instant>,
    /// Each with the causes that have been warned of. A label stays, with a count of zero, until its place is needed.
    labels: BTreeMap<Label, BTreeSet<String>>,
    checked: Option<Instant>,
}

impl Unread {
    /// Gives a warning if the gap is news. `obstacle` is what keeps the process's TLS from being read, if that is known.
    pub fn note(&mut self, gap: &Gap, obstacle: Option<&str>) -> Option<String> {
        let (traffic, cause) = match gap.reason {
            _ if gap.excused => return None,
            GapReason::Tls => ("a TLS connection", obstacle.unwrap_or(UNKNOWN_CAUSE)),
            GapReason::IoUring => ("a stream", "it goes through io_uring"),
            GapReason::Websocket | GapReason::ContentEncoding => ("some traffic", gap.reason.describe()),
            _ => return None,
        };
        let (pid, program) = (gap.pid?, gap.program.as_deref().unwrap_or("unknown"));
        let label = self.label(program, gap.reason);
        let process = (pid, label.clone());
        if self.processes.len() < MAX_PROCESSES || self.processes.contains_key(&process) {
            self.processes.insert(process, Instant::now());
        }
        let warned = self.labels.entry(label).or_default();
        let is_news = warned.len() < MAX_CAUSES && warned.insert(cause.into());
        is_news.then(|| format!("cannot read {traffic} of {program} (pid {pid}): {cause}"))
    }

    /// Whether it is time for [`Self::forget_ended`].
    pub fn is_due(&self) -> bool {
        !self.processes.is_empty() && self.checked.is_none_or(|checked| checked.elapsed() >= RECHECK)
    }

    /// `lasts` says whether the cause of a process's gap is still there.
    pub fn forget_ended(
        &mut self,
        now: Instant,
        is_running: impl Fn(Pid) -> bool,
        lasts: impl Fn(Pid, GapReason) -> bool,
    ) {
        self.checked = Some(now);
        self.processes.retain(|&(pid, (_, reason)), latest| {
            is_running(pid) && (now < *latest + DOUBT || lasts(pid, reason))
        });
    }

    pub fn counts(&self) -> BTreeMap<Label, u64> {
        let mut counts: BTreeMap<_, _> = self.labels.keys().map(|label| (label.clone(), 0)).collect();
        for (_, label) in self.processes.keys() {
            counts.get_mut(label).into_iter().for_each(|count| *count += 1);
        }
        counts
    }

    /// A process chooses its own name.
    fn label(&mut self, program: &str, reason: GapReason) -> Label {
        let mut label =
            (program.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "_"), reason);
        if self.labels.len() >= MAX_LABELS && !self.labels.contains_key(&label) {
            let counts = self.counts();
            self.labels.retain(|known, _| counts[known] > 0);
            if self.labels.len() >= MAX_LABELS {
                label.0 = OTHER_PROGRAMS.into();
            }
        }
        label
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::wire::Time;

    fn gap(pid: Pid, program: &str) -> Gap {
        Gap { pid: Some(pid), program: Some(program.into()), ..Gap::new(GapReason::Tls, Time(1)) }
    }

    fn count(unread: &Unread, program: &str) -> u64 {
        unread.counts()[&(program.into(), GapReason::Tls)]
    }

    #[test]
    fn a_program_is_warned_of_once_and_each_process_counts_until_it_ends() {
        let mut unread = Unread::default();
        let warnings = [1, 1, 2].map(|pid| unread.note(&gap(pid, "wget"), Some("why")));
        assert_eq!(warnings, [Some("cannot read a TLS connection of wget (pid 1): why".into()), None, None]);
        assert_eq!(count(&unread, "wget"), 2);
        unread.forget_ended(Instant::now() + 2 * DOUBT, |pid| pid == 2, |_, _| true);
        assert_eq!(count(&unread, "wget"), 1);
    }

    #[test]
    fn a_process_counts_for_a_while_or_as_long_as_the_cause_lasts() {
        let mut unread = Unread::default();
        (1..=2).for_each(|pid| drop(unread.note(&gap(pid, "python"), None)));
        for (wait, connected, expected) in [(DOUBT / 2, 0, 2), (2 * DOUBT, 1, 1), (2 * DOUBT, 0, 0)] {
            unread.forget_ended(Instant::now() + wait, |_| true, |pid, _| pid == connected);
            assert_eq!(count(&unread, "python"), expected);
        }
    }

    #[test]
    fn an_excused_program_is_neither_named_nor_counted() {
        let mut unread = Unread::default();
        assert_eq!(unread.note(&Gap { excused: true, ..gap(1, "git") }, Some("why")), None);
        assert!(unread.counts().is_empty());
    }

    #[test]
    fn labels_are_plain_and_few() {
        let mut unread = Unread::default();
        (0..100).for_each(|pid| drop(unread.note(&gap(pid, &format!("a\"\n{pid}")), None)));
        let counts = (unread.counts().len(), count(&unread, "a__0"), count(&unread, OTHER_PROGRAMS));
        assert_eq!(counts, (MAX_LABELS + 1, 1, 36));

        unread.forget_ended(Instant::now(), |pid| pid == 0, |_, _| true);
        assert!(unread.note(&gap(100, "late"), None).is_some());
        assert_eq!((unread.counts().len(), count(&unread, "a__0"), count(&unread, "late")), (2, 1, 1));
    }
}
