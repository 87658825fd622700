use std::collections::{BTreeMap, BTreeSet};

use mcp_verify_policy::Escaped;
use mcp_verify_verifier::{Content, Kind, Manifest};

use super::files::{Change, FileChange, Risk};
use super::{Diff, PackageChange, definition};
use crate::base::terminal::{Page, command_line, count};

/// One screen is 40 rows of 100 columns. Two rows are left for the caller's last word and the prompt.
const ROWS: usize = 38;
const COLUMNS: usize = 100;

/// A title, and rows that each fit the screen's width.
struct Section {
    title: String,
    rows: Vec<String>,
}

impl Diff<'_> {
    /// Renders the upgrade on one screen or, if `full`, with nothing left out.
    pub fn page(&self, full: bool) -> Page {
        let width = if full { usize::MAX } else { COLUMNS - 2 };
        let section = |title: &str, lines: Vec<String>| Section {
            title: title.into(),
            rows: lines.iter().flat_map(|line| wrap(line, width)).collect(),
        };
        let files = |wanted: fn(&FileChange<'_>) -> bool| {
            self.files.iter().filter(|file| wanted(file)).map(FileChange::text).collect()
        };
        let mut sections = vec![
            section("Launch and scope", self.settings()),
            section("Install scripts", self.scripts()),
            section("Changed inside a package whose version did not", self.same_version(full)),
            section("Executables, native modules, .pth files and links", self.risky()),
            section("Definitions", definition::lines(&self.definitions)),
        ];
        for (change, title) in
            [(Change::Added, "added"), (Change::Modified, "re-versioned"), (Change::Removed, "removed")]
        {
            let changed = self.packages.iter().filter(|package| package.change() == change);
            let items: Vec<_> = changed.map(PackageChange::text).collect();
            let title = format!("Packages {title} ({})", items.len());
            sections.push(section(&title, if full { items } else { pack(items) }));
        }
        sections.push(section("Files of the tool's own package", self.own_files(full)));
        sections.push(section("Files outside any package", files(|file| file.package.is_none())));
        if full {
            let rest = files(|file| file.package.is_some() && !file.same_version && !file.is_own);
            sections.push(section("Files of packages that came, went or moved", rest));
        }
        sections.retain(|section| !section.rows.is_empty());

        let heading = wrap(&self.heading(), width);
        let row_limit =
            if full { usize::MAX } else { row_limit(&sections, ROWS.saturating_sub(heading.len())) };
        let mut page = Page::default();
        page.lines(heading);
        sections.iter().for_each(|section| section.write(&mut page, row_limit));
        page
    }

    fn heading(&self) -> String {
        let (old, new) = (self.old, self.new);
        let renamed = if old.name() == new.name() { String::new() } else { format!("{} ", new.name()) };
        let [added, modified, removed] = [Change::Added, Change::Modified, Change::Removed]
            .map(|change| self.files.iter().filter(|file| file.change == change).count());
        let files = match self.files.len() {
            0 => "no file changed".into(),
            _ => format!("{} added, {modified} modified, {removed} removed", count(added, "file")),
        };
        format!("{} {} -> {renamed}{}: {files}", old.name(), old.version(), new.version())
    }

    fn settings(&self) -> Vec<String> {
        let describe = |side: &Manifest| {
            let words =
                |words: &[String]| if words.is_empty() { "(none)".into() } else { command_line(words) };
            [
                ("command", words(side.command())),
                ("excludes", words(side.exclude())),
                ("covers", if side.kind() == Kind::Tree { "a folder" } else { "one file" }.into()),
                ("definitions", if side.surface().is_some() { "pinned" } else { "not pinned" }.into()),
                ("expires", side.expires().map_or("never".into(), |expiry| expiry.to_string())),
            ]
        };
        let changed = describe(self.old).into_iter().zip(describe(self.new)).filter(|(old, new)| old != new);
        let keys = |keys: &BTreeSet<&str>| match keys.is_empty() {
            true => "(none)".into(),
            false => Vec::from_iter(keys.iter().copied()).join(", "),
        };
        let signers = self.claimed_signers.iter();
        let signers = signers.map(|it| format!("claimed signers: {} -> {}", keys(&it.old), keys(&it.new)));
        signers.chain(changed.map(|((label, old), (_, new))| format!("{label}: {old} -> {new}"))).collect()
    }

    fn scripts(&self) -> Vec<String> {
        let change = |old: Option<&str>| if old.is_some() { "changed" } else { "added" };
        let scripts = self.install_scripts.iter();
        scripts.map(|it| format!("{} {} in {}: {}", change(it.old), it.name, it.path, it.new)).collect()
    }

    /// Lists the files of a new version of the tool itself. Unless `full`, they share lines, and byte code and
    /// the metadata that every Python release renames come last.
    fn own_files(&self, full: bool) -> Vec<String> {
        let mut own: Vec<_> = self.files.iter().filter(|file| file.is_own && !file.same_version).collect();
        own.sort_by_key(|file| file.path.ends_with(".pyc") || file.path.contains(".dist-info/"));
        let items = own.into_iter().map(FileChange::text).collect();
        if full { items } else { pack(items) }
    }

    /// Lists files that changed within one release of a package. Unless `full`, each package gets one line,
    /// so that a noisy one does not push the others off the screen.
    fn same_version(&self, full: bool) -> Vec<String> {
        let mut packages: BTreeMap<&str, Vec<&FileChange<'_>>> = BTreeMap::new();
        for file in self.files.iter().filter(|file| file.same_version) {
            packages.entry(file.package.as_deref().unwrap_or_default()).or_default().push(file);
        }
        // Byte code differs between any two installs, so source comes first.
        let is_byte_code = |file: &FileChange<'_>| file.path.ends_with(".pyc");
        let mut packages: Vec<_> = packages.into_iter().collect();
        packages.sort_by_key(|(_, files)| files.iter().all(|file| is_byte_code(file)));
        let mut lines = Vec::new();
        for (package, mut files) in packages {
            files.sort_by_key(|file| is_byte_code(file));
            match files.as_slice() {
                [first, rest @ ..] if !full && !rest.is_empty() => {
                    lines.push(format!("{package}: {}, and {} more", first.text(), rest.len()));
                }
                _ => lines.extend(files.iter().map(|file| format!("{package}: {}", file.text()))),
            }
        }
        lines
    }

    fn risky(&self) -> Vec<String> {
        let labels = [
            (Risk::PthFile, ".pth file"),
            (Risk::EscapingLink, "link out of the tree"),
            (Risk::NativeModule, "native module"),
            (Risk::NewExecutable, "new executable"),
        ];
        let mut listed = BTreeSet::new();
        let mut lines = Vec::new();
        for (risk, label) in labels {
            let files =
                self.files.iter().filter(|file| file.risks.contains(&risk) && listed.insert(file.path));
            lines.extend(files.map(|file| format!("{label}: {}", file.text())));
        }
        lines
    }
}

impl PackageChange<'_> {
    fn change(&self) -> Change {
        match (self.old.is_empty(), self.new.is_empty()) {
            (true, _) => Change::Added,
            (_, true) => Change::Removed,
            _ => Change::Modified,
        }
    }

    fn text(&self) -> String {
        let sides = [&self.old, &self.new].into_iter().filter(|versions| !versions.is_empty());
        let sides: Vec<_> =
            sides.map(|versions| Vec::from_iter(versions.iter().copied()).join(" & ")).collect();
        format!("{} {}", self.name, sides.join(" -> "))
    }
}

impl FileChange<'_> {
    fn text(&self) -> String {
        let change = match self.change {
            Change::Added => "added",
            Change::Removed => "removed",
            Change::Modified => "modified",
        };
        match self.new.map(|entry| &entry.content) {
            Some(Content::Link(target)) => format!("{change} {} -> {target}", self.path),
            _ => format!("{change} {}", self.path),
        }
    }
}

impl Section {
    fn write(&self, page: &mut Page, row_limit: usize) {
        page.line(format_args!("{}:", self.title));
        let shown = if self.rows.len() > row_limit { row_limit - 1 } else { self.rows.len() };
        page.lines(self.rows[..shown].iter().map(|row| format!("  {row}")));
        if shown < self.rows.len() {
            page.line(format_args!("  and {} more lines; --full shows them", self.rows.len() - shown));
        }
    }
}

/// Finds the most rows that any one section may take for all of them to fit.
fn row_limit(sections: &[Section], rows: usize) -> usize {
    let height = |row_limit: usize| {
        sections.iter().map(|section| 1 + section.rows.len().min(row_limit)).sum::<usize>()
    };
    (2..rows).rev().find(|row_limit| height(*row_limit) <= rows).unwrap_or(2)
}

/// Joins short items into as few lines as fit the screen.
fn pack(items: Vec<String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() + 4 <= COLUMNS => *line += &format!(", {item}"),
            _ => lines.push(item),
        }
    }
    lines
}

/// Wraps a line after escaping it, which can lengthen it. Later rows are indented, so none looks like an
/// item.
fn wrap(line: &str, width: usize) -> Vec<String> {
    const INDENT: &str = "      ";
    let characters: Vec<_> = Escaped(line).to_string().chars().collect();
    let (first, rest) = characters.split_at(characters.len().min(width));
    let later = rest.chunks(width - INDENT.len()).map(|row| format!("{INDENT}{}", String::from_iter(row)));
    [String::from_iter(first)].into_iter().chain(later).collect()
}
