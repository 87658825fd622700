//! Questions that the host cannot ask. The call is denied, the person answers in a terminal, and the same call
//! then passes.

use sha2::{Digest, Sha256};

use super::{Binding, Consented, Router, binding, record, remember};
use crate::protocol::Call;
use crate::session::consent::{Answer, Question, Reason};
use crate::session::guard::Guard;

pub(super) struct Deferred {
    code: String,
    binding: Binding,
    question: Question,
    /// How many calls had been made when it was asked.
    turns: u64,
    is_allowed: bool,
}

impl Router {
    /// Keeps the question about a denied call, and returns the code that the person answers it by.
    pub fn defer(&mut self, call: &Call, question: Question) -> String {
        let binding = binding(&question.target, call);
        // A code stands for the text that the person is shown, so an older one for this call no longer counts.
        self.deferred.retain(|open| open.binding != binding || open.question == question);
        if let Some(open) = self.deferred.iter().find(|open| open.binding == binding) {
            return open.code.clone();
        }
        let code = base16ct::lower::encode_string(&Sha256::digest(self.new_token(&binding))[..4]);
        let turns = self.turns.total();
        remember(
            &mut self.deferred,
            Deferred { code: code.clone(), binding, question, turns, is_allowed: false },
        );
        code
    }

    pub fn on_deferred_answer(&mut self, code: &str, answer: &Answer) {
        let Some(open) = self.deferred.iter_mut().find(|open| open.code == code) else { return };
        open.is_allowed = true;
        let (question, turns) = (open.question.clone(), open.turns);
        self.keep_consent(&question, answer, turns);
    }

    /// Uses up the person's consent to this very call, if they have given one.
    pub fn redeem(&mut self, guard: &Guard, call: &Call, consented: &mut Consented) {
        if !self.deferred.iter().any(|open| open.is_allowed) {
            return;
        }
        let binding = binding(&guard.reporter.name, call);
        let at = self.deferred.iter().position(|open| open.is_allowed && open.binding == binding);
        let Some(Deferred { question, .. }) = at.and_then(|at| self.deferred.remove(at)) else { return };
        for reason in &question.reasons {
            if let Reason::Route(decision) = reason {
                record::route(guard, &question.action, "consented", decision);
            }
        }
        consented.add(question);
    }
}
