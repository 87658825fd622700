//! Finds the hosts and sockets that a setting names. Of an address, only the host and port are ever kept.

use mcp_verify_policy::network::{self, Host, Scheme};
use mcp_verify_policy::secrets::holds_secret;
use percent_encoding::percent_decode_str;

use super::Setting;
use crate::tool::grants::{Grant, Kind};

const POSTGRES: u16 = 5432;

/// Protocols and their usual ports. A scheme, or a word of a setting's name, starts with the protocol's name.
const PORTS: &[(&str, u16)] = &[
    ("postgres", POSTGRES),
    ("pg", POSTGRES),
    ("mysql", 3306),
    ("mariadb", 3306),
    ("mongo", 27017),
    ("redis", 6379),
    ("valkey", 6379),
    ("mssql", 1433),
    ("sqlserver", 1433),
    ("bolt", 7687),
    ("neo4j", 7687),
    ("amqps", 5671),
    ("amqp", 5672),
    ("nats", 4222),
];

/// The endings of names that only a private network resolves.
const PRIVATE: &[&str] = &[".local", ".internal", ".lan", ".home.arpa", ".svc", ".localdomain"];

/// `others` may hold the port for a host. If nothing else says which protocol is meant, `package` may.
pub fn grants(setting: &Setting, others: &[Setting], package: &str) -> Vec<Grant> {
    let value = setting.value.trim();
    let found = match value.trim_start_matches("jdbc:").split_once("://") {
        Some((scheme, rest)) => of_url(&scheme.to_ascii_lowercase(), rest),
        None if holds_secret(&setting.name) => None,
        None => of_host(&setting.name.to_ascii_lowercase(), value, others, package),
    };
    found.unwrap_or_default()
}

fn of_url(scheme: &str, rest: &str) -> Option<Vec<Grant>> {
    let (authority, after) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let web = match scheme {
        "https" | "wss" => Some((Scheme::Https, 443)),
        "http" | "ws" => Some((Scheme::Http, 80)),
        _ => None,
    };
    if scheme.ends_with("unix") || scheme.ends_with("socket") {
        return socket(after.split('?').next()?);
    }
    // A password with an unescaped `/` could pass for the host. The hosts of an SRV record are not known here.
    if after.contains('@') && authority.contains([':', '@']) || scheme.ends_with("+srv") {
        return None;
    }
    let usual_port = web.map(|(_, port)| port).or(port_of(scheme));
    let parameter = |key| after.split(['?', '&']).skip(1).find_map(|pair| pair.strip_prefix(key));
    if let Some(folder) = parameter("host=").filter(|_| usual_port == Some(POSTGRES)) {
        let port = parameter("port=").map_or(Ok(POSTGRES), str::parse).ok()?;
        return endpoint(Scheme::Tcp, &percent_decode_str(folder).decode_utf8().ok()?, Some(port));
    }
    let hosts = authority.rsplit('@').next()?.split(';').next()?;
    let hosts = if hosts.is_empty() && web.is_none() { "localhost" } else { hosts };
    let scheme = web.map_or(Scheme::Tcp, |(scheme, _)| scheme);
    Some(hosts.split(',').filter_map(|host| endpoint(scheme, host, usual_port)).flatten().collect())
}

/// Reads `host:port`, or one half of a pair such as `PGHOST` and `PGPORT`.
fn of_host(name: &str, value: &str, others: &[Setting], package: &str) -> Option<Vec<Grant>> {
    let other = |wanted: String| others.iter().find(|it| it.name.eq_ignore_ascii_case(&wanted));
    if let Some(start) = name.strip_suffix("port") {
        let is_alone =
            ["host", "hostname", "server"].iter().all(|end| other(format!("{start}{end}")).is_none());
        port_of(start).filter(|_| is_alone)?;
        return endpoint(Scheme::Tcp, "localhost", Some(value.parse().ok()?));
    }
    let Some(start) = ["host", "hostname", "server"].iter().find_map(|end| name.strip_suffix(end)) else {
        // Without such a name, `image:20` is no address.
        let is_address = |part: &str| {
            Host::with_port(part).is_some_and(|(host, port)| {
                port.is_some() && (host.is_localhost() || part.contains(['.', '[']))
            })
        };
        let parts = value.split(',').filter(|part| is_address(part));
        return Some(parts.filter_map(|part| endpoint(Scheme::Tcp, part, None)).flatten().collect());
    };
    let given_port = other(format!("{start}port")).and_then(|port| port.value.trim().parse().ok());
    let port = given_port.or(port_of(start)).or(port_of(package));
    let is_web = port.is_none()
        && !value.contains(':')
        && Host::with_port(value).is_some_and(|(host, _)| host.name().is_some_and(|it| it.contains('.')));
    if is_web { endpoint(Scheme::Https, value, Some(443)) } else { endpoint(Scheme::Tcp, value, port) }
}

fn endpoint(scheme: Scheme, authority: &str, usual_port: Option<u16>) -> Option<Vec<Grant>> {
    if authority.starts_with('/') {
        // PostgreSQL takes the folder of its socket in place of a host.
        return socket(&format!("{authority}/.s.PGSQL.{}", usual_port?))
            .filter(|_| std::path::Path::new(authority).is_dir());
    }
    let (host, port) = Host::with_port(authority)?;
    // A server listens on such an address, and connects to none.
    if host.address().is_some_and(|address| address.is_unspecified()) {
        return None;
    }
    let entry = network::Grant::wanted(Some(scheme), &host, port.or(usual_port)?).to_string();
    let is_private = |name: &&str| {
        !host.is_localhost() && (!name.contains('.') || PRIVATE.iter().any(|end| name.ends_with(end)))
    };
    let private = host.name().filter(is_private).map(|name| Grant::new(Kind::Private, name));
    std::iter::once(Grant::new(Kind::Network, &entry)).chain(private).collect::<Result<_, _>>().ok()
}

fn socket(path: &str) -> Option<Vec<Grant>> {
    Some(vec![Grant::new(Kind::Socket, path).ok().filter(|_| path.starts_with('/'))?])
}

fn port_of(name: &str) -> Option<u16> {
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    words
        .find_map(|word| PORTS.iter().find(|(protocol, _)| word.starts_with(protocol)))
        .map(|(_, port)| *port)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposed(settings: &[(&str, &str)]) -> String {
        let all: Vec<_> = settings
            .iter()
            .map(|&(name, value)| Setting { name: name.into(), value: value.into() })
            .collect();
        let grants: Vec<_> =
            all.iter().flat_map(|it| grants(it, &all, "")).map(|it| it.to_string()).collect();
        grants.join(" ")
    }

    #[test]
    fn an_address_gives_its_hosts_and_ports_alone() {
        for (value, expected) in [
            ("https://Api.Example.com/v1/@scope?key=s3cret", "--network api.example.com"),
            ("ws://127.0.0.1:9222/devtools", "--network http://localhost:9222"),
            ("postgresql+asyncpg://me:p@ss@db.example.com/app", "--network tcp://db.example.com:5432"),
            ("jdbc:sqlserver://db.example.com;password=x", "--network tcp://db.example.com:1433"),
            (
                "mongodb://a.example.com:1,b.example.com/?w=1",
                "--network tcp://a.example.com:1 --network tcp://b.example.com:27017",
            ),
            ("rediss://:s3cret@cache", "--network tcp://cache:6379 --private cache"),
            ("postgres:///app?host=%2Ftmp&port=6543", "--socket /tmp/.s.PGSQL.6543"),
            ("unix:///run/app.sock", "--socket /run/app.sock"),
            ("[::1]:8080", "--network tcp://localhost:8080"),
            ("postgres://me:12/34@db.example.com/app", ""),
            ("http://0.0.0.0:8080", ""),
            ("file:///srv/notes", ""),
            ("node:20", ""),
        ] {
            assert_eq!(proposed(&[("", value)]), expected, "{value}");
        }
    }

    #[test]
    fn a_host_finds_its_port_in_another_setting_or_in_its_name() {
        let pairs =
            [("DB_HOST", "10.0.0.7"), ("DB_PORT", "6000"), ("PGHOST", "localhost"), ("REDIS_PORT", "7000")];
        assert_eq!(
            proposed(&pairs),
            "--network tcp://10.0.0.7:6000 --network tcp://localhost:5432 --network tcp://localhost:7000"
        );
        assert_eq!(proposed(&[("FORGE_HOST", "forge.example.com")]), "--network forge.example.com");
        assert_eq!(proposed(&[("--port", "8080"), ("--password", "first.last:1234")]), "");
    }
}
