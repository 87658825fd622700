//! Lets a server stay idle until its first use. Meanwhile its handshake and its listings are answered from its
//! recording, through the same guard as ever. Once it runs, it is asked for the same lists, and the host is
//! told of each one that differs.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Era, Handshake, Readiness, State, Upstream, to_legacy};
use crate::Rules;
use crate::protocol::{Call, Id, Incoming, Message, Method, Recorder, Reply, code, mcp};
use crate::session::ServerEffect;

/// How long the first call waits for the host to give a server the roots that it asked for.
const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server then gets to apply them. The protocol has no acknowledgement to wait for.
const ROOTS_GRACE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(in crate::session) struct Standby {
    /// It is set for a server whose answers are recorded.
    recorder: Option<Recorder>,
    /// The lists that the host got from the recording, and that the server has yet to confirm.
    replayed: Vec<(Call, Reply)>,
    /// The server has left its idle state, and is not ready yet.
    pub is_waking: bool,
    /// The rules that it was started under show other items than those that it was idle under.
    has_other_rules: bool,
    /// It has left its idle state, and has been sent no call yet.
    is_before_first_call: bool,
    /// The id under which it has asked for roots, and until when the first call waits for them.
    roots: Option<(Id, Instant)>,
}

impl Upstream {
    /// Takes a server that was verified and not started.
    pub fn stand_by(&mut self, rules: Rules) {
        self.guard.set_rules(rules);
        self.begin_recording();
        (self.state, self.was_idle) = (State::Idle { is_wanted: false }, true);
    }

    pub(super) fn begin_recording(&mut self) {
        let rules = &mut self.guard.rules;
        let recording = rules.standby.as_mut().map(|standby| std::mem::take(&mut standby.recording));
        let recording = recording.or_else(|| (!self.standby.replayed.is_empty()).then(Default::default));
        self.standby.recorder = recording.map(|kept| Recorder::new(kept, rules.surface.scratch.clone()));
    }

    pub(super) fn compare_rules(&mut self, new: &Rules) {
        let old = &self.guard.rules;
        let pins = |rules: &Rules| rules.standby.as_ref().map(|standby| standby.pins_digest.clone());
        self.standby.has_other_rules = self.standby.is_waking
            && (old.allow != new.allow || old.deny != new.deny || pins(old) != pins(new));
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle { .. })
    }

    /// Has the server started, if it is idle.
    pub fn wake(&mut self) {
        if let State::Idle { is_wanted } = &mut self.state {
            *is_wanted = true;
        }
    }

    /// Wakes an idle server if its recording cannot answer this request, and returns whether it did.
    pub fn wakes_for(&mut self, call: &Call) -> bool {
        if !self.is_idle() {
            return false;
        }
        let mut sent = self.guard.with_allowed_capabilities(call.clone());
        if self.is_bridged {
            to_legacy(&mut sent);
        }
        let must_run = self.recorded_reply(&sent).is_none();
        if must_run {
            self.wake();
        }
        must_run
    }

    /// Ends the idle state of a server that is wanted, once the guard has passed on every recorded answer.
    pub(super) fn leave_idle_state(&mut self) {
        if matches!(self.state, State::Idle { is_wanted: true }) && !self.guard.is_busy() {
            self.forget_handshake();
            (self.state, self.era) = (State::Wanted, Era::Unknown);
            (self.standby.is_waking, self.standby.is_before_first_call) = (true, true);
        }
    }

    pub(super) fn forget_handshake(&mut self) {
        (self.handshake, self.spoke_modern, self.has_open_probe, self.is_bridged) =
            (Handshake::Unsent, false, false, false);
    }

    /// Answers a message in the place of an idle server.
    pub(super) fn answer_from_recording(&mut self, message: Message) {
        let Message::Request(id, call) = message else { return };
        let reply = self.recorded_reply(&call);
        let reply = reply.unwrap_or_else(|| Reply::error(code::INTERNAL, "the server has not been started"));
        self.standby.recorder.iter_mut().for_each(|recorder| recorder.on_replayed(&call));
        if call.method.ends_with("/list") && call.method != Method::ListTasks {
            self.standby.replayed.retain(|(known, _)| known.method != call.method);
            self.standby.replayed.push((call, reply.clone()));
        }
        self.guard.on_server(Incoming::Message(Message::Response(id, reply)));
    }

    fn recorded_reply(&self, call: &Call) -> Option<Reply> {
        match call.method {
            // The level is sent to the server when it starts.
            Method::SetLogLevel => return Some(Reply::result(json!({}))),
            Method::ListTasks => return Some(Reply::result(json!({"tasks": []}))),
            _ => {}
        }
        let (recorder, known) = (self.standby.recorder.as_ref()?, self.guard.rules.standby.as_ref()?);
        let reply = recorder.replay(call)?;
        let Ok(result) = &reply.outcome else { return Some(reply) };
        let holds = match mcp::LISTINGS.iter().find(|listing| listing.method == call.method) {
            // Other roots could bring out a pinned item that the recording lacks.
            Some(listing) if recorder.has_roots(call) => {
                let items = result[listing.field].as_array().into_iter().flatten();
                let listed: Vec<_> =
                    items.filter_map(|item| Some(listing.kind.key(item[listing.name].as_str()?))).collect();
                let prefix = listing.kind.key("");
                known.pinned.iter().filter(|key| key.starts_with(&prefix)).all(|key| listed.contains(key))
            }
            // A server that had no resources may have some by now, unless it has nowhere to get them.
            None if call.method == Method::ListResources => {
                let offers_none = |offered: Value| offered.get("resources").is_none();
                result["resources"].get(0).is_none()
                    && (known.has_no_data || recorder.offered_to(call).is_some_and(offers_none))
            }
            _ => true,
        };
        holds.then_some(reply)
    }

    pub(super) fn note_sent(&mut self, message: &Message) {
        let standby = &mut self.standby;
        standby.recorder.iter_mut().for_each(|recorder| recorder.on_sent(message));
        match (message, &mut standby.roots) {
            (Message::Request(_, call), _) if call.method.is_routed() => standby.is_before_first_call = false,
            (Message::Response(id, _), Some((asked, until))) if id == asked => {
                *until = (*until).min(self.guard.now + ROOTS_GRACE)
            }
            _ => {}
        }
    }

    /// Records a message from the server, and returns the method of a list that the host must ask for again.
    pub fn note_received(&mut self, message: &Message) -> Option<Method> {
        let standby = &mut self.standby;
        if let Message::Request(id, Call { method: Method::ListRoots, .. }) = message
            && standby.is_before_first_call
        {
            standby.roots.get_or_insert((id.clone(), self.guard.now + ROOTS_TIMEOUT));
        }
        let recorder = standby.recorder.as_mut()?;
        let listed = recorder.on_received(message);
        if std::mem::take(&mut recorder.is_changed) {
            let recording = recorder.recording.clone();
            self.emit(ServerEffect::SaveRecording(recording));
        }
        let (listed, replayed) = (listed?, &mut self.standby.replayed);
        let (_, reply) = replayed.remove(replayed.iter().position(|(call, _)| call.method == listed.method)?);
        (!listed.matches(&reply)).then_some(listed.method)
    }

    /// Once a woken server is ready, asks it for the lists that were given in its name. Returns whether they are
    /// all out of date, because it has failed or its rules have changed.
    pub fn confirm_replayed_lists(&mut self, needs_handshake: bool) -> bool {
        if !self.standby.is_waking {
            return false;
        }
        let is_outdated = match self.readiness(needs_handshake, &mut false) {
            Readiness::Waiting => return false,
            Readiness::Gone(_) => !std::mem::take(&mut self.standby.replayed).is_empty(),
            Readiness::Ready => {
                self.standby.replayed.iter().for_each(|(call, _)| self.guard.list_again(call));
                self.standby.has_other_rules
            }
        };
        self.standby.is_waking = false;
        is_outdated
    }

    /// Until when the first call waits for roots. A server that started with the host has long had them by then.
    pub fn roots_deadline(&self) -> Option<Instant> {
        self.standby.roots.as_ref().map(|(_, until)| *until).filter(|until| self.guard.now < *until)
    }
}
