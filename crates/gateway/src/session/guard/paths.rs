//! Holds path arguments and the host's roots to the grants. Following a path's links reads the disk, so
//! a message waits until [`Job::ResolvePaths`](crate::session::Job) has given the paths that it names.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use mcp_verify_policy::arguments::{PathRule, RefusedPath, Selector};
use serde_json::{Value, json};
use url::Url;

use super::Guard;
use crate::protocol::{Call, Method};
use crate::session::RealPaths;

impl Guard {
    /// The paths that must be resolved, beyond those that are `known`, before a request can be judged.
    /// An encoded path has several readings, and the rule asks for the next only when one has passed.
    pub fn unresolved_paths(&self, call: &Call, known: &RealPaths) -> Vec<PathBuf> {
        let answers = call.params["inputResponses"].as_object().into_iter().flatten();
        let roots = answers.flat_map(|(_, answer)| root_paths(answer));
        let missing = RefCell::new(Vec::from_iter(roots.filter(|root| !known.contains_key(root))));
        let resolve = |path: &Path| {
            missing.borrow_mut().extend((!known.contains_key(path)).then(|| path.to_owned()));
            real_path(known, path)
        };
        if call.method == Method::CallTool {
            for (_, path) in self.path_arguments(call.text("name"), &call.params["arguments"]) {
                let _ = self.path_rule().check(path, resolve);
            }
        }
        missing.into_inner()
    }

    /// Checks each path argument of a call, and returns how many there are.
    pub(super) fn check_paths(
        &self,
        tool: &str,
        arguments: &Value,
        known: &RealPaths,
    ) -> Result<u64, String> {
        self.path_arguments(tool, arguments).try_fold(0, |count, (selector, path)| {
            let checked = self.path_rule().check(path, |path| real_path(known, path));
            checked.map(|()| count + 1).map_err(|why| format!("the argument {selector} is refused: {why}"))
        })
    }

    /// Names the grant for the first refused path, if a grant is all that it lacks. The rule cannot tell reading
    /// from writing, so the narrower grant is named.
    pub(super) fn remedy_for_paths(
        &self,
        tool: &str,
        arguments: &Value,
        known: &RealPaths,
    ) -> Option<String> {
        let last = RefCell::new(None);
        let resolve =
            |path: &Path| real_path(known, path).inspect(|real| _ = last.replace(Some(real.clone())));
        let mut paths = self.path_arguments(tool, arguments);
        paths
            .find_map(|(_, path)| self.path_rule().check(path, resolve).err())
            .filter(|why| *why == RefusedPath::Outside)?;
        let remedy = self.remedy_for("--read", last.take()?.to_str()?)?;
        Some(format!(". A call that makes or changes it needs --write in place of --read.{remedy}"))
    }

    /// Cuts a host's roots down to the grants, since a server may take them as its own folders.
    pub(super) fn filter_roots(&self, answer: &mut Value, known: &RealPaths) {
        let Some(Value::Array(roots)) = answer.get_mut("roots") else { return };
        let within_grants = |root: Value| match root_path(&root).and_then(|path| real_path(known, &path)) {
            Some(path) if self.rules.folders.iter().any(|grant| path.starts_with(grant)) => vec![root],
            Some(path) => {
                let inside = self.rules.folders.iter().filter(|grant| grant.starts_with(&path));
                inside.flat_map(Url::from_file_path).map(|uri| json!({"uri": uri.as_str()})).collect()
            }
            None => Vec::new(),
        };
        *roots = std::mem::take(roots).into_iter().flat_map(within_grants).collect();
    }

    fn path_arguments<'a>(
        &'a self,
        tool: &'a str,
        arguments: &'a Value,
    ) -> impl Iterator<Item = (&'a Selector, &'a Value)> {
        let select = move |selector: &'a Selector| {
            selector.select(tool, arguments).into_iter().map(move |path| (selector, path))
        };
        self.rules.paths.iter().flat_map(select).filter(|(_, path)| !path.is_null())
    }

    fn path_rule(&self) -> PathRule {
        PathRule::new(self.rules.folders.clone(), self.rules.path_depth)
    }
}

/// The paths of the roots in a host's answer.
pub(super) fn root_paths(answer: &Value) -> impl Iterator<Item = PathBuf> {
    answer["roots"].as_array().into_iter().flatten().filter_map(root_path)
}

fn root_path(root: &Value) -> Option<PathBuf> {
    Url::parse(root["uri"].as_str()?).ok()?.to_file_path().ok()
}

/// A path that nobody resolved counts as one that cannot be, and so is refused.
fn real_path(known: &RealPaths, path: &Path) -> Option<PathBuf> {
    known.get(path)?.clone()
}
