//! Recognises the paths that runtimes and common libraries try, and go on without. Naming those would bury the
//! refusal that matters, and lead the person to grant what nothing needs.

use std::path::Path;

use crate::command::NODE_CACHE;
use crate::view::View;

/// These folders hold only what belongs to the system.
const SYSTEM: &str = "/usr /lib /lib64 /bin /sbin /boot /run/systemd /run/udev /run/dbus /var/cache \
    /var/lib/dbus /var/lib/dpkg /var/lib/sss /var/db /.dockerenv /run/.containerenv";

/// The beginnings of names in `/etc`. Any other name there is taken for a service's own config.
const SETTINGS: &str = "alternatives apache apt bash chrom debian dotnet environment fonts fstab gai.conf \
    gcrypt git gnutls group gss host httpd inputrc issue java krb5 ld. libnl locale localtime login.defs lsb- \
    machine-id mailcap mime. mtab netsvc nsswitch npmrc opt os-release passwd perl pip pkcs11 pki profile \
    protocols pulse python resolv selinux services shadow shells ssl svc.conf sysconfig terminfo timezone \
    vulkan xdg zsh";

/// The beginnings of names that are looked for in each folder above a program or a project.
const SEARCHED_UPWARDS: &str = "node_modules package.json .package.json pyvenv.cfg pyproject.toml setup.cfg \
    tsconfig jsconfig .git HEAD .env .npmrc .pnp. .yarnrc .editorconfig .browserslist browserslist .python-version \
    pnpm-workspace pybuilddir.txt";

/// The beginnings of paths below a home folder.
const PERSONAL: &str = ".cache .local/lib .local/bin .local/state .local/share/fonts .local/share/mime \
    .local/share/icons .local/share/applications .local/share/vulkan .local/share/pki .config/git .config/fontconfig \
    .config/chromium .config/google-chrome .config/pip .config/pulse .config/user-dirs .config/dconf .node_ .npm \
    .yarn .python .gitconfig .git-credentials .netrc .bash .profile .zsh .inputrc .terminfo .curlrc .fonts .pki \
    .dotnet .mime.types .icons .env";

/// Whether an absolute path, as the tool named it, is such a probe.
pub fn is_probe(view: &View, path: &Path) -> bool {
    let is_above_share = |folder: &Path| view.shares.iter().any(|(shared, _)| shared.starts_with(folder));
    let is_searched = |place: &Path| {
        place.file_name().is_some_and(|name| begins_with_any(name.as_ref(), SEARCHED_UPWARDS))
            && place.parent().is_some_and(|folder| is_above_share(folder) && !is_own(view, folder))
    };
    SYSTEM.split_ascii_whitespace().any(|system| path.starts_with(system))
        || path.strip_prefix("/etc").is_ok_and(|below| begins_with_any(below, SETTINGS))
        || path.iter().any(|part| part == "__pycache__" || part == NODE_CACHE || part == "openssl.cnf")
        || path.ancestors().any(is_searched)
        || is_above_share(path)
        || path == Path::new("/home")
}

/// Whether a socket is one of the system's that the C library or a browser tries.
pub fn is_socket_probe(path: &Path) -> bool {
    ["nscd", "userdb", "resolve", "dbus", "bus", "journal"]
        .iter()
        .any(|service| path.iter().any(|part| part == *service))
}

/// Whether a path below a home folder is such a probe, or a folder that all programs share.
pub fn is_home_probe(below: &Path) -> bool {
    [".config", ".local", ".local/share"].iter().any(|shared| below == Path::new(shared))
        || begins_with_any(below, PERSONAL)
}

/// Whether the tool has this folder whole, so that a path in it was not found by a search upwards.
fn is_own(view: &View, folder: &Path) -> bool {
    view.allows(folder, crate::view::Access::Read)
}

fn begins_with_any(path: &Path, beginnings: &str) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    beginnings.split_ascii_whitespace().any(|beginning| path.starts_with(beginning.as_bytes()))
}
