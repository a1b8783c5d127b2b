//! `StepService`: the public view of history, and the care of the store.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use threadle_config::Scope;
use threadle_proto::{pb, timestamp};
use threadle_record::{ObjectId, Turn, canonical};
use threadle_service::auth::Caller;
use threadle_service::lookup::{self, Kind};
use threadle_service::{Replies, problems, replies, wire};
use tonic::{Request, Response, Status, Streaming};

use crate::history::History;
use crate::{Restoring, StoreError, backup, collect, markdown, restore};

const BACKUP_PATIENCE: Duration = Duration::from_secs(300);

pub struct Steps(pub History);

type Answer<T> = Result<Response<T>, Status>;

fn page_token(token: &str) -> Result<Option<ObjectId>, Status> {
    Ok((!token.is_empty())
        .then(|| token.parse())
        .transpose()
        .map_err(|_| lookup::bad_page_token())?)
}

#[tonic::async_trait]
impl pb::step_service_server::StepService for Steps {
    type BackupStoreStream = Replies<pb::BackupStoreResponse>;

    async fn get_step(&self, request: Request<pb::GetStepRequest>) -> Answer<pb::GetStepResponse> {
        let (id, step) = self.0.step(&request.get_ref().step_id).await?;
        Ok(Response::new(pb::GetStepResponse { step: Some(wire::step(id, step)) }))
    }

    async fn list_steps(
        &self,
        request: Request<pb::ListStepsRequest>,
    ) -> Answer<pb::ListStepsResponse> {
        let request = request.into_inner();
        let first = match page_token(&request.page_token)? {
            Some(id) => Some(
                self.0
                    .find(Kind::Step, &id.to_string())
                    .await
                    .map_err(|_| lookup::bad_page_token())?,
            ),
            None => self.0.thread(&request.thread_id).await?.head,
        };
        let mut steps = self.0.steps(first, lookup::page_size(request.page_size)).await?;
        if request.omit_bodies {
            steps.iter_mut().for_each(|(_, step)| step.body = String::new());
        }
        let next_page_token = wire::optional_id(steps.last().and_then(|(_, step)| step.previous));
        let steps = steps.into_iter().map(|(id, step)| wire::step(id, step)).collect();
        Ok(Response::new(pb::ListStepsResponse { steps, next_page_token }))
    }

    async fn read_step(
        &self,
        request: Request<pb::ReadStepRequest>,
    ) -> Answer<pb::ReadStepResponse> {
        let (id, step) = self.0.step(&request.get_ref().step_id).await?;
        let quota = Some(request.get_ref().quota as usize).filter(|&quota| quota > 0);
        let markdown = markdown::cut(markdown::step(id, &step), quota.unwrap_or(usize::MAX));
        Ok(Response::new(pb::ReadStepResponse { markdown }))
    }

    async fn read_thread(
        &self,
        request: Request<pb::ReadThreadRequest>,
    ) -> Answer<pb::ReadThreadResponse> {
        let request = request.into_inner();
        let quota = if request.quota == 0 { 100_000 } else { request.quota as usize };
        let before = Some(request.before.as_str()).filter(|before| !before.is_empty());
        let (markdown, next) = markdown::thread(&self.0, &request.thread_id, before, quota).await?;
        Ok(Response::new(pb::ReadThreadResponse { markdown, next_before: wire::optional_id(next) }))
    }

    async fn list_turns(
        &self,
        request: Request<pb::ListTurnsRequest>,
    ) -> Answer<pb::ListTurnsResponse> {
        let may_search = Caller::of(&request).is_none_or(|caller| caller.has(Scope::Read));
        let request = request.into_inner();
        let tip = page_token(&request.page_token)?.map_or(request.tip, |id| id.to_string());
        // A worker may read the sessions whose tips it was handed, and guess no others.
        if !may_search && tip.parse::<ObjectId>().is_err() {
            return Err(problems::invalid("a worker must give the whole id of the tip").into());
        }
        let tip = match self.0.find(Kind::Step, &tip).await {
            Err(problem) if problem.code == tonic::Code::NotFound => {
                self.0.find(Kind::Object, &tip).await.map_err(|_| problem)?
            }
            found => found?,
        };
        let turns = self.0.turns(tip, lookup::page_size(request.page_size)).await?;
        let next_page_token = wire::optional_id(turns.last().and_then(|(_, turn)| turn.parent));
        Ok(Response::new(pb::ListTurnsResponse {
            turns: turns.into_iter().map(turn).collect(),
            next_page_token,
        }))
    }

    async fn get_object(
        &self,
        request: Request<pb::GetObjectRequest>,
    ) -> Answer<pb::GetObjectResponse> {
        let id = self.0.find(Kind::Object, &request.get_ref().object_id).await?;
        let record = self.0.record(id).await?;
        let links = canonical::links(&record)
            .map_err(problems::damaged)?
            .map(|link| link.to_string())
            .collect();
        Ok(Response::new(pb::GetObjectResponse { id: id.to_string(), record, links }))
    }

    async fn verify_store(
        &self,
        _: Request<pb::VerifyStoreRequest>,
    ) -> Answer<pb::VerifyStoreResponse> {
        Ok(Response::new(self.0.0.verify().await?))
    }

    async fn collect_store(
        &self,
        request: Request<pb::CollectStoreRequest>,
    ) -> Answer<pb::CollectStoreResponse> {
        let (store, shrink) = (Arc::clone(&self.0.0), request.get_ref().shrink);
        // In a task of its own: a caller that hangs up must not leave the store noting links.
        let collecting = tokio::spawn(async move { collect(&*store, shrink).await });
        Ok(Response::new(collecting.await.map_err(problems::internal)??))
    }

    async fn backup_store(
        &self,
        request: Request<pb::BackupStoreRequest>,
    ) -> Answer<Self::BackupStoreStream> {
        Caller::of(&request).map_or(Ok(()), |caller| caller.needs_all("a backup"))?;
        Ok(replies(backup(&*self.0.0, BACKUP_PATIENCE).err_into()))
    }

    async fn restore_store(
        &self,
        request: Request<Streaming<pb::RestoreStoreRequest>>,
    ) -> Answer<pb::RestoreStoreResponse> {
        // A backup can hold a token with any rights.
        Caller::of(&request).map_or(Ok(()), |caller| caller.needs_all("a restore"))?;
        let mut requests = request.into_inner();
        let first = requests.message().await?.unwrap_or_default();
        let mode = if first.check_only { Restoring::Check } else { Restoring::Write };
        let rest = requests.map_ok(|request| request.data).map_err(|status| {
            StoreError::Unreachable(format!("the backup stopped coming: {}", status.message()))
        });
        let file = stream::iter([Ok(first.data)]).chain(rest).boxed();
        let mut response = Response::new(restore(&*self.0.0, file, mode).await?);
        if first.check_only {
            response.extensions_mut().insert(threadle_service::changes::Unchanged);
        }
        Ok(response)
    }
}

fn turn((id, turn): (ObjectId, Turn)) -> pb::Turn {
    pb::Turn {
        id: id.to_string(),
        messages: turn.messages.iter().map(|it| wire::message(it, &turn)).collect(),
        agent: turn.agent,
        completed_at: Some(timestamp(turn.completed_at)),
        usage: Some(wire::usage(turn.usage)),
    }
}
