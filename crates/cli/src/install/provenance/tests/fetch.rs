//! What is asked of a registry, and what each of its answers means.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sigstore_verify::types::Sha256Hash;

use super::{Artifact, CONDA_HASH, npm_artifact};
use crate::base::http::Transport;
use crate::hosts::Registry;
use crate::install::provenance::fetch::{Answer, from_npm, from_pypi};
use crate::install::registries::{Npm, Python, PythonIndex, PythonInstaller};

pub const WHEEL: &str = "a-1-py3-none-any.whl";

/// A registry on loopback, which answers 404 for every path that it was not given.
pub struct Server {
    url: String,
    answers: Arc<Mutex<HashMap<String, (u16, String)>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, answers: Arc::default(), requests: Arc::default() };
        let (answers, requests) = (server.answers.clone(), server.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let (status, body) = answers.lock().get(path).cloned().unwrap_or((404, String::new()));
                requests.lock().push(path.into());
                // The client hangs up on an answer that is too long.
                let _ = write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}");
            }
        });
        server
    }

    pub fn serve(&self, path: &str, status: u16, body: impl ToString) {
        self.answers.lock().insert(path.into(), (status, body.to_string()));
    }

    /// Lists these files for the Python package `a`.
    pub fn list(&self, files: &[Value]) {
        self.serve("/a/", 200, json!({"files": files}));
    }

    pub fn npm(&self) -> Npm {
        Npm::with_settings(&[("registry", &self.url)]).unwrap()
    }

    pub fn python(&self, is_offline: bool) -> Python {
        let (index, installer) = (
            PythonIndex { address: &self.url, name: None },
            PythonInstaller::Uv { first_only: true, is_offline },
        );
        Python::new(&[index], None, &Transport::default(), installer).unwrap()
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock())
    }
}

pub fn packument(version: &str, attestations: &str) -> Value {
    json!({"versions": {version: {"dist": {"attestations": {"url": attestations}}}}})
}

pub fn file(name: &str, sha256: Option<&str>, provenance: Option<&str>) -> Value {
    json!({"filename": name, "url": name, "hashes": {"sha256": sha256}, "provenance": provenance})
}

#[track_caller]
fn assert_answer(answer: Result<Answer>, start: &str) {
    let text = match answer {
        Ok(Answer::Attestations(attestations)) => format!("served: {attestations}"),
        Ok(Answer::None(why)) => format!("none: {why}"),
        Err(cause) => format!("error: {cause:#}"),
    };
    assert!(text.starts_with(start), "{text} does not start with {start}");
}

#[test]
fn npm_attestations_come_from_the_packages_own_registry_whatever_address_it_lists() {
    let (own, other) = (Server::start(), Server::start());
    let paths = ["/npm/@a%2fb", "/npm/-/npm/v1/attestations/@a%2fb@2.0.0"];
    own.serve(paths[0], 200, packument("2.0.0", &other.url));
    own.serve(paths[1], 200, 1);
    let ask = |offline| {
        let scoped = format!("{}/npm/", own.url);
        let settings = [("registry", &*other.url), ("@a:registry", &scoped), ("offline", offline)];
        from_npm(&Npm::with_settings(&settings).unwrap(), &Artifact { name: "@a/b", ..npm_artifact() })
    };
    assert_answer(ask("true"), "none: npm is set to be offline");
    assert_answer(ask("false"), "served: 1");
    assert_eq!(own.take_requests(), paths);
    assert!(other.take_requests().is_empty());
}

#[test]
fn npm_attestations_are_asked_for_only_if_the_version_lists_them() {
    let server = Server::start();
    let npm = server.npm();
    server.serve("/-/npm/v1/attestations/sigstore@2.0.0", 200, 1);
    for (status, packument, expected) in [
        (200, packument("2.0.0", ""), "served: 1"),
        (200, packument("2.0.1", ""), "none: its registry shows no"),
        (200, json!({"versions": {"2.0.0": {"dist": {}}}}), "none: its registry shows no"),
        (200, json!({"versions": {"2.0.0": {}}}), "none: its registry shows no"),
        (200, json!({}), "none: its registry shows no"),
        (200, json!(7), "error: its metadata is malformed"),
        (404, json!({}), "none: its registry shows no"),
        (403, json!({}), "none: its registry shows no"),
        (503, json!({}), "error"),
    ] {
        server.serve("/sigstore", status, packument);
        assert_answer(from_npm(&npm, &npm_artifact()), expected);
    }
}

#[test]
fn a_mirror_that_serves_no_attestations_is_told_from_a_registry_that_fails() {
    let server = Server::start();
    let npm = server.npm();
    server.serve("/sigstore", 200, packument("2.0.0", ""));
    let full = format!("1{}", " ".repeat((1 << 20) - 1));
    for (statuses, body, expected) in [
        (&[200][..], &*full, "served: 1"),
        (&[200], &format!("{full} "), "error"),
        (&[200], "<html>", "error: the answer is not JSON"),
        (
            &[400, 401, 403, 404, 405, 406, 410, 501],
            "1",
            "none: its registry lists attestations and serves none",
        ),
        (&[408, 429, 500, 502, 503], "1", "error"),
    ] {
        for status in statuses {
            server.serve("/-/npm/v1/attestations/sigstore@2.0.0", *status, body);
            assert_answer(from_npm(&npm, &npm_artifact()), expected);
        }
    }
}

#[test]
fn pypi_attestations_are_those_of_the_installed_wheel_on_the_host_of_its_index() {
    let (server, other) = (Server::start(), Server::start());
    let digest = Sha256Hash::from_hex(CONDA_HASH).unwrap().into();
    let artifact = Artifact { registry: Registry::Pypi, name: "a", version: "1", wheel: Some(WHEEL), digest };
    for (path, status, body) in [("/1", 200, 1), ("/2", 200, 2), ("/failing", 503, 3)] {
        server.serve(path, status, body);
    }
    let (python, own) = (server.python(false), |provenance| file(WHEEL, Some(CONDA_HASH), provenance));
    for (files, expected) in [
        (vec![own(Some("/1")), own(Some("/2"))], "served: 1"),
        (vec![own(None), own(Some("/missing")), own(Some(&other.url)), own(Some("/2"))], "served: 2"),
        (vec![file("renamed.whl", Some(&CONDA_HASH.to_uppercase()), Some("/1"))], "served: 1"),
        (vec![file(WHEEL, Some("00"), Some("/1")), own(Some("/2"))], "served: 2"),
        (vec![file("other.whl", None, Some("/1")), file(WHEEL, None, Some("/2"))], "served: 2"),
        (vec![own(None)], "none: its registry shows no"),
        (vec![own(Some("/missing")), own(None)], "none: its registry lists attestations and serves none"),
        (vec![own(Some(&other.url))], "none: its registry keeps attestations on another host"),
        (vec![own(Some("/failing")), own(Some("/1"))], "error"),
    ] {
        server.list(&files);
        assert_answer(from_pypi(&python, &artifact), expected);
    }
    for (status, expected) in [(403, "none: its registry shows no"), (503, "error")] {
        server.serve("/a/", status, "");
        assert_answer(from_pypi(&python, &artifact), expected);
    }
    server.take_requests();
    assert_answer(from_pypi(&server.python(true), &artifact), "none: uv is set to be offline");
    assert!(server.take_requests().is_empty() && other.take_requests().is_empty());
}
