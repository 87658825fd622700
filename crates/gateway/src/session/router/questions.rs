//! Keeps the questions that are open, and applies the person's answers.

use std::time::{Duration, Instant};

use mcp_verify_log::Event;
use mcp_verify_policy::routes::Decision;
use serde_json::{Value, json};

use super::{Router, binding, record, remember};
use crate::protocol::{Call, mcp};
use crate::session::consent::{Answer, PREFIX, Question, Reason};
use crate::session::guard::Guard;

/// How long a question stays open, since no other may be asked meanwhile.
pub const CONSENT_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct OpenQuestion {
    token: String,
    question: Question,
    pub since: Instant,
}

/// What the person has said yes to, for one call.
#[derive(Default)]
pub struct Consented {
    /// The decision that they were shown.
    pub(super) route: Option<Decision>,
    pub(super) past_turn_limit: bool,
    /// Whether the request reads the view of a call that was allowed, and so is part of that call.
    pub is_due_view: bool,
}

impl Consented {
    /// Adds all that a question asked for.
    pub(super) fn add(&mut self, question: Question) {
        for reason in question.reasons {
            match reason {
                Reason::Route(decision) => self.route = Some(decision),
                Reason::TurnLimit(_) => self.past_turn_limit = true,
            }
        }
    }
}

impl Router {
    /// Keeps a question, and returns the token that its answer must come with.
    pub fn open_question(&mut self, guard: &Guard, call: &Call, question: Question) -> String {
        for reason in &question.reasons {
            match reason {
                Reason::Route(decision) => record::route(guard, &question.action, "ask", decision),
                Reason::TurnLimit(_) => guard.reporter.log(
                    Event::Limit,
                    json!({"key": "turn_limit", "limit": guard.rules.turn_limit, "action": question.action}),
                ),
            }
        }
        let token = self.new_token(&binding(&question.target, call));
        remember(&mut self.questions, OpenQuestion { token: token.clone(), question, since: self.now });
        token
    }

    /// Makes a token that neither a model nor a server can guess.
    pub fn new_token(&mut self, binding: &[u8]) -> String {
        format!("{PREFIX}{}", self.tokens.issue(self.turns.total(), binding))
    }

    /// Closes a question, and returns it if it was still open.
    pub fn close_question(&mut self, token: &str) -> Option<Question> {
        let open = self.questions.remove(self.questions.iter().position(|open| open.token == token)?)?;
        (self.now < open.since + CONSENT_TIMEOUT).then_some(open.question)
    }

    /// Adds the person's answer to what they have agreed to, or says why the call is denied and returns
    /// the question, if that was still open.
    pub fn on_answer(
        &mut self,
        guard: &Guard,
        call: &Call,
        (token, answer): (&str, &Value),
        consented: &mut Consented,
    ) -> Result<(), (String, Option<Question>)> {
        let action = mcp::action(call);
        let bound = binding(&guard.reporter.name, call);
        let count = self.tokens.redeem(token.strip_prefix(PREFIX).unwrap_or(token), &bound);
        let (count, question) =
            count.and_then(|count| Some((count, self.close_question(token)?))).ok_or_else(|| {
                let why = "this consent has been used, has lapsed, or was for another call or conversation";
                (guard.reporter.denial("consent-token", action, why), None)
            })?;
        let answer = Answer::read(answer);
        let (verdict, refusal) = match answer {
            Answer::Missing => ("deny", Some("The host gave no answer from the person.")),
            Answer::No => ("declined", Some("The person did not allow it.")),
            Answer::Once | Answer::ForConversation => ("consented", None),
        };
        let (target, mut after, mut fix) = (&question.target, String::new(), String::new());
        for reason in &question.reasons {
            match reason {
                Reason::Route(decision) => {
                    record::route(guard, action, verdict, decision);
                    fix += &record::fix(decision);
                }
                Reason::TurnLimit(turns) => {
                    after = format!(" after {turns} calls in a row (turn_limit)");
                    fix += &format!(
                        " They can run `mcp-verify reset`, or raise turn_limit under [tools.{target}.guard]."
                    );
                }
            }
        }
        if let Some(refusal) = refusal {
            let why = format!("{target}::{action} is denied{after}. {refusal}{fix}");
            return Err((guard.reporter.denial("consent", action, why), Some(question)));
        }
        self.keep_consent(&question, &answer, count);
        consented.add(question);
        Ok(())
    }

    /// Applies what a yes means for later calls. `turns` calls had been made when the question was asked.
    pub(super) fn keep_consent(&mut self, question: &Question, answer: &Answer, turns: u64) {
        for reason in &question.reasons {
            match reason {
                Reason::Route(decision) if *answer == Answer::ForConversation => {
                    self.conversation.remember(decision)
                }
                Reason::Route(_) => {}
                Reason::TurnLimit(_) => self.turns.renew_from(turns),
            }
        }
    }
}
