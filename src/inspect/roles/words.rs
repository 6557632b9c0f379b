//! The words of a name or a description, and the vocabularies that they are compared with.

use crate::inspect::code::Language;

/// Words with a space between them.
pub type Vocabulary = &'static str;

/// A description says what a thing is at its start, and goes on to mention much else.
const MAX_WORDS: usize = 48;

const LANGUAGES: [(Language, Vocabulary); 4] = [
    (Language::Python, "python py ipython jupyter pandas pyodide bpy"),
    (Language::JavaScript, "javascript js typescript ts nodejs deno bun playwright puppeteer"),
    (Language::Shell, "shell bash sh zsh terminal"),
    (
        Language::Sql,
        "sql sqlite postgres postgresql psql pg mysql mariadb mssql tsql duckdb bigquery snowflake clickhouse redshift",
    ),
];

/// In lower case and without digits, so that `outputFile2` and `output_file` are the same.
#[derive(Clone, Default)]
pub struct Words(Vec<String>);

impl Words {
    /// Splits at changes of case too.
    pub fn of_name(name: &str) -> Self {
        let mut spaced = String::new();
        let mut letters = name.chars().take(128).peekable();
        let mut previous = ' ';
        while let Some(letter) = letters.next() {
            let ends_acronym = previous.is_uppercase() && letters.peek().is_some_and(|next| next.is_lowercase());
            let plural_acronym = ends_acronym && letters.clone().eq(['s']);
            if letter.is_uppercase() && (previous.is_lowercase() || (ends_acronym && !plural_acronym)) {
                spaced.push(' ');
            }
            spaced.push(letter);
            previous = letter;
        }
        Self::of_prose(&spaced.replace("Java Script", "JavaScript").replace("Type Script", "TypeScript"))
    }

    pub fn of_prose(text: &str) -> Self {
        let words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        Self(words.take(MAX_WORDS).map(str::to_ascii_lowercase).collect())
    }

    pub fn has(&self, vocabulary: Vocabulary) -> bool {
        self.0.iter().any(|word| knows(vocabulary, word))
    }

    /// Whether one of the first `count` words is in the vocabulary.
    pub fn opens_with(&self, count: usize, vocabulary: Vocabulary) -> bool {
        self.0.iter().take(count).any(|word| knows(vocabulary, word))
    }

    pub fn opening(&self, count: usize) -> Self {
        Self(self.0.iter().take(count).cloned().collect())
    }

    pub fn ends_with(&self, vocabulary: Vocabulary) -> bool {
        self.0.last().is_some_and(|word| knows(vocabulary, word))
    }

    /// Whether the last word but one is in the vocabulary.
    pub fn qualified_by(&self, vocabulary: Vocabulary) -> bool {
        self.0.iter().nth_back(1).is_some_and(|word| knows(vocabulary, word))
    }

    pub fn is_one_word(&self) -> bool {
        self.0.len() == 1
    }

    pub fn is(&self, vocabulary: Vocabulary) -> bool {
        self.is_one_word() && self.has(vocabulary)
    }

    /// The language that the words name, if they name just one.
    pub fn language(&self) -> Option<Language> {
        let mut named = LANGUAGES.iter().filter(|(_, vocabulary)| self.has(vocabulary));
        named.next().filter(|_| named.next().is_none()).map(|(language, _)| *language)
    }
}

pub fn knows(vocabulary: Vocabulary, word: &str) -> bool {
    let bytes = vocabulary.as_bytes();
    let is_gap = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_none_or(|byte| *byte == b' ');
    vocabulary.contains(word)
        && vocabulary.match_indices(word).any(|(at, _)| is_gap(at.checked_sub(1)) && is_gap(Some(at + word.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_the_same_in_every_convention() {
        for (name, expected) in [
            ("outputFile2", "output file"),
            ("OUTPUT-file", "output file"),
            ("rawSQLQuery", "raw sql query"),
            ("imageURLs", "image urls"),
            ("runJavaScript", "run javascript"),
        ] {
            assert_eq!(Words::of_name(name).0.join(" "), expected);
        }
    }

    #[test]
    fn only_whole_words_are_known() {
        assert!(knows("filepath path", "path") && knows("dir", "dir"));
        assert!(!knows("filepath paths", "path"));
    }
}
