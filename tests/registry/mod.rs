//! `publish` and `fetch`, against Python's static file server on loopback.

mod fetching;
mod hostile;
mod publishing;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Lab, Launch, Outcome, Running, installs, quoted};

const MANIFEST: &str = "manifests/notes.manifest.json";

/// A host with the tool `notes` 1.0.0, and the folder `site`, where that release is published.
struct Site {
    lab: Lab,
    url: String,
    servers: Vec<Running>,
}

impl Site {
    fn new() -> Self {
        let lab = Lab::new();
        for key in ["index", "next"] {
            lab.run(&format!("keygen {key} --out keys")).succeeds();
            lab.configure(&format!("{key} = {}", quoted(lab.path(format!("keys/{key}.pem")))));
        }
        lab.tool("notes").shell("echo 1.0.0").set("version = \"^1\"").install();
        lab.configure("\n[registry]\nurl = \"unset\"\nsigners = [\"index\"]");
        let mut site = Self { lab, url: "unset".into(), servers: Vec::new() };
        site.publish(MANIFEST).succeeds();
        site.serve_files();
        site
    }

    /// Starts a server of `site`, and makes it the registry.
    fn serve_files(&mut self) {
        let arguments = "-u -m http.server 0 --bind 127.0.0.1";
        let mut server = self.lab.program(installs::python(), arguments).start();
        let port = server.line().split(' ').skip_while(|word| *word != "port").nth(1).unwrap().to_owned();
        self.servers.push(server);
        self.point_at(&format!("http://127.0.0.1:{port}/site"));
    }

    fn point_at(&mut self, url: &str) {
        self.lab.replace(Lab::CONFIG, &format!("url = {:?}", self.url), &format!("url = {url:?}"));
        self.url = url.into();
    }

    /// Signs the tree `releases/VERSION`, and returns its manifest.
    fn sign(&self, version: &str, flags: &str) -> String {
        self.lab.write(format!("releases/{version}/main.sh"), format!("echo {version}"));
        let manifest = format!("releases/{version}.json");
        let options =
            format!("--key keys/release.key --name notes --version {version} --out {manifest} {flags}");
        self.lab.run(&format!("sign releases/{version} {options} -- sh main.sh")).succeeds();
        manifest
    }

    fn release(&self, version: &str) {
        self.publish(&self.sign(version, "")).succeeds();
    }

    fn install(&self, version: &str) {
        self.lab.write("tools/notes/main.sh", format!("echo {version}"));
    }

    fn publish(&self, arguments: &str) -> Outcome {
        self.lab.run(&format!("publish --registry site --key keys/index.key {arguments}"))
    }

    fn fetch(&self) -> Outcome {
        self.lab.run("fetch notes")
    }

    /// A fetch that must change no byte of what the host stores, apart from its log.
    #[track_caller]
    fn fetch_storing_nothing(&self) -> Outcome {
        let stored = || self.snapshot("home manifests ! -path 'home/log/*'");
        let (before, outcome) = (stored(), self.fetch());
        assert_eq!(stored(), before, "{outcome}");
        outcome
    }

    fn snapshot(&self, folders: &str) -> String {
        self.lab.shell(&format!("find {folders} -type f ! -name .lock -exec cksum {{}} + | sort")).stdout
    }

    fn show(&self, manifest: &str) -> Value {
        self.lab.run(&format!("show {manifest} --format json")).succeeds().json()
    }

    fn digest(&self, manifest: &str) -> String {
        self.show(manifest)["digest"].as_str().unwrap().into()
    }

    fn served(&self, manifest: &str) -> String {
        format!("site/manifests/{}.json", self.digest(manifest))
    }

    fn envelope(&self) -> Value {
        serde_json::from_str(&self.lab.read("site/index.json")).unwrap()
    }

    fn index(&self) -> Value {
        serde_json::from_slice(&BASE64_STANDARD.decode(self.envelope()["payload"].as_str().unwrap()).unwrap())
            .unwrap()
    }

    /// Rewrites the index as `publish` never would, and has OpenSSL sign it with the named key.
    fn forge(&self, key: &str, edit: impl FnOnce(&mut Value)) {
        let (mut envelope, mut index) = (self.envelope(), self.index());
        edit(&mut index);
        let (kind, payload) = (envelope["payloadType"].as_str().unwrap(), index.to_string());
        self.lab.write("message", format!("DSSEv1 {} {kind} {} {payload}", kind.len(), payload.len()));
        self.lab.openssl(&format!("pkeyutl -sign -rawin -inkey keys/{key}.key -in message -out signature"));
        let signature = std::fs::read(self.lab.path("signature")).unwrap();
        envelope["payload"] = BASE64_STANDARD.encode(payload).into();
        envelope["signatures"][0]["sig"] = BASE64_STANDARD.encode(signature).into();
        self.lab.write("site/index.json", envelope.to_string());
    }
}
