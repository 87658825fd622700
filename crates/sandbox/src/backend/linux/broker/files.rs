//! Sends each call that names a file to the part of the broker that answers it.

use std::io;

use super::follow::Follower;
use super::request::Request;
use super::writes::Writes;
use super::{Answer, Broker, Call, devices, explain, metadata, redirect, saves, started};
use crate::backend::linux::seccomp::calls;
use crate::view::View;
use crate::{Error, Profile};

pub struct Files {
    /// This is `None` for a tool with no `write` grant.
    writes: Option<Writes>,
    follower: Follower,
    /// Whether the tool's own command has been executed, so that any further program is one that it starts.
    is_running: bool,
}

impl Files {
    pub fn new(profile: &Profile, view: &View) -> Result<Self, Error> {
        let writes = (!profile.write.is_empty()).then(|| Writes::new(profile, view)).transpose()?;
        Ok(Self { writes, follower: Follower::new(view), is_running: false })
    }

    /// Returns `None` if the call is not about files.
    pub(super) fn answer(&mut self, broker: &Broker, call: &Call<'_>) -> Option<io::Result<Answer>> {
        let number = call.number;
        if number == libc::SYS_truncate
            || calls::METADATA.contains(&number)
            || calls::ATTRIBUTES.contains(&number)
        {
            return Some(metadata::change(broker, call, self.writes.as_mut()));
        }
        let request = Request::decode(call);
        let lookup = calls::PATH_USES.iter().find(|(watched, ..)| *watched == number);
        if request.is_none() && lookup.is_none() && !calls::OTHER_LOOKUPS.contains(&number) {
            return None;
        }
        let answer = self.make(broker, call, request.as_ref());
        if let (Ok(Answer::Proceed), Some(&(_, path, purpose))) = (&answer, lookup)
            && let Some(event) = explain::refusal(broker, call, path, purpose)
        {
            broker.events.report(event);
        }
        if let Some(&(_, path, calls::Purpose::Run)) = lookup
            && std::mem::replace(&mut self.is_running, true)
            && let Some(activity) = started::program(broker, call, path)
        {
            (broker.events.on_activity)(activity);
        }
        Some(answer)
    }

    fn make(&mut self, broker: &Broker, call: &Call<'_>, request: Option<&Request>) -> io::Result<Answer> {
        if let Some(answer) = request.and_then(|request| devices::answer(broker, call, request)) {
            return answer;
        }
        request.map_or(Ok(()), |request| saves::check(broker, call, request))?;
        if let (Some(writes), Some(request)) = (&mut self.writes, request) {
            match writes.answer(broker, call, request)? {
                Answer::Proceed => {}
                answer => return Ok(answer),
            }
        }
        match request.map_or(Ok(Answer::Proceed), |request| redirect::open(broker, call, request))? {
            // Until its first `execve` the tool is a copy of the launcher, whose namespaces only root could open.
            Answer::Proceed if self.is_running && !broker.view.grants.is_empty() => {}
            answer => return Ok(answer),
        }
        let temporary = self.writes.as_mut().map(|writes| writes.sidecars.temporary());
        self.follower.refresh(broker, call, temporary.unwrap_or_default())?;
        request.map_or(Ok(Answer::Proceed), |request| self.follower.open(broker, call, request))
    }
}
