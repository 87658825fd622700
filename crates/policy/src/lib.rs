//! Pure decisions about MCP traffic. Nothing here does I/O.
#![forbid(unsafe_code)]

pub mod arguments;
pub mod budget;
pub mod context;
pub mod contract;
mod escape;
mod fold;
pub mod inspect;
pub mod network;
pub mod routes;
pub mod sanitize;
pub mod secrets;
mod spelling;
pub mod surface;
pub mod turns;

pub use escape::Escaped;
pub use fold::fold_case;
pub use spelling::is_misspelling;
