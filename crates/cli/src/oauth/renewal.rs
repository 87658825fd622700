//! Gives a launch its access token, and renews that without the person.
//!
//! The outermost text of each error is for the host, and holds nothing that a server chose.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use mcp_verify_gateway::{Authorizer, AuthorizerError, Token};
use mcp_verify_policy::secrets::KnownSecrets;
use oauth2::RefreshToken;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderValue};

use super::challenge::Challenge;
use super::logins::{Login, Tokens};
use super::{Account, client};

/// A server may send back a token that has been replaced since, so this many secrets stay redacted.
const REMEMBERED_SECRETS: usize = 32;

pub struct Renewer {
    account: Account,
    /// The tokens that were last given out.
    current: Option<(Tokens, Arc<Token>)>,
    secrets: VecDeque<String>,
}

impl Renewer {
    pub fn new(account: Account) -> Self {
        Self { account, current: None, secrets: VecDeque::new() }
    }

    /// The file is read for every request, so that `login`, `logout` and other copies' renewals count at once.
    fn load(&self) -> Result<Option<Login>> {
        let account = &self.account;
        account
            .logins
            .load()
            .with_context(|| format!("its sign-in cannot be read; run {}", account.command("login")))
    }

    /// Replaces `stale` tokens. Of all the copies that find them stale, only the first asks the provider.
    fn renew(&self, stale: &Tokens) -> Result<Login> {
        let account = &self.account;
        let ended = || format!("its sign-in has ended; run {}", account.command("login"));
        let unsaved =
            "its sign-in cannot be renewed until the data folder can be written; free some space there";
        let locked = account.logins.lock().context(unsaved)?;
        let mut login = self.load()?.with_context(ended)?;
        if login.tokens != *stale && !login.tokens.are_due() {
            return Ok(login);
        }
        let refresh = RefreshToken::new(login.tokens.refresh.take().with_context(ended)?);
        let draft = locked.reserve().context(unsaved)?;
        let answer = (login.client.at(&login.token_endpoint)?.exchange_refresh_token(&refresh))
            .add_extra_param("resource", &login.resource)
            .request(&account.web());
        let answer = answer.map_err(|error| {
            let summary = if client::is_final(&error) {
                ended()
            } else {
                format!(
                    "its authorization server did not renew the sign-in; try again later, or run {}",
                    account.command("login")
                )
            };
            client::describe(error).context(summary)
        })?;
        login.tokens = Tokens::new(&answer, Some(refresh.into_secret()));
        draft.save(&login).context(unsaved)?;
        Ok(login)
    }

    fn give_out(&mut self, login: Login) -> Result<Arc<Token>> {
        let Login { tokens, client, .. } = login;
        if let Some((_, token)) = self.current.as_ref().filter(|(current, _)| *current == tokens) {
            return Ok(token.clone());
        }
        for secret in
            [Some(tokens.access.clone()), tokens.refresh.clone(), client.client_secret].into_iter().flatten()
        {
            self.secrets.retain(|known| *known != secret);
            self.secrets.push_front(secret);
        }
        self.secrets.truncate(REMEMBERED_SECRETS);
        let header = HeaderValue::from_str(&format!("Bearer {}", tokens.access));
        let header =
            header.map_err(|_| anyhow!("its token is malformed; run {}", self.account.command("login")))?;
        let secrets = KnownSecrets::new(self.secrets.iter().map(|secret| ("token", secret)));
        Ok(self.current.insert((tokens, Arc::new(Token::new(header, secrets)))).1.clone())
    }

    /// Keeps what the server asks for, so that the next `login` can ask for it, and says what to do.
    fn explain(&self, status: StatusCode, challenge: Challenge, login: Option<&Login>) -> Result<String> {
        let (account, command) = (&self.account, self.account.command("login"));
        let advice = match login {
            None => format!(
                "run {command}, or if it takes a fixed token, send that in `headers` under [tools.{}] with `pass_env`",
                account.name
            ),
            Some(_) if status == StatusCode::UNAUTHORIZED => format!("its sign-in has ended; run {command}"),
            Some(login) if challenge.lacks_scope && !challenge.scopes.is_subset(&login.scopes) => {
                let first =
                    if account.settings.scopes.is_empty() { "" } else { "widen `oauth.scopes`, and " };
                format!(
                    "this needs more permissions than the sign-in has; {first}run {command} to grant them"
                )
            }
            Some(_) => {
                format!("the account that is signed in may not do this; to use another, run {command}")
            }
        };
        if challenge != Challenge::default() {
            account.logins.keep_challenge(challenge).with_context(|| advice.clone())?;
        }
        Ok(advice)
    }

    fn replacement(
        &mut self,
        sent: Option<&Token>,
        status: StatusCode,
        headers: &HeaderMap,
        is_last: bool,
    ) -> Result<Arc<Token>> {
        let login = self.load()?;
        if let Some(login) = login.clone().filter(|_| !is_last) {
            let (tokens, token) = (login.tokens.clone(), self.give_out(login)?);
            if sent.is_none_or(|sent| sent.header != token.header) {
                return Ok(token);
            }
            if status == StatusCode::UNAUTHORIZED && tokens.refresh.is_some() {
                return self.give_out(self.renew(&tokens)?);
            }
        }
        bail!(
            "it answered HTTP {status}; {}",
            self.explain(status, Challenge::parse(headers), login.as_ref())?
        )
    }
}

impl Authorizer for Renewer {
    fn token(&mut self) -> Result<Option<Arc<Token>>, AuthorizerError> {
        let Some(login) = self.load()? else { return Ok(None) };
        let login = if login.tokens.are_due() { self.renew(&login.tokens)? } else { login };
        Ok(Some(self.give_out(login)?))
    }

    fn refused(
        &mut self,
        sent: Option<&Token>,
        status: StatusCode,
        headers: &HeaderMap,
        is_last: bool,
    ) -> Result<Arc<Token>, AuthorizerError> {
        Ok(self.replacement(sent, status, headers, is_last)?)
    }
}
