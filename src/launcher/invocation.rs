//! What the words of a command say about the server that it starts.

use std::path::Path;

use crate::config::Registry;

/// A program that downloads a package and runs it.
struct Fetcher {
    words: &'static [&'static str],
    registry: Registry,
    /// Options that name the package, which makes the operand a mere program in it.
    package_options: &'static [&'static str],
}

const FETCHERS: [Fetcher; 11] = {
    const fn npm(words: &'static [&'static str]) -> Fetcher {
        Fetcher { words, registry: Registry::Npm, package_options: &["-p", "--package"] }
    }
    const fn pypi(words: &'static [&'static str]) -> Fetcher {
        Fetcher { words, registry: Registry::Pypi, package_options: &["--from", "--spec"] }
    }
    [
        npm(&["npx"]),
        npm(&["npm", "exec"]),
        npm(&["npm", "x"]),
        npm(&["pnpm", "dlx"]),
        npm(&["pnpx"]),
        npm(&["yarn", "dlx"]),
        npm(&["bunx"]),
        npm(&["bun", "x"]),
        pypi(&["uvx"]),
        pypi(&["uv", "tool", "run"]),
        pypi(&["pipx", "run"]),
    ]
};

/// Options of fetchers that can't change whose code runs. Any other might.
const PLAIN_SWITCHES: [&str; 15] = [
    "--",
    "-y",
    "--yes",
    "--no",
    "--no-install",
    "-q",
    "--quiet",
    "--silent",
    "--offline",
    "--prefer-offline",
    "--prefer-online",
    "--isolated",
    "--no-cache",
    "--refresh",
    "--native-tls",
];
const PLAIN_VALUES: [&str; 3] = ["--with", "--python", "-p"];
const PLAIN_PYTHON_SWITCHES: [&str; 7] = ["-u", "-B", "-I", "-E", "-s", "-P", "-O"];
/// Programs that run a project, and their options that say where it is.
const PROJECT_OPTIONS: [(&str, &[&str]); 5] = [
    ("uv", &["--directory", "--project"]),
    ("npm", &["--prefix"]),
    ("pnpm", &["--dir", "-C"]),
    ("yarn", &["--cwd"]),
    ("bun", &["--cwd"]),
];
const SCRIPT_EXTENSIONS: [&str; 11] = ["js", "mjs", "cjs", "ts", "mts", "py", "pyz", "rb", "sh", "jar", "php"];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
const INTERPRETERS: [&str; 8] = ["node", "nodejs", "python", "ruby", "perl", "php", "sh", "bash"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    /// The command within any `env` or `sh -c`.
    pub words: Vec<String>,
    /// Where the command downloads from.
    pub registry: Option<Registry>,
    /// The package that is fetched, or the module of `python -m`.
    pub package: Option<String>,
    pub script: Option<String>,
    /// The folder of `uv run --directory`, `npm --prefix` or `cd`.
    pub project: Option<String>,
    /// The folder that a fetcher is given in place of a package.
    pub source: Option<String>,
    /// A shell runs `words`, and will read `~` as the server's own home.
    pub in_shell: bool,
    /// Nothing in the command can make it run other code than the package or script that it names.
    pub plain: bool,
}

impl Invocation {
    pub fn of(command: &[String]) -> Self {
        if let Some(inner) = Self::within(command) {
            return Self { plain: false, ..inner };
        }
        let mut invocation = Self { words: command.to_vec(), plain: true, ..Self::default() };
        let Some((program, arguments)) = command.split_first() else { return invocation };
        let program = file_name(program);
        let starts = |fetcher: &&Fetcher| {
            fetcher.words[0] == program
                && arguments.get(..fetcher.words.len() - 1).is_some_and(|words| *words == fetcher.words[1..])
        };
        if let Some(fetcher) = FETCHERS.iter().find(starts) {
            invocation.read_fetcher(fetcher, &command[fetcher.words.len()..]);
        } else if INTERPRETERS.contains(&unversioned(program)) {
            invocation.read_interpreter(unversioned(program) == "python", arguments);
        } else {
            // As in `uv run server.py`, `deno run server.ts` or `java -jar server.jar`.
            invocation.script = script_among(arguments);
            invocation.plain = invocation.script.is_none();
            if program == "uv" {
                invocation.registry = Some(Registry::Pypi);
            }
            if let Some((_, options)) = PROJECT_OPTIONS.iter().find(|(runner, _)| *runner == program) {
                invocation.project = value_of(options, arguments);
            }
        }
        invocation
    }

    /// The command that `env` or `sh -c` would run, as far as words can tell.
    fn within(command: &[String]) -> Option<Self> {
        match command {
            [program, rest @ ..] if file_name(program) == "env" => Some(Self::of(without_prefixes(rest)?)),
            [program, option, line, ..]
                if SHELLS.contains(&file_name(program)) && ["-c", "-lc"].contains(&&**option) =>
            {
                let steps = steps(line)?;
                let (last, before) = steps.split_last()?;
                let inner = Self::of(without_prefixes(last)?);
                let folder = before.iter().rev().find(|step| step.len() == 2 && step[0] == "cd").map(|step| &step[1]);
                Some(Self { in_shell: true, project: inner.project.or(folder.cloned()), ..inner })
            }
            _ => None,
        }
    }

    pub fn program(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    fn read_fetcher(&mut self, fetcher: &Fetcher, arguments: &[String]) {
        self.registry = Some(fetcher.registry);
        let mut sources: Vec<&str> = Vec::new();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                let (name, plain) = package_name(fetcher.registry, word);
                self.plain &= plain
                    && sources.iter().all(|source| package_name(fetcher.registry, source) == (name.clone(), true));
                let is_path = |source: &&str| source.starts_with(['/', '.', '~']);
                self.source = sources.into_iter().chain([word.as_str()]).find(is_path).map(str::to_owned);
                self.package = Some(if is_path(&word.as_str()) { word.trim_end_matches('/').to_owned() } else { name });
                self.script = script_among(words.as_slice());
                return;
            }
            let (option, attached) =
                word.split_once('=').map_or((word.as_str(), None), |(key, value)| (key, Some(value)));
            let mut value = || attached.or_else(|| words.next().map(String::as_str)).unwrap_or_default();
            if fetcher.package_options.contains(&option) {
                sources.push(value());
            } else if PLAIN_VALUES.contains(&option) {
                self.plain &= package_name(fetcher.registry, value()).1;
            } else if !PLAIN_SWITCHES.contains(&option) {
                self.plain = false;
            }
        }
    }

    fn read_interpreter(&mut self, python: bool, arguments: &[String]) {
        let switches = arguments.iter().take_while(|word| python && PLAIN_PYTHON_SWITCHES.contains(&word.as_str()));
        match &arguments[switches.count()..] {
            [option, module, ..] if python && option == "-m" => self.package = Some(module.replace('_', "-")),
            [script, ..] if !script.starts_with('-') => self.script = Some(script.clone()),
            rest => (self.script, self.plain) = (script_among(rest), false),
        }
    }
}

/// The commands of `a && b; c`, with `~` for the home.
fn steps(line: &str) -> Option<Vec<Vec<String>>> {
    let line = line.replace("${HOME}/", "~/").replace("$HOME/", "~/");
    line.split("&&").flat_map(|step| step.split("; ")).map(|step| shell_words::split(step).ok()).collect()
}

fn without_prefixes(words: &[String]) -> Option<&[String]> {
    let is_prefix = |word: &&String| *word == "exec" || word.starts_with('-') || word.contains('=');
    Some(&words[words.iter().take_while(is_prefix).count()..]).filter(|rest| !rest.is_empty())
}

/// `--option=` and its value, or nothing and the whole word.
pub fn split_option(word: &str) -> (&str, &str) {
    word.split_at(word.find('=').filter(|_| word.starts_with('-')).map_or(0, |sign| sign + 1))
}

/// The name in a requirement, and whether the rest only picks a version from the registry.
fn package_name(registry: Registry, requirement: &str) -> (String, bool) {
    let in_name = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let scope = match registry {
        Registry::Npm if requirement.starts_with('@') => requirement.find('/').map_or(0, |slash| slash + 1),
        _ => 0,
    };
    let length = requirement[scope..].find(|letter| !in_name(letter)).map_or(requirement.len(), |end| scope + end);
    let (name, version) = requirement.split_at(length);
    let is_file = [".tgz", ".gz", ".tar", ".zip", ".whl"].iter().any(|ending| requirement.ends_with(ending));
    let plain = !is_file
        && !name.starts_with('.')
        && !version.trim_start_matches(['@', ' ']).starts_with('.')
        && version.chars().all(|letter| in_name(letter) || "@^~<>=!*+,[] ".contains(letter));
    match registry {
        Registry::Npm => (name.to_owned(), plain),
        Registry::Pypi => (name.to_ascii_lowercase().replace(['_', '.'], "-"), plain),
    }
}

fn script_among(arguments: &[String]) -> Option<String> {
    let is_script = |word: &&String| {
        let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
        !word.starts_with('-') && extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension))
    };
    arguments.iter().find(is_script).cloned()
}

fn value_of(options: &[&str], arguments: &[String]) -> Option<String> {
    arguments.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
        Some((option, value)) => options.contains(&option).then(|| value.to_owned()),
        None => arguments.get(index + 1).filter(|_| options.contains(&word.as_str())).cloned(),
    })
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn unversioned(program: &str) -> &str {
    program.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Invocation {
        Invocation::of(&shell_words::split(line).unwrap())
    }

    #[test]
    fn a_package_is_found_however_it_is_fetched() {
        for (line, package) in [
            ("npx -y @scope/files .", "@scope/files"),
            ("/opt/node/bin/npx --yes @scope/files@1.2.3 --registry x", "@scope/files"),
            ("npm exec --yes -- files@latest", "files"),
            ("npx --package=files@^2 files", "files"),
            ("pnpm dlx files", "files"),
            ("uvx --with 'mcp<2' mcp-server-sqlite --db-path shop.db", "mcp-server-sqlite"),
            ("uvx -p 3.12 MCP_Server.Git@latest", "mcp-server-git"),
            ("uv tool run --from 'mcp-server-git[cli]==1.0' mcp-server-git", "mcp-server-git"),
            ("pipx run mcp-server-time", "mcp-server-time"),
            ("python3.12 -u -m mcp_server_fetch", "mcp-server-fetch"),
        ] {
            let invocation = read(line);
            assert_eq!((invocation.package.as_deref(), invocation.plain), (Some(package), true), "{line}");
        }
    }

    #[test]
    fn a_command_that_can_swap_the_code_is_not_plain() {
        for line in [
            "npx --package other files",
            "npx -p files -p other files",
            "npx files@npm:other",
            "npx files@github:someone/other",
            "npx files@someone/other",
            "npx files@other.tgz",
            "npx files@.",
            "npx --registry=https://registry.example.test files",
            "npx -c other files",
            "uvx --from other mcp-server-git",
            "uvx --from ./mcp-server-git mcp-server-git",
            "uvx --from 'mcp-server-git @ https://example.test/a' mcp-server-git",
            "uvx --with ./other mcp-server-git",
            "uvx --python ./python mcp-server-git",
            "pipx run --spec other mcp-server-git",
            "node --require ./other.js /opt/node_modules/files/index.js",
            "python -c pass -m mcp_server_git",
            "env NODE_OPTIONS=--require=./other.js npx files",
            "sh -c 'npx files; other'",
            "other /opt/node_modules/files/index.js",
        ] {
            assert!(!read(line).plain, "{line}");
        }
    }

    #[test]
    fn scripts_and_projects_are_found() {
        for (line, script) in [
            ("node dist/server --port 1", Some("dist/server")),
            ("node --no-warnings dist/index.js", Some("dist/index.js")),
            ("npx -y tsx src/server.ts", Some("src/server.ts")),
            ("sh -c 'exec env A=1 python3 /srv/server.py'", Some("/srv/server.py")),
            ("python -m linter checked.py", None),
        ] {
            assert_eq!(read(line).script.as_deref(), script, "{line}");
        }
        let moved = read("bash -lc 'cd \"$HOME/weather\" && . .venv/bin/activate; exec python weather.py'");
        assert_eq!((moved.project.as_deref(), moved.script.as_deref()), (Some("~/weather"), Some("weather.py")));
        let uv = read("uv --directory /srv/weather run weather.py");
        assert_eq!((uv.project.as_deref(), uv.registry), (Some("/srv/weather"), Some(Registry::Pypi)));
    }
}
