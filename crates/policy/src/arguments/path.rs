use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::sanitize::is_plain_name;

/// The longest path, which is Linux's `PATH_MAX`.
const MAX_BYTES: usize = 4096;

/// No real name is percent-encoded more often than this.
const MAX_DECODINGS: usize = 4;

/// Holds a path argument to the granted folders.
///
/// A link can change between the check and the server's use of it, so the sandbox stays the boundary.
#[derive(Clone, Debug)]
pub struct PathRule {
    grants: Vec<PathBuf>,
    depth: Option<u64>,
}

/// Why a path is refused. It never holds the path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum RefusedPath {
    #[error("it is not a string")]
    NotText,
    #[error("it is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("it holds a NUL, control or hidden character")]
    Hidden,
    #[error("it holds `..` or is encoded so that it could; give the full path, without `..`")]
    Traversal,
    #[error("it is not a full path; give one from the root, without `~`")]
    Relative,
    #[error("it is not a plain file:// URL of this machine; give a full path")]
    Url,
    #[error("its links cannot be followed to their end")]
    Unresolved,
    #[error("it lies outside the `read` and `write` grants, or a link in it leads outside")]
    Outside,
    #[error("it lies more than path_depth = {0} levels below its grant")]
    TooDeep(u64),
}

impl PathRule {
    /// `grants` are canonical paths. `depth` is how many levels below one a path may lie.
    pub fn new(grants: Vec<PathBuf>, depth: Option<u64>) -> Self {
        Self { grants, depth }
    }

    /// Checks a full path or a `file://` URL. `resolve` gives the real location of a path that may
    /// not exist yet, as `mcp_verify_sandbox::real_path` does.
    pub fn check(
        &self,
        value: &Value,
        resolve: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Result<(), RefusedPath> {
        let text = value.as_str().ok_or(RefusedPath::NotText)?;
        if text.len() > MAX_BYTES {
            return Err(RefusedPath::TooLong);
        }
        // The text is checked before it is parsed as a URL, since parsing would drop tabs and resolve `..`.
        readings(text)?;
        let path = location(text)?;
        let readings = readings(&path.to_string_lossy())?;
        // A decoded form that lies outside the grants is ignored, because a grant's own name may hold a `%`.
        let others =
            readings.iter().map(Path::new).filter(|other| *other != path && self.depth_of(other).is_some());
        for path in [path.as_path()].into_iter().chain(others) {
            let real = resolve(path).ok_or(RefusedPath::Unresolved)?;
            let depth = self.depth_of(&real).ok_or(RefusedPath::Outside)?;
            if let Some(limit) = self.depth.filter(|limit| depth > *limit) {
                return Err(RefusedPath::TooDeep(limit));
            }
        }
        Ok(())
    }

    /// How many levels a path lies below the nearest grant.
    fn depth_of(&self, path: &Path) -> Option<u64> {
        let below = self.grants.iter().filter_map(|grant| path.strip_prefix(grant).ok());
        below.map(|rest| rest.components().count() as u64).min()
    }
}

/// What a server that decodes the text, or takes `\` for `/`, could make of it.
fn readings(text: &str) -> Result<Vec<String>, RefusedPath> {
    if !is_plain_name(text) {
        return Err(RefusedPath::Hidden);
    }
    let mut readings = Vec::new();
    let mut text = text.to_owned();
    for _ in 0..=MAX_DECODINGS {
        if text.contains('\0') {
            return Err(RefusedPath::Hidden);
        }
        if text.split(['/', '\\']).any(|part| part.trim() == "..") {
            break;
        }
        readings.extend([text.clone(), text.replace('\\', "/")]);
        let decoded = percent_decode_str(&text).decode_utf8_lossy().into_owned();
        if decoded == text {
            return Ok(readings);
        }
        text = decoded;
    }
    Err(RefusedPath::Traversal)
}

fn location(text: &str) -> Result<PathBuf, RefusedPath> {
    if text.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file://")) {
        // Parsers disagree on where a URL with one of these ends.
        let url = Url::parse(text).ok().filter(|_| !text.contains(['?', '#', '\\']) && !text.ends_with(' '));
        return url.and_then(|url| url.to_file_path().ok()).ok_or(RefusedPath::Url);
    }
    Some(PathBuf::from(text)).filter(|path| path.is_absolute()).ok_or(RefusedPath::Relative)
}
