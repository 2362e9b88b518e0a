//! What is taken for a name or a version, and what never is.

use super::{command, introductions, user_agent};
use crate::{
    fuzz,
    wire::{Language, RawProgram},
};

fn name_of(line: &str) -> String {
    command::read(line.replace(' ', "\0").as_bytes()).name.unwrap_or_default().into()
}

const COMMANDS: &[(&str, &str)] = &[
    ("python /srv/app/agent.py SECRET", "agent.py"),
    ("/venv/bin/python3.12 -uB -X SECRET -WSECRET agent.py", "agent.py"),
    ("python -m shop.worker --token SECRET", "shop.worker"),
    ("python -Imshop.worker SECRET", "shop.worker"),
    ("python /srv/shop/__main__.py SECRET", "shop"),
    ("python /venv/bin/pytest -k SECRET", "pytest"),
    ("python -m pytest -k SECRET", "pytest"),
    ("python /venv/bin/uvicorn app:api --port 80", "app:api"),
    ("python -m uvicorn --header user:SECRET --reload shop.app:api", "shop.app:api"),
    ("python /venv/bin/gunicorn -w 4 --env=A:SECRET app:make(key='SECRET')", "app:make"),
    ("python /venv/bin/uvicorn --ssl-keyfile-password pass:SECRET", "uvicorn"),
    ("python /venv/bin/uvicorn --new-switch app:api", "uvicorn"),
    ("python /venv/bin/fastmcp run --port 80 tools/server.py:mcp -- SECRET", "server.py"),
    ("python /venv/bin/fastmcp run https://user:SECRET@host/mcp", "fastmcp"),
    ("node --require ./otel.js --env-file=SECRET dist/index.js SECRET", "index.js"),
    ("node --experimental-loader SECRET.mjs --no-warnings agent.mts", "agent.mts"),
    ("node /app/node_modules/.bin/mcp-server-memory SECRET", "mcp-server-memory"),
    ("node /app/node_modules/@scope/tools/dist/index.js SECRET", "@scope/tools"),
    ("node /app/node_modules/.pnpm/vitest@3.0.0/node_modules/vitest/dist/workers/forks.js", "vitest"),
    ("node /app/node_modules/.bin/tsx watch src/agent.ts SECRET", "agent.ts"),
    ("node /usr/bin/npx -y @scope/tools@1.2.3 SECRET", "@scope/tools"),
    ("node /usr/lib/node_modules/npm/bin/npx-cli.js --registry SECRET tools", "tools"),
    ("node /usr/bin/npx git+https://SECRET@host/tools.git", "npx"),
    ("bun run src/agent.ts SECRET", "agent.ts"),
    ("deno run -A --env-file=SECRET main.ts", "main.ts"),
    ("uvx --index-url https://SECRET@host mcp-server-git==1.0 SECRET", "mcp-server-git"),
    ("uv tool uvx --from SECRET mcp-server-git@latest", "mcp-server-git"),
    ("uv run --with SECRET tools/server.py SECRET", "server.py"),
    ("java -Dkey=SECRET -Xmx1g -jar /opt/agent-1.2.jar SECRET", "agent-1.2.jar"),
    ("java -cp SECRET com.example.Agent -jar SECRET.jar", "com.example.Agent"),
    ("python -X dev -- agent.py SECRET", "agent.py"),
    ("python /venv/bin/gunicorn -w1 --access-logfile - app:api", "app:api"),
    ("python /venv/bin/gunicorn --no-new user:SECRET app:api", "app:api"),
    ("python /venv/bin/coverage run --source=SECRET -m pytest SECRET.py", "pytest"),
    ("python /venv/bin/coverage run agent.py -m SECRET", "agent.py"),
    ("python /venv/bin/coverage run --rcfile SECRET -m pytest SECRET.py", "coverage"),
    ("node --no-warnings /usr/bin/tools SECRET", "tools"),
    ("uv run --no-group SECRET --no-sync agent.py", "agent.py"),
    ("uv run --no-binary-package SECRET agent.py", ""),
    ("node --allow-fs-read SECRET.js agent.js", ""),
    ("node --trace-event-categories SECRET agent.js", ""),
    ("node --experimental-policy SECRET.js agent.js", ""),
    ("node --use-largepages SECRET agent.js", ""),
    ("node --snapshot-blob=app.blob SECRET.js", ""),
    ("node --new=1 SECRET", ""),
    ("python -c SECRET SECRET", ""),
    ("python - SECRET", ""),
    ("python --new SECRET agent.py", ""),
    ("python /dev/fd/63 SECRET", ""),
    ("node -e SECRET SECRET", ""),
    ("node --no-warnings --eval=1 SECRET", ""),
    ("node --new SECRET agent.js", ""),
    ("node . SECRET", ""),
    ("deno eval SECRET", ""),
    ("deno run https://SECRET@host/main.ts", ""),
    ("uvx --new tools SECRET", ""),
    ("uvx --script=a.py SECRET", ""),
    ("npx --call=tools SECRET", ""),
    ("java @options SECRET", ""),
    ("/opt/gateway --key SECRET SECRET", ""),
    ("", ""),
];

#[test]
fn a_process_is_named_by_what_it_runs_and_by_no_other_argument() {
    for (line, expected) in COMMANDS {
        assert_eq!(name_of(line), *expected, "{line}");
    }
}

#[test]
fn no_mixture_of_those_command_lines_causes_a_panic() {
    let words: Vec<_> =
        COMMANDS.iter().flat_map(|(line, _)| line.split(' ')).chain(["é", "-é", "@"]).collect();
    let mut random = fastrand::Rng::with_seed(17);
    for _ in 0..20_000 {
        let start = COMMANDS[random.usize(..COMMANDS.len())].0.split(' ').take(random.usize(1..4));
        let rest: Vec<_> = (0..random.usize(..4)).map(|_| words[random.usize(..words.len())]).collect();
        fuzz::names(start.chain(rest).collect::<Vec<_>>().join("\0").as_bytes());
    }
}

#[test]
fn only_the_workers_of_known_pools_go_by_their_parents_name() {
    let is_worker = |code: &str| command::read(format!("python\0-u\0-c\0{code}\0").as_bytes()).is_worker;
    let codes = [
        "from multiprocessing.spawn import spawn_main",
        "import sys;exec(eval(sys.stdin.readline()))",
        "serve()",
    ];
    assert_eq!(codes.map(is_worker), [true, true, false]);
}

#[test]
fn the_variables_name_a_service_as_they_do_for_an_sdk() {
    let configured = |variables: &[&str]| {
        let mut program = RawProgram::default();
        variables.iter().for_each(|variable| program.note_variable(variable.as_bytes()));
        introductions::configured(&program).unwrap_or_default()
    };
    let attributes = "OTEL_RESOURCE_ATTRIBUTES=service.namespace=a, service.name = travel%20desk ,key=SECRET";
    assert_eq!(configured(&[attributes, "OTEL_SERVICE_NAME=desk"]), "desk");
    assert_eq!(configured(&[attributes, "OTEL_SERVICE_NAME="]), "travel desk");
    assert_eq!(configured(&["OTEL_RESOURCE_ATTRIBUTES=service.namespace=SECRET"]), "");
}

#[test]
fn a_user_agent_gives_only_known_products() {
    let read = |value: &str| {
        let software = user_agent::read(value.as_bytes());
        (
            software.language,
            software.libraries.iter().map(|(name, version)| format!("{name} {version};")).collect(),
        )
    };
    for (value, language, libraries) in [
        ("Agents/Python 0.28.0", Some(Language::Python), "openai-agents 0.28.0;"),
        ("OTel-OTLP-Exporter-Python/1.46.1", Some(Language::Python), "opentelemetry-exporter-otlp 1.46.1;"),
        ("ai/7.0.1 ai-sdk/mcp/2.0.9 runtime/node.js/20", Some(Language::Node), "@ai-sdk/mcp 2.0.9;ai 7.0.1;"),
        ("node", Some(Language::Node), ""),
        ("node-exporter/1.0 openai/1.2 SECRET/1.0", None, ""),
        ("python-httpx/SECRET.1", Some(Language::Python), ""),
    ] {
        assert_eq!(read(value), (language, libraries.to_owned()), "{value}");
    }
}

#[test]
fn an_sdks_default_is_no_servers_name() {
    let names = ["FastMCP", "FastMCP-3f9a", "FastMCPProxy-beef", "mcp-server", "mcp-server-time"];
    assert_eq!(names.map(|name| introductions::server(name.as_bytes())), ["", "", "", "", "mcp-server-time"]);
}
