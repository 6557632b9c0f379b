//! The words of a refusal: what was found and where, what to do instead, and the narrowest setting that allows it.

use std::fmt::Write;

use toml_edit::Key;

use super::verdict::Reason;
use crate::rules::{self, Action, Rule, Weight, call};

/// More would crowd the model's context; the log has them all.
const MAX_REASONS: usize = 5;

/// The part of the config that a message falls under.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub server: &'a str,
    /// The tool, or the method of a message that is no tool call.
    pub tool: Option<&'a str>,
}

/// For a message from the client that is blocked or needs approval.
pub(super) fn of_call(scope: Scope, reasons: &[Reason]) -> Option<String> {
    let strictest = reasons.iter().map(|reason| reason.action).max().filter(|action| *action >= Action::Ask)?;
    let opening = match strictest {
        Action::Ask => "mcpmoat needs the user's approval for this call.",
        _ => "mcpmoat refused this call.",
    };
    let causes = causes(reasons, strictest);
    let findings = causes.iter().map(|reason| (reason.rule, reason.argument.as_ref().map(|name| name.as_str())));
    Some(worded(opening, &causes, overrides(scope, findings)))
}

pub(super) fn of_result(scope: Scope, reasons: &[Reason]) -> Option<String> {
    let causes = causes(reasons, Action::Block);
    let settings: Vec<_> = causes.iter().map(|reason| (table(scope, None, "result_rules"), reason.rule)).collect();
    let opening = "mcpmoat withheld the server's answer; the request itself was carried out.";
    (!causes.is_empty()).then(|| worded(opening, &causes, tables(settings)))
}

pub(super) fn note(reasons: &[Reason]) -> Option<String> {
    let masked = reasons.iter().filter(|reason| reason.action == Action::Mask).take(MAX_REASONS);
    let masked: Vec<_> = masked.map(|reason| format!("{} (rule {})", finding(reason), reason.rule.id)).collect();
    (!masked.is_empty())
        .then(|| format!("mcpmoat sent the server placeholders for values in this call: {}.", masked.join("; ")))
}

/// TOML that turns each rule off for its argument alone. Empty if none of them can be turned off.
pub fn overrides<'a>(scope: Scope, findings: impl Iterator<Item = (&'static Rule, Option<&'a str>)>) -> String {
    let changeable = findings.filter(|(rule, _)| rule.weight != Weight::Fixed);
    tables(changeable.map(|(rule, argument)| (table(scope, argument, "rules"), rule)).collect())
}

/// What a user must know before turning a rule off.
pub fn caveat(rule: &Rule) -> Option<&'static str> {
    match rule.family() {
        "path" if rule != &call::PATH_TRAVERSAL => {
            Some("The sandbox still applies: it follows `roots` (or `--root`), `hide` and `read_only`.")
        }
        "url" if rule == &call::URL_HOST => Some("The sandbox still applies: it follows `allow_hosts`."),
        _ => None,
    }
}

fn causes(reasons: &[Reason], action: Action) -> Vec<&Reason> {
    let mut causes: Vec<_> = reasons.iter().filter(|reason| reason.action == action).take(MAX_REASONS).collect();
    // When a placeholder breaks the schema, the setting to change is the one that masked the value.
    if let Some(at) = causes.iter().position(|reason| reason.rule == &call::SCHEMA_MASKED) {
        let field = causes[at].argument.as_ref();
        let masked = reasons.iter().filter(|reason| reason.action == Action::Mask);
        causes.extend(masked.filter(|it| it.argument.is_none() || field.is_none() || it.argument.as_ref() == field));
    }
    causes
}

fn worded(opening: &str, causes: &[&Reason], settings: String) -> String {
    let mut text = opening.to_owned();
    for reason in causes {
        let denied = if reason.rule.family() == "path" { "Access denied: " } else { "" };
        let detail = reason.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        let Rule { id, advice, .. } = reason.rule;
        let _ = write!(text, "\n- rule {id}: {denied}{}{detail}. {advice}", finding(reason));
    }
    if !settings.is_empty() {
        let _ = write!(text, "\n\nOnly the user can allow it, with this in mcpmoat's config:\n{settings}");
        text.extend(causes.iter().find_map(|reason| caveat(reason.rule)));
    }
    text.trim_end().to_owned()
}

fn finding(reason: &Reason) -> String {
    match &reason.argument {
        Some(argument) => format!("`{argument}` {}", reason.rule.summary),
        None => sentence(reason.rule),
    }
}

/// The summary of a rule about a value has no subject; that of a rule about the whole call has one.
pub fn sentence(rule: &'static Rule) -> String {
    let whole_call = matches!(rule.family(), "tool" | "breaker") || rule.summary.starts_with("the ");
    let has_subject = whole_call || rule == &call::LIMIT_IN_FLIGHT;
    if has_subject { rule.summary.to_owned() } else { format!("a value {}", rule.summary) }
}

fn table(scope: Scope, argument: Option<&str>, name: &str) -> String {
    let mut keys = vec!["servers", scope.server];
    if let Some(tool) = scope.tool {
        keys.extend(["tools", tool]);
        keys.extend(argument.into_iter().flat_map(|argument| ["arguments", argument]));
    }
    keys.push(name);
    keys.into_iter().map(|key| Key::new(key).to_string()).collect::<Vec<_>>().join(".")
}

fn tables(mut settings: Vec<(String, &'static Rule)>) -> String {
    // With the value unmasked, the schema is met again.
    if settings.iter().any(|(_, rule)| rules::sensitive::ALL.contains(rule)) {
        settings.retain(|(_, rule)| *rule != &call::SCHEMA_MASKED);
    }
    settings.sort_by_key(|(table, rule)| (table.clone(), rule.id));
    settings.dedup();
    let mut text = String::new();
    for entries in settings.chunk_by(|(one, _), (other, _)| one == other) {
        let _ = writeln!(text, "[{}]", entries[0].0);
        entries.iter().for_each(|(_, rule)| _ = writeln!(text, "\"{}\" = \"off\"", rule.id));
    }
    text
}
