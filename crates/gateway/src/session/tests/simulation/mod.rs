//! Drives the session with random interleavings of what a host, a person and servers do, and holds it to a model.
//!
//! `script` generates the cases, and `world` plays one with the simulated `host` and `servers`. What comes out
//! is judged by `requests` (who is owed which answer) and `conversation` (which call may pass), and neither
//! calls the code that it judges. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose more or other cases.

mod config;
mod conversation;
mod findings;
mod host;
mod requests;
mod script;
mod server;
mod servers;
mod world;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::catch_unwind;

use findings::Event;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use script::{Action, Setup};
use world::World;

use crate::protocol::mcp;

#[test]
fn every_request_is_answered_once_and_nothing_denied_or_unclean_gets_through() {
    let defaults = Config::default();
    let seed = if let RngSeed::Fixed(seed) = defaults.rng_seed { seed } else { 1 };
    let rng_seed = RngSeed::Fixed(seed);
    let config = Config { rng_seed, failure_persistence: None, max_shrink_iters: 0, ..defaults };
    let seen = RefCell::new(BTreeSet::new());
    let outcome = TestRunner::new(config).run(&script::cases(), |(setup, actions)| {
        let findings = World::play(&setup, &actions, false);
        let events = findings.events.into_iter().map(|event| (event, setup.is_merged, setup.revision));
        seen.borrow_mut().extend(events);
        findings.fault.map_or(Ok(()), |fault| Err(TestCaseError::fail(fault)))
    });
    if let Err(TestError::Fail(fault, (setup, actions))) = &outcome {
        println!("The seed {seed} fails. This is the shrunk case:\n{setup:?}");
        World::play(setup, &shrink(setup, actions.clone()), true);
        panic!("with the seed {seed}: {fault}");
    }
    outcome.unwrap();

    let seen = seen.into_inner();
    let missed: Vec<_> = Event::ALL.iter().filter(|event| !seen.iter().any(|it| it.0 == **event)).collect();
    assert!(missed.is_empty(), "no case of the seed {seed} reached {missed:?}");
    for revision in mcp::LEGACY.into_iter().chain([mcp::MODERN]) {
        for is_merged in [false, true] {
            for event in [Event::HonestAnswer, Event::UncleanAnswer, Event::Cancelled, Event::Restarted] {
                let wanted = (event, is_merged, revision);
                assert!(seen.contains(&wanted), "no case of the seed {seed} reached {wanted:?}");
            }
        }
    }
}

/// Drops actions for as long as the fault stays the same. Dropping one often frees another, so this goes round
/// until nothing changes, where proptest would go round once.
fn shrink(setup: &Setup, mut actions: Vec<Action>) -> Vec<Action> {
    let fault_of = |actions: &[Action]| {
        catch_unwind(|| World::play(setup, actions, false).fault).unwrap_or_else(|_| Some("a panic".into()))
    };
    let fault = fault_of(&actions);
    loop {
        let before = actions.len();
        for count in [16, 4, 2, 1] {
            for end in (count..=actions.len()).rev().step_by(count.div_ceil(2)) {
                let Some(rest) = actions.get(end..) else { continue };
                let fewer = [&actions[..end - count], rest].concat();
                if fault_of(&fewer) == fault {
                    actions = fewer;
                }
            }
        }
        if actions.len() == before {
            return actions;
        }
    }
}
