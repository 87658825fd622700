//! What an entry's command comes down to.

use std::path::PathBuf;

use crate::install::Request;

pub struct Program {
    pub request: Request,
    /// Where the server's own arguments start.
    pub args_from: usize,
    /// The folder of a runner's own copy of the code, in which the server may have saved data.
    pub cached: Option<PathBuf>,
    /// The `site-packages` that holds the code which the entry runs now, and which the install must equal.
    pub installed_in: Option<PathBuf>,
}

impl Program {
    pub fn new(request: Request, args_from: usize) -> Self {
        Self { request, args_from, cached: None, installed_in: None }
    }
}
