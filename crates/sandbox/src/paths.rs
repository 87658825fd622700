//! Path resolution that remembers the links it followed, since whoever can rewrite one of them
//! decides where the path leads.

use std::cell::Cell;
use std::io;
use std::path::{Component, Path, PathBuf};

/// The kernel follows no more links than this in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    /// The destination, which has no links, `.` or `..` in it. It need not exist.
    pub path: PathBuf,
    /// Each link on the way, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Resolved {
    /// The destination and every link that leads there.
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(|(link, _)| link.as_path()).chain([self.path.as_path()])
    }
}

/// Where a path that may not exist yet really leads, with every link followed, dangling ones too.
/// This is `None` if that cannot be told: links loop, a step cannot be read, or a link is one of `/proc`,
/// which lead each process somewhere else.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let is_unsure = Cell::new(false);
    let read_link = |step: &Path| {
        let target = step
            .symlink_metadata()
            .and_then(|found| found.is_symlink().then(|| step.read_link()).transpose());
        let doubt = match &target {
            Ok(target) => target.is_some() && step.starts_with("/proc"),
            Err(error) => !matches!(error.kind(), NotFound | NotADirectory),
        };
        is_unsure.set(is_unsure.get() || doubt);
        target.ok().flatten()
    };
    let resolved = resolve_with(path, read_link).ok()?;
    (!is_unsure.get()).then_some(resolved.path)
}

pub(crate) fn resolve(path: &Path) -> io::Result<Resolved> {
    resolve_with(path, |step| step.read_link().ok())
}

/// Resolves `path`, asking `read_link` whether each step is a link.
pub(crate) fn resolve_with(
    path: &Path,
    read_link: impl Fn(&Path) -> Option<PathBuf>,
) -> io::Result<Resolved> {
    let mut resolved = Resolved { path: PathBuf::new(), links: Vec::new() };
    let mut rest = std::path::absolute(path)?;
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(resolved) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.path.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.path.push(part),
            Component::Normal(name) => {
                resolved.path.push(name);
                if let Some(target) = read_link(&resolved.path) {
                    if resolved.links.len() == MAX_LINKS {
                        return Err(io::Error::other("too many levels of links"));
                    }
                    after = target.join(after);
                    resolved.links.push((resolved.path.clone(), target));
                    resolved.path.pop();
                }
            }
        }
        rest = after;
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::real_path;

    #[test]
    fn real_path_follows_dangling_links_and_gives_up_where_it_cannot_see() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        symlink("absent/../elsewhere", root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        assert_eq!(real_path(&root.join("dangling/new")), Some(root.join("elsewhere/new")));
        assert_eq!(real_path(&root.join("loop")), None);
        assert_eq!(real_path(&root.join("long/".repeat(1000))), None);
        #[cfg(target_os = "linux")]
        assert_eq!(real_path("/proc/self/cwd".as_ref()), None);
    }
}
