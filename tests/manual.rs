//! Shell completions and man pages.

use crate::support::{Lab, Launch, installs};

/// The commands that `--help` lists.
fn commands(lab: &Lab) -> Vec<String> {
    let help = lab.run("--help").succeeds().stdout;
    let listed =
        help.lines().take_while(|line| *line != "Options:").filter_map(|line| line.strip_prefix("  "));
    let names = listed.filter_map(|line| line.split(' ').next()).filter(|name| !name.is_empty());
    let names: Vec<_> = names.map(String::from).collect();
    assert!(names.iter().any(|name| name == "check"), "{help}");
    names
}

#[test]
fn help_groups_the_commands_and_gives_each_an_example() {
    let lab = Lab::new();
    let (commands, help) = (commands(&lab), lab.run("--help").stdout);
    assert_eq!(commands[..3], ["add", "adopt", "run"]);
    for command in commands {
        assert!(help.contains(&format!("$ mcp-verify {command}")), "{command}");
        lab.run(&format!("{command} --help")).succeeds().prints(&format!("Example:\n  mcp-verify {command}"));
    }
    lab.run("-h").succeeds().prints("Publishing a server:").omits("$ mcp-verify");
    lab.run("").exits(2).mentions("Securing a team:");
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let lab = Lab::new();
    lab.write("complete.bash", lab.run("completions bash").succeeds().stdout);
    let complete = |line: &str| {
        let script = format!(
            "source complete.bash; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             $(complete -p mcp-verify | sed 's/.*-F //; s/ .*//') mcp-verify \
                 ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}
             echo ${{COMPREPLY[*]}}"
        );
        lab.program(installs::require("bash"), "-c").arg(script).finish().succeeds().stdout
    };
    assert_eq!(complete("mcp-verify keyg"), "keygen\n");
    assert_eq!(complete("mcp-verify check --thr"), "--threshold\n");
}

#[test]
fn every_shell_is_told_of_every_command() {
    let lab = Lab::new();
    let commands = commands(&lab);
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = lab.run(&format!("completions {shell}")).succeeds().stdout;
        assert!(commands.iter().all(|command| script.contains(command)), "{shell}");
    }
    lab.run("completions csh").exits(2).mentions("zsh");
}

#[test]
fn every_page_that_the_man_page_refers_to_can_be_written() {
    let lab = Lab::new();
    let page = lab.run("man").succeeds().prints(".TH mcp-verify 1").stdout;
    lab.run("man --out man/man1").succeeds();
    for command in commands(&lab) {
        assert!(page.contains(&format!("mcp\\-verify\\-{command}(1)")), "{command}");
        assert!(lab.read(format!("man/man1/mcp-verify-{command}.1")).contains(".SH SYNOPSIS"));
    }
    assert!(lab.read("man/man1/mcp-verify-check.1").contains("threshold"));
}
