//! An agent written as a function: its handlers, and the loop that keeps it connected.

mod connection;
mod inbox;
mod messages;
mod reply;
mod turn;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use threadle_proto::{Problem, pb};
use tokio_util::sync::CancellationToken;

use crate::Client;
use crate::backoff::Backoff;
use connection::Connection;
pub use reply::{Reply, TurnError};
pub use turn::Turn;

type Handler<In, Out> = Arc<dyn Fn(In) -> BoxFuture<'static, Result<Out, TurnError>> + Send + Sync>;

/// Serves the turns of agents whose `kind` is `worker`.
///
/// Each turn runs in a task of its own. A handler's error or panic is retried by the agent's
/// policy. When a turn is cancelled or the connection is lost, the handler's future is dropped;
/// work that it started elsewhere can watch [`Turn::cancellation`].
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    agents: Vec<String>,
    concurrency: u32,
    handlers: Handlers,
    on_message: Option<Handler<pb::BusMessage, Option<String>>>,
    topics: Vec<String>,
}

#[derive(Clone)]
struct Handlers {
    turn: Handler<Turn, Reply>,
    question: Option<Handler<Turn, Reply>>,
    fork: Option<Handler<Turn, ()>>,
    cleanup: Option<Handler<pb::SessionClosed, ()>>,
}

impl Worker {
    /// `handler` makes the agent's steps, and revises them when they are poked.
    pub fn new<F, R>(agent: &str, handler: impl Fn(Turn) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R, TurnError>> + Send + 'static,
        R: Into<Reply>,
    {
        let handlers = Handlers { turn: boxed(handler), question: None, fork: None, cleanup: None };
        Self {
            agents: vec![agent.to_owned()],
            concurrency: 1,
            handlers,
            on_message: None,
            topics: Vec::new(),
        }
    }

    /// Serves another agent with the same handlers. A turn's `agent` says which it is for.
    pub fn also(mut self, agent: &str) -> Self {
        self.agents.push(agent.to_owned());
        self
    }

    /// Sets how many turns it takes at once. The default is one.
    pub fn concurrency(self, concurrency: u32) -> Self {
        Self { concurrency, ..self }
    }

    /// Answers questions about the agent's steps, and must change nothing. Without it, a model
    /// answers from the transcript.
    pub fn on_question<F, R>(mut self, handler: impl Fn(Turn) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R, TurnError>> + Send + 'static,
        R: Into<Reply>,
    {
        self.handlers.question = Some(boxed(handler));
        self
    }

    /// Runs before the first turn of a session that branches from another, to copy state of your
    /// own from `forked_from`, as it stood at `tip`, to `session_id`. A retried turn runs it again.
    pub fn on_fork<F>(mut self, handler: impl Fn(Turn) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), TurnError>> + Send + 'static,
    {
        self.handlers.fork = Some(boxed(handler));
        self
    }

    /// Drops state of your own when its session is closed.
    pub fn on_cleanup<F>(
        mut self,
        handler: impl Fn(pb::SessionClosed) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), TurnError>> + Send + 'static,
    {
        self.handlers.cleanup = Some(boxed(handler));
        self
    }

    /// Handles the messages in the agents' mailboxes, each mailbox `concurrency` at a time. JSON
    /// that it returns for a request is the reply. An error or a panic refuses the message.
    pub fn on_message<F>(
        mut self,
        handler: impl Fn(pb::BusMessage) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<String>, TurnError>> + Send + 'static,
    {
        self.on_message = Some(boxed(handler));
        self
    }

    /// Has `on_message` also get the broadcasts whose topics match a pattern, such as `task.*`.
    pub fn topic(mut self, pattern: &str) -> Self {
        self.topics.push(pattern.to_owned());
        self
    }

    /// Serves turns, connecting again whenever the server is lost. It returns only a refusal that
    /// trying again cannot cure, such as a wrong token or a name that is no worker's.
    pub async fn run(self, client: &Client) -> Result<(), Problem> {
        self.run_until(client, std::future::pending::<()>()).await
    }

    /// Like [`Worker::run`], but once `shutdown` completes it takes no more turns, finishes those
    /// that it has, and returns.
    pub async fn run_until(self, client: &Client, shutdown: impl Future) -> Result<(), Problem> {
        let (stopping, patient) =
            (CancellationToken::new(), client.clone().with_patience(Duration::MAX));
        let readers = self.on_message.iter().flat_map(|handler| {
            self.agents.iter().map(|agent| messages::Reader {
                mailbox: patient.mailbox(agent),
                topics: self.topics.clone(),
                concurrency: self.concurrency.max(1),
                handler: Arc::clone(handler),
            })
        });
        let messages = try_join_all(readers.map(|reader| reader.serve(&stopping)));
        let turns = self.serve_turns(client, shutdown.map(|_| stopping.cancel()));
        tokio::try_join!(turns, messages).map(drop)
    }

    async fn serve_turns(self, client: &Client, shutdown: impl Future) -> Result<(), Problem> {
        let hello = pb::Hello {
            agents: self.agents,
            concurrency: self.concurrency,
            answers_questions: self.handlers.question.is_some(),
        };
        let handlers = Arc::new(self.handlers);
        let mut shutdown = pin!(shutdown);
        let mut backoff = Backoff::new(Duration::MAX);
        let mut lost = None;
        loop {
            let connect = async {
                loop {
                    if let Some(problem) = lost.take() {
                        backoff.wait_after(problem).await?;
                    }
                    match Connection::open(client, hello.clone(), Arc::clone(&handlers)).await {
                        Ok(connection) => return Ok::<_, Problem>(connection),
                        Err(problem) => lost = Some(problem),
                    }
                }
            };
            let mut connection = tokio::select! {
                connection = connect => connection?,
                _ = &mut shutdown => return Ok(()),
            };
            backoff.reset();
            tokio::select! {
                problem = connection.serve() => lost = Some(problem),
                _ = &mut shutdown => return connection.drain().await,
            }
        }
    }
}

impl Handlers {
    async fn take(&self, turn: Turn) -> Result<Reply, TurnError> {
        // A repair continues a turn whose fork was made already.
        let branches = !turn.forked_from.is_empty() && turn.rejected.is_empty();
        if let Some(fork) = self.fork.as_ref().filter(|_| branches) {
            fork(turn.clone()).await?;
        }
        match (turn.kind(), &self.question) {
            (pb::TurnKind::Question, Some(question)) => question(turn).await,
            (pb::TurnKind::Question, None) => {
                Err(TurnError::permanent("this worker does not answer questions"))
            }
            _ => (self.turn)(turn).await,
        }
    }

    async fn clean_up(&self, session: pb::SessionClosed) -> Result<Reply, TurnError> {
        if let Some(cleanup) = &self.cleanup {
            cleanup(session).await?;
        }
        Ok(Reply::text(""))
    }
}

fn boxed<In, Out, F, R>(handler: impl Fn(In) -> F + Send + Sync + 'static) -> Handler<In, Out>
where
    F: Future<Output = Result<R, TurnError>> + Send + 'static,
    R: Into<Out>,
{
    Arc::new(move |input| {
        let reply = handler(input);
        async move { reply.await.map(Into::into) }.boxed()
    })
}
