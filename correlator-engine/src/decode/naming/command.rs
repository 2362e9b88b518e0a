//! The script, module, package or jar behind an interpreter or a launcher. No other argument is ever taken.

use compact_str::CompactString;

use super::options::{Options, lists};
use crate::{decode::framing::json::name, wire::Language};

const NODE: Options = Options {
    // Node negates only switches. Each other family has members that take a value, so it is spelt out.
    switches: "--no-* --inspect --inspect-brk --watch --hot --bun --smol --test --enable-source-maps --expose-gc \
               --preserve-symlinks --preserve-symlinks-main --use-openssl-ca --use-bundled-ca --use-system-ca \
               --use-env-proxy --trace-warnings --trace-deprecation --trace-uncaught --experimental-strip-types \
               --experimental-transform-types --experimental-vm-modules --experimental-require-module \
               --experimental-detect-module --experimental-import-meta-resolve --experimental-sqlite --permission \
               --allow-all --allow-net --allow-env --allow-read --allow-write --allow-run --allow-sys -A -q --quiet",
    valued: "-r --require --import --loader --experimental-loader --experimental-config-file -C --conditions \
             --experimental-default-type --env-file --env-file-if-exists --disable-warning --watch-path --tsconfig \
             --preload --config",
    entries: "--eval* --print* --run* --snapshot-blob*",
};
const JAVA: Options = Options {
    switches: "-D* -X* -javaagent:* -agentlib:* -agentpath:* -verbose* -ea* -da* -server -client --enable-preview",
    valued: "-cp -classpath --class-path -p --module-path --add-opens --add-exports --add-modules --add-reads",
    entries: "--module=*",
};
const PACKAGE_RUNNERS: Options = Options {
    switches: "-y --yes -q --quiet --silent -v --verbose --offline --prefer-offline --prefer-online --isolated \
               --refresh --frozen --locked --active --bun --native-tls --all-extras --no-install --no-cache --no-sync \
               --no-dev --no-project --no-progress --no-config --no-env-file --no-editable",
    valued: "-p --package --from --with --with-* --python --index --index-url --default-index --extra-index-url \
             --registry --directory --project --env-file --extra --group --no-extra --no-group --spec",
    entries: "--call* --script* --module* --gui-script*",
};
const SERVERS: Options = Options {
    switches: "--reload --factory --preload --proxy-headers --access-log --use-colors --debug --daemon \
               --capture-output --skip-env --no-access-log --no-proxy-headers --no-server-header --no-date-header \
               --no-use-colors --no-reload --no-banner",
    valued: "",
    entries: "",
};
const SCRIPT_ENDINGS: [&str; 9] = [".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".tsx", ".jsx"];
/// How `multiprocessing` and pytest-xdist start a worker.
const WORKER_CODE: [&str; 2] = ["from multiprocessing.", "import sys;exec(eval(sys.stdin.readline()))"];

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    pub language: Option<Language>,
    /// Absent if the program is no interpreter or launcher, or what it runs cannot be told.
    pub name: Option<CompactString>,
    /// The path of the file that the interpreter runs. It is for finding libraries, and is never shown.
    pub script: Option<String>,
    /// It works for its parent, and goes by that name.
    pub is_worker: bool,
}

/// `arguments` end in NUL, as the kernel keeps them.
pub fn read(arguments: &[u8]) -> Command {
    let text = String::from_utf8_lossy(arguments);
    let arguments: Vec<_> = text.split_terminator('\0').collect();
    let Some((program, rest)) = arguments.split_first() else { return Command::default() };
    let program = file_name(program);
    let mut command = Command { language: Language::of_interpreter(program), ..Command::default() };
    let found = match command.language {
        Some(Language::Python) => python(rest, &mut command),
        Some(Language::Node) => node(rest, &mut command),
        None if program == "java" => java(rest),
        None => launched(program, rest),
    };
    Command { name: found.filter(|it| !it.is_empty()).map(|it| name(it.as_bytes())), ..command }
}

fn python<'a>(mut arguments: &'a [&'a str], command: &mut Command) -> Option<&'a str> {
    let (entry, rest) = loop {
        let (first, rest, letters) = match arguments {
            ["--", script, rest @ ..] if *script != "-" => (*script, rest, None),
            [first, rest @ ..] => (*first, rest, first.strip_prefix('-')),
            [] => return None,
        };
        let Some(letters) = letters else {
            command.script = Some(first.into());
            break (script_name(first)?, rest);
        };
        // Options of one letter can be joined, and the last can have its value attached.
        let last = letters.trim_start_matches(|letter| "bBdEiIOPqRsSuvx".contains(letter));
        let with_value = || match last.get(1..)? {
            "" => rest.split_first().map(|(value, rest)| (*value, rest)),
            attached => Some((attached, rest)),
        };
        arguments = match last.chars().next() {
            None if !letters.is_empty() => rest,
            Some('W' | 'X') => with_value()?.1,
            Some('m') => break with_value().filter(|(module, _)| is_dotted(module))?,
            Some('c') => {
                let (code, _) = with_value()?;
                command.is_worker = WORKER_CODE.iter().any(|start| code.starts_with(start));
                return None;
            }
            _ => return None,
        };
    };
    launched(entry, rest).or(Some(entry))
}

fn node<'a>(arguments: &'a [&'a str], command: &mut Command) -> Option<&'a str> {
    let (script, rest) = match NODE.skip(arguments)? {
        // Bun's and Deno's subcommands.
        ["run" | "serve", rest @ ..] => NODE.skip(rest)?.split_first().filter(|(it, _)| is_script(it))?,
        ["x", rest @ ..] => return package(rest),
        ["eval" | "test" | "task" | "repl", ..] => return None,
        operands if operands.len() == arguments.len() => operands.split_first()?,
        // An option can change what the operand is, so behind one it must look like a program.
        operands => operands
            .split_first()
            .filter(|(it, _)| is_script(it) || it.contains("node_modules/") || it.contains("/bin/"))?,
    };
    command.script = Some((*script).into());
    let entry = script_name(script)?;
    launched(entry.trim_end_matches("-cli.js"), rest).or(Some(entry))
}

fn java<'a>(arguments: &'a [&'a str]) -> Option<&'a str> {
    let is_entry = |argument: &&str| matches!(*argument, "-jar" | "-m" | "--module");
    let before = arguments.iter().position(is_entry).unwrap_or(arguments.len());
    match JAVA.skip(&arguments[..before]) {
        Some([class, ..]) if !class.starts_with('@') => Some(*class).filter(|class| is_dotted(class)),
        _ => match arguments[before..] {
            ["-jar", jar, ..] if jar.ends_with(".jar") || jar.ends_with(".war") => Some(file_name(jar)),
            _ => None,
        },
    }
}

/// What a launcher has been told to run.
fn launched<'a>(launcher: &str, arguments: &'a [&'a str]) -> Option<&'a str> {
    match (launcher, arguments) {
        _ if lists("uvicorn gunicorn hypercorn granian daphne", launcher) => {
            // What follows may be a call, with arguments.
            let application = SERVERS.sole_operand(arguments)?.split('(').next()?;
            application.split_once(':').filter(|(module, object)| is_dotted(module) && is_dotted(object))?;
            Some(application)
        }
        ("coverage", ["run", rest @ ..]) if let Some(at) = rest.iter().position(|it| *it == "-m") => {
            let are_options = rest[..at].iter().all(|it| it.starts_with("--") && it.contains('='));
            match are_options {
                true => rest.get(at + 1).copied().filter(|module| is_dotted(module)),
                false => launched(launcher, &arguments[..=at]),
            }
        }
        (
            "fastmcp" | "mcp" | "fastapi" | "streamlit" | "chainlit" | "coverage",
            ["run" | "dev", rest @ ..],
        )
        | ("tsx" | "ts-node" | "nodemon", ["watch", rest @ ..] | rest) => {
            script_name(SERVERS.sole_operand(rest)?.split(':').next().filter(|file| is_script(file))?)
        }
        ("npx" | "uvx" | "bunx" | "pnpx", rest)
        | ("uv", ["tool", "run" | "uvx", rest @ ..] | ["run", rest @ ..])
        | ("npm", ["exec" | "x", rest @ ..])
        | ("pnpm" | "yarn", ["dlx", rest @ ..])
        | ("pipx", ["run", rest @ ..]) => package(rest),
        _ => None,
    }
}

/// A package without its version, or a script. A URL can hold a password, and gives nothing.
fn package<'a>(arguments: &'a [&'a str]) -> Option<&'a str> {
    let operand = *PACKAGE_RUNNERS.skip(arguments)?.first()?;
    if operand.contains(':') {
        return None;
    }
    if is_script(operand) {
        return script_name(operand);
    }
    let end = operand.get(1..)?.find(['@', '=', '<', '>', '~', '[']).map_or(operand.len(), |index| index + 1);
    let package = &operand[..end];
    let is_plain = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it))
    };
    let is_package = match package.strip_prefix('@') {
        Some(scoped) => scoped.split_once('/').is_some_and(|(scope, rest)| is_plain(scope) && is_plain(rest)),
        None => is_plain(package),
    };
    is_package.then_some(package)
}

/// Its directories differ from host to host, so they are left out, except where they name its package.
fn script_name(path: &str) -> Option<&str> {
    if path.contains("://") || path.starts_with("/dev/fd/") || path.starts_with("/proc/") {
        return None;
    }
    let file = file_name(path);
    match path.rsplit_once("node_modules/") {
        Some((_, inside)) if !inside.starts_with(".bin/") && !file.ends_with("-cli.js") => {
            let slash = inside.match_indices('/').nth(usize::from(inside.starts_with('@')));
            Some(&inside[..slash.map_or(inside.len(), |(index, _)| index)])
        }
        _ if let Some(directory) = path.strip_suffix("/__main__.py") => Some(file_name(directory)),
        _ => Some(file),
    }
    .filter(|name| !name.starts_with('.'))
}

pub fn is_script(path: &str) -> bool {
    SCRIPT_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// As a module or a class is named.
fn is_dotted(text: &str) -> bool {
    text.split('.').all(|part| {
        part.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && part.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
    })
}
