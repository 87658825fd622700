//! Tokens that are deleted are also revoked at their issuer.

use serde_json::{Value, json};

use super::{assert_fails, greet, token_file, turn};
use crate::support::{HttpServer, Lab, Launch, Rpc};

/// Starts the OAuth fixture with a revocation endpoint, and these other knobs.
fn revoking_server(lab: &Lab, mut knobs: Value) -> HttpServer {
    let server = HttpServer::oauth(lab);
    knobs["provider"]["revocation_endpoint"] = server.at("/revocation").into();
    turn(lab, knobs);
    server
}

/// Signs in, and returns the tokens.
fn sign_in(lab: &Lab, server: &HttpServer) -> Value {
    server.install(lab, "far", "");
    lab.with_browser("login far").finish().succeeds();
    serde_json::from_str::<Value>(&lab.read(token_file(lab))).unwrap()["tokens"].take()
}

fn revocations(server: HttpServer) -> Vec<Value> {
    server.finish().into_iter().filter(|request| request["path"] == "/revocation").collect()
}

#[test]
fn a_copy_of_the_tokens_is_of_no_use_at_the_sdks_server_after_logout() {
    let lab = Lab::new();
    let server = HttpServer::python(&lab, "--oauth");
    sign_in(&lab, &server);
    let file = token_file(&lab);
    let copy = lab.read(&file);
    Rpc::initialized(lab.command("run far"));
    lab.run("logout far").succeeds().prints("their issuer revoked them");
    lab.write(&file, copy);
    assert_fails(&greet(&mut Rpc::start(lab.command("run far"))), "its sign-in has ended");
}

#[test]
fn each_kind_of_client_revokes_both_tokens_after_its_server_has_left_the_config() {
    for (method, listed, expected) in [
        ("none", json!(null), json!([null, "registered", null])),
        ("client_secret_basic", json!(null), json!(["Basic cmVnaXN0ZXJlZDphK2IlMkI=", null, null])),
        ("client_secret_post", json!(["client_secret_post"]), json!([null, "registered", "a b+"])),
    ] {
        let lab = Lab::new();
        let provider = json!({"token_endpoint_auth_methods_supported": listed});
        let server = revoking_server(&lab, json!({"client_method": method, "provider": provider}));
        let tokens = sign_in(&lab, &server);
        lab.write(Lab::CONFIG, "");
        lab.run("logout far").succeeds().prints("their issuer revoked them");
        let requests = revocations(server);
        assert_eq!(
            Vec::from_iter(requests.iter().map(|it| &it["token"])),
            [&tokens["refresh"], &tokens["access"]]
        );
        for it in requests {
            assert_eq!(json!([it["authorization"], it["client_id"], it["client_secret"]]), expected);
        }
    }
}

#[test]
fn remove_and_a_declined_add_revoke_too() {
    let lab = Lab::new();
    let server = revoking_server(&lab, json!({}));
    lab.with_browser(&format!("add {} --name far --login", server.url)).finish().exits(1);
    sign_in(&lab, &server);
    lab.run("remove far --yes").succeeds();
    assert_eq!(revocations(server).len(), 4);
}

#[test]
fn an_access_token_that_ended_with_its_refresh_token_counts_as_revoked() {
    let lab = Lab::new();
    let server = revoking_server(&lab, json!({"revoking_access_token": [400, "invalid_token"]}));
    sign_in(&lab, &server);
    lab.run("logout far").succeeds().prints("their issuer revoked them").omits("may still be valid");
}

#[test]
fn remove_succeeds_when_the_issuer_is_gone() {
    let lab = Lab::new();
    let server = revoking_server(&lab, json!({}));
    sign_in(&lab, &server);
    server.finish();
    lab.run("remove far --yes").succeeds().mentions("may still be valid");
    assert!(!lab.path("home/logins/far").exists());
}

#[test]
fn tokens_that_their_issuer_does_not_revoke_are_deleted_and_the_person_is_told() {
    for (knobs, cause) in [
        (json!({"revoking_refresh_token": [503, "busy"]}), "HTTP 503"),
        (json!({"revoking_refresh_token": [401, "invalid_token"]}), "HTTP 401"),
        (json!({"revoking_access_token": [400, "unsupported_token_type"]}), "cannot revoke the access token"),
    ] {
        let lab = Lab::new();
        let server = revoking_server(&lab, knobs);
        sign_in(&lab, &server);
        let outcome = lab.run("logout far").succeeds().prints("were not revoked").mentions(cause);
        outcome.omits("access-").omits("refresh-");
        assert_eq!(revocations(server).len(), 2);
        assert!(!lab.path("home/logins/far").exists());
    }
}
