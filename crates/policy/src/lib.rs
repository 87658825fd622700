//! Pure decisions about MCP traffic. Nothing here does I/O.
#![forbid(unsafe_code)]

/// Lets `#[serde(try_from = "String")]` use a type's `FromStr`.
macro_rules! try_from_string {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}

pub mod arguments;
pub mod ascii;
pub mod budget;
pub mod context;
pub mod contract;
pub mod credentials;
mod escape;
mod fold;
pub mod inspect;
mod misspelling;
pub mod network;
pub mod routes;
pub mod sanitize;
pub mod secrets;
pub mod surface;
pub mod turns;

pub use escape::{Escaped, ascii_json, json_escaped};
pub use fold::fold_case;
pub use misspelling::is_misspelling;
