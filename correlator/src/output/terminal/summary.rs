//! The last words: what was found, and how much of the traffic that rests on.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
};

use compact_str::CompactString;

use super::style::{self, BOLD, WARNING, printable};
use crate::output::{
    defects::Defect,
    wording::{self, counted},
};
use correlator_engine::wire::Pid;
use correlator_engine::{
    record::{LevelCounts, Record, Summary, Survivor, Verdicts},
    wire::{Gap, GapReason},
};

/// The gravest findings are listed, and the others counted.
pub const MAX_LISTED: usize = 20;
/// For each kind of gap, the first processes are named, and the others' gaps counted.
const MAX_NAMED: usize = 10;
/// Beyond those, one process of each further program is, since its name is what a suppression needs.
const MAX_PROGRAMS: usize = 50;

/// By program and pid, with whether a suppression excuses it.
type Owners = BTreeMap<(CompactString, Pid, bool), u64>;

#[derive(Default)]
pub struct Tally {
    owners: BTreeMap<GapReason, Owners>,
}

impl Tally {
    pub fn record(&mut self, record: &Record) {
        if let Record::Gap(Gap { reason, pid: Some(pid), program: Some(program), excused, .. }) = record {
            let (owners, owner) =
                (self.owners.entry(*reason).or_default(), (program.clone(), *pid, *excused));
            let room =
                if owners.keys().any(|(known, ..)| known == program) { MAX_NAMED } else { MAX_PROGRAMS };
            if owners.len() < room || owners.contains_key(&owner) {
                *owners.entry(owner).or_default() += 1;
            }
        }
    }

    pub fn summary(&self, summary: &Summary, defects: &[Defect], counts: LevelCounts) -> impl Display {
        fmt::from_fn(move |f| {
            findings(f, defects, counts)?;
            for (rule, count) in &summary.suppressed {
                writeln!(f, "  suppressed {}: {}", rule.name(), counted(*count, "time"))?;
            }
            for rule in &summary.rules_off {
                writeln!(f, "  switched off {}", rule.name())?;
            }
            coverage(f, summary, &self.owners)?;
            reservations(f, summary)?;
            if defects.is_empty()
                && summary.operations > 0
                && summary.verdicts.not_judged == summary.operations
            {
                writeln!(
                    f,
                    "  No operation could be tied to its job, so a context could be stale unnoticed. Let the agent\n  \
                     serve requests, or ask a model over HTTP, or export its spans over OTLP."
                )?;
            }
            Ok(())
        })
    }
}

pub fn totals(LevelCounts { confirmed, suspected, notice }: LevelCounts) -> String {
    match confirmed + suspected + notice {
        0 => "no findings".into(),
        _ => format!("{confirmed} confirmed, {suspected} suspected, {}", counted(notice, "notice")),
    }
}

/// One line, with room for a rule's name of this width.
pub fn row(defect: &Defect, width: usize) -> String {
    let (colour, level, rule) =
        (style::of_level(defect.sample.level), defect.sample.level.name(), defect.sample.rule.name());
    let known = if defect.is_known { " (in the baseline)" } else { "" };
    format!("{colour}{level:9}{colour:#}  {rule:width$}  {}{known}", printable(&wording::extent(defect)))
}

/// What is new comes before what the baseline accepts.
fn findings(f: &mut fmt::Formatter, defects: &[Defect], counts: LevelCounts) -> fmt::Result {
    writeln!(f, "{BOLD}correlator:{BOLD:#} {}", totals(counts))?;
    let (known, new): (Vec<_>, Vec<_>) = defects.iter().partition(|defect| defect.is_known);
    let listed: Vec<_> = new.into_iter().chain(known).take(MAX_LISTED).collect();
    let width = listed.iter().map(|defect| defect.sample.rule.name().len()).max().unwrap_or_default();
    listed.iter().try_for_each(|defect| writeln!(f, "  {}", row(defect, width)))?;
    match counts.confirmed + counts.suspected + counts.notice - listed.len() as u64 {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more"),
    }
}

fn coverage(f: &mut fmt::Formatter, summary: &Summary, owners: &BTreeMap<GapReason, Owners>) -> fmt::Result {
    write!(f, "{BOLD}correlator:{BOLD:#} ")?;
    if let Some(count) = summary.join_records {
        write!(f, "{} received; ", counted(count.get(), "join record"))?;
    }
    if summary.spans > 0 || summary.has_no_wire {
        write!(
            f,
            "{} checked{}",
            counted(summary.spans, "span"),
            if summary.has_no_wire { "\n" } else { "; " }
        )?;
    }
    if !summary.has_no_wire {
        let (calls, traced) = (counted(summary.calls, "call"), summary.calls_with_context);
        let (lost, unreadable) =
            (counted(summary.lost_bytes, "byte"), counted(summary.unreadable_streams, "stream"));
        writeln!(f, "{calls} seen, {traced} with context; {lost} lost, {unreadable} unreadable")?;
    }
    if summary.operations > 0 {
        let (operations, Verdicts { right, wrong, not_judged }) =
            (counted(summary.operations, "operation"), summary.verdicts);
        writeln!(
            f,
            "{BOLD}correlator:{BOLD:#} {operations}: {right} right, {wrong} wrong, {not_judged} not judged"
        )?;
    }
    for (reason, count) in &summary.gaps {
        writeln!(f, "  {WARNING}not read{WARNING:#}   {}: {}", reason.describe(), counted(*count, "time"))?;
        let Some(owners) = owners.get(reason) else { continue };
        for ((program, pid, excused), count) in owners {
            let excuse = if *excused { ", which a suppression excuses" } else { "" };
            writeln!(f, "               {count} in {} (pid {pid}){excuse}", printable(program))?;
        }
        if let more @ 1.. = count.saturating_sub(owners.values().sum()) {
            writeln!(f, "               {more} in other processes")?;
        }
    }
    for (table, count) in &summary.evictions {
        writeln!(
            f,
            "  {WARNING}forgotten{WARNING:#}  {table}: the oldest {count}, to stay within the limit"
        )?;
    }
    Ok(())
}

/// What else could be why nothing was found.
fn reservations(f: &mut fmt::Formatter, summary: &Summary) -> fmt::Result {
    if !summary.left_running.is_empty() {
        writeln!(f, "  {WARNING}not read{WARNING:#}   what the command left running is no longer observed:")?;
        for Survivor { pid, program } in summary.left_running.iter().take(MAX_NAMED) {
            writeln!(f, "               {} (pid {pid})", printable(program))?;
        }
        if let more @ 1.. = summary.left_running.len().saturating_sub(MAX_NAMED) {
            writeln!(f, "               and {more} more")?;
        }
    }
    if let Some(code @ 1..) = summary.command_exit {
        writeln!(f, "  The command failed with exit code {code}, so it may not have done all its work.")?;
    }
    if summary.calls > 0 && summary.operations == 0 {
        writeln!(f, "  No tool call or other operation was seen, so no context could have gone stale.")?;
    }
    if summary.is_silent() {
        writeln!(
            f,
            "  No MCP or A2A call was seen, so this proves nothing. The agent may have made none, or may run\n  \
             outside the target: a container is no descendant of `docker run`, and needs `watch --container`."
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::wire::Time;

    #[test]
    fn many_processes_of_one_program_do_not_hide_another() {
        let (mut tally, mut summary) = (Tally::default(), Summary::default());
        for pid in 1..=30 {
            let program = Some(if pid < 30 { "git" } else { "wget" }.into());
            let gap = Record::Gap(Gap { pid: Some(pid), program, ..Gap::new(GapReason::Tls, Time(1)) });
            tally.record(&gap);
            summary.count(&gap);
        }
        let text = tally.summary(&summary, &[], LevelCounts::default()).to_string();
        assert!(text.contains("1 in wget (pid 30)") && text.contains("19 in other processes"), "{text}");
    }
}
