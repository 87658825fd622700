use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use mcp_verify_verifier::{Digest, Entry, Manifest, Mirror, Refusal, Trust, VerifiedTool};

use crate::event::Events;
use crate::limits::{breach, mebibytes};
use crate::profile::NodeCache;
use crate::seal::{Seal, TmpfsMaker};
use crate::{Activity, Error, Event, Layer, Profile, Running, Streams, backend};

type Absent = Vec<(Layer, String)>;

/// One launch, before it starts. Call [`Sandbox::verify`], then [`Sandbox::launch`].
pub struct Sandbox {
    profile: Profile,
    events: Events,
    /// The maker of the seal's file system, from when it starts until the copy begins.
    maker: Mutex<Option<TmpfsMaker>>,
    /// The copy, if there is one, and the layers that it does not give, each with the reason.
    seal: OnceLock<(Option<Seal>, Absent)>,
    /// The manifest that the whole copy was found to match.
    sealed: OnceLock<Digest>,
    /// The manifest and runtime pin that were checked already, so that a launch hashes its runtime only once.
    runtime_checked: OnceLock<(Digest, Option<Digest>)>,
}

impl Sandbox {
    /// Prepares a launch under this profile.
    pub fn new(profile: Profile) -> Self {
        let (maker, seal, sealed, runtime_checked) = Default::default();
        Self { profile, events: Events::new(|_| {}), maker, seal, sealed, runtime_checked }
    }

    /// Calls `observer` once for each thing that the running tool is refused. The tool may wait meanwhile.
    pub fn on_event(self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { events: Events::new(observer), ..self }
    }

    /// Calls `observer` for each refusal that [`Self::on_event`] leaves out as a repeat. Call it after that.
    pub fn on_repeated_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.events.rest = std::sync::Arc::new(observer);
        self
    }

    /// Calls `observer` each time that the tool reaches a host or starts a program, and as it sends more. The tool
    /// waits meanwhile. Call it after [`Self::on_event`].
    pub fn on_activity(mut self, observer: impl Fn(Activity) + Send + Sync + 'static) -> Self {
        self.events.on_activity = std::sync::Arc::new(observer);
        self
    }

    /// Sets those of `variables` that the profile does not, for values that depend on the verified manifest.
    pub fn with_defaults(mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        self.profile.env = variables.into_iter().chain(std::mem::take(&mut self.profile.env)).collect();
        self
    }

    /// Verifies the tool at `path`, and its runtime if the lock pins that. The
    /// files are copied as they are hashed, so that the launch runs those very bytes.
    pub fn verify(&self, trust: &Trust, path: &Path, manifest: &Path) -> Result<VerifiedTool, Refusal> {
        let wants_tmpfs =
            !self.profile.waive.iter().any(|layer| matches!(layer, Layer::Seal | Layer::Namespaces));
        if let (true, Ok(mut maker)) = (wants_tmpfs, self.maker.lock()) {
            *maker = TmpfsMaker::start().ok();
        }
        let tool = trust.verify_into(path, manifest, Some(self))?;
        self.check_runtime(&tool).map(|()| tool)
    }

    /// Whether this holds a copy of the tool, in memory or on disk.
    pub fn has_sealed(&self, tool: &VerifiedTool) -> bool {
        self.sealed.get() == Some(&tool.digest())
    }

    /// Gives Node a read-only compile cache, whose `folder` holds these `files`. They are code, so the caller must
    /// have verified them. The launch goes without unless `tool` is sealed in memory and `seal_mb` has room.
    /// Node loads the file that `preload` names before the tool, unless the profile has `NODE_OPTIONS`.
    pub fn with_node_cache(
        mut self,
        tool: &VerifiedTool,
        folder: &str,
        files: &[(&str, &[u8])],
        preload: Option<&str>,
    ) -> Self {
        let size = tool.manifest().size() + files.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
        let fits = self.profile.limits.seal_mb.is_none_or(|limit| size <= mebibytes(limit));
        if let Some((Some(seal), _)) = self.seal.get().filter(|_| fits && self.has_sealed(tool)) {
            let preload = preload.map(|name| Path::new(folder).join(name));
            self.profile.node_cache = seal.add_node_cache(folder, files).ok().map(|()| NodeCache { preload });
        }
        self
    }

    /// Starts the tool's signed command, followed by `args`. It refuses a runtime that the lock does not pin.
    pub fn launch(
        mut self,
        tool: &VerifiedTool,
        args: &[OsString],
        streams: Streams,
    ) -> Result<Running, Error> {
        self.check_runtime(tool)?;
        let is_verified = self.has_sealed(tool);
        let (seal, absent) = match self.seal.take() {
            Some((seal, absent)) if is_verified || seal.is_none() => (seal, absent),
            _ => no_copy("the tool was not verified into this sandbox"),
        };
        cfg_select! {
            unix => crate::launch::launch(&self.profile, &self.events, seal, absent, tool, args, streams),
            _ => Err(Error::Unsafe(crate::backend::UNSUPPORTED.into())),
        }
    }

    fn check_runtime(&self, tool: &VerifiedTool) -> Result<(), Refusal> {
        let demand = (tool.digest(), tool.pinned_runtime());
        if self.runtime_checked.get() != Some(&demand) {
            self.profile.check_runtime(tool)?;
            self.runtime_checked.get_or_init(|| demand);
        }
        Ok(())
    }

    /// Begins a copy in memory where that can be mounted, and otherwise one on disk.
    fn new_seal(&self, manifest: &Manifest) -> io::Result<(Option<Seal>, Absent)> {
        let (profile, kind) = (&self.profile, manifest.kind());
        let is_waived = |layer| profile.waive.contains(&layer);
        if is_waived(Layer::Seal) {
            return Ok(no_copy("the seal is waived"));
        }
        let started = self.maker.lock().ok().and_then(|mut maker| maker.take());
        let in_memory = match breach!(profile.limits, seal_mb, |limit| manifest.size() > mebibytes(limit)) {
            _ if is_waived(Layer::Namespaces) => Err("it needs namespaces".into()),
            Some(limit) => Err(format!("the tree is larger than {limit}")),
            None => (started.map_or_else(TmpfsMaker::start, Ok))
                .and_then(|maker| Seal::in_memory(maker, kind))
                .map_err(|cause| cause.to_string()),
        };
        Ok(match in_memory {
            Ok(seal) => (Some(seal), Vec::new()),
            Err(why) if is_waived(Layer::Copy) || !backend::LAYERS.contains(&Layer::Copy) => no_copy(&why),
            Err(why) => (Some(Seal::on_disk(profile, kind)?), vec![(Layer::Seal, why)]),
        })
    }
}

fn no_copy(why: &str) -> (Option<Seal>, Absent) {
    (None, vec![(Layer::Seal, why.into()), (Layer::Copy, why.into())])
}

impl Profile {
    /// Makes a folder in `scratch` that no other account can enter. Once the returned file is closed, a later
    /// launch removes the folder, even if the caller was killed.
    pub fn private_folder(&self) -> io::Result<(std::path::PathBuf, File)> {
        cfg_select! {
            unix => crate::process::scratch::locked_folder(&self.scratch, self),
            _ => Err(io::Error::other(backend::UNSUPPORTED)),
        }
    }
}

#[cfg(not(unix))]
impl Profile {
    /// A system without a sandbox launches nothing, so it has no grant to refuse.
    pub fn check_grants(&self, _: &Path, _: Option<&VerifiedTool>) -> Result<(), Error> {
        Ok(())
    }
}

impl Mirror for Sandbox {
    fn begin(&self, manifest: &Manifest) -> io::Result<bool> {
        self.seal.set(self.new_seal(manifest)?).map_err(|_| io::Error::other("a sandbox holds one tool"))?;
        match self.seal.get() {
            Some((Some(seal), _)) => seal.lay_out(manifest).map(|()| true),
            _ => Ok(false),
        }
    }

    fn create(&self, entry: &Entry) -> io::Result<File> {
        match (self.seal.get(), self.sealed.get()) {
            (Some((Some(seal), _)), None) => seal.create(entry),
            _ => Err(io::Error::other("the sealed copy is not being written")),
        }
    }

    fn finish(&self, tool: &VerifiedTool) {
        self.sealed.get_or_init(|| tool.digest());
    }
}
