//! Groups the commands in `--help` by who uses them, and gives each an example.

use std::fmt::Write;

use clap::Command;

/// Each group's heading and examples, with the everyday ones first. An example's first word is its command.
const GROUPS: &[(&str, &[&str])] = &[
    (
        "Using servers in a host",
        &[
            "add npm:@modelcontextprotocol/server-filesystem --name files --write ~/notes -- ~/notes",
            "adopt",
            "run files",
            "grant files --read ~/papers",
            "list",
            "update files",
            "approve files",
            "check files",
            "remove files",
            "login tracker",
            "logout tracker",
            "doctor",
        ],
    ),
    (
        "Publishing a server",
        &[
            "keygen release",
            "sign dist --key release.key --name notes --version 1.4.2 -- node index.js",
            "countersign dist --manifest notes.manifest.json --key second.key",
            "show notes.manifest.json",
            "diff old.manifest.json notes.manifest.json",
            "publish notes.manifest.json --registry public --key registry.key",
        ],
    ),
    (
        "Securing a team",
        &[
            "audit --fail-on medium",
            "advisories refresh",
            "sync --config mcp-verify.toml",
            "lock --runtime",
            "fetch notes",
            "serve files mail",
            "policy explain mail::read files::write_file",
            "consent CODE",
            "reset",
            "baseline files",
            "log verify",
        ],
    ),
    (
        "Scripting, packaging and contributing",
        &["exec hello -- --greet", "sanitize --secrets block", "completions bash", "man --out man1"],
    ),
];

fn command_of(example: &str) -> &str {
    example.split_once(' ').map_or(example, |(command, _)| command)
}

/// Ends each command's own help and manual page with its example.
pub fn with_examples(cli: Command) -> Command {
    GROUPS.iter().flat_map(|(_, examples)| *examples).fold(cli, |cli, example| {
        cli.mut_subcommand(command_of(example), |command| {
            let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
            command.after_help(format!("{notes}Example:\n  mcp-verify {example}"))
        })
    })
}

/// Replaces clap's one list of commands with the groups. `--help` shows the examples too, and `-h` does not.
pub fn grouped(cli: Command) -> Command {
    let (heading, literal) = (cli.get_styles().get_header(), cli.get_styles().get_literal());
    let [short, long] = [false, true].map(|has_examples| {
        let mut text = String::new();
        for (title, examples) in GROUPS {
            let _ = writeln!(text, "{heading}{title}:{heading:#}");
            for (name, example) in examples.iter().map(|example| (command_of(example), example)) {
                let about =
                    cli.find_subcommand(name).and_then(Command::get_about).cloned().unwrap_or_default();
                let _ = writeln!(text, "  {literal}{name:12}{literal:#} {about}");
                if has_examples {
                    let _ = writeln!(text, "{:17}$ mcp-verify {example}", "");
                }
            }
            text.push('\n');
        }
        text.trim_end().to_owned()
    });
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{{before-help}}{heading}Options:{heading:#}\n{{options}}\n\n\
         `mcp-verify COMMAND --help` describes one command."
    );
    with_examples(cli).before_help(short).before_long_help(long).help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::{GROUPS, command_of};
    use crate::commands::cli::Cli;

    #[test]
    fn every_command_is_in_one_group_with_an_example_that_parses() {
        let mut listed = Vec::new();
        for example in GROUPS.iter().flat_map(|(_, examples)| *examples) {
            let words = shlex::split(&format!("mcp-verify {example}")).unwrap();
            assert_eq!(Cli::try_parse_from(words).err().map(|error| error.to_string()), None);
            listed.push(command_of(example));
        }
        let cli = Cli::command();
        let mut all: Vec<_> = cli.get_subcommands().map(clap::Command::get_name).collect();
        listed.sort_unstable();
        all.sort_unstable();
        assert_eq!(listed, all);
    }
}
