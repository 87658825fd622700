use std::collections::{BTreeSet, HashMap};

use super::{Ecosystem, HashedTree, Package, join, split};
use crate::{Entry, Error};

struct Distribution<'a> {
    name: String,
    version: String,
    dist_info: &'a str,
    files: Vec<&'a Entry>,
}

pub(super) fn scan(tree: &HashedTree<'_>) -> Result<Vec<Package>, Error> {
    let mut distributions = Vec::new();
    for path in tree.paths() {
        let (folder, file) = split(path);
        if file == "METADATA" && folder.ends_with(".dist-info")
            || file == "PKG-INFO" && folder.ends_with(".egg-info")
        {
            distributions.extend(Distribution::read(tree, folder, file)?);
        }
    }
    let mut users: HashMap<(&str, &str), BTreeSet<&str>> = HashMap::new();
    for distribution in &distributions {
        for folder in distribution.files.iter().flat_map(|file| distribution.folders(file)) {
            users.entry((distribution.site(), folder)).or_default().insert(distribution.dist_info);
        }
    }
    // A folder that no neighbour shares stands for all its files, which keeps the list short.
    let packages = distributions.iter().map(|distribution| {
        let is_own = |folder: &&str| users[&(distribution.site(), *folder)].len() == 1;
        let outermost = |file| distribution.folders(file).find(is_own).unwrap_or(file.path.as_str());
        let mut owned: BTreeSet<_> = distribution.files.iter().copied().map(outermost).collect();
        owned.remove(distribution.dist_info);
        Package {
            ecosystem: Ecosystem::Pypi,
            name: distribution.name.clone(),
            version: distribution.version.clone(),
            paths: [distribution.dist_info].into_iter().chain(owned).map(String::from).collect(),
        }
    });
    Ok(packages.collect())
}

impl<'a> Distribution<'a> {
    fn read(tree: &HashedTree<'a>, dist_info: &'a str, file: &str) -> Result<Option<Self>, Error> {
        let metadata = tree.read(&join(dist_info, file))?;
        let metadata = String::from_utf8_lossy(&metadata);
        let (Some(name), Some(version)) = (header(&metadata, "Name"), header(&metadata, "Version")) else {
            return Ok(None);
        };
        let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
        let record = tree.read(&join(dist_info, "RECORD"))?;
        let rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(&*record);
        let installed =
            |row: csv::StringRecord| tree.manifest.entry(&resolve(split(dist_info).0, row.get(0)?)?);
        let files = rows.into_records().flatten().filter_map(installed).collect();
        Ok(Some(Self { name: words.join("-").to_lowercase(), version: version.into(), dist_info, files }))
    }

    fn site(&self) -> &'a str {
        split(self.dist_info).0
    }

    /// The folders between the site and a file, outermost first. A script in `bin` has none.
    fn folders(&self, file: &'a Entry) -> impl Iterator<Item = &'a str> + use<'a> {
        let inside = join(self.site(), "");
        file.path.folders().filter(move |folder| folder.starts_with(&inside))
    }
}

fn header<'a>(metadata: &'a str, name: &str) -> Option<&'a str> {
    let mut headers =
        metadata.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

/// Resolves a `RECORD` path, which starts at the site-packages folder and may climb out of it.
fn resolve(site: &str, recorded: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in site.split('/').chain(recorded.split('/')) {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().checked_sub(1)?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
