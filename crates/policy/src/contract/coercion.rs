//! Gives arguments the types that their schema asks for, where a model has written them as text.
//!
//! Models send `"5"` for a number and `"[1]"` for a list, and servers built on pydantic or zod take
//! them. Only a value that the validator has rejected is converted, so one that is valid as text
//! stays text.

use std::collections::BTreeMap;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, JsonTypeSet, ValidationError};
use serde_json::Value;

use super::cost::STEP;
use super::meter::spend;

/// New values, by the JSON Pointer of what each replaces.
pub(super) type Conversions = BTreeMap<String, Value>;

/// Adds the conversions that answer an error, and returns whether there are any.
pub(super) fn gather(error: &ValidationError, conversions: &mut Conversions) -> bool {
    let given = error.instance().as_ref();
    let one_of =
        |allowed: &[Value]| convert(given, JsonTypeSet::all()).filter(|typed| allowed.contains(typed));
    let typed = match error.kind() {
        Kind::Type { kind: TypeKind::Single(wanted) } => convert(given, JsonTypeSet::empty().insert(*wanted)),
        Kind::Type { kind: TypeKind::Multiple(wanted) } => convert(given, *wanted),
        Kind::Enum { options } => options.as_array().and_then(|options| one_of(options)),
        Kind::Constant { expected_value } => one_of(std::slice::from_ref(expected_value)),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let found = context.iter().find_map(|errors| for_all_errors(errors));
            return found.map(|found| conversions.extend(found)).is_some();
        }
        _ => None,
    };
    typed.map(|typed| conversions.insert(error.instance_path().as_str().into(), typed)).is_some()
}

/// The conversions for one form of a union, if they answer all of its errors. A form that fails for
/// another reason, such as its discriminator, is not the one that was meant.
fn for_all_errors(errors: &[ValidationError]) -> Option<Conversions> {
    let mut conversions = Conversions::new();
    let left: Vec<_> = errors.iter().filter(|error| !gather(error, &mut conversions)).collect();
    let is_complete = left.iter().all(|error| conversions.contains_key(error.instance_path().as_str()));
    is_complete.then_some(conversions)
}

fn convert(given: &Value, wanted: JsonTypeSet) -> Option<Value> {
    let text = match given {
        Value::String(text) => text.trim(),
        Value::Number(number) => {
            return boolean(number.as_str()).filter(|_| wanted.contains(JsonType::Boolean));
        }
        _ => return None,
    };
    let fits = |typed: &Value| match typed {
        Value::String(_) => false,
        Value::Number(_) if wanted.contains(JsonType::Integer) => true,
        _ => wanted.contains(typed.into()),
    };
    [integer(text), parsed(text), boolean(text)].into_iter().flatten().find(fits)
}

/// Takes the spellings that JSON lacks or that a server in Go would refuse: `+5`, `05` and `5.0`.
fn integer(text: &str) -> Option<Value> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.parse::<i64>().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0')).map(Value::from)
}

fn parsed(text: &str) -> Option<Value> {
    // A text can stand for far more memory than it takes, so each value in it is paid for first.
    let values = text.bytes().filter(|byte| b",:[{".contains(byte)).count() as u64;
    spend(text.len() as u64 + values * 4 * STEP).then(|| serde_json::from_str(text).ok())?
}

/// The words that pydantic reads as a boolean.
fn boolean(text: &str) -> Option<Value> {
    let is_one_of = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(text));
    [("true t yes y on 1", true), ("false f no n off 0", false)]
        .into_iter()
        .find_map(|(words, meaning)| is_one_of(words).then_some(meaning.into()))
}
