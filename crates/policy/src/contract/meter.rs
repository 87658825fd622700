//! Counts the work of one check, from keywords of our own inside the validator.
//!
//! Once the allowance is spent, every subschema is skipped, so the validator returns at once. Its
//! answer is then thrown away.

use std::cell::Cell;
use std::sync::Arc;

use jsonschema::{Keyword, ValidationError, ValidationOptions};
use serde_json::Value;

use super::outline::Node;
use super::{cost, unique};

/// The `if` before each subschema.
pub(super) const VISIT: &str = "x-visit";
/// Stands for `pattern`.
pub(super) const PATTERN: &str = "x-pattern";
/// Stands for `uniqueItems`.
pub(super) const UNIQUE: &str = "x-unique";

/// What any check may spend, what each unit of the value's size adds, and the most in all.
const BASE: u64 = 1 << 27;
const PER_SIZE: u64 = 64;
const MOST: u64 = 1 << 30;

/// Half of what a spawned thread has.
const STACK: usize = 1 << 20;

// The validator gives a keyword no context of its own.
thread_local! {
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
    static EXPLAINING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a check on a value of this size. `None` if it cost too much.
pub(super) fn judging<T>(size: u64, work: impl FnOnce() -> T) -> Option<T> {
    run(size.saturating_mul(PER_SIZE).saturating_add(BASE).min(MOST), false, work)
}

/// Runs a check that builds errors, which cost memory.
pub(super) fn explaining<T>(work: impl FnOnce() -> T) -> Option<T> {
    run(BASE, true, work)
}

/// Returns whether the work may go ahead.
pub(super) fn spend(units: u64) -> bool {
    let has_stack = stack_position().abs_diff(STACK_START.get()) < STACK;
    LEFT.set(LEFT.get().filter(|_| has_stack).and_then(|left| left.checked_sub(units)));
    LEFT.get().is_some()
}

pub(super) fn install<'i>(options: ValidationOptions<'i>, nodes: &Arc<[Node]>) -> ValidationOptions<'i> {
    let hooks = [(VISIT, visit as Test), (PATTERN, matches), (UNIQUE, has_unique_items)];
    hooks.into_iter().fold(options, |options, (name, test)| {
        let nodes = Arc::clone(nodes);
        options.with_keyword(name, move |_, number, _| {
            let number =
                number.as_u64().ok_or_else(|| ValidationError::schema("not a subschema's number"))?;
            Ok(Box::new(Hook { nodes: Arc::clone(&nodes), number: number as usize, test }))
        })
    })
}

fn run<T>(allowance: u64, explaining: bool, work: impl FnOnce() -> T) -> Option<T> {
    LEFT.set(Some(allowance));
    STACK_START.set(stack_position());
    EXPLAINING.set(explaining);
    let result = work();
    LEFT.take().map(|_| result)
}

#[inline(never)]
fn stack_position() -> usize {
    let local = 0u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}

type Test = fn(&Node, &Value) -> bool;

fn visit(node: &Node, value: &Value) -> bool {
    // The validator matches `patternProperties` itself, so each match is first tried on the meter.
    let tried = |key: &String| node.patterned.iter().all(|(pattern, _)| pattern.is_match(key).is_some());
    spend(0)
        && spend(node.cost.to_judge(value))
        && (!EXPLAINING.get() || spend(node.cost.to_report(value)))
        && value.as_object().is_none_or(|map| map.keys().all(tried))
}

fn matches(node: &Node, value: &Value) -> bool {
    node.pattern
        .as_ref()
        .zip(value.as_str())
        .is_none_or(|(pattern, text)| pattern.is_match(text) == Some(true))
}

fn has_unique_items(_: &Node, value: &Value) -> bool {
    let is_affordable = || spend(cost::size(value).unwrap_or(u64::MAX).saturating_mul(2));
    value.as_array().is_none_or(|items| is_affordable() && unique::are_unique(items))
}

struct Hook {
    nodes: Arc<[Node]>,
    number: usize,
    test: Test,
}

impl<'i> Keyword<'i> for Hook {
    fn is_valid(&self, value: &'i Value) -> bool {
        (self.test)(&self.nodes[self.number], value)
    }

    /// `VISIT` is never asked why, since an `if` has no errors.
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        Err(ValidationError::custom(match &self.nodes[self.number].pattern {
            Some(pattern) if value.is_string() => {
                format!("the value does not match \"{:.200}\"", pattern.source)
            }
            _ => "the value has non-unique elements".into(),
        }))
    }
}
