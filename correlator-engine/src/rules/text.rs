//! What a rule says of itself. `explain`, `docs/rules.md` and the report all show this one text.

pub struct Text {
    pub summary: &'static str,
    /// The remedy in one sentence, for a process whose language is not known.
    pub help: &'static str,
    /// One case of the fault, told in a few sentences.
    pub example: &'static str,
    pub finds: &'static str,
    pub matters: &'static str,
    pub fix: &'static str,
    pub legitimate: &'static str,
}

impl Text {
    pub fn sections(&self) -> [(&'static str, &'static str); 5] {
        [
            ("Example", self.example),
            ("What it finds", self.finds),
            ("Why it matters", self.matters),
            ("How to fix it", self.fix),
            ("When it is legitimate", self.legitimate),
        ]
    }
}
