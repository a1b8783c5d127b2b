//! The store on Redis Streams. `redis/keys.lua` describes the keys.
//!
//! Each method is one script, so it is atomic and costs one round trip and one sync. A process has
//! two connections however many subscribers it has: one for scripts, and one that blocks for news.

mod link;
mod round;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_stream::stream;
use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use redis::{Script, ScriptInvocation};
use threadle_proto::pb;
use uuid::Uuid;

use self::link::Link;
use crate::error::BusError;
use crate::store::{
    Clearing, Dead, EntryId, Fate, News, Outcome, READ_BYTES, Result, Round, Store, Subscriptions,
};

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| Script::new(concat!(include_str!("redis/keys.lua"), include_str!($file))))
    };
}

static ROUND: LazyLock<Script> = script!("redis/round.lua");
static CALLS: LazyLock<Script> = script!("redis/calls.lua");

const NEWS_KEY: &str = "threadle:news";
/// Shorter than the link's response timeout.
const NEWS_BLOCK_MILLIS: u32 = 2000;
const NEWS_RETRY: Duration = Duration::from_millis(250);

pub struct Redis {
    commands: Link,
    news: Link,
}

impl Redis {
    pub fn new(server: threadle_config::Redis) -> Self {
        Self { commands: Link::new(server.clone()), news: Link::new(server) }
    }

    async fn call<T: redis::FromRedisValue + Send>(
        &self,
        call: &ScriptInvocation<'_>,
    ) -> Result<T> {
        let mut connection = self.commands.connection().await?;
        self.commands.judge(call.invoke_async(&mut connection).await)
    }

    async fn change_subscriptions(
        &self,
        call: &str,
        agent: &str,
        patterns: &[String],
    ) -> Result<()> {
        // A counter could repeat a version after a flush or a failover.
        let version = Uuid::new_v4().to_string();
        self.call(CALLS.arg(call).arg(agent).arg(version).arg(patterns)).await
    }

    async fn read_news(&self, cursor: &mut String) -> Result<News> {
        type Entries = Vec<(String, Vec<(String, String)>)>;
        let mut read = redis::cmd("XREAD");
        read.arg("BLOCK").arg(NEWS_BLOCK_MILLIS).arg("STREAMS").arg(NEWS_KEY).arg(&*cursor);
        let mut connection = self.news.connection().await?;
        let streams: Option<Vec<(String, Entries)>> =
            self.news.judge(read.query_async(&mut connection).await)?;
        let mut news = News::default();
        for (id, fields) in streams.into_iter().flatten().flat_map(|(_, entries)| entries) {
            *cursor = id;
            for (kind, name) in fields {
                if kind == "reply" { &mut news.replies } else { &mut news.mailboxes }.push(name);
            }
        }
        Ok(news)
    }
}

#[async_trait]
impl Store for Redis {
    async fn apply(&self, round: Arc<Round>) -> Result<Outcome> {
        let mut call = ROUND.prepare_invoke();
        round::write(&round, &mut call);
        round::read(&round, self.call(&call).await?)
    }

    fn news(self: Arc<Self>) -> BoxStream<'static, News> {
        let news = stream! {
            let mut cursor = "0".to_owned();
            loop {
                match self.read_news(&mut cursor).await {
                    Ok(news) => yield news,
                    // A Redis that is failing is reported by the rounds.
                    Err(_) => tokio::time::sleep(NEWS_RETRY).await,
                }
            }
        };
        news.boxed()
    }

    async fn subscriptions(&self, known: &str) -> Result<Option<Subscriptions>> {
        let found: Option<(String, Vec<(String, String)>)> =
            self.call(CALLS.arg("subscriptions").arg(known)).await?;
        Ok(found.map(|(version, lists)| {
            let pairs = lists
                .iter()
                .flat_map(|(agent, list)| list.lines().map(|it| (agent.clone(), it.to_owned())));
            Subscriptions { version, patterns: pairs.collect() }
        }))
    }

    async fn subscribe(&self, agent: &str, patterns: &[String]) -> Result<()> {
        self.change_subscriptions("subscribe", agent, patterns).await
    }

    async fn unsubscribe(&self, agent: &str, patterns: &[String]) -> Result<()> {
        self.change_subscriptions("unsubscribe", agent, patterns).await
    }

    async fn mailboxes(&self, after: &str, limit: usize) -> Result<pb::ListMailboxesResponse> {
        let (vanished, rows): (u64, Vec<_>) =
            self.call(CALLS.arg("mailboxes").arg(after).arg(limit)).await?;
        let mailbox = |(agent, depth, pending, dead_letters)| pb::Mailbox {
            agent,
            depth,
            pending,
            dead_letters,
        };
        let mailboxes = rows.into_iter().map(mailbox).collect();
        Ok(pb::ListMailboxesResponse { mailboxes, vanished, ..Default::default() })
    }

    async fn dead_letters(&self, agent: &str, after: EntryId, limit: usize) -> Result<Vec<Dead>> {
        let mut call = CALLS.arg("dead_letters");
        let rows: Vec<_> =
            self.call(call.arg(agent).arg(after.to_string()).arg(limit).arg(READ_BYTES)).await?;
        let dead = |(id, body, attempts, reason, died_at): (String, _, _, _, _)| {
            Ok(Dead { id: entry_id(id.as_bytes())?, body, attempts, reason, died_at })
        };
        rows.into_iter().map(dead).collect()
    }

    async fn clear_dead_letters(&self, clearing: Clearing) -> Result<(String, u32)> {
        let Clearing { terms, agent, ids, fate, key, mark } = clearing;
        let ids: Vec<_> = ids.iter().map(EntryId::to_string).collect();
        let mut call = CALLS.arg("clear_dead_letters");
        self.call(
            call.arg(agent).arg(fate == Fate::Replay).arg(key).arg(mark).arg(terms.window).arg(ids),
        )
        .await
    }

    async fn delete_mailboxes(&self, prefix: &str) -> Result<()> {
        self.change_subscriptions("delete_mailboxes", prefix, &[]).await
    }

    async fn check(&self) -> Result<()> {
        self.commands.check().await
    }

    fn close(&self) {
        self.commands.close();
        self.news.close();
    }
}

fn entry_id(text: &[u8]) -> Result<EntryId> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(unexpected)
}

fn unexpected() -> BusError {
    let error = std::io::Error::other("a script's result from Redis has an unexpected shape");
    BusError::Failed(Arc::new(error))
}
