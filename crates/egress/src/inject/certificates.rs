//! The launch's own certificate authority, and the roots against which the real hosts are verified.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipnet::IpNet;
use mcp_verify_policy::network::{Host, LOCALHOST};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_native_certs::load_certs_from_paths;

use super::Injector;
use crate::environment::{CERTIFICATE_VARIABLES, certificate_variables};

/// Where distributions keep the usual roots.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// These variables add to a client's own roots. The others replace them.
const ADDING_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];

/// The files and folders of the roots against which the real hosts are verified.
pub struct Roots {
    pub system: Option<PathBuf>,
    /// What the launcher's certificate variables name.
    pub added: Vec<PathBuf>,
}

pub struct Certificates {
    system_bundle: Option<PathBuf>,
    authority: CertificateDer<'static>,
    pub to_tool: Arc<ServerConfig>,
    pub to_host: Arc<ClientConfig>,
}

impl Roots {
    pub fn of_this_machine() -> Self {
        Self {
            system: SYSTEM_BUNDLES.into_iter().map(PathBuf::from).find(|path| path.is_file()),
            added: certificate_variables().into_iter().map(|(_, path)| path).collect(),
        }
    }
}

impl Certificates {
    pub fn new<'a>(hosts: impl Iterator<Item = &'a Host>, trusted: Roots) -> io::Result<Self> {
        let (authority, leaf, key) = issue(hosts).map_err(io::Error::other)?;
        let mut to_tool = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(vec![leaf], key))
            .map_err(io::Error::other)?;
        to_tool.alpn_protocols = vec!["http/1.1".into(), "http/1.0".into()];

        let mut roots = RootCertStore::empty();
        for path in trusted.added.iter().chain(&trusted.system) {
            roots.add_parsable_certificates(read(path));
        }
        if roots.is_empty() {
            return Err(io::Error::other("this system has no root certificates; install ca-certificates"));
        }
        let to_host = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut to_host =
            to_host.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
        to_host.alpn_protocols = vec!["http/1.1".into()];
        Ok(Self {
            system_bundle: trusted.system,
            authority,
            to_tool: to_tool.into(),
            to_host: to_host.into(),
        })
    }
}

impl Injector {
    /// Changes a tool's environment so that it holds the stand-ins, and so that each kind of client trusts the
    /// launch's CA beside the roots that it had. The files that this takes are written into a new `folder`.
    pub fn set_up(&self, env: &mut BTreeMap<OsString, OsString>, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        let mut bundles = BTreeMap::new();
        for name in CERTIFICATE_VARIABLES.into_iter().filter(|name| *name != "SSL_CERT_DIR") {
            let own = env.get(&OsString::from(name)).map(PathBuf::from).filter(|path| path.is_absolute());
            let system = self.certificates.system_bundle.clone();
            let roots = own.or(system.filter(|_| !ADDING_VARIABLES.contains(&name)));
            let bundle = bundles.entry(roots).or_insert_with(|| folder.join(format!("{name}.pem")));
            env.insert(name.into(), bundle.clone().into());
        }
        for (roots, bundle) in bundles {
            let all = roots.iter().flat_map(|path| read(path)).chain([self.certificates.authority.clone()]);
            let blocks: Vec<_> = all.map(|der| Pem::new("CERTIFICATE", der.to_vec())).collect();
            fs::write(
                &bundle,
                pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF)),
            )?;
            fs::set_permissions(&bundle, Permissions::from_mode(0o444))?;
        }
        env.extend(
            self.credentials.iter().map(|it| ((&it.scope().variable).into(), it.variable_value().into())),
        );
        Ok(())
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but spares a second C library")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The certificates in a file or a folder. Nothing else in them is ever passed on.
fn read(path: &Path) -> Vec<CertificateDer<'static>> {
    load_certs_from_paths(path.is_file().then_some(path), path.is_dir().then_some(path)).certs
}

/// Returns a new CA's certificate, and the one certificate that it ever signs with that one's key.
fn issue<'a>(
    hosts: impl Iterator<Item = &'a Host>,
) -> Result<(CertificateDer<'static>, CertificateDer<'static>, PrivateKeyDer<'static>), rcgen::Error> {
    let (authority, leaf) = describe(hosts)?;
    let (authority, key) =
        (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
    let leaf = leaf.signed_by(&key, &authority)?;
    Ok((authority.der().clone(), leaf.der().clone(), PrivateKeyDer::Pkcs8(key.serialize_der().into())))
}

/// Returns the contents of a CA's certificate that can vouch only for these hosts, and of one for all of them.
pub fn describe<'a>(
    hosts: impl Iterator<Item = &'a Host>,
) -> Result<(CertificateParams, CertificateParams), rcgen::Error> {
    let (mut names, mut addresses) = (HashSet::new(), HashSet::new());
    for host in hosts {
        names.extend(if host.is_localhost() { Some("localhost") } else { host.name() });
        addresses
            .extend(host.address().into_iter().chain(LOCALHOST.into_iter().filter(|_| host.is_localhost())));
    }
    let subnet =
        |address: IpAddr, bits| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, bits));
    // A kind of name that the constraints do not mention is not constrained at all.
    let permitted_names = names.iter().copied().chain(names.is_empty().then_some("invalid"));
    let permitted_subtrees = (permitted_names.map(|name| GeneralSubtree::DnsName(name.into())))
        .chain(addresses.iter().map(|address| subnet(*address, IpNet::from(*address).prefix_len())))
        .collect();
    let everywhere = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()].map(|it| subnet(it, 0));
    let excluded_subtrees = if addresses.is_empty() { everywhere.into() } else { Vec::new() };

    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "mcp-verify CA for one launch");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees });

    let subjects = names.into_iter().map(String::from).chain(addresses.iter().map(IpAddr::to_string));
    let mut leaf = CertificateParams::new(subjects.collect::<Vec<_>>())?;
    // Node and Python refuse a leaf that is named as its CA is, and Python one that does not identify its CA's key.
    leaf.distinguished_name.push(DnType::CommonName, "mcp-verify relay");
    leaf.use_authority_key_identifier_extension = true;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok((authority, leaf))
}
