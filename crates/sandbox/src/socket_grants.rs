//! Checks the `sockets` grants at launch. The broker resolves each again at every connection, so a daemon may
//! start later, or restart.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use crate::error::Context;
use crate::view::View;
use crate::{Error, Profile, paths};

/// Adds the granted paths to the view, since many clients look for a socket before they connect to it.
pub fn show(profile: &Profile, view: &mut View) -> Result<(), Error> {
    for grant in &profile.sockets {
        let refuse =
            |why: String| Err(Error::Unsafe(format!("the `sockets` grant {} {why}", grant.display())));
        let resolve = |path: &Path| {
            paths::resolve(path).context(format_args!("use the `sockets` grant {}", grant.display()))
        };
        let found = resolve(grant)?;
        if found.path.metadata().is_ok_and(|file| !file.file_type().is_socket()) {
            return refuse("is not a socket; name the socket itself".into());
        }
        if let Some(link) = profile.writable().link_to(&found) {
            return refuse(format!("leads through {}, a link that a tool can rewrite", link.display()));
        }
        if let Some(writable) = view.write_grant(&found.path) {
            return refuse(format!(
                "lies in the `write` grant {}, where the tool could move another socket into its place; narrow that grant",
                writable.path.display()
            ));
        }
        // A link in the last place is left out, so that it can be pointed at a new socket.
        let folder = resolve(grant.parent().unwrap_or(grant))?;
        view.sockets.extend(grant.file_name().map(|name| folder.path.join(name)));
        view.links.extend(folder.links);
    }
    Ok(())
}
