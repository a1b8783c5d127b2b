//! The stored tokens that are in use here. Each is read once for its first call, and then again
//! every second for as long as it is used, so that calls cost no read and a revocation is noticed.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use threadle_config::Scope;
use threadle_proto::Problem;
use threadle_record::access::Token;
use threadle_record::canonical::Blob;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::Code;
use wildmatch::WildMatch;

use super::Caller;
use super::guard::not_valid;
use crate::ledger::decode;
use crate::{Host, Ledger, now, problems};

const RECHECK: Duration = Duration::from_secs(1);
/// A process that cannot reach the ledger trusts what it last read for this long, which rides out
/// a restart of the step service.
const TRUSTED_FOR: Duration = Duration::from_secs(15);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// A call's proof that its token was valid a moment ago.
#[derive(Clone)]
pub struct Pass {
    pub caller: Arc<Caller>,
    end: watch::Receiver<Option<Problem>>,
}

impl Pass {
    /// Waits until the token is no longer known to be valid.
    pub fn ended(&self) -> impl Future<Output = Problem> + Send + use<> {
        let mut end = self.end.clone();
        async move {
            let problem = end.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
            problem.unwrap_or_else(problems::stopping)
        }
    }
}

/// Each bearer's pass and when it was last asked for, by the bearer's hash.
#[derive(Default)]
pub struct Passes(Mutex<HashMap<Vec<u8>, (Pass, Instant)>>);

impl Passes {
    pub async fn get(
        self: &Arc<Self>,
        host: &Host,
        ledger: &Ledger,
        name: &str,
        hash: Blob,
    ) -> Result<Pass, Problem> {
        if let Some((pass, used_at)) = self.0.lock().get_mut(&hash.0) {
            *used_at = Instant::now();
            return Ok(pass.clone());
        }
        let caller = Arc::new(caller(read(ledger, name, &hash).await?));
        Ok(match self.0.lock().entry(hash.0.clone()) {
            Entry::Occupied(other) => other.get().0.clone(),
            Entry::Vacant(place) => {
                let (ending, end) = watch::channel(None);
                let (ledger, name) = (ledger.patient(), name.to_owned());
                host.spawn(Arc::clone(self).keep_checking(ledger, name, hash, ending));
                place.insert((Pass { caller, end }, Instant::now())).0.clone()
            }
        })
    }

    async fn keep_checking(
        self: Arc<Self>,
        ledger: Ledger,
        name: String,
        hash: Blob,
        ending: watch::Sender<Option<Problem>>,
    ) {
        loop {
            let trusted_until = Instant::now() + TRUSTED_FOR;
            sleep(RECHECK).await;
            let checked = timeout_at(trusted_until, read(&ledger, &name, &hash)).await;
            let end = checked.unwrap_or_else(|_| Err(unchecked())).err();
            let mut passes = self.0.lock();
            let is_unused = ending.receiver_count() == 1
                && passes.get(&hash.0).is_some_and(|(_, at)| at.elapsed() > FORGOTTEN_AFTER);
            if end.is_some() || is_unused {
                passes.remove(&hash.0);
                ending.send_replace(end);
                return;
            }
        }
    }
}

async fn read(ledger: &Ledger, name: &str, hash: &Blob) -> Result<Token, Problem> {
    let found = ledger.get(&Token::ref_name(name)).await?.ok_or_else(not_valid)?;
    let token: Token = decode(&found.value)?;
    if token.admits(hash, now()) { Ok(token) } else { Err(not_valid()) }
}

fn unchecked() -> Problem {
    let message = "the token cannot be checked, because the step service is unavailable";
    Problem::new(Code::Unavailable, "STORE_UNAVAILABLE", message)
}

fn caller(Token { rights, expires_at, .. }: Token) -> Caller {
    Caller {
        name: rights.name,
        scopes: rights.scopes.iter().filter_map(|scope| Scope::named(scope)).collect(),
        agents: rights.agents.iter().map(|pattern| WildMatch::new(pattern)).collect(),
        expires_at,
    }
}
