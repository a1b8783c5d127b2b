//! Creates, rotates and revokes tokens. A secret is hashed here and goes no further.

use std::time::Duration;

use threadle_client::fill_secret;
use threadle_proto::{Problem, pb, timestamp};
use threadle_record::Millis;
use threadle_record::access::Token;
use threadle_record::chat::Rights;
use threadle_record::thread::Request;
use threadle_service::auth::{self, Caller};
use threadle_service::ledger::decode;
use threadle_service::{Commit, lookup, now, problems};
use tonic::Code;

use super::{Access, rules};
use crate::receipt;

const KEPT_REQUESTS: usize = 16;
const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

/// A call that gives a token a secret.
struct Issue {
    request: Request,
    bearer: String,
    /// The caller chose the secret, so a retry has the same.
    is_chosen: bool,
}

impl Issue {
    fn new(request: Request, name: &str, mut secret: String) -> Result<Self, Problem> {
        let is_chosen = !secret.is_empty();
        fill_secret(&mut secret);
        rules::check_secret(&secret)?;
        Ok(Self { request, bearer: Token::bearer(name, &secret), is_chosen })
    }

    fn is_repeat(&self, token: &Token) -> Result<bool, Problem> {
        let Some(first) = token.requests.iter().find(|it| it.id == self.request.id) else {
            return Ok(false);
        };
        receipt::check_same(first.fingerprint, &self.request)?;
        if self.is_chosen {
            return Ok(true);
        }
        let message = "the first call succeeded, and the secret that it returned was not kept";
        Err(Problem::new(Code::FailedPrecondition, "SECRET_NOT_KEPT", message)
            .hint("rotate the token, or send a `secret` of your own"))
    }

    fn apply(&self, token: &mut Token) {
        token.hash = Token::hash_of(&self.bearer);
        token.requests.insert(0, self.request.clone());
        token.requests.truncate(KEPT_REQUESTS);
    }
}

impl Access {
    pub(super) async fn create(
        &self,
        caller: Option<&Caller>,
        asked: pb::CreateTokenRequest,
    ) -> Result<(pb::Token, String), Problem> {
        let request = lookup::request(&asked.request_id, "CreateToken", &asked)?;
        let name = rules::name(&asked.name)?;
        let issue = Issue::new(request, &name, asked.secret)?;
        rules::check_agents(&asked.agents)?;
        let agents = match caller {
            Some(caller) if asked.agents.is_empty() => caller.rights().agents,
            _ => asked.agents,
        };
        let mut token = Token {
            rights: Rights { name: name.clone(), scopes: rules::scopes(&asked.scopes)?, agents },
            created_by: caller.map(|caller| caller.name.clone()).unwrap_or_default(),
            created_at: now(),
            expires_at: end_of("lifetime", asked.lifetime)?.or(caller.and_then(|it| it.expires_at)),
            ..Token::default()
        };
        rules::check_no_stronger(&token, caller)?;
        issue.apply(&mut token);
        if !auth::is_configured(&self.host.config, &name) {
            if self.save(&token, 0).await? {
                return Ok((view(token), issue.bearer));
            }
            let (first, _) = self.load(&name).await?;
            if issue.is_repeat(&first)? {
                return Ok((view(first), issue.bearer));
            }
        }
        Err(Problem::new(Code::AlreadyExists, "TOKEN_EXISTS", format!("the name {name} is taken"))
            .hint("choose another: a name is never used twice, so that the changes under it are one token's"))
    }

    pub(super) async fn rotate(
        &self,
        caller: Option<&Caller>,
        asked: pb::RotateTokenRequest,
    ) -> Result<(pb::Token, String), Problem> {
        let request = lookup::request(&asked.request_id, "RotateToken", &asked)?;
        let name = rules::name(&asked.name)?;
        let issue = Issue::new(request, &name, asked.secret)?;
        let overlap = end_of("overlap", asked.overlap)?;
        loop {
            let (mut token, version) = self.load(&name).await?;
            rules::check_no_stronger(&token, caller)?;
            if issue.is_repeat(&token)? {
                return Ok((view(token), issue.bearer));
            }
            if !token.is_active(now()) {
                let message = format!("the token {name} has expired or was revoked");
                return Err(Problem::new(Code::FailedPrecondition, "TOKEN_ENDED", message)
                    .hint("create another"));
            }
            token.former = overlap.map(|end| (token.hash.clone(), end));
            token.rotated_at = Some(now());
            issue.apply(&mut token);
            if self.save(&token, version).await? {
                return Ok((view(token), issue.bearer));
            }
        }
    }

    pub(super) async fn revoke(
        &self,
        caller: Option<&Caller>,
        name: &str,
    ) -> Result<pb::Token, Problem> {
        let name = rules::name(name)?;
        loop {
            let (mut token, version) = self.load(&name).await?;
            rules::check_no_stronger(&token, caller)?;
            let was_revoked = token.revoked_at.is_some();
            token.revoked_at.get_or_insert_with(now);
            if was_revoked || self.save(&token, version).await? {
                return Ok(view(token));
            }
        }
    }

    pub(super) async fn list(
        &self,
        asked: pb::ListTokensRequest,
    ) -> Result<pb::ListTokensResponse, Problem> {
        let size = lookup::page_size(asked.page_size);
        let request = pb::ListRefsRequest {
            prefix: Token::REF_PREFIX.to_owned(),
            after_name: Token::ref_name(&asked.page_token),
            page_size: size as u32,
            ..Default::default()
        };
        let refs = self.ledger.list(request).await?;
        let tokens = refs.iter().map(|found| decode(&found.value).map(view));
        let tokens: Vec<_> = tokens.collect::<Result<_, _>>()?;
        let next_page_token =
            tokens.get(size - 1).map(|last| last.name.clone()).unwrap_or_default();
        Ok(pb::ListTokensResponse { tokens, next_page_token })
    }

    async fn load(&self, name: &str) -> Result<(Token, u64), Problem> {
        let Some(found) = self.ledger.get(&Token::ref_name(name)).await? else {
            let hint = if auth::is_configured(&self.host.config, name) {
                "change that token where it is set: in the config, the environment or the data folder"
            } else {
                "list them with `threadle token list`"
            };
            let message = format!("there is no stored token {name}");
            return Err(Problem::new(Code::NotFound, "TOKEN_NOT_FOUND", message).hint(hint));
        };
        Ok((decode(&found.value)?, found.state.unwrap_or_default().version))
    }

    /// `false` if somebody else wrote it first.
    async fn save(&self, token: &Token, version: u64) -> Result<bool, Problem> {
        let mut commit = Commit::default();
        commit.write(&Token::ref_name(&token.rights.name), version, token);
        Ok(problems::unless_conflict(self.ledger.commit(commit).await)?.is_some())
    }
}

/// The time that lies `duration` ahead.
fn end_of(field: &str, duration: Option<pb::Duration>) -> Result<Option<Millis>, Problem> {
    let Some(duration) = duration else { return Ok(None) };
    let duration = Duration::try_from(duration).ok().filter(|it| *it <= LONGEST);
    let wrong = || problems::invalid(format_args!("the {field} must be from 0 to 100 years"));
    Ok(Some(now() + duration.ok_or_else(wrong)?.as_millis() as Millis))
}

fn view(token: Token) -> pb::Token {
    let state = match token.revoked_at {
        Some(_) => pb::TokenState::Revoked,
        None if token.has_expired(now()) => pb::TokenState::Expired,
        None => pb::TokenState::Active,
    };
    let overlap = token.former.as_ref().filter(|(hash, _)| token.admits(hash, now()));
    pb::Token {
        overlap_ends_at: overlap.map(|&(_, end)| timestamp(end)),
        name: token.rights.name,
        scopes: token.rights.scopes,
        agents: token.rights.agents,
        state: state.into(),
        created_by: token.created_by,
        created_at: Some(timestamp(token.created_at)),
        expires_at: token.expires_at.map(timestamp),
        rotated_at: token.rotated_at.map(timestamp),
        revoked_at: token.revoked_at.map(timestamp),
    }
}
