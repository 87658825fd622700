//! Upper estimates of work, in units of a few nanoseconds or one byte of memory.

use serde_json::{Map, Number, Value};

use super::InvalidSchema;

/// The cost of looking at one value, or of entering one subschema.
pub(super) const STEP: u64 = 64;

/// The deepest nesting, which equals the gateway's limit on a message.
const MAX_DEPTH: usize = 128;

/// The most digits of a number in a schema. Any `f64` can be written out in this many.
const MAX_SCHEMA_DIGITS: u64 = 400;

/// What one subschema's own keywords cost.
#[derive(Debug, Default)]
pub(super) struct Cost {
    /// How many values they hold. Each may be compared, looked up or reported once.
    entries: u64,
    bytes: u64,
    /// The size of the numbers among them.
    arithmetic: u64,
    counts_characters: bool,
    compares: bool,
}

impl Cost {
    pub fn of(keywords: &Map<String, Value>) -> Result<Self, InvalidSchema> {
        let has = |keyword| keywords.contains_key(keyword);
        let mut cost = Self {
            counts_characters: has("minLength") || has("maxLength"),
            compares: has("const") || has("enum"),
            ..Self::default()
        };
        let mut pending: Vec<&Value> = keywords.values().collect();
        while let Some(value) = pending.pop() {
            cost.entries += 1;
            match value {
                Value::Number(number) if digits(number) > MAX_SCHEMA_DIGITS => {
                    return Err(InvalidSchema(format!("it has a number of over {MAX_SCHEMA_DIGITS} digits")));
                }
                Value::Number(number) => cost.arithmetic += arithmetic(number),
                Value::String(text) => cost.bytes += text.len() as u64,
                Value::Array(items) => pending.extend(items),
                Value::Object(map) => {
                    cost.bytes += key_bytes(map);
                    pending.extend(map.values());
                }
                _ => {}
            }
        }
        Ok(cost)
    }

    /// The cost of applying the keywords to `value`, without their subschemas and patterns.
    pub fn to_validate(&self, value: &Value) -> u64 {
        let reading = match value {
            Value::Number(number) => self.arithmetic + arithmetic(number) * self.entries,
            Value::String(text) if self.counts_characters || self.compares => text.len() as u64 / 8,
            Value::Array(_) | Value::Object(_) if self.compares => self.to_report(value),
            Value::Array(items) => items.len() as u64,
            Value::Object(map) => map.len() as u64 * 8 + key_bytes(map),
            _ => 0,
        };
        (STEP + self.entries * 4 + self.bytes / 8).saturating_add(reading)
    }

    /// The cost of building the errors. Each may hold a copy of the value, and one for each of its items.
    pub fn to_report(&self, value: &Value) -> u64 {
        size(value)
            .unwrap_or(u64::MAX)
            .saturating_add(self.arithmetic + 4 * STEP)
            .saturating_mul(self.entries + 1)
    }
}

/// What it costs to copy or compare a value, unless it is nested too deeply. No string is read.
pub(super) fn size(value: &Value) -> Option<u64> {
    fn within(value: &Value, room: usize) -> Option<u64> {
        let inner = |item| within(item, room.checked_sub(1)?);
        let contents = match value {
            Value::Number(number) => arithmetic(number),
            Value::String(text) => text.len() as u64,
            Value::Array(items) => items.iter().map(inner).sum::<Option<u64>>()?,
            Value::Object(map) => key_bytes(map) + map.values().map(inner).sum::<Option<u64>>()?,
            _ => 0,
        };
        Some(STEP + contents)
    }
    within(value, MAX_DEPTH)
}

fn key_bytes(map: &Map<String, Value>) -> u64 {
    map.keys().map(|key| key.len() as u64).sum()
}

/// The validator writes out up to 10,000 digits of a number, and its arithmetic is quadratic.
fn arithmetic(number: &Number) -> u64 {
    number.as_str().len() as u64 + digits(number).min(10_000).pow(2) / 8
}

fn digits(number: &Number) -> u64 {
    let (mantissa, exponent) = number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
    exponent.parse().map_or(u64::MAX, i64::unsigned_abs).saturating_add(mantissa.len() as u64)
}
