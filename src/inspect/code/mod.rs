//! Judges code by its syntax, and never runs it. `docs/code-checks.md` says what is refused.
//!
//! Each language has a walk, and beside it the tables that the walk consults.

mod escapes;
mod javascript;
mod locations;
mod python;
mod scan;
mod shell;
mod sql;
mod table;
mod tree;
mod value;

use std::time::Instant;

pub use locations::is_credential_location;
use scan::Scan;

use crate::rules::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    /// TypeScript too.
    JavaScript,
    Shell,
    Sql,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Also refuse every import of `os`, and any method with a forbidden name.
    pub strict: bool,
    pub sql_read_only: bool,
    /// A check that is still running then ends with `limit.code-budget`.
    pub deadline: Instant,
}

/// Where a rule is first broken, counted from 1. For code inside other code, it is the place in the outer text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: &'static Rule,
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// One for each rule that is broken, so no number of findings for one rule can crowd out another.
    pub findings: Vec<Finding>,
    pub parsed_cleanly: bool,
    /// The text holds SQL that does more than read.
    pub writes: bool,
}

/// Keeps parsers from one check to the next. Each is made on its first use.
#[derive(Default)]
pub struct Checker {
    parsers: tree::Parsers,
}

impl Checker {
    pub fn check(&mut self, language: Language, text: &str, options: &Options) -> Report {
        let mut scan = Scan::new(&mut self.parsers, text, options);
        let parsed_cleanly = scan.check(language, text);
        scan.finish(parsed_cleanly)
    }

    /// Checks a command that is given as a list of words, which no shell expands.
    pub fn check_argv(&mut self, argv: &[&str], options: &Options) -> Report {
        let text = argv.join(" ");
        let mut scan = Scan::new(&mut self.parsers, &text, options);
        shell::check_argv(&mut scan, argv);
        scan.finish(true)
    }

    /// Checks text as each language that it parses as. If there is none, what each of them recovers counts.
    pub fn check_unknown(&mut self, text: &str, options: &Options) -> Report {
        if text.trim().chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Report { parsed_cleanly: true, ..Report::default() };
        }
        let mut readings = Vec::new();
        for language in [Language::Python, Language::JavaScript, Language::Shell] {
            let mut scan = Scan::new(&mut self.parsers, text, options);
            scan.guessing = true;
            let parsed_cleanly = scan.check(language, text);
            // A reading that met a limit can't be ruled out.
            readings.push((parsed_cleanly || scan.stopped(), scan.finish(parsed_cleanly)));
        }
        if self.is_sql(text) {
            readings.push((true, self.check(Language::Sql, text, options)));
        }
        let mut merged = Report::default();
        merged.parsed_cleanly = readings.iter().any(|(_, report)| report.parsed_cleanly);
        for (_, report) in readings.into_iter().filter(|(plausible, _)| *plausible || !merged.parsed_cleanly) {
            merged.writes |= report.writes;
            for finding in report.findings {
                if merged.findings.iter().all(|known| known.rule != finding.rule) {
                    merged.findings.push(finding);
                }
            }
        }
        merged
    }

    /// Whether the text itself shows that it is SQL, and not prose that starts with one of its words.
    pub fn is_sql(&self, text: &str) -> bool {
        sql::is_sql(text)
    }
}
