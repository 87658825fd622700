//! Counts the work of one check, as the validator's hooks and the pattern matchers report it.
//!
//! Once the allowance is spent, every subschema is skipped, so the validator returns at once. Its
//! answer is then thrown away.

use std::cell::Cell;

/// What any check may spend, what each unit of the value's size adds, and the most in all.
const BASE_ALLOWANCE: u64 = 1 << 27;
const ALLOWANCE_PER_SIZE: u64 = 64;
const MAX_ALLOWANCE: u64 = 1 << 30;

/// A check may use half of the stack that a spawned thread has.
const MAX_STACK_BYTES: usize = 1 << 20;

// The state is thread-local, because the validator gives a keyword no context of its own.
thread_local! {
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
    static EXPLAINING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a check on a value of this size. `None` if it cost too much.
pub(super) fn validating<T>(size: u64, work: impl FnOnce() -> T) -> Option<T> {
    run(
        size.saturating_mul(ALLOWANCE_PER_SIZE).saturating_add(BASE_ALLOWANCE).min(MAX_ALLOWANCE),
        false,
        work,
    )
}

/// Runs a check that builds errors, which cost memory.
pub(super) fn explaining<T>(work: impl FnOnce() -> T) -> Option<T> {
    run(BASE_ALLOWANCE, true, work)
}

/// Charges for some work, and returns whether it may go ahead.
pub(super) fn spend(units: u64) -> bool {
    let has_stack = stack_position().abs_diff(STACK_START.get()) < MAX_STACK_BYTES;
    LEFT.set(LEFT.get().filter(|_| has_stack).and_then(|left| left.checked_sub(units)));
    LEFT.get().is_some()
}

/// Whether the running check builds errors.
pub(super) fn is_explaining() -> bool {
    EXPLAINING.get()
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
