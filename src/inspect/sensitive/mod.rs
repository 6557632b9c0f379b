//! Finds credentials and personal data in text, and replaces them with placeholders.

mod detect;
mod json;
mod kinds;
mod lines;
mod masked;
mod scan;

use regex::Regex;

pub use json::{MaskedJson, name_of_field};
pub use kinds::{Class, Classes, Kind, placeholders_in};
pub use lines::{LineMasker, mask_credentials};
pub use masked::Masked;
pub use scan::{Found, Scan};

use crate::config::Pattern;

/// The built-in detectors, whose tables are made at compile time, and the operator's patterns.
#[derive(Debug, Default)]
pub struct Scanner {
    patterns: Vec<(Regex, Kind)>,
}

static BUILT_IN: Scanner = Scanner { patterns: Vec::new() };

impl Scanner {
    pub fn new(patterns: &[Pattern]) -> Self {
        Self { patterns: patterns.iter().map(|pattern| (pattern.regex.0.clone(), pattern.into())).collect() }
    }

    /// Finds the values of the wanted classes. `name` is that of the argument or field that holds the text.
    pub fn scan<'a>(&'a self, text: &'a str, name: Option<&str>, wanted: Classes) -> Scan<'a> {
        let mut values = detect::values(text, name, wanted);
        for (regex, kind) in self.patterns.iter().filter(|(_, kind)| wanted.contains(kind.class)) {
            let matches = regex.captures_iter(text).filter_map(|groups| groups.get(1).or(groups.get(0)));
            values.extend(matches.filter(|it| !it.is_empty()).map(|it| Found { range: it.range(), kind }));
        }
        Scan::new(text, wanted, values)
    }
}
