//! What a token may look like, and which tokens a caller may manage.

use threadle_config::Scope;
use threadle_proto::Problem;
use threadle_record::Millis;
use threadle_record::access::Token;
use threadle_service::auth::Caller;
use threadle_service::problems::invalid;
use tonic::Code;
use wildmatch::WildMatch;

const MAX_PATTERNS: usize = 100;
const MAX_PATTERN_BYTES: usize = 256;

pub fn name(text: &str) -> Result<String, Problem> {
    let name = text.trim().to_ascii_lowercase();
    let most = Token::MAX_NAME_BYTES;
    let message = || format!("a token's name has 1 to {most} letters, digits, dots and hyphens");
    if Token::is_name(&name) { Ok(name) } else { Err(invalid(message())) }
}

/// Each scope once, in the usual order. Services need `internal` before they can read the ledger,
/// so no stored token has it.
pub fn scopes(asked: &[String]) -> Result<Vec<String>, Problem> {
    let allowed = Scope::ALL.into_iter().filter(|&scope| scope != Scope::Internal);
    let mut allowed: Vec<_> = allowed.map(|scope| scope.to_string()).collect();
    let asked: Vec<_> = asked.iter().map(|scope| scope.trim().to_ascii_lowercase()).collect();
    if asked.is_empty() || !asked.iter().all(|scope| allowed.contains(scope)) {
        return Err(invalid(format_args!(
            "a token's scopes are one or more of {}",
            allowed.join(", ")
        )));
    }
    allowed.retain(|scope| asked.contains(scope));
    Ok(allowed)
}

pub fn check_agents(patterns: &[String]) -> Result<(), Problem> {
    let is_sound = |pattern: &String| (1..=MAX_PATTERN_BYTES).contains(&pattern.len());
    if patterns.len() <= MAX_PATTERNS && patterns.iter().all(is_sound) {
        return Ok(());
    }
    Err(invalid(format_args!(
        "a token has at most {MAX_PATTERNS} patterns of agents, of 1 to {MAX_PATTERN_BYTES} bytes each"
    )))
}

pub fn check_secret(secret: &str) -> Result<(), Problem> {
    if (32..=128).contains(&secret.len()) && secret.bytes().all(|it| it.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(invalid("a secret has 32 to 128 random letters and digits"))
}

/// Refuses a token that could do something that the caller cannot. A local command can do all.
pub fn check_no_stronger(token: &Token, caller: Option<&Caller>) -> Result<(), Problem> {
    let Some(caller) = caller else { return Ok(()) };
    let lacks = |scope: &&String| !Scope::named(scope).is_some_and(|scope| caller.has(scope));
    let end = |expiry: Option<Millis>| expiry.unwrap_or(Millis::MAX);
    let excess = if let Some(scope) = token.rights.scopes.iter().find(lacks) {
        format!("has the scope `{scope}`")
    } else if !covers(&caller.rights().agents, &token.rights.agents) {
        "may act as other agents".to_owned()
    } else if end(token.expires_at) > end(caller.expires_at) {
        "expires later".to_owned()
    } else {
        return Ok(());
    };
    let (name, own) = (&token.rights.name, &caller.name);
    let message = format!("the token {name} is stronger than yours, {own}: it {excess}");
    Err(Problem::new(Code::PermissionDenied, "TOKEN_TOO_STRONG", message))
}

/// Whether every name that `narrow` matches is surely matched by `wide`. No patterns match all.
fn covers(wide: &[String], narrow: &[String]) -> bool {
    // A wide `*` can stand in for any wildcard, but a wide `?` must not be taken for a narrow `*`.
    let is_within = |narrow: &String, wide: &String| {
        narrow == wide
            || (!(wide.contains('?') && narrow.contains('*'))
                && WildMatch::new(wide).matches(narrow))
    };
    let is_covered = |narrow| wide.iter().any(|wide| is_within(narrow, wide));
    wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(is_covered))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(letters: &str, longest: usize) -> Vec<String> {
        let mut words = vec![String::new()];
        for index in 0.. {
            let Some(word) = words.get(index).filter(|word| word.len() < longest).cloned() else {
                break;
            };
            words.extend(letters.chars().map(|letter| format!("{word}{letter}")));
        }
        words
    }

    #[test]
    fn a_covered_pattern_matches_no_name_that_the_wider_one_does_not() {
        let (patterns, names) = (words("ab*?", 3), words("ab", 5));
        for wide in &patterns {
            let within =
                |narrow: &&String| covers(std::slice::from_ref(wide), std::slice::from_ref(narrow));
            for narrow in patterns.iter().filter(within) {
                let (outer, inner) = (WildMatch::new(wide), WildMatch::new(narrow));
                let escaped = names.iter().find(|name| inner.matches(name) && !outer.matches(name));
                assert_eq!(escaped, None, "{narrow} within {wide}");
            }
        }
        let wide = ["review-*".to_owned()];
        assert!(covers(&wide, &["review-rust-*".to_owned()]) && !covers(&wide, &[]));
    }
}
