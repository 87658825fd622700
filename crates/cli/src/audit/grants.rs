//! Finds grants that give one tool too much.

use mcp_verify_policy::inspect::Severity;
use mcp_verify_policy::network::Grant;

use super::Finding;
use crate::base::canonical;
use crate::config::{Config, Tool};
use crate::tool::floor::check_waiver;
use crate::tool::grants::{self, injection_advice};
use crate::tool::protected::CREDENTIALS;

pub fn findings(config: &Config, name: &str, tool: &Tool) -> Vec<Finding> {
    let (home, sandbox) = (&config.home, &tool.sandbox);
    let user = dirs::home_dir().map(canonical);
    let grants = [("read", &sandbox.read), ("write", &sandbox.write)];
    let mut findings = Vec::new();
    for (verb, grant) in grants.iter().flat_map(|(verb, list)| list.iter().map(move |grant| (verb, grant))) {
        let path = canonical(home.resolve(grant));
        let is_a_home = |homes: &str| {
            path.as_os_str() == homes || path.parent().is_some_and(|up| up.as_os_str() == homes)
        };
        let holds = |folder: &&&str| {
            user.iter()
                .any(|user| user.join(folder).starts_with(&path) || path.starts_with(user.join(folder)))
        };
        let finding = if user.iter().any(|user| user.starts_with(&path))
            || is_a_home("/home")
            || is_a_home("/Users")
        {
            let message =
                format!("it may {verb} a whole home folder, with its keys, tokens and browser data");
            Finding::new("home-granted", Severity::High, message, "Grant only the folders that it works on.")
        } else if let Some(folder) = CREDENTIALS.iter().find(holds) {
            let message = format!("it may {verb} credentials in ~/{folder}");
            let fix = "Give it a token of its own through `pass_env` instead.";
            Finding::new("credentials-granted", Severity::Medium, message, fix)
        } else {
            continue;
        };
        findings.push(finding.in_file(path));
    }
    if sandbox.network.iter().any(Grant::is_any_host) {
        let message = "it may send whatever it reads or is given to any public host";
        let fix = "Name the hosts that it needs in `network`, or give it no files and no secrets.";
        findings.push(Finding::new("any-host-granted", Severity::Medium, message, fix));
    }
    let advice = injection_advice(home, name, &grants::Grant::all_of(home, tool));
    findings.extend(advice.filter(|_| tool.local().is_some()).map(|advice| {
        let fix = "Make it a credential, unless the tool sends it elsewhere than in a header.";
        Finding::new(
            "secret-held-by-tool",
            Severity::Low,
            format!("all of its code can read a secret; {advice}"),
            fix,
        )
    }));
    let is_in_force = |layer: &&_| config.floor().is_ok_and(|floor| check_waiver(floor, **layer).is_ok());
    findings.extend(sandbox.waive.iter().filter(is_in_force).map(|layer| {
        let severity = if layer.is_required() { Severity::Medium } else { Severity::Low };
        let fix = "Take it out of `waive`; `mcp-verify doctor` says what this machine needs.";
        Finding::new("layer-waived", severity, format!("it launches without the {layer} layer"), fix)
    }));
    findings
}
