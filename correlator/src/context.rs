//! W3C Trace Context: `traceparent` and `tracestate`, parsed and kept as they were sent.

use std::{fmt, rc::Rc};

/// The most that is kept of a `traceparent`, or of a malformed `tracestate`.
const MAX_KEPT: usize = 512;
const MAX_MEMBERS: usize = 32;
/// Room for the longest legal list, with spaces between its members.
const MAX_STATE: usize = 20_000;
const SPACE: [char; 2] = [' ', '\t'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TraceId(pub [u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanId(pub [u8; 8]);

/// The span that a `traceparent` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parent {
    pub trace: TraceId,
    pub span: SpanId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Traceparent(&'static str),
    Tracestate(&'static str),
}

/// What one carrier held.
#[derive(Debug, PartialEq, Eq)]
pub struct Context {
    pub traceparent: Box<str>,
    pub tracestate: Option<Box<str>>,
    /// Absent if the `traceparent` is malformed.
    pub parent: Option<Parent>,
    pub flags: u8,
    pub flaw: Option<Flaw>,
}

impl Context {
    pub fn parse(traceparent: &[u8], tracestate: Option<&[u8]>) -> Rc<Self> {
        // The lossy conversion is several times slower, even on valid text.
        let text = |bytes| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        let traceparent = text(&traceparent[..traceparent.len().min(MAX_STATE)]);
        let tracestate = tracestate.map(whole_members).map(text).filter(|state| !state.is_empty());
        let parsed = parse_traceparent(traceparent.trim_matches(SPACE).as_bytes());
        let state_flaw = tracestate.as_deref().and_then(|state| check_tracestate(state).err());
        let state_limit = if state_flaw.is_some() { MAX_KEPT } else { MAX_STATE };
        let kept = |text: &str, limit| Box::from(&text[..text.floor_char_boundary(limit)]);
        Rc::new(Self {
            traceparent: kept(&traceparent, MAX_KEPT),
            tracestate: tracestate.map(|state| kept(&state, state_limit)),
            parent: parsed.ok().map(|(parent, _)| parent),
            flags: parsed.map_or(0, |(_, flags)| flags),
            flaw: parsed.err().map(Flaw::Traceparent).or(state_flaw.map(Flaw::Tracestate)),
        })
    }

    /// Several `traceparent` headers, joined by commas: invalid, whatever each holds.
    pub fn repeated(joined: &[u8], tracestate: Option<&[u8]>) -> Rc<Self> {
        let mut context = Self::parse(joined, tracestate);
        if let Some(context) = Rc::get_mut(&mut context) {
            (context.parent, context.flaw) = (None, Some(Flaw::Traceparent("the header is sent twice")));
        }
        context
    }

    /// What a sampled span would hand to its children.
    pub fn of(parent: Parent) -> Rc<Self> {
        Self::parse(format!("00-{}-{}-01", parent.trace, parent.span).as_bytes(), None)
    }

    pub fn trace(&self) -> Option<TraceId> {
        self.parent.map(|parent| parent.trace)
    }

    pub fn is_sampled(&self) -> bool {
        self.flags & 1 != 0
    }

    /// The keys and values of the `tracestate`, from the left. A malformed one has none.
    pub fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        let state = self.tracestate.as_deref().filter(|_| self.flaw.is_none());
        state.into_iter().flat_map(listed).filter_map(|member| member.split_once('='))
    }

    pub fn has_state(&self) -> bool {
        self.members().next().is_some()
    }

    /// Well formed, and with no `tracestate` member.
    pub fn lacks_state(&self) -> bool {
        self.flaw.is_none() && !self.has_state()
    }

    pub fn has_same_state(&self, other: &Self) -> bool {
        self.members().eq(other.members())
    }

    pub fn has_same_traceparent(&self, other: &Self) -> bool {
        (self.parent, self.flags) == (other.parent, other.flags)
    }
}

fn parse_traceparent(text: &[u8]) -> Result<(Parent, u8), &'static str> {
    let Some((fixed, rest)) = text.split_first_chunk::<55>() else {
        return Err("it is shorter than 55 characters");
    };
    if [fixed[2], fixed[35], fixed[52]] != [b'-'; 3] {
        return Err("its fields are not 2, 32, 16 and 2 digits long");
    }
    let ([version], [flags]) = (lower_hex(&fixed[..2])?, lower_hex(&fixed[53..])?);
    let (trace, span) = (lower_hex(&fixed[3..35])?, lower_hex(&fixed[36..52])?);
    match (version, rest) {
        (0xff, _) => Err("version ff is forbidden"),
        _ if trace == [0; 16] => Err("its trace id is all zeros"),
        _ if span == [0; 8] => Err("its parent id is all zeros"),
        (_, []) | (1.., [b'-', ..]) => Ok((Parent { trace: TraceId(trace), span: SpanId(span) }, flags)),
        _ => Err("something follows its flags"),
    }
}

fn lower_hex<const N: usize>(digits: &[u8]) -> Result<[u8; N], &'static str> {
    let mut bytes = [0; N];
    if digits.iter().fold(false, |found, digit| found | digit.is_ascii_uppercase())
        || const_hex::decode_to_slice(digits, &mut bytes).is_err()
    {
        return Err("it is not lower-case hexadecimal");
    }
    Ok(bytes)
}

/// Cuts an overlong list between two members, so that no cut value is taken for a changed one.
fn whole_members(state: &[u8]) -> &[u8] {
    let Some(start) = state.get(..=MAX_STATE) else { return state };
    &start[..memchr::memrchr(b',', start).filter(|&comma| comma > MAX_KEPT).unwrap_or(MAX_STATE)]
}

fn listed(state: &str) -> impl Iterator<Item = &str> {
    state.split(',').map(|member| member.trim_matches(SPACE)).filter(|member| !member.is_empty())
}

fn check_tracestate(state: &str) -> Result<(), &'static str> {
    let starts_key = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    for (index, member) in listed(state).enumerate() {
        let (key, value) = member.split_once('=').ok_or("a member has no `=`")?;
        let (key, value) = (key.as_bytes(), value.as_bytes());
        if index == MAX_MEMBERS {
            return Err("it has more than 32 members");
        }
        if key.len() > 256
            || !key.first().is_some_and(starts_key)
            || !key.iter().all(|byte| starts_key(byte) || b"_-*/@".contains(byte))
        {
            return Err("a key is empty, too long or has a forbidden character");
        }
        if !(1..=256).contains(&value.len())
            || !value.iter().all(|byte| matches!(byte, b' '..=b'<' | b'>'..=b'~'))
        {
            return Err("a value is empty, too long or has a forbidden character");
        }
    }
    Ok(())
}

impl serde::Serialize for TraceId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "trace {} parent {}", self.trace, self.span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0123456789abcdef0123456789abcdef-00000000000000a1";

    fn is_valid(traceparent: &str) -> bool {
        Context::parse(traceparent.as_bytes(), None).parent.is_some()
    }

    fn with_state(state: &str) -> Rc<Context> {
        Context::parse(format!("00-{IDS}-01").as_bytes(), Some(state.as_bytes()))
    }

    #[test]
    fn accepts_every_legal_traceparent() {
        for form in ["00-#-00", "00-#-03", "00-#-ff", " \t00-#-01\t ", "cc-#-01", "cc-#-01-more"] {
            assert!(is_valid(&form.replace('#', IDS)), "{form}");
        }
    }

    #[test]
    fn refuses_every_illegal_traceparent() {
        for form in
            ["", "ff-#-01", "00-#-01-", "cc-#-01.x", "00-#-1", "00-#-001", "0-#-01", "00_#-01", "00-#-0A"]
        {
            assert!(!is_valid(&form.replace('#', IDS)), "{form}");
        }
        assert!(!is_valid(&format!("00-{}-01", IDS.to_uppercase())));
        assert!(!is_valid(&format!("00-{:032}-{:016}-01", 0, 1)));
        assert!(!is_valid(&format!("00-{:032}-{:016}-01", 1, 0)));
        assert_eq!(Context::repeated(format!("cc-{IDS}-01-a,cc-{IDS}-01").as_bytes(), None).parent, None);
    }

    #[test]
    fn reads_members_past_spaces_and_empty_entries() {
        let context = with_state(" a=1 ,\t, 7t@sys= x y ,,a=2");
        assert_eq!(context.members().collect::<Vec<_>>(), [("a", "1"), ("7t@sys", " x y"), ("a", "2")]);
        assert!(with_state(" , ").lacks_state());
    }

    #[test]
    fn a_bad_tracestate_never_spoils_the_traceparent() {
        let list = |members: usize| (0..members).map(|n| format!("k{n}=v")).collect::<Vec<_>>().join(",");
        let (key, value) = (|n| format!("{}=v", "k".repeat(n)), |n| format!("k={}", "v".repeat(n)));
        for good in [list(32), key(256), value(256)] {
            assert_eq!(with_state(&good).flaw, None, "{good}");
        }
        let short = ["a", "a=", "=1", "A=1", "_a=1", "a.b=1", "a =1", "a=1=2", "a=é"].map(String::from);
        for bad in short.into_iter().chain([list(33), key(257), value(257)]) {
            let context = with_state(&bad);
            assert!(matches!(context.flaw, Some(Flaw::Tracestate(_))), "{bad}");
            assert!(context.parent.is_some() && !context.has_state());
        }
    }

    #[test]
    fn only_the_first_flag_means_sampled() {
        let sampled = |flags| Context::parse(format!("00-{IDS}-{flags}").as_bytes(), None).is_sampled();
        assert_eq!(["00", "01", "02", "03", "fe"].map(sampled), [false, true, false, true, false]);
    }

    #[test]
    fn a_tracestate_means_nothing_without_a_valid_traceparent() {
        assert_eq!(Context::parse(format!("ff-{IDS}-01").as_bytes(), Some(b"a=1")).members().count(), 0);
    }

    #[test]
    fn every_legal_character_of_a_key_or_value_is_accepted_and_no_other() {
        for byte in (0..=127).filter(|byte| !b",\t ".contains(byte)) {
            let is_legal =
                |form: &str| with_state(&form.replace('#', &char::from(byte).to_string())).has_state();
            let is_alphanumeric = byte.is_ascii_lowercase() || byte.is_ascii_digit();
            assert_eq!(is_legal("#a=1"), is_alphanumeric, "{byte}");
            assert_eq!(is_legal("a#=1"), is_alphanumeric || b"_-*/@".contains(&byte), "{byte}");
            assert_eq!(is_legal("a=#"), byte.is_ascii_graphic() && byte != b'=', "{byte}");
        }
    }

    #[test]
    fn a_padded_list_is_never_cut_inside_a_member() {
        let context = with_state(&format!("a=1{}b=12345", ",".repeat(MAX_STATE - 7)));
        assert_eq!(context.members().collect::<Vec<_>>(), [("a", "1")]);
    }

    #[test]
    fn keeps_512_bytes_of_malformed_context() {
        let long = "é".repeat(400);
        let context = Context::parse(long.as_bytes(), Some(long.as_bytes()));
        assert_eq!((context.traceparent.len(), context.tracestate.as_ref().unwrap().len()), (512, 512));
    }
}
