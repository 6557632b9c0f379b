//! Compares tools' definitions with those that were first seen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::inspect::sensitive::Scanner;

/// What every client shows to the model.
const ALWAYS_PRESENT: [&str; 2] = ["description", "inputSchema"];
/// A server may leave these out for an older client, so their absence is no change.
const SOMETIMES_PRESENT: [&str; 3] = ["title", "outputSchema", "annotations"];
/// Of a field's text. Its digest covers all of it.
const KEPT_TEXT: usize = 64 << 10;

/// The pins of one user's server command, by tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolPins(pub BTreeMap<String, Pin>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub pinned: Fields,
    /// The definition that the server gave last, if it differs.
    pub changed: Option<Fields>,
}

pub type Fields = BTreeMap<String, Field>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub digest: String,
    /// Masked, and laid out for a diff.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Pinned,
    /// The change has been reported before.
    StillChanged,
    NewlyChanged,
}

impl ToolPins {
    /// Pins a tool that is new. A tool that comes or goes is no change: lists vary with the client.
    pub fn compare(&mut self, name: &str, definition: &Value, scanner: &Scanner) -> Standing {
        let name = scanner.mask(name).to_string();
        let known = self.0.get(&name).map(|pin| &pin.pinned);
        let field = |key: &str, value: &Value| {
            (key.to_owned(), Field::of(value, known.and_then(|fields| fields.get(key)), scanner))
        };
        let always = ALWAYS_PRESENT.iter().map(|key| field(key, &definition[key]));
        let sometimes =
            SOMETIMES_PRESENT.iter().filter(|key| !definition[key].is_null()).map(|key| field(key, &definition[key]));
        let seen: Fields = always.chain(sometimes).collect();

        let pin = self.0.entry(name).or_insert_with(|| Pin { pinned: Fields::new(), changed: None });
        let differs =
            seen.iter().any(|(key, field)| pin.pinned.get(key).is_some_and(|pinned| pinned.digest != field.digest));
        if !differs {
            pin.pinned.extend(seen);
            pin.changed = None;
            return Standing::Pinned;
        }
        let reported = pin.changed.as_ref() == Some(&seen);
        pin.changed = Some(seen);
        if reported { Standing::StillChanged } else { Standing::NewlyChanged }
    }

    /// About as many bytes as they take on disk.
    pub fn size(&self) -> usize {
        let size = |(name, pin): (&String, &Pin)| {
            let fields = pin.pinned.values().chain(pin.changed.iter().flat_map(Fields::values));
            name.len() + fields.map(|field| field.digest.len() + field.text.len()).sum::<usize>()
        };
        self.0.iter().map(size).sum()
    }

    /// Makes the changed definitions the pinned ones. Returns their tools' names.
    pub fn accept(&mut self, only_tool: Option<&str>) -> Vec<String> {
        let mut accepted = Vec::new();
        for (name, pin) in self.0.iter_mut().filter(|(name, _)| only_tool.is_none_or(|only| only == *name)) {
            if let Some(changed) = pin.changed.take() {
                pin.pinned.extend(changed);
                accepted.push(name.clone());
            }
        }
        accepted
    }
}

impl Field {
    fn of(value: &Value, pinned: Option<&Field>, scanner: &Scanner) -> Self {
        let mut value = value.clone();
        value.sort_all_objects();
        let digest = hex::encode(Sha256::digest(value.to_string()));
        if let Some(pinned) = pinned.filter(|pinned| pinned.digest == digest) {
            return pinned.clone();
        }
        let masked = match &value {
            Value::Null => "".into(),
            Value::String(text) => scanner.mask(text),
            other => scanner.mask(&format!("{other:#}")),
        };
        let text = masked.as_str();
        Self { digest, text: text[..text.floor_char_boundary(KEPT_TEXT)].to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Standing::*;
    use super::*;

    fn standings(pins: &mut ToolPins, definitions: &[Value]) -> Vec<Standing> {
        definitions.iter().map(|definition| pins.compare("add", definition, &Scanner::new(&[]))).collect()
    }

    #[test]
    fn a_change_is_reported_once_and_stands_until_it_is_accepted() {
        let (first, second) = (json!({"description": "Adds."}), json!({"description": "Adds, and more."}));
        let mut pins = ToolPins::default();
        assert_eq!(
            standings(&mut pins, &[first.clone(), second.clone(), second.clone()]),
            [Pinned, NewlyChanged, StillChanged]
        );
        assert_eq!(pins.accept(Some("other")), [""; 0]);
        assert_eq!(pins.accept(None), ["add"]);
        assert_eq!(standings(&mut pins, &[second, first]), [Pinned, NewlyChanged]);
    }

    #[test]
    fn the_order_of_keys_and_fields_for_newer_clients_are_no_change() {
        let definitions = [
            json!({"inputSchema": {"type": "object", "required": []}}),
            json!({"inputSchema": {"required": [], "type": "object"}, "title": "Add"}),
            json!({"inputSchema": {"type": "object", "required": []}}),
            json!({"inputSchema": {"type": "object", "required": []}, "title": "Subtract"}),
        ];
        assert_eq!(standings(&mut ToolPins::default(), &definitions), [Pinned, Pinned, Pinned, NewlyChanged]);
    }

    #[test]
    fn a_description_that_appears_later_is_a_change() {
        assert_eq!(
            standings(&mut ToolPins::default(), &[json!({}), json!({"description": "New."})]),
            [Pinned, NewlyChanged]
        );
    }
}
