//! The time zone and locale in which a tool runs.
//!
//! A server can put either into its definitions, which are pinned. So the variables that a launch
//! gets must agree with those of the trial launch in which the definitions were listed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use crate::config::is_locale_variable;
use crate::tool::surface::Definitions;

/// The file that says the machine's zone. It is usually a link, whose target gives the zone's name.
const SYSTEM_ZONE: &str = "/etc/localtime";

/// A definition that holds one of these was probably listed in UTC.
const SIGNS_OF_UTC: &[&str] = &["UTC", "GMT", "+00:00", "+0000"];

/// Returns the time zone and locale variables of this process.
pub fn current() -> BTreeMap<String, String> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    variables.filter(|(name, value)| is_locale_variable(name) && !value.is_empty()).collect()
}

/// Returns the variables for a tool whose `locale` key holds `recorded`. Many hosts drop these variables
/// when they start a server, so the recorded ones fill in those that are missing.
pub fn with_recorded(recorded: &BTreeMap<String, String>) -> BTreeMap<OsString, OsString> {
    with_zone(recorded.clone().into_iter().chain(current()).collect())
}

/// Returns the variables for a tool with no `locale` key, whose `pinned` definitions were listed in UTC and
/// the C locale. It keeps that locale, and it keeps UTC if a definition shows it.
pub fn zone_only(pinned: &Definitions) -> BTreeMap<OsString, OsString> {
    let shows_utc = |text: String| SIGNS_OF_UTC.iter().any(|sign| text.contains(sign));
    if pinned.values().map(ToString::to_string).any(shows_utc) {
        return BTreeMap::new();
    }
    with_zone(current().into_iter().filter(|(name, _)| name == "TZ").collect())
}

fn with_zone(mut variables: BTreeMap<String, String>) -> BTreeMap<OsString, OsString> {
    // A zone that is given as a file is named instead, since the sandbox may not show that file.
    let zone = variables.remove("TZ").unwrap_or_else(|| SYSTEM_ZONE.into());
    let file = zone.trim_start_matches(':');
    let zone = if file.starts_with('/') { name_of(Path::new(file)) } else { Some(zone) };
    variables.extend(zone.map(|zone| ("TZ".into(), zone)));
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// Finds the name of the zone in a file, from the target if it is a link, or else from an identical file in
/// the zone database.
fn name_of(file: &Path) -> Option<String> {
    let name = |path: &Path| Some(path.to_str()?.rsplit_once("zoneinfo/")?.1.to_owned());
    name(&file.read_link().unwrap_or_else(|_| file.into())).or_else(|| {
        let rules = std::fs::read(file).ok()?;
        let zones = walkdir::WalkDir::new("/usr/share/zoneinfo").sort_by_file_name().into_iter().flatten();
        let mut alike = zones.filter(|zone| zone.metadata().is_ok_and(|it| it.len() == rules.len() as u64));
        name(alike.find(|zone| std::fs::read(zone.path()).is_ok_and(|other| other == rules))?.path())
    })
}
