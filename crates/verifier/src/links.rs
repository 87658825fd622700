//! Where a signed link leads, worked out from the manifest alone.

use crate::{Content, Entry, Manifest};

/// Linux follows no more links than this, so a longer chain leads nowhere.
const MAX_LINKS: usize = 40;
/// This limit bounds the work for a hostile manifest. Real links take about ten steps.
const MAX_STEPS: usize = 256;

impl Manifest {
    /// The target of a link that leads out of the tree, by itself or through other signed links.
    /// One that is too tangled to follow counts as leading out.
    pub fn escaping_link<'a>(&self, entry: &'a Entry) -> Option<&'a str> {
        let Content::Link(target) = &entry.content else { return None };
        (!self.stays_inside(entry.path.folders().next_back().unwrap_or(""), target)).then_some(target)
    }

    fn stays_inside(&self, folder: &str, target: &str) -> bool {
        if target.starts_with('/') {
            return false;
        }
        let (mut here, mut targets, mut followed) = (folder.to_owned(), vec![target.split('/')], 1);
        for _ in 0..MAX_STEPS {
            let Some(parts) = targets.last_mut() else { return true };
            match parts.next() {
                None => drop(targets.pop()),
                Some("" | ".") => {}
                Some("..") if here.is_empty() => return false,
                Some("..") => here.truncate(here.rfind('/').unwrap_or(0)),
                Some(name) => {
                    let next = if here.is_empty() { name.to_owned() } else { format!("{here}/{name}") };
                    match self.entry(&next).map(|entry| &entry.content) {
                        Some(Content::Link(_)) if followed == MAX_LINKS => return true,
                        Some(Content::Link(onward)) if onward.starts_with('/') => return false,
                        Some(Content::Link(onward)) => {
                            followed += 1;
                            targets.push(onward.split('/'));
                        }
                        _ => here = next,
                    }
                }
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;
    use crate::manifest::Predicate;

    #[test]
    fn a_link_is_followed_through_other_links() {
        let tangled = "./".repeat(MAX_STEPS);
        let links = [
            ("a/b/root", "../..", false),
            ("absolute", "/etc", true),
            ("back", "deep/../../file", false),
            ("chained", "a/b/root/..", true),
            ("climbing", "a/../../file", true),
            ("deep", "a/b", false),
            ("endless", "endless", false),
            ("onward", "absolute/passwd", true),
            ("tangled", &tangled, true),
            ("twice", "deep/root/deep/root/file", false),
        ];
        let entries = links.map(|(path, target, _)| Entry {
            path: path.to_owned().try_into().unwrap(),
            content: Content::Link(target.into()),
        });
        let manifest =
            Manifest::new(Predicate::bare("a".into(), "1".into(), Kind::Tree, entries.into())).unwrap();
        for (entry, (path, _, escapes)) in manifest.entries().iter().zip(links) {
            assert_eq!(manifest.escaping_link(entry).is_some(), escapes, "{path}");
        }
    }
}
