//! Puts an administrator's floor in force for one command. The machine's own `/etc` is never written.

use std::process::Command;

use super::{Lab, installs, is_root};

/// The file of the lab that a command sees as the floor.
pub const FLOOR: &str = "etc/mcp-verify/policy.toml";

/// Makes a new `/etc` of root's from the few files that programs need and the lab's `etc`. The lab's `etc.sh`,
/// if there is one, can then change it.
const SCRIPT: &str = r#"
umask 022; mkdir -p mnt etc; mount -t tmpfs -o mode=755 tmpfs mnt
cp -RP --parents $(ls -d /etc/passwd /etc/group /etc/host* /etc/*.conf /etc/ld.so.cache /etc/alternatives \
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/python3* 2>/dev/null) mnt 2>/dev/null || test -e mnt/etc/passwd
cp -RP etc mnt; mount --bind mnt/etc /etc; umount mnt
if test -e etc.sh; then . ./etc.sh; fi
exec "$@"
"#;

/// Wraps a command of the lab in a mount namespace of its own. A plain user is root there.
pub fn under_floor(lab: &Lab, command: &Command) -> Command {
    let flags = if is_root() { "--mount" } else { "--mount --map-root-user" };
    let mut wrapped = lab.program(installs::require("unshare"), &format!("{flags} sh -ec"));
    wrapped.args([SCRIPT, "sh"]).arg(command.get_program()).args(command.get_args());
    wrapped.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped
}
