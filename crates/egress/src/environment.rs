//! The variables by which a tool's clients find the relay and the organisation's certificates.

use std::ffi::OsString;
use std::path::PathBuf;

/// The variables in which clients look for root certificates.
pub const CERTIFICATE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

/// Points clients at the relay. No host is exempt, since no other way leads out.
pub fn proxy_variables(port: u16) -> Vec<(&'static str, OsString)> {
    let relay = OsString::from(format!("http://127.0.0.1:{port}"));
    let proxies =
        ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].map(|name| (name, relay.clone()));
    proxies.into_iter().chain([("NODE_USE_ENV_PROXY", "1".into())]).collect()
}

/// The launcher's own certificate settings whose paths are absolute and exist.
pub fn certificate_variables() -> Vec<(&'static str, PathBuf)> {
    // A relative path would start in whatever repository the host was opened in.
    let usable = |path: &PathBuf| path.is_absolute() && path.exists();
    let value = |name| std::env::var_os(name).map(PathBuf::from).filter(usable);
    CERTIFICATE_VARIABLES.into_iter().filter_map(|name| Some((name, value(name)?))).collect()
}
