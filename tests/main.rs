//! Black-box tests of the `mcp-verify` binary: one module per topic, on the harness in `support`.
#![cfg(unix)]

mod support;

#[cfg(target_os = "linux")]
mod adopt;
mod architecture;
mod audit;
mod bad_input;
mod checking;
mod config;
#[cfg(target_os = "linux")]
mod confined_servers;
#[cfg(target_os = "linux")]
mod containment;
mod cosign;
#[cfg(target_os = "linux")]
mod credentials;
mod diff;
mod docs;
mod doctor;
#[cfg(target_os = "linux")]
mod egress;
mod example;
mod flat;
#[cfg(target_os = "linux")]
mod floor;
mod formats;
mod guard;
mod harness;
#[cfg(target_os = "linux")]
mod install;
mod keys;
mod launch;
#[cfg(target_os = "linux")]
mod lifetime;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod load;
mod lock;
mod log;
mod manual;
#[cfg(target_os = "linux")]
mod packages;
mod pipeline;
mod policy;
#[cfg(target_os = "linux")]
mod popular;
mod real_servers;
mod registry;
mod remote;
mod revoking;
mod sanitize;
#[cfg(target_os = "linux")]
mod seal;
#[cfg(target_os = "linux")]
mod serve;
mod signing;
#[cfg(target_os = "linux")]
mod stored_state;
mod tampering;
mod trust;
