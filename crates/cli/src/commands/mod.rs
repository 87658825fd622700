//! The arguments and output of each command. Small commands that belong together share a module.

pub mod add;
mod add_review;
pub mod adopt;
pub mod approve;
pub mod audit;
pub mod check;
pub mod cli;
pub mod consent;
pub mod countersign;
pub mod diff;
pub mod exec;
pub mod grant;
pub mod keygen;
pub mod list;
pub mod lock;
pub mod log;
pub mod login;
pub mod manual;
pub mod policy;
pub mod publish;
pub mod remove;
pub mod reset;
pub mod sanitize;
pub mod serve;
pub mod show;
pub mod sign;
pub mod update;
