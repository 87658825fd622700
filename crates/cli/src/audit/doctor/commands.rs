//! Finds the commands of the config that could not start. None of them is run.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Config;

/// An argument with one of these endings is taken for a script, which must exist. Any other may be a file that
/// the command makes.
const SCRIPTS: [&str; 7] = ["sh", "bash", "py", "js", "mjs", "pl", "rb"];

#[derive(Serialize)]
pub struct BrokenCommand {
    /// The table of the config that holds the command.
    pub setting: String,
    pub problem: String,
}

/// Checks the commands of alerts and credentials.
pub fn broken(config: &Config) -> Vec<BrokenCommand> {
    let home = &config.home;
    let alerts = config.file.log.commands();
    let alerts =
        alerts.map(|words| ("[[log.alert]]".to_owned(), words.first().map(|it| home.resolve(it)), words));
    let credentials = config.file.tools.iter().flat_map(|(name, tool)| {
        tool.credentials.iter().filter_map(move |(variable, credential)| {
            let setting = format!("[tools.{name}.credentials.{variable}]");
            Some((setting, credential.program(home), credential.command.as_deref()?))
        })
    });
    let check = |(setting, program, words): (String, Option<PathBuf>, &[String])| {
        let (first, arguments) = words.split_first()?;
        let is_script = |word: &&String| {
            !word.starts_with('-')
                && !word.contains([' ', ':'])
                && Path::new(word).extension().is_some_and(|found| SCRIPTS.iter().any(|it| found == *it))
        };
        let problem = match program {
            None => format!("there is no program {first} in the system's folders"),
            Some(path) if !path.is_file() => format!("there is no program {}", path.display()),
            Some(path) if !is_executable(&path) => format!("{} is not executable", path.display()),
            Some(_) => {
                let mut scripts = arguments.iter().filter(is_script).map(|word| home.resolve(word));
                format!("there is no script {}", scripts.find(|path| !path.exists())?.display())
            }
        };
        Some(BrokenCommand { setting, problem })
    };
    alerts.chain(credentials).filter_map(check).collect()
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    return rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    #[cfg(not(unix))]
    path.is_file()
}
