//! `MessageBus`: each handler checks its caller, makes one call and converts the answer.

mod sending;
mod subscription;

use std::sync::{Arc, OnceLock};

use threadle_proto::pb;
use threadle_record::ThreadId;
use threadle_service::auth::Caller;
use threadle_service::{Host, Mode, Replies, changes, now, problems, replies, telemetry};
use tonic::{Request, Response, Status, Streaming};

use self::sending::Sending;
use crate::dead_letters::{self, Selection, page_size};
use crate::delivery::Rules;
use crate::engine::Handle;
use crate::message::{Kind, Origin, check_patterns};
use crate::store::{Fate, Store};

type Answer<T> = Result<Response<T>, Status>;

pub struct Service {
    host: Host,
    store: Arc<dyn Store>,
    engine: OnceLock<Handle>,
}

impl Service {
    pub fn new(host: &Host, store: Arc<dyn Store>) -> Self {
        Self { host: host.clone(), store, engine: OnceLock::new() }
    }

    fn engine(&self) -> Handle {
        self.engine.get_or_init(|| Handle::start(&self.host, Arc::clone(&self.store))).clone()
    }

    fn origin<T>(&self, request: &Request<T>) -> Origin {
        let mut traceparent = telemetry::traceparent();
        if traceparent.is_empty() {
            let header =
                request.metadata().get("traceparent").and_then(|value| value.to_str().ok());
            header.unwrap_or_default().clone_into(&mut traceparent);
        }
        let max_payload_bytes = self.host.config.bus.message_bytes;
        let caller = Caller::of(request);
        let author = match &caller {
            Some(caller) => caller.name.clone(),
            None if self.host.mode == Mode::Command => changes::local_user(),
            None => String::new(),
        };
        Origin { caller, author, traceparent, max_payload_bytes }
    }

    fn sending<T>(&self, request: &Request<T>) -> Sending {
        Sending { engine: self.engine(), origin: self.origin(request) }
    }

    async fn clear(&self, origin: Origin, selection: Selection) -> Result<u32, Status> {
        origin.act_as("agent", &selection.agent)?;
        let terms = Rules(&self.host.config.bus).terms(now());
        Ok(dead_letters::clear(&*self.store, terms, selection).await?)
    }
}

#[tonic::async_trait]
impl pb::message_bus_server::MessageBus for Service {
    type PipelineStream = Replies<pb::PipelineResponse>;
    type SubscribeStream = Replies<pb::SubscribeResponse>;

    async fn publish(&self, request: Request<pb::PublishRequest>) -> Answer<pb::PublishResponse> {
        let receipt =
            self.sending(&request).one(request.into_inner().message, Kind::Addressed).await?;
        Ok(Response::new(pb::PublishResponse { receipt: Some(receipt) }))
    }

    async fn broadcast(
        &self,
        request: Request<pb::BroadcastRequest>,
    ) -> Answer<pb::BroadcastResponse> {
        let receipt =
            self.sending(&request).one(request.into_inner().message, Kind::Broadcast).await?;
        Ok(Response::new(pb::BroadcastResponse { receipt: Some(receipt) }))
    }

    async fn request(&self, request: Request<pb::RequestRequest>) -> Answer<pb::RequestResponse> {
        let reply = self.sending(&request).request(request.into_inner()).await?.await?;
        Ok(Response::new(pb::RequestResponse { reply: Some(reply) }))
    }

    async fn pipeline(
        &self,
        request: Request<Streaming<pb::PipelineRequest>>,
    ) -> Answer<Self::PipelineStream> {
        Ok(replies(self.sending(&request).pipeline(&self.host, request.into_inner())))
    }

    async fn subscribe(
        &self,
        request: Request<Streaming<pb::SubscribeRequest>>,
    ) -> Answer<Self::SubscribeStream> {
        let (origin, mut requests) = (self.origin(&request), request.into_inner());
        let first = requests.message().await?.unwrap_or_default();
        origin.act_as("agent", &first.agent)?;
        check_patterns(&first.topics)?;
        self.store.subscribe(&first.agent, &first.topics).await?;
        Ok(replies(subscription::open(&self.host, self.engine(), first, requests)))
    }

    async fn unsubscribe(
        &self,
        request: Request<pb::UnsubscribeRequest>,
    ) -> Answer<pb::UnsubscribeResponse> {
        let pb::UnsubscribeRequest { agent, topics } = request.get_ref();
        self.origin(&request).act_as("agent", agent)?;
        check_patterns(topics)?;
        self.store.unsubscribe(agent, topics).await?;
        Ok(Response::new(pb::UnsubscribeResponse {}))
    }

    async fn list_mailboxes(
        &self,
        request: Request<pb::ListMailboxesRequest>,
    ) -> Answer<pb::ListMailboxesResponse> {
        let (origin, request) = (self.origin(&request), request.into_inner());
        let limit = page_size(request.page_size);
        let mut page;
        if request.agent.is_empty() {
            page = self.store.mailboxes(&request.page_token, limit).await?;
            page.next_page_token =
                page.mailboxes.get(limit - 1).map(|last| last.agent.clone()).unwrap_or_default();
        } else {
            page = self.store.mailboxes(&just_before(&request.agent), 1).await?;
            page.mailboxes.retain(|mailbox| mailbox.agent == request.agent);
        }
        page.mailboxes.retain(|mailbox| origin.act_as("agent", &mailbox.agent).is_ok());
        Ok(Response::new(page))
    }

    async fn list_dead_letters(
        &self,
        request: Request<pb::ListDeadLettersRequest>,
    ) -> Answer<pb::ListDeadLettersResponse> {
        let origin = self.origin(&request);
        Ok(Response::new(dead_letters::list(&*self.store, &origin, request.into_inner()).await?))
    }

    async fn replay_dead_letters(
        &self,
        request: Request<pb::ReplayDeadLettersRequest>,
    ) -> Answer<pb::ReplayDeadLettersResponse> {
        let origin = self.origin(&request);
        let pb::ReplayDeadLettersRequest { request_id, agent, ids } = request.into_inner();
        let replayed =
            self.clear(origin, Selection { request_id, agent, ids, fate: Fate::Replay }).await?;
        Ok(Response::new(pb::ReplayDeadLettersResponse { replayed }))
    }

    async fn delete_mailboxes(
        &self,
        request: Request<pb::DeleteMailboxesRequest>,
    ) -> Answer<pb::DeleteMailboxesResponse> {
        let thread: ThreadId = request.get_ref().thread_id.parse().map_err(problems::invalid)?;
        self.store.delete_mailboxes(&format!("{thread}/")).await?;
        Ok(Response::new(pb::DeleteMailboxesResponse {}))
    }

    async fn purge_dead_letters(
        &self,
        request: Request<pb::PurgeDeadLettersRequest>,
    ) -> Answer<pb::PurgeDeadLettersResponse> {
        let origin = self.origin(&request);
        let pb::PurgeDeadLettersRequest { request_id, agent, ids } = request.into_inner();
        let purged =
            self.clear(origin, Selection { request_id, agent, ids, fate: Fate::Purge }).await?;
        Ok(Response::new(pb::PurgeDeadLettersResponse { purged }))
    }
}

/// A text that sorts before `address` and after every shorter or lower one that is in use.
fn just_before(address: &str) -> String {
    let mut before = address.to_owned();
    if let Some(lower) = before.pop().and_then(|last| (char::MIN..last).next_back()) {
        before.extend([lower, char::MAX]);
    }
    before
}
