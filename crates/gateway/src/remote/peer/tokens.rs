//! Puts the access token on a request, and tries a newer one if the server turns it away.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{RequestBuilder, Response};
use tokio::task::spawn_blocking;

use super::Peer;
use crate::remote::failure::Failure;
use crate::remote::{Authorizer, AuthorizerError, Token};

impl Peer {
    pub async fn send_authorized(&self, request: RequestBuilder) -> Result<Response, Failure> {
        if self.remote.authorizer.is_none() {
            return Ok(request.send().await?);
        }
        let token = self.ask(|authorizer| authorizer.token()).await.map_err(Failure::NoToken)?;
        let (mut token, mut is_last) = (token, false);
        loop {
            let attempt = request.try_clone().expect("the body is not a stream");
            let response = with_token(attempt, token.as_deref()).send().await?;
            let status = response.status();
            if !matches!(status.as_u16(), 401 | 403) {
                return Ok(response);
            }
            // It was turned away unread, so sending it again cannot run it twice.
            let headers = response.headers().clone();
            let next = self.ask(move |it| it.refused(token.as_deref(), status, &headers, is_last).map(Some));
            (token, is_last) = (next.await.map_err(Failure::Unauthorized)?, true);
            if token.is_none() {
                return Err(Failure::Status(status, None));
            }
        }
    }

    /// Waits for a renewal that is under way, since ending now would lose the only valid refresh token.
    pub async fn finish_renewal(&self) {
        if let Some(authorizer) = &self.remote.authorizer {
            drop(authorizer.lock().await);
        }
    }

    async fn ask(
        &self,
        question: impl FnOnce(&mut dyn Authorizer) -> Result<Option<Arc<Token>>, AuthorizerError> + Send + 'static,
    ) -> Result<Option<Arc<Token>>, AuthorizerError> {
        let Some(authorizer) = self.remote.authorizer.clone() else { return Ok(None) };
        let (mut authorizer, newest) = (authorizer.lock_owned().await, self.token.clone());
        let answer = spawn_blocking(move || {
            let token = question(&mut *authorizer)?;
            token.iter().for_each(|token| *newest.lock() = Some(token.clone()));
            Ok(token)
        });
        answer.await?
    }
}

pub fn with_token(request: RequestBuilder, token: Option<&Token>) -> RequestBuilder {
    request.headers(HeaderMap::from_iter(token.map(|token| (AUTHORIZATION, token.header.clone()))))
}
