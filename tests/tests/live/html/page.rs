//! A report in a directory of its own.

use std::fs;
use std::path::PathBuf;

use correlator_tests::{Browser, Program, correlator};
use serde_json::Value;
use tempfile::TempDir;

const DATA_TAG: &str = r#"<script type="application/json" id="data">"#;

pub struct Page(TempDir);

impl Page {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    #[track_caller]
    pub fn of(program: Program) -> Self {
        let page = Self::new();
        page.written_by("run").wrapping(program).run().has_code(0);
        page
    }

    pub fn written_by(&self, command: &str) -> Program {
        correlator(command).arg("--html").arg(self.path())
    }

    pub fn path(&self) -> PathBuf {
        self.file("report.html")
    }

    /// A path beside the report.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self) -> Browser {
        Browser::open(&self.path())
    }

    #[track_caller]
    pub fn in_each_browser(&self, check: impl Fn(&mut Browser)) {
        Browser::each(&self.path(), check);
    }

    /// What correlator wrote for the page to draw.
    pub fn data(&self) -> Value {
        self.parts().1
    }

    /// For data that no short run gives.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let (page, mut data) = self.parts();
        change(&mut data);
        let data = data.to_string().replace('<', "\\u003c");
        fs::write(self.path(), format!("{page}{DATA_TAG}{data}</script>")).unwrap();
    }

    fn parts(&self) -> (String, Value) {
        let text = fs::read_to_string(self.path()).unwrap();
        let (page, data) = text.split_once(DATA_TAG).unwrap();
        (page.into(), serde_json::from_str(data.trim_end().trim_end_matches("</script>")).unwrap())
    }
}
