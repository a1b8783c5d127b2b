//! Tells this process what its own commits and other replicas' have changed.
//!
//! Transactions commit out of order, so no number can serve as a cursor. The watcher keeps the
//! snapshot of its last look, and asks for the changes that were not visible in it. Whenever it may
//! have missed some, it has every waiter look for itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use deadpool_postgres::ClientWrapper;
use threadle_proto::pb::Log;
use threadle_record::canonical;

use super::pool::{Pool, only, query};
use crate::feed::{Change, Feed};
use crate::prepared::Prepared;
use crate::store::Result;

const IDLE_INTERVAL: Duration = Duration::from_millis(25);
/// For a second after another replica's commit.
const ALERT_INTERVAL: Duration = Duration::from_millis(4);
const RECONNECT_AFTER: Duration = Duration::from_millis(250);
/// Changes are kept for a minute.
const MAX_LAG_MILLIS: i64 = 30_000;

const LOOK: &str = "
    SELECT pg_current_snapshot()::text, now_millis(), array_agg(news), bool_or(is_queued) FROM (
        SELECT * FROM changes WHERE xid >= pg_snapshot_xmax($1::text::pg_snapshot)
        UNION ALL
        SELECT * FROM changes WHERE xid = ANY (ARRAY(SELECT pg_snapshot_xip($1::text::pg_snapshot)))
    ) AS unseen WHERE origin <> $2";

canonical! {
    /// The refs that a batch meant to change. Those of a refused commit only cause a needless look.
    pub struct News {
        logged: Vec<String>,
        mailed: Vec<String>,
        deleted: Vec<String>,
    }
}

impl News {
    pub fn of(batch: &[Prepared]) -> Self {
        let mut news = Self::default();
        for Prepared { request, .. } in batch {
            for append in &request.appends {
                let names =
                    if append.log() == Log::Inbox { &mut news.mailed } else { &mut news.logged };
                if names.last() != Some(&append.name) {
                    names.push(append.name.clone());
                }
            }
            news.deleted.extend_from_slice(&request.deletes);
        }
        news
    }

    pub fn encode(&self) -> Vec<u8> {
        canonical::encode(self)
    }
}

pub struct Herald {
    pub feed: Feed,
    /// Marks the changes that the writers publish themselves, and that the watcher skips.
    origin: AtomicI64,
    is_in_doubt: AtomicBool,
}

impl Herald {
    pub fn new() -> Self {
        let origin = AtomicI64::new(fastrand::i64(..));
        Self { feed: Feed::default(), origin, is_in_doubt: AtomicBool::new(false) }
    }

    pub fn origin(&self) -> i64 {
        self.origin.load(Ordering::SeqCst)
    }

    /// A batch whose answer was lost may have been applied, or may be yet.
    pub fn doubt(&self) {
        self.origin.store(fastrand::i64(..), Ordering::SeqCst);
        self.is_in_doubt.store(true, Ordering::SeqCst);
    }

    pub fn publish(&self, news: News, is_queued: bool) {
        (news.logged.into_iter().map(Change::Logged))
            .chain(news.mailed.into_iter().map(Change::Mailed))
            .chain(news.deleted.into_iter().map(Change::Deleted))
            .chain(is_queued.then_some(Change::Queued))
            .for_each(|change| self.feed.publish(change));
    }
}

pub struct Watcher {
    client: ClientWrapper,
    snapshot: String,
    /// When it was taken, on the database's clock.
    at: i64,
}

impl Watcher {
    pub async fn connect(pool: &Pool) -> Result<Self> {
        let (client, sql) =
            (pool.take().await?, "SELECT pg_current_snapshot()::text, now_millis()");
        let row = only(query(&client, sql, &[]).await?)?;
        Ok(Self { client, snapshot: row.try_get(0)?, at: row.try_get(1)? })
    }

    /// Returns only once it fails.
    async fn watch(mut self, herald: &Herald) -> Result<()> {
        let mut alert_until = Instant::now();
        loop {
            let is_alert = Instant::now() < alert_until;
            tokio::time::sleep(if is_alert { ALERT_INTERVAL } else { IDLE_INTERVAL }).await;
            let origin = herald.origin();
            let row = only(query(&self.client, LOOK, &[&self.snapshot, &origin]).await?)?;
            let before = std::mem::replace(&mut self.at, row.try_get(1)?);
            self.snapshot = row.try_get(0)?;
            for news in row.try_get::<_, Option<Vec<&[u8]>>>(2)?.unwrap_or_default() {
                herald.publish(canonical::decode(news)?, false);
                alert_until = Instant::now() + Duration::from_secs(1);
            }
            herald.publish(News::default(), row.try_get::<_, Option<bool>>(3)? == Some(true));
            // A look that began before the doubt may itself have skipped that batch.
            let had_doubt = herald.is_in_doubt.swap(false, Ordering::SeqCst);
            if had_doubt || origin != herald.origin() || self.at - before > MAX_LAG_MILLIS {
                herald.feed.publish(Change::Missed);
            }
        }
    }
}

pub async fn follow(pool: Pool, mut watcher: Option<Watcher>, herald: Arc<Herald>) {
    loop {
        if let Some(watcher) = watcher
            && let Err(error) = watcher.watch(&herald).await
        {
            tracing::debug!("cannot look for other replicas' commits: {error}");
        }
        tokio::time::sleep(RECONNECT_AFTER).await;
        herald.doubt();
        watcher = Watcher::connect(&pool).await.ok();
    }
}
