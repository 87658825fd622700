//! The fuzz target for the config. It stops short of the steps that read the files which a config names.

use std::collections::BTreeMap;

use super::{File, parse_toml};

const SECRET: &str = "a-value-of-a-variable";

pub fn seeds() -> Vec<Vec<u8>> {
    let credentials = r#"
[install]
min_age = "12h"
[routes]
ask = ["a/read::b::*"]
idle_minutes = 0.5
[tools.a]
source = "npm:a"
locale = { TZ = "UTC" }
sandbox = { network = ["tcp://[::1]:5432", "*.a.test"], private = ["b.a.test"], memory_mb = "none" }
[tools.a.credentials.TOKEN]
hosts = ["api.a.test", "localhost:8443"]
header = "X-Key"
allow = ["GET /repos/*/a%20b/**", "*"]
[tools.b]
url = "http://localhost:8/mcp"
oauth = { client_id = "a", redirect_uri = "http://localhost:8976/callback" }
"#;
    vec![
        include_bytes!("../../../../tests/formats/1/mcp-verify.toml").into(),
        include_bytes!("../../../../tests/formats/2/team/mcp-verify.toml").into(),
        credentials.into(),
    ]
}

/// A tool can reach its credentials' hosts, no header is lost or left printable, and line ends make no
/// difference.
pub fn config(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let file = parse(text)?;
    if !text.contains('\r') {
        let saved_on_windows = parse(&text.replace('\n', "\r\n"));
        let has_long_string = text.contains("'''") || text.contains("\"\"\"");
        assert!(has_long_string || saved_on_windows.is_some_and(|it| it.tools.keys().eq(file.tools.keys())));
    }
    _ = (file.routes_in_force(), file.dead_routes());
    for tool in file.tools.values() {
        let network = tool.sandbox.network().expect("the grants were validated");
        for origin in tool.credentials.values().flat_map(|credential| &credential.hosts) {
            assert_eq!(origin.to_string().parse().as_ref(), Ok(origin));
            assert!(network.names(origin.host()));
        }
        if let Some(remote) = tool.remote() {
            let given: BTreeMap<_, _> =
                tool.pass_env.iter().map(|name| (name.clone(), SECRET.into())).collect();
            let (headers, _) = remote.headers.expand(&given).ok()?;
            assert_eq!(headers.len(), remote.headers.0.len());
            assert!(headers.values().all(|value| value.is_sensitive()));
        }
    }
    Some(())
}

fn parse(text: &str) -> Option<File> {
    let mut file: File = parse_toml("mcp-verify.toml".as_ref(), text).ok()?;
    for (name, table) in std::mem::take(&mut file.tool_tables) {
        let tool = table.into_tool(&name, &file.keys).ok()?;
        file.tools.insert(name, tool);
    }
    Some(file)
}
