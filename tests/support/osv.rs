//! OSV records, and the folders and zips that hold them.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::Lab;

/// A record of a `package` such as `npm:zod`, with `events` such as `introduced=0 fixed=1.2.0`.
pub fn record(id: &str, package: &str, events: &str, more: Value) -> Value {
    let (ecosystem, name) = package.split_once(':').unwrap();
    let events =
        events.split(' ').map(|event| event.split_once('=').unwrap()).map(|(kind, at)| json!({kind: at}));
    let range = json!({"type": if ecosystem == "npm" { "SEMVER" } else { "ECOSYSTEM" }, "events": Value::from_iter(events)});
    let mut record = json!({
        "id": id,
        "modified": "2025-01-01T00:00:00Z",
        "affected": [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": [range]}],
    });
    record.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    record
}

pub fn zip<'a>(records: impl IntoIterator<Item = &'a Value>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for record in records {
        zip.start_file(format!("{}.json", record["id"].as_str().unwrap()), stored).unwrap();
        zip.write_all(record.to_string().as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

impl Lab {
    /// Lays records out in `folder` as OSV's dumps are. Each dump also gets a record that affects nothing.
    pub fn write_dumps(&self, folder: &str, records: &[Value]) {
        for ecosystem in ["npm", "PyPI"] {
            let filler =
                record(&format!("X-{ecosystem}"), &format!("{ecosystem}:absent"), "introduced=0", json!({}));
            let own = records.iter().filter(|record| {
                record["affected"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|it| it["package"]["ecosystem"] == ecosystem)
            });
            self.write(format!("{folder}/{ecosystem}/all.zip"), zip(own.chain([&filler])));
        }
    }

    /// Makes these records the local copy.
    #[track_caller]
    pub fn know(&self, records: &[Value]) {
        self.write_dumps("dumps", records);
        self.run("advisories refresh --from dumps").succeeds();
    }

    /// Waives one advisory, and whatever `more` narrows that to.
    pub fn waive_advisory(&self, code: &str, advisory: &str, more: &str) {
        let config = std::fs::read_to_string(self.path(Self::CONFIG)).unwrap_or_default();
        let waiver =
            format!("[[audit.waive]]\ncode = '{code}'\nadvisory = '{advisory}'\nreason = 'Read'\n{more}");
        self.write(Self::CONFIG, format!("{config}{waiver}\n"));
    }
}
