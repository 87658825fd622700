//! Loop control: how many calls may follow one another, and consent to go on that works only once.

use std::collections::VecDeque;

use ring::hmac;
use ring::rand::SystemRandom;

/// Questions that a host never answers are forgotten after this many more.
const MAX_OUTSTANDING: usize = 1024;

/// Counts calls in a row.
#[derive(Clone, Debug, Default)]
pub struct Turns {
    limit: Option<u64>,
    total: u64,
    /// The total at the last renewal.
    renewed_at: u64,
}

impl Turns {
    /// `None` is no limit.
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Changes the limit and keeps the count, for calls to servers whose limits differ.
    pub fn set_limit(&mut self, limit: Option<u64>) {
        self.limit = limit;
    }

    /// Whether the next call needs the person's consent.
    pub fn is_spent(&self) -> bool {
        self.limit.is_some_and(|limit| self.calls() >= limit)
    }

    /// Counts one call.
    pub fn count(&mut self) {
        self.total += 1;
    }

    /// How many were counted since the last renewal.
    pub fn calls(&self) -> u64 {
        self.total - self.renewed_at
    }

    /// How many were ever counted. It never falls, so it marks the point at which a question was asked.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Resets the count to zero.
    pub fn renew(&mut self) {
        self.renewed_at = self.total;
    }

    /// Starts again from an earlier [`total`](Self::total), so that calls made since a question still count.
    pub fn renew_from(&mut self, total: u64) {
        self.renewed_at = total.clamp(self.renewed_at, self.total);
    }
}

/// Tokens that tie an answer to its question: to the conversation, a counter and the call.
///
/// ```
/// # use mcp_verify_policy::turns::Tokens;
/// let mut tokens = Tokens::new();
/// let token = tokens.issue(12, b"mail send");
/// assert_eq!(tokens.redeem(&token, b"mail delete"), None);
/// assert_eq!(tokens.redeem(&token, b"mail send"), Some(12));
/// assert_eq!(tokens.redeem(&token, b"mail send"), None);
/// ```
#[derive(Debug)]
pub struct Tokens {
    key: hmac::Key,
    conversation: u64,
    issued: u64,
    /// The serial number and counter of each token that may still be redeemed.
    outstanding: VecDeque<(u64, u64)>,
}

impl Tokens {
    /// Makes a key that never leaves this value. Panics if the system has no randomness to give.
    pub fn new() -> Self {
        let key =
            hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).expect("the system's random source");
        Self { key, conversation: 0, issued: 0, outstanding: VecDeque::new() }
    }

    /// A token for a question about `call`. Only the latest 1,024 can be redeemed.
    pub fn issue(&mut self, counter: u64, call: &[u8]) -> String {
        if self.outstanding.len() == MAX_OUTSTANDING {
            self.outstanding.pop_front();
        }
        self.issued += 1;
        self.outstanding.push_back((self.issued, counter));
        let tag = hmac::sign(&self.key, &self.message(self.issued, counter, call));
        format!("{}.{}", self.issued, base16ct::lower::encode_string(tag.as_ref()))
    }

    /// Uses up a token that was issued for this call in this conversation, and returns its counter.
    pub fn redeem(&mut self, token: &str, call: &[u8]) -> Option<u64> {
        let (serial, tag) = token.split_once('.')?;
        let serial: u64 = serial.parse().ok()?;
        let at = self.outstanding.iter().position(|(known, _)| *known == serial)?;
        let (_, counter) = self.outstanding[at];
        hmac::verify(
            &self.key,
            &self.message(serial, counter, call),
            &base16ct::mixed::decode_vec(tag).ok()?,
        )
        .ok()?;
        self.outstanding.remove(at);
        Some(counter)
    }

    /// Starts a new conversation, in which no earlier token works.
    pub fn reset(&mut self) {
        // #[gamma::skip(stmt, reason = "The next line alone ends the earlier tokens.")]
        (self.conversation, self.issued) = (self.conversation + 1, 0);
        self.outstanding.clear();
    }

    fn message(&self, serial: u64, counter: u64, call: &[u8]) -> Vec<u8> {
        [[self.conversation, serial, counter].map(u64::to_be_bytes).as_flattened(), call].concat()
    }
}

impl Default for Tokens {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_OUTSTANDING, Tokens, Turns};

    #[test]
    fn the_thirteenth_call_under_a_limit_of_twelve_waits_for_renewal() {
        let mut turns = Turns::new(Some(12));
        for _ in 0..12 {
            assert!(!turns.is_spent());
            turns.count();
        }
        assert_eq!((turns.is_spent(), turns.calls()), (true, 12));
        turns.renew();
        assert!(!turns.is_spent());
        assert!(Turns::new(Some(0)).is_spent() && !Turns::new(None).is_spent());
    }

    #[test]
    fn a_token_does_not_pass_for_its_twin_from_another_question_conversation_or_key() {
        let mut tokens = Tokens::new();
        let earlier = tokens.issue(3, b"call");
        tokens.reset();
        let (first, second) = (tokens.issue(3, b"call"), tokens.issue(3, b"call"));
        for wrong in
            [&earlier, &Tokens::new().issue(3, b"call"), &first.replacen('1', "2", 1), &first[..10], "1.", ""]
        {
            assert_eq!(tokens.redeem(wrong, b"call"), None, "{wrong}");
        }
        assert_eq!(
            [&second, &second, &first].map(|token| tokens.redeem(token, b"call")),
            [Some(3), None, Some(3)]
        );
    }

    #[test]
    fn a_token_works_only_for_its_own_call_and_conversation() {
        let mut tokens = Tokens::new();
        let token = tokens.issue(7, b"send");
        assert_eq!(tokens.redeem(&token, b"delete"), None);
        assert_eq!(tokens.redeem(&token, b"send"), Some(7));
        let unanswered = tokens.issue(7, b"send");
        tokens.reset();
        assert_eq!(tokens.redeem(&unanswered, b"send"), None);
    }

    #[test]
    fn calls_since_a_question_still_count_after_its_answer_and_under_another_limit() {
        let mut turns = Turns::new(None);
        (0..3).for_each(|_| turns.count());
        let asked_at = turns.total();
        (0..2).for_each(|_| turns.count());
        turns.renew_from(asked_at);
        turns.set_limit(Some(2));
        assert_eq!((asked_at, turns.calls(), turns.is_spent()), (3, 2, true));
    }

    #[test]
    fn an_unanswered_token_does_not_get_in_the_way_of_the_next_conversation() {
        let mut tokens = Tokens::new();
        tokens.issue(1, b"send");
        tokens.reset();
        let token = tokens.issue(2, b"send");
        assert_eq!(tokens.redeem(&token, b"send"), Some(2));
    }

    #[test]
    fn the_oldest_unanswered_token_is_forgotten() {
        let mut tokens = Tokens::new();
        let issued: Vec<_> = (0..=MAX_OUTSTANDING as u64).map(|counter| tokens.issue(counter, b"")).collect();
        assert_eq!([0, 1].map(|at| tokens.redeem(&issued[at], b"")), [None, Some(1)]);
    }
}
