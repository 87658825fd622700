//! The launcher changes the network grants of a tool that started with none.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use mcp_verify_policy::network::Network;
use mcp_verify_sandbox::{Layer, Profile, Sandbox, Streams};
use mcp_verify_verifier::{Draft, Envelope, SigningKey, Trust};

#[test]
fn a_running_tool_gains_a_host_and_loses_it_with_its_connection() {
    for waive in [Vec::new(), vec![Layer::Namespaces]] {
        let folder = tempfile::tempdir().unwrap();
        let (home, program) = (folder.path(), folder.path().join("bash"));
        fs::copy("/bin/bash", &program).unwrap();
        let key = SigningKey::from_pem(SigningKey::generate_pem().unwrap().0.as_bytes()).unwrap();
        let mut envelope = Envelope::new(&Draft::new("bash", "1.0.0").scan(&program).unwrap()).unwrap();
        envelope.sign(&key).unwrap();
        let mut profile = Profile::new("bash", home.join("state"), home.join("scratch"));
        (profile.waive, profile.limits.timeout_ms) = (waive, Some(120_000));
        let sandbox = Sandbox::new(profile);
        let tool =
            Trust::new([key.public_key().clone()]).verify_envelope(&program, &envelope, Some(&sandbox));
        let mut running = sandbox.launch(&tool.unwrap(), &[], Streams::PipeAll).unwrap();

        let (mut input, handle) = (running.stdin.take().unwrap(), running.handle());
        let mut output = BufReader::new(running.stdout.take().unwrap()).lines();
        let mut succeeds = |command: &str| {
            writeln!(input, "{command}; echo $?").unwrap();
            output.next().unwrap().unwrap() == "0"
        };
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let connect = format!("exec 3<>/dev/tcp/localhost/{port}");
        assert!(!succeeds(&connect));

        let grant = format!("tcp://localhost:{port}").parse().unwrap();
        assert!(handle.replace_network(Network::new(vec![grant], Vec::new()).unwrap()));
        assert!(succeeds(&connect));
        let mut accepted = server.accept().unwrap().0;
        accepted.write_all(b"ready\n").unwrap();
        assert!(succeeds("read <&3"));

        assert!(handle.replace_network(Network::default()));
        assert!(!succeeds("read <&3"));
        assert!(!succeeds(&connect));
    }
}
