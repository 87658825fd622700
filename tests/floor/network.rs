//! `network_deny`, inside the pretend internet of `fixtures/internet.py`.

use std::process::Command;

use super::{FILE, FLOOR, run};
use crate::support::floor::under_floor;
use crate::support::{Lab, Launch, Mode, installs};

const RULE: &str = "`network_deny` has \"*.wild.test\"";

/// A lab whose tool, `client`, evaluates each of its arguments in Python.
fn lab(sandbox: &str) -> Lab {
    let lab = Lab::new();
    lab.certify("DNS:api.test");
    let tool = lab.tool("client").file("net_client.py", include_str!("../fixtures/net_client.py"));
    let main = "import sys, net_client\nfor each in sys.argv[1:]: net_client.attempt(each)";
    tool.python(main).sandbox(sandbox).install();
    lab.write(FLOOR, "network_deny = ['*.wild.test', '10.0.0.1']");
    lab
}

fn online(lab: &Lab, launcher: &Command) -> Command {
    let mut command = lab.program(installs::python(), "-IS");
    command.arg(installs::repository("tests/fixtures/internet.py"));
    under_floor(lab, command.arg(launcher.get_program()).args(launcher.get_args()))
}

#[test]
fn a_denied_host_is_neither_reached_nor_looked_up_under_any_grant_or_waiver() {
    let grants = "network = ['*', 'tcp://*.wild.test:5432']\nprivate = ['inside.test']\nwaive = ['seccomp']";
    let text_query = r"b'\0\1\1\0\0\1\0\0\0\0\0\0\6secret\4wild\4test\0\0\x10\0\1'";
    let attempts = [
        "get('http://api.test')",
        "get('http://a.wild.test')",
        "get('http://WILD.test.')",
        "get('http://secret.wild.test')",
        "greeting(dial('a.wild.test', 5432))",
        "get('http://inside.test')",
        &format!(
            "(c := dial('127.0.0.1', 53), c.sendall(b'\\0\\x22' + {text_query}), c.recv(99)[5] & 15)[2]"
        ),
    ];
    for mode in Mode::both() {
        let lab = lab(grants);
        let outcome = online(&lab, &mode.command(&lab, "exec client --")).args(attempts).finish().succeeds();
        let expected = ["hello from api.test", "refused", "refused", "refused", "refused", "refused", "5"];
        assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), expected, "\n{outcome}");
        outcome.mentions(RULE).mentions("has \"10.0.0.1\"").mentions(FILE).omits("mcp-verify grant");
        assert_eq!(lab.read("internet.log"), "11.0.0.1:80 GET api.test/\n");
    }
}

#[test]
fn grant_and_add_refuse_a_denied_host_and_no_longer_offer_it() {
    let lab = lab("");
    lab.write(FLOOR, "");
    online(&lab, &lab.command("exec client -- \"get('http://a.wild.test')\"")).finish().succeeds();
    run(&lab, "grant client").succeeds().prints("a.wild.test");
    lab.write(FLOOR, "network_deny = ['*.wild.test']");
    run(&lab, "grant client").succeeds().omits("a.wild.test");
    for flags in ["--network tcp://wild.test:22", "--network *.a.wild.test", "--credential TOKEN=a.wild.test"]
    {
        run(&lab, &format!("grant client {flags}")).exits(2).mentions(RULE);
        run(&lab, &format!("add tools/client --name b --yes {flags}")).exits(2).mentions(RULE);
    }
    run(&lab, "add npm:git+https://a.wild.test/o/r --yes").exits(2).mentions(RULE).omits("fetching");
    run(&lab, "grant client --network *").succeeds();
}
