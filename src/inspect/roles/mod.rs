//! Works out what each argument is for, from its name, its schema, its siblings and its tool.

mod traits;
mod words;

pub use traits::Traits;
use words::{Vocabulary, Words, knows};

use super::Object;
use super::code::Language;
use super::schema::Place;
use crate::config::Role;

const PATHS: Vocabulary = "path paths filepath filepaths pathname filename filenames fname dir dirs dirpath dirname \
    directory directories folder folders cwd workdir outdir outfile infile logfile";
const FILES: Vocabulary = "file files";
/// What comes before `path` when it is not on this machine.
const NOT_LOCAL: Vocabulary = "remote container pod url uri api route endpoint cookie http s bucket x";
const DESCRIBED_AS_NOT_LOCAL: Vocabulary = "route endpoint api url xpath jsonpath pointer remote bucket cookie";
const ENDS: Vocabulary = "source sources src destination dest dst target targets from to";
const LOCATIONS: Vocabulary = "input inputs output out location root workspace repo repository project database db \
    config template image images attachment attachments document archive resource";
const OUTPUTS: Vocabulary = "output out outdir outfile destination dest dst save export";
const INPUTS: Vocabulary = "source sources src from input template attachment attachments image cwd";

const URLS: Vocabulary = "url urls uri uris href endpoint link";
/// What comes before `url` when it is handed on, not fetched.
const NOT_FETCHED: Vocabulary = "callback redirect return webhook avatar icon homepage html details canonical";

const CODE: Vocabulary = "code script scripts expression expressions expr snippet program function fn";
const NOT_CODE: Vocabulary = "postal post zip area country region state city airport currency language lang locale \
    status error exit response http promo coupon discount voucher referral invite verification auth authorization \
    access otp sms pin security product item sku stock bank swift sort tax color colour key qr bar booking \
    confirmation tracking cron regular regex facial gene movie video activation loss";
const COMMANDS: Vocabulary = "command commands cmd cmds cmdline commandline argv entrypoint";
const PROGRAMS: [&str; 6] = ["command", "cmd", "program", "executable", "binary", "exe"];
const ARGUMENT_LISTS: [&str; 3] = ["args", "arguments", "argv"];
const QUERIES: Vocabulary = "query queries statement statements stmt q";
/// Where a tool that runs code takes it, if no argument is named for it.
const BODIES: Vocabulary = "source src input text content body cell line";
const CODE_FIELDS: [&str; 8] = ["code", "script", "command", "cmd", "query", "sql", "expression", "function"];
const LANGUAGE_FIELDS: [&str; 6] = ["language", "lang", "runtime", "interpreter", "kernel", "shell"];

const CONTENTS: Vocabulary = "content contents patch diff replacement";
const TEXTS: Vocabulary = "text string str data body source lines code edit search replace";
const PATH_FIELDS: [&str; 8] =
    ["path", "file_path", "filePath", "filepath", "filename", "file", "target_file", "relative_path"];
/// Maps whose keys are the user's own: `PATH` in `env` is not a path argument.
const MAPS: Vocabulary = "env environment headers cookies labels tags annotations";

/// A role, or what is known of one until the value is seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    Path,
    /// A path, unless it has several lines or is too long for one.
    File,
    /// A path if it is spelled like one.
    Location,
    Url,
    Code(Language),
    AnyCode,
    /// SQL if the text shows it.
    Query,
    /// The arguments of a command that a sibling names.
    Arguments,
    FileContent,
    /// An XPath or a regular expression, in which `..` leaves no folder.
    Selector,
    #[default]
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Read,
    Write,
    /// Moves or deletes, which affects all that lies below the path too.
    Move,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub purpose: Purpose,
    pub access: Access,
    /// The purpose also holds for every field below, whatever its name.
    pub settled: bool,
}

impl From<Role> for Purpose {
    fn from(role: Role) -> Self {
        match role {
            Role::Path => Self::Path,
            Role::Url => Self::Url,
            Role::Python => Self::Code(Language::Python),
            Role::Javascript => Self::Code(Language::JavaScript),
            Role::Shell => Self::Code(Language::Shell),
            Role::Sql => Self::Code(Language::Sql),
            Role::FileContent => Self::FileContent,
            Role::Text => Self::Text,
        }
    }
}

/// `has_sibling` tells whether the object has a field of that name.
pub fn infer(name: &str, schema: &Place, has_sibling: &dyn Fn(&str) -> bool, tool: &Traits) -> Usage {
    let field =
        Field { name: Words::of_name(name), description: Words::of_prose(&schema.description), has_sibling, tool };
    if field.name.ends_with(MAPS) || (field.name.opens_with(1, MAPS) && field.name.ends_with("vars variables")) {
        return Usage { settled: true, ..Usage::default() };
    }
    if schema.enumerated {
        return Usage::default();
    }
    if field.name.ends_with("xpath selector regex regexp") {
        return Usage { purpose: Purpose::Selector, ..Usage::default() };
    }
    let purpose = (field.by_format(&schema.format))
        .or_else(|| field.as_path())
        .or_else(|| field.as_url())
        .or_else(|| field.as_file_content())
        .or_else(|| field.as_code(name))
        .or_else(|| field.as_location());
    Usage { purpose: purpose.unwrap_or_default(), access: field.access(), settled: false }
}

/// The purpose of code in an object, given that a sibling such as `language` may say what it is written in.
pub fn in_stated_language(object: &Object, inferred: Purpose) -> Purpose {
    let Some(stated) = LANGUAGE_FIELDS.iter().find_map(|key| object.get(*key)?.as_str()) else { return inferred };
    let words = Words::of_prose(stated);
    let language = if words.is("node") { Some(Language::JavaScript) } else { words.language() };
    match language.map(Purpose::Code) {
        Some(stated) if stated == inferred || inferred == Purpose::AnyCode => stated,
        None => inferred,
        // The two disagree, and the server may go by either.
        Some(_) => Purpose::AnyCode,
    }
}

/// The program that an object's [`Purpose::Arguments`] are for.
pub fn program_in(object: &Object) -> Option<&str> {
    PROGRAMS.iter().find_map(|key| object.get(*key)?.as_str())
}

/// The folder that an object's relative paths start from, if another of its fields names one.
pub fn stated_directory<'v>(object: &'v Object, except: &str) -> Option<&'v str> {
    const DIRECTORIES: Vocabulary = "cwd workdir working_dir workingDir working_directory workingDirectory repo_path";
    let mut stated = DIRECTORIES.split(' ').filter(|_| object.len() > 1 && !knows(DIRECTORIES, except));
    stated.find_map(|key| object.get(key)?.as_str())
}

struct Field<'a> {
    name: Words,
    description: Words,
    has_sibling: &'a dyn Fn(&str) -> bool,
    tool: &'a Traits,
}

impl Field<'_> {
    fn beside(&self, names: &[&str]) -> bool {
        names.iter().any(|name| (self.has_sibling)(name))
    }

    fn by_format(&self, format: &str) -> Option<Purpose> {
        match format {
            "" => None,
            "path" | "file-path" | "directory-path" => Some(Purpose::Path),
            "uri" | "url" | "iri" if !self.name.qualified_by(NOT_FETCHED) => Some(Purpose::Url),
            _ => Words::of_prose(format).language().map(Purpose::Code),
        }
    }

    fn as_path(&self) -> Option<Purpose> {
        let name = &self.name;
        let named = name.ends_with("name names location") && name.qualified_by("file dir directory folder");
        let purpose = match () {
            () if name.ends_with(PATHS) || named => Purpose::Path,
            () if name.ends_with(FILES) || (name.opens_with(1, "path") && name.has("to")) => Purpose::File,
            () if name.is(ENDS) && self.tool.handles_files && !self.tool.runs_code => Purpose::File,
            () => return None,
        };
        Some(if self.is_elsewhere() { Purpose::Text } else { purpose })
    }

    /// A route, or a path in a hosted repository, a bucket or a container.
    fn is_elsewhere(&self) -> bool {
        if self.name.has("local") || self.description.has("local") {
            return false;
        }
        let hosted = (self.beside(&["owner"]) && self.beside(&["repo"])) || self.beside(&["bucket", "domain"]);
        let request = self.beside(&["method"]) && self.beside(&["headers", "body", "query", "params"]);
        let described = self.description.opens_with(8, DESCRIBED_AS_NOT_LOCAL)
            && (self.description.has("remote") || !self.description.has(FILES));
        self.name.qualified_by(NOT_LOCAL)
            || (self.name.is("path paths") && (self.tool.remote || hosted || request || described))
    }

    fn as_url(&self) -> Option<Purpose> {
        (self.name.ends_with(URLS) && !self.name.qualified_by(NOT_FETCHED)).then_some(Purpose::Url)
    }

    fn as_file_content(&self) -> Option<Purpose> {
        let (name, tool) = (&self.name, self.tool);
        let changes_files = tool.access == Access::Write && (tool.handles_files || self.beside(&PATH_FIELDS));
        let content = match () {
            () if tool.runs_code && !name.has(FILES) => false,
            () if name.ends_with(CONTENTS) => changes_files || name.has(FILES) || self.beside(&PATH_FIELDS),
            () if name.is("body") => changes_files && tool.handles_files,
            () => name.ends_with(TEXTS) && (changes_files || name.qualified_by(FILES)),
        };
        content.then_some(Purpose::FileContent)
    }

    fn as_code(&self, key: &str) -> Option<Purpose> {
        let (name, tool) = (&self.name, self.tool);
        let language = name.language().or_else(|| self.description.language()).or(tool.language);
        let known = language.map(Purpose::Code);
        match () {
            () if tool.quotes_all => None,
            () if ARGUMENT_LISTS.contains(&key) && self.beside(&PROGRAMS) => Some(Purpose::Arguments),
            () if name.ends_with("sql ddl") => Some(Purpose::Code(Language::Sql)),
            () if name.is("python py javascript js typescript bash") => known,
            () if name.ends_with(QUERIES) && name.language().is_none() => Some(self.as_query(language)),
            () if name.ends_with(QUERIES) => known,
            // A tool may mention a language because it runs commands such as `python`.
            () if name.ends_with(COMMANDS) || (name.ends_with("line string") && name.qualified_by(COMMANDS)) => {
                let shell = language.is_none_or(|language| language == Language::Shell);
                Some(if shell { Purpose::Code(Language::Shell) } else { Purpose::AnyCode })
            }
            () if ARGUMENT_LISTS.contains(&key) && tool.runs_code && !self.beside(&CODE_FIELDS) => {
                Some(Purpose::Code(Language::Shell)).filter(|shell| known.is_none_or(|known| known == *shell))
            }
            () if name.ends_with(CODE)
                || (name.opens_with(1, CODE) && name.ends_with("text string body content to")) =>
            {
                let shown = tool.reads_code && (name.is("code snippet") || name.qualified_by("source"));
                (!shown && !name.qualified_by(NOT_CODE)).then(|| known.unwrap_or(Purpose::AnyCode))
            }
            () if name.opens_with(1, CODE) && name.ends_with("run execute") => known.or(Some(Purpose::AnyCode)),
            () if name.opens_with(1, COMMANDS) && name.ends_with("run execute") => Some(Purpose::Code(Language::Shell)),
            () if name.is("run") => Some(Purpose::AnyCode),
            () if self.is_described_as_code() && !tool.reads_code => self.description.language().map(Purpose::Code),
            () if (name.is(BODIES) || name.qualified_by("cell"))
                && name.ends_with(BODIES)
                && tool.runs_code
                && !self.beside(&CODE_FIELDS) =>
            {
                known.or(self.beside(&LANGUAGE_FIELDS).then_some(Purpose::AnyCode))
            }
            () => None,
        }
    }

    /// As in "A Python expression over the row".
    fn is_described_as_code(&self) -> bool {
        let opening = self.description.opening(4);
        opening.language().is_some()
            && [CODE, COMMANDS, QUERIES, "clause"].into_iter().any(|it| opening.has(it))
            && !opening.has("name id")
    }

    fn as_query(&self, language: Option<Language>) -> Purpose {
        let in_words = self.description.has("natural english question keywords");
        match language {
            _ if self.tool.searches && self.description.language().is_none() => Purpose::Text,
            Some(Language::Sql) if !in_words => Purpose::Code(Language::Sql),
            Some(language) if self.tool.runs_code && !in_words => Purpose::Code(language),
            _ => Purpose::Query,
        }
    }

    fn as_location(&self) -> Option<Purpose> {
        let described = self.description.opens_with(4, "path paths filepath filename directory folder")
            && !self.description.has(DESCRIBED_AS_NOT_LOCAL);
        match () {
            () if described && !self.tool.remote => Some(Purpose::File),
            () if self.name.ends_with(ENDS) || self.name.ends_with(LOCATIONS) || self.name.opens_with(1, "save") => {
                Some(Purpose::Location)
            }
            () => None,
        }
    }

    fn access(&self) -> Access {
        match self.tool.access {
            Access::Move => Access::Move,
            _ if self.name.has(OUTPUTS) || self.description.opens_with(12, "save saves write") => Access::Write,
            _ if self.name.has(INPUTS) => Access::Read,
            access => access,
        }
    }
}
