//! `uniqueItems`, in time that is linear in the array.
//!
//! The validator hashes a number as a double, so items that a peer chose can all hash alike and be
//! compared in pairs. Here each item is written in a form that only equal items share.

use std::collections::HashSet;

use serde_json::{Number, Value};

pub(super) fn are_unique(items: &[Value]) -> bool {
    let mut seen = HashSet::with_capacity(items.len());
    items.iter().all(|item| {
        let mut form = String::new();
        write(item, &mut form);
        seen.insert(form)
    })
}

fn write(value: &Value, form: &mut String) {
    match value {
        Value::Null | Value::Bool(_) => *form += &value.to_string(),
        Value::Number(number) => *form += &exact(number),
        Value::String(text) => write_text(text, form),
        Value::Array(items) => {
            form.push('[');
            items.iter().for_each(|item| write(item, form));
        }
        Value::Object(map) => {
            let mut members: Vec<_> = map.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            form.push('{');
            for (key, member) in members {
                write_text(key, form);
                write(member, form);
            }
        }
    }
    form.push(';');
}

fn write_text(text: &str, form: &mut String) {
    *form += &format!("\"{}:", text.len());
    *form += text;
}

/// A number as its significant digits and a power of ten, so that `1`, `1.0` and `10e-1` are alike.
fn exact(number: &Number) -> String {
    let text = number.as_str();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_end_matches('0');
    match (digits.trim_start_matches('0'), exponent.parse::<i64>()) {
        ("", _) => "0".into(),
        (significant, Ok(exponent)) => {
            let power = i128::from(exponent) + whole.len() as i128 - digits.len() as i128;
            format!("{sign}{significant}e{power}")
        }
        (_, Err(_)) => text.into(),
    }
}
