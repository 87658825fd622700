//! The usual HTTP clients trust the launch's CA with no setting, and keep their roots for other hosts.

use super::{CREDENTIAL, World};
use crate::support::{Launch, installs, quoted};

const BOTH_HOSTS: [&str; 2] = ["GET api.test/ Bearer REAL", "GET other.test/ Bearer FAKE"];

#[test]
fn python_clients_need_no_setting() {
    let script = "import aiohttp, asyncio, httpx, os, requests, ssl
headers = {'Authorization': 'Bearer ' + os.environ['TOKEN']}
async def get(url):
    async with aiohttp.ClientSession() as session:
        await session.get(url, headers=headers)
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
for client in [httpx.get, requests.get, httpx.Client(verify=strict).get, lambda url, **_: asyncio.run(get(url))]:
    for url in ['https://api.test', 'https://other.test']:
        client(url, headers=headers)
print(len(ssl.create_default_context(cafile=os.environ['CURL_CA_BUNDLE']).get_ca_certs()) > 50)";
    let world = World::one("");
    let tool = world.lab.tool("python").tree(installs::http_clients()).command("bin/python3");
    tool.set(CREDENTIAL).sandbox("network = ['other.test']").install();
    let mut command = world.command("exec python -- -c");
    command
        .env("REQUESTS_CA_BUNDLE", world.lab.path("ca.pem"))
        .arg(script)
        .finish()
        .succeeds()
        .prints("True");
    world.saw(&BOTH_HOSTS.repeat(4));
}

#[test]
fn node_needs_no_setting() {
    let script = "const headers = {authorization: `Bearer ${process.env.TOKEN}`};
        for (const host of ['api.test', 'other.test']) await (await fetch(`https://${host}`, {headers})).text();";
    for world in World::both("") {
        world.lab.tool("node").node(script).set(CREDENTIAL).sandbox("network = ['other.test']").install();
        world.command("exec node").finish().succeeds().omits("pass_env");
        world.saw(&BOTH_HOSTS);
    }
}

#[test]
fn a_go_program_needs_no_setting() {
    let (world, cosign) = (World::one(""), installs::cosign());
    let script = format!("{} download signature --registry-token \"$TOKEN\" api.test/image", quoted(&cosign));
    world.lab.tool("go").shell(&script).reads(&cosign).set(CREDENTIAL).install();
    let outcome = world.command("exec go").finish();
    let log = world.lab.read("internet.log");
    assert!(
        log.contains(&format!("api.test/v2/image/manifests/latest Bearer {}", super::REAL)),
        "{log}{outcome}"
    );
}

#[test]
fn a_client_with_roots_of_its_own_is_told_of_pass_env() {
    let world = World::one(CREDENTIAL);
    let cases = [("status('/', over=trusting_nothing())", "failed"), ("status('/')", "200")];
    world.expect(&cases).mentions("hung up on api.test:443").mentions("`pass_env`");
    let script = "import https from 'node:https'; import tls from 'node:tls';
        await new Promise((done) => https.get('https://api.test', {ca: tls.rootCertificates}).on('error', done));
        console.log('failed'); for await (const _ of process.stdin);";
    world.lab.tool("node").node(script).set(CREDENTIAL).install();
    let launch = world.command("exec node");
    let mut shell = world.lab.program("sh", "-c 'exec \"$@\" 2>&1' sh");
    shell.arg(launch.get_program()).args(launch.get_args());
    let mut running = shell.envs(launch.get_envs().filter_map(|(name, value)| Some((name, value?)))).start();
    let lines = [running.line(), running.line()].concat();
    assert!(lines.contains("failed") && lines.contains("`pass_env`"), "{lines}");
    running.finish().succeeds();
}
