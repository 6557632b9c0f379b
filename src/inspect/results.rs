//! Masks what a server sends, and checks that a masked result still meets the tool's output schema.

use std::time::Instant;

use serde_json::Value;

use super::edits::Edits;
use super::findings::Findings;
use super::masking::{self, Placeholders};
use super::schema::Fault;
use super::sensitive::{Class, Classes, Scanner, name_of_field, placeholders_in};
use super::{Object, Tool, channels};
use crate::rules::{Action, call};

pub struct Screen<'a> {
    pub scanner: &'a Scanner,
    pub wanted: Classes,
    /// Absent in monitor mode, where none is handed out.
    pub placeholders: Option<&'a Placeholders>,
    pub findings: Findings<'a>,
    pub edits: Edits,
}

impl Screen<'_> {
    pub fn read(&mut self, message: &Object) {
        channels::each_part(message, &mut |key, value| self.value(value, Some(key)));
    }

    fn value(&mut self, value: &Value, name: Option<&str>) {
        match value {
            Value::String(text) => self.text(text, name),
            Value::Number(number) if self.wanted.contains(Class::Personal) => {
                if masking::may_be_personal(number.as_str(), name) {
                    self.text(number.as_str(), name);
                }
            }
            Value::Array(items) => match items.as_slice() {
                // A header as a pair, as `Object.entries` and Python's `items` give it.
                [Value::String(label), Value::String(text)] if name.is_some_and(|name| name.ends_with("eaders")) => {
                    self.text(label, name);
                    self.text(text, Some(label));
                }
                items => items.iter().for_each(|item| self.value(item, name)),
            },
            Value::Object(object) => {
                for (key, value) in object.iter().filter(|(key, _)| !channels::is_binary(object, key)) {
                    self.text(key, None);
                    self.value(value, Some(name_of_field(object, key)));
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn text(&mut self, text: &str, name: Option<&str>) {
        let scan = self.scanner.scan(text, name, self.wanted);
        if let Some(masked) = masking::toward_client(&scan, self.placeholders, &mut self.findings) {
            self.edits.replace(text, masked);
        }
    }

    /// A client throws on structured content that breaks the schema, and the model would never learn why.
    pub fn check_output(&mut self, message: &Object, tool: &Tool, deadline: Instant) {
        let Some(result) = message.get("result") else { return };
        let structured = result.get("structuredContent").or_else(|| result.pointer("/result/structuredContent"));
        if let Some(structured) = structured
            && let Some(schema) = tool.output(deadline)
            && let Err(Fault::Mismatch { keys, message, pointer }) = schema.validate(structured, deadline)
            && structured.pointer(&pointer).is_some_and(|value| placeholders_in(&value.to_string()).next().is_some())
        {
            keys.iter().for_each(|key| _ = self.findings.enter(key));
            let action = self.findings.policy.result_action(&call::SCHEMA_MASKED);
            let action = action.filter(|action| *action <= Action::Warn).unwrap_or(Action::Block);
            self.findings.add_as(&call::SCHEMA_MASKED, action, message);
        }
    }
}
