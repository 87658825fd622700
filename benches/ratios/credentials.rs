//! What an injected credential adds to a request on a kept connection.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::installs;
use crate::launch::{launcher, sign};
use crate::measure::{Target, interleaved, mcp_verify, report, succeed};

/// How many requests one sample makes, so that the pipe to the tool costs nothing beside them.
const REQUESTS: usize = 200;
const TOKEN: &str = "ghp_bench0bench0bench0bench0bench0bench0";

/// Answers 2 KB of JSON, and says whether it was sent the real token.
const SERVER: &str = "import fs from 'node:fs'; import https from 'node:https';
    const body = JSON.stringify(Array(40).fill({id: 12345, title: 'The cart is empty', open: true}));
    const server = https.createServer({key: fs.readFileSync('server.key'), cert: fs.readFileSync('server.pem')},
        (request, response) => {
            response.statusCode = request.headers.authorization === `Bearer ${process.env.TOKEN}` ? 200 : 401;
            response.end(body);
        });
    server.listen(0, '127.0.0.1', () => console.log(server.address().port));
    process.stdin.on('end', () => process.exit()).resume();";

/// Makes as many requests as each line of its input says, with the client that most servers use.
const CLIENT: &str = "import readline from 'node:readline';
    const headers = {authorization: `Bearer ${process.env.TOKEN}`};
    for await (const line of readline.createInterface({input: process.stdin})) {
        for (let left = Number(line); left > 0; left--) {
            const response = await fetch(process.argv[2], {headers});
            if (!response.ok || (await response.json()).length !== 40) process.exit(1);
        }
        console.log('done');
    }
    process.exit();";

pub fn run() {
    let scratch = TempDir::new().unwrap();
    let (scratch, tree) = (scratch.path(), scratch.path().join("tree"));
    succeed(mcp_verify().args(["keygen", "bench"]).current_dir(scratch));
    fs::create_dir(&tree).unwrap();
    fs::write(tree.join("main.mjs"), CLIENT).unwrap();
    sign(scratch, &tree, "node main.mjs");
    certify(scratch);
    let mut server =
        Lines::start(Command::new("node").args(["--input-type=module", "-e", SERVER]).current_dir(scratch));
    let host = format!("localhost:{}", server.line());
    let start = |home, settings: String| {
        let mut tool = launcher(
            scratch,
            home,
            &tree,
            &format!("preset = 'server'\ntimeout_ms = 'none'\n{settings}"),
            "exec",
        );
        Lines::start(
            tool.args(["--", &format!("https://{host}/issues")])
                .env("NODE_EXTRA_CA_CERTS", scratch.join("server.pem")),
        )
    };
    let mut plain = start("plain", format!("network = ['{host}']\n[tools.tool.env]\nTOKEN = '{TOKEN}'"));
    let mut injected = start("injected", format!("[tools.tool.credentials.TOKEN]\nhosts = ['{host}']"));
    let [plain, injected] = interleaved([&mut || plain.request(), &mut || injected.request()])
        .map(|sample| sample * 1000.0 / REQUESTS as f64);
    let detail = format!("{injected:.0} µs injected, {plain:.0} µs relayed");
    report("injected request / plain relay", injected / plain, "x", Target::AtMost(1.2), &detail);
}

fn certify(scratch: &Path) {
    let request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench \
        -keyout server.key -out server.pem -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    succeed(Command::new(installs::require("openssl")).args(request.split_whitespace()).current_dir(scratch));
}

/// A process that answers in lines. Dropping it ends its input and waits for it.
struct Lines(Child);

impl Lines {
    fn start(command: &mut Command) -> Self {
        Self(command.env("TOKEN", TOKEN).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn line(&mut self) -> String {
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().expect("it ended early").unwrap()
    }

    fn request(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{REQUESTS}").unwrap();
        assert_eq!(self.line(), "done");
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}
