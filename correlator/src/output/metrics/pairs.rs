//! Counts for each target and each server that it calls. The names come from outside, so their number has a cap.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::label::{self, OTHER};
use correlator_engine::record::{Level, Rule};

const MAX_TARGETS: usize = 64;
/// Of all targets together. Each target also has its [`OTHER`].
const MAX_SERVERS: usize = 256;
/// So that one target's names leave room for the others'.
const MAX_SERVERS_OF_TARGET: usize = 128;
/// A name that is quiet for so long gives up its place if room is short, and in any case after a day.
const QUIET: Duration = Duration::from_secs(3600);
const GONE: Duration = Duration::from_secs(24 * 3600);
const SWEEP: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Pair {
    /// By outcome.
    pub calls: BTreeMap<&'static str, u64>,
    pub suspect_calls: BTreeMap<Rule, u64>,
    pub reached: BTreeMap<(Rule, Level), u64>,
    /// As of the last sweep.
    quiet: Duration,
}

#[derive(Clone, Default)]
pub struct Pairs {
    targets: BTreeMap<String, BTreeMap<String, Pair>>,
    /// Those with names of their own.
    servers: usize,
    /// How many counts went to [`OTHER`].
    pub target_overflow: u64,
    pub server_overflow: u64,
    is_short_of_room: bool,
    swept: Option<Instant>,
}

impl Pairs {
    /// An unknown name is empty, which to Prometheus is no label.
    pub fn of(&mut self, target: &str, server: &str) -> &mut Pair {
        // Nearly every name is plain as it is, and known.
        let is_known = self.targets.get(target).is_some_and(|servers| servers.contains_key(server));
        let pair = if is_known {
            self.targets.get_mut(target).and_then(|servers| servers.get_mut(server)).expect("it is known")
        } else {
            self.enter(label::target(target), label::server(server))
        };
        pair.quiet = Duration::ZERO;
        pair
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str, &Pair)> {
        self.targets.iter().flat_map(|(target, servers)| {
            servers.iter().map(move |(server, pair)| (target.as_str(), server.as_str(), pair))
        })
    }

    /// Forgets the names that have gone.
    pub fn sweep(&mut self, now: Instant) {
        let passed = now - *self.swept.get_or_insert(now);
        if passed < SWEEP {
            return;
        }
        self.swept = Some(now);
        let patience = if std::mem::take(&mut self.is_short_of_room) { QUIET } else { GONE };
        for servers in self.targets.values_mut() {
            servers.values_mut().for_each(|pair| pair.quiet += passed);
            servers.retain(|_, pair| pair.quiet <= patience + passed);
        }
        self.targets.retain(|_, servers| !servers.is_empty());
        self.servers = self.all().filter(|&(_, server, _)| server != OTHER).count();
    }

    fn enter(&mut self, mut target: String, mut server: String) -> &mut Pair {
        if self.targets.len() >= MAX_TARGETS && !self.targets.contains_key(&target) {
            (target, self.target_overflow, self.is_short_of_room) =
                (OTHER.into(), self.target_overflow + 1, true);
        }
        let servers = self.targets.entry(target).or_default();
        if !servers.contains_key(&server) {
            if self.servers < MAX_SERVERS && servers.len() < MAX_SERVERS_OF_TARGET {
                self.servers += 1;
            } else {
                (server, self.server_overflow, self.is_short_of_room) =
                    (OTHER.into(), self.server_overflow + 1, true);
            }
        }
        servers.entry(server).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(pairs: &mut Pairs, target: &str, server: &str) {
        *pairs.of(target, server).calls.entry("ok").or_default() += 1;
    }

    fn calls(pairs: &Pairs, target: &str, server: &str) -> Option<u64> {
        pairs.all().find(|it| (it.0, it.1) == (target, server)).map(|it| it.2.calls["ok"])
    }

    #[test]
    fn names_beyond_the_caps_are_counted_together() {
        let mut pairs = Pairs::default();
        (0..1000).for_each(|number| call(&mut pairs, "noisy", &format!("server {number}")));
        (0..1000).for_each(|number| call(&mut pairs, &format!("unit:{number}"), "tools"));
        assert_eq!([calls(&pairs, "noisy", OTHER), calls(&pairs, "unit:0", "tools")], [Some(872), Some(1)]);
        assert_eq!((pairs.server_overflow, pairs.target_overflow), (872, 937));
        assert_eq!(pairs.all().map(|it| it.2.calls["ok"]).sum::<u64>(), 2000);
        assert_eq!(pairs.all().count(), MAX_SERVERS_OF_TARGET + 1 + MAX_TARGETS);
    }

    #[test]
    fn names_that_have_gone_make_room_and_those_in_use_keep_their_counts() {
        let (mut pairs, start) = (Pairs::default(), Instant::now());
        (0..MAX_SERVERS).for_each(|number| call(&mut pairs, "agent", &format!("old {number}")));
        for minute in 0..=70 {
            ["old 0", "new"].into_iter().for_each(|server| call(&mut pairs, "agent", server));
            pairs.sweep(start + minute * SWEEP);
        }
        let found = ["old 0", "old 1", "new"].map(|server| calls(&pairs, "agent", server));
        assert_eq!(found, [Some(72), None, Some(8)]);
        for (hours, is_kept) in [(2, true), (23, true), (26, true), (27, false)] {
            pairs.sweep(start + hours * QUIET);
            assert_eq!(calls(&pairs, "agent", "new").is_some(), is_kept, "{hours}");
        }
    }

    #[test]
    fn a_name_stays_short_and_plain() {
        let mut pairs = Pairs::default();
        for server in ["a\"}\n\\\x1b<b>\u{202e}", &"é".repeat(500), "检索"] {
            call(&mut pairs, "unit:a.service", server);
        }
        let servers: Vec<_> = pairs.all().map(|it| it.1).collect();
        assert_eq!(servers, ["a______b__", &"é".repeat(64), "检索"]);
    }

    #[test]
    fn a_name_ends_before_what_may_hold_a_key() {
        let names =
            ["via https://user:secret@host/secret", "host/mcp?secret", "tools key=secret", "@scope/tools"];
        assert_eq!(names.map(label::server), ["via https", "host/mcp", "tools key", "@scope/tools"]);
    }
}
