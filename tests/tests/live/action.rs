//! The GitHub Action: the manual's workflow passes actionlint, and the step runs as a runner would run it.

use std::fs;

use correlator_tests::{
    Exit, Program, actionlint, binary, code_in_manual, in_checkout, read_document, shell,
};
use tempfile::TempDir;

const CLIENT: &str = r#"python3 -B "$GITHUB_ACTION_PATH/tests/programs/plain/client.py" pipe initialize"#;

fn in_directory(directory: &TempDir, program: Program) -> Program {
    shell(r#"cd "$1" && shift && exec "$@""#).arg(directory.path()).followed_by(program)
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_manuals_workflow_passes_actionlint() {
    let lint = |workflow: &str| {
        let repository = TempDir::new().unwrap();
        for directory in [".git", ".github/workflows", "correlator"] {
            fs::create_dir_all(repository.path().join(directory)).unwrap();
        }
        fs::copy(in_checkout("action.yml"), repository.path().join("correlator/action.yml")).unwrap();
        // It checks an action's inputs and outputs only if that is in the repository.
        let local = workflow.replace("OWNER/correlator@REF", "./correlator");
        fs::write(repository.path().join(".github/workflows/test.yml"), local).unwrap();
        in_directory(&repository, actionlint()).run()
    };
    let workflow = code_in_manual("docs/ci.md", "yaml", "OWNER/correlator@REF");
    let exit = lint(&workflow);
    assert_eq!(exit.code, Some(0), "{exit:#?}");
    for (right, wrong) in [("baseline:", "base-line:"), ("outputs.sarif", "outputs.serif")] {
        lint(&workflow.replace(right, wrong)).has_code(1);
    }
}

/// The step's own line, with each of its variables set from these inputs or from their defaults.
fn run_step(workspace: &TempDir, inputs: &[(&str, &str)]) -> Exit {
    let action = fs::read_to_string(in_checkout("action.yml")).unwrap();
    let default = |name: &str| {
        let keys = action.split_once(&format!("\n  {name}:\n")).unwrap().1.lines();
        keys.take_while(|line| line.starts_with("    ")).find_map(|line| line.strip_prefix("    default: "))
    };
    let line = action.lines().last().unwrap().trim().strip_prefix("run: ").unwrap();
    let mut step = Program::new("bash").args("--noprofile --norc -eo pipefail -c").arg(line);
    for (variable, name) in action.lines().filter_map(|line| line.trim().split_once(": ${{ inputs.")) {
        let name = name.trim_end_matches(" }}");
        let given = inputs.iter().find(|(input, _)| *input == name).map(|(_, value)| *value);
        step = step.env(variable, given.or(default(name)).unwrap_or_default());
    }
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let step = step
        .env("GITHUB_ACTION_PATH", in_checkout(""))
        .env("PATH", path)
        .env("PYTHONPATH", in_checkout("demo"));
    in_directory(workspace, step.env("GITHUB_STEP_SUMMARY", "summary").env("GITHUB_OUTPUT", "outputs")).run()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_step_fails_on_a_new_finding_and_leaves_its_reports() {
    let workspace = TempDir::new().unwrap();
    let read = |name| fs::read_to_string(workspace.path().join(name)).unwrap();
    fs::write(workspace.path().join("summary"), "an earlier step\n").unwrap();
    let faulty = format!("true\n{CLIENT} stale");
    run_step(&workspace, &[("run", &faulty), ("options", "--strict\n--write-baseline known.json")])
        .has_code(3);
    assert!(
        read("summary").starts_with("an earlier step\n## correlator: 1 confirmed"),
        "{}",
        read("summary")
    );
    let outputs = read("outputs");
    let output =
        |name| workspace.path().join(outputs.lines().find_map(|line| line.strip_prefix(name)).unwrap());
    assert_eq!(read_document("junit", &output("junit="))["failures"], "1");
    assert_eq!(read_document("sarif", &output("sarif="))["results"][0]["level"], "error");
    assert!(output("html=").exists());

    let accepting = [("run", &*faulty), ("fail-on", "notice"), ("baseline", "known.json")];
    run_step(&workspace, &accepting).has_code(0);
    run_step(&workspace, &[("run", &format!("{CLIENT} call")), ("output-directory", "with space")])
        .has_code(0);
    run_step(&workspace, &[("run", "exit 7\ntrue")]).has_code(7);

    let before = read("summary");
    run_step(&workspace, &[("run", "true"), ("baseline", "missing.json")]).has_code(2);
    run_step(&workspace, &[]).has_code(2);
    assert_eq!(read("summary"), before);
}
