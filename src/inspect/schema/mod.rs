//! Checks values against a tool's JSON Schema. The schema comes from the server, so it is not trusted to be quick.

mod conform;
mod outline;
mod pattern;

use std::time::Instant;

use jsonschema::paths::LocationSegment;
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::{Number, Value};

pub use conform::conform;
pub use outline::{Outline, Place, PlaceId};

/// Subschemas times the values that they apply to: about a second's work.
const MAX_EFFORT: usize = 50_000_000;

/// Arithmetic on exact numbers is quadratic in their digits, and an exponent stands for as many.
const MAX_DIGITS: usize = 1000;

pub struct Schema {
    validator: Validator,
    pub outline: Outline,
}

/// Why a schema can't be used.
pub struct Unusable(pub String);

pub enum Fault {
    Mismatch {
        /// The keys that lead to the value.
        keys: Vec<String>,
        /// It never quotes the value.
        message: String,
        pointer: String,
    },
    TooComplex,
    OutOfTime,
}

impl Schema {
    pub fn compile(schema: &Value, deadline: Instant) -> Result<Self, Unusable> {
        if !schema.is_object() {
            return Err(Unusable("it is missing or not an object".into()));
        }
        let outline = Outline::of(schema).ok_or_else(|| Unusable("it is too complex".into()))?;
        if Outline::default().effort(schema, PlaceId::ROOT).is_none() {
            return Err(Unusable("it holds a number with too many digits".into()));
        }
        pattern::set_deadline(deadline);
        let build = |draft: Option<Draft>| {
            // Servers disagree on formats, and each checks those that it cares about.
            let options = pattern::options().should_validate_formats(false).with_keyword("pattern", pattern::keyword);
            draft.into_iter().fold(options, |options, draft| options.with_draft(draft)).build(schema)
        };
        // Generators for older drafts often leave `$schema` out.
        let mut older = [Draft::Draft7, Draft::Draft4].into_iter().filter(|_| schema.get("$schema").is_none());
        let validator = build(None).or_else(|error| older.find_map(|draft| build(Some(draft)).ok()).ok_or(error));
        Ok(Self { validator: validator.map_err(|error| Unusable(error.to_string()))?, outline })
    }

    pub fn validate(&self, value: &Value, deadline: Instant) -> Result<(), Fault> {
        if self.outline.effort(value, PlaceId::ROOT).is_none_or(|effort| effort > MAX_EFFORT) {
            return Err(Fault::TooComplex);
        }
        pattern::set_deadline(deadline);
        let outcome = self.validator.validate(value);
        if pattern::ran_out_of_time() {
            return Err(Fault::OutOfTime);
        }
        outcome.map_err(|error| mismatch(&error))
    }
}

fn mismatch(error: &ValidationError) -> Fault {
    let keys = error.instance_path().segments().filter_map(|segment| match segment {
        LocationSegment::Property(key) => Some(key.into_owned()),
        LocationSegment::Index(_) => None,
    });
    Fault::Mismatch {
        keys: keys.collect(),
        message: error.masked_with("the value").to_string(),
        pointer: error.instance_path().as_str().to_owned(),
    }
}

impl Outline {
    /// An estimate of the work that validation takes. `None` if a number is too large to compute with.
    fn effort(&self, value: &Value, id: PlaceId) -> Option<usize> {
        let place = self.place(id);
        let inner: Option<usize> = match value {
            Value::Number(number) => (!is_huge(number)).then_some(0),
            Value::Array(items) => items.iter().enumerate().map(|(at, item)| self.effort(item, place.item(at))).sum(),
            Value::Object(object) => object.iter().map(|(key, value)| self.effort(value, place.field(key))).sum(),
            _ => Some(0),
        };
        Some(inner? + place.subschemas)
    }
}

fn is_huge(number: &Number) -> bool {
    let (digits, exponent) = number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
    digits.len() > MAX_DIGITS || !exponent.parse().is_ok_and(|exponent: isize| exponent.unsigned_abs() <= MAX_DIGITS)
}
