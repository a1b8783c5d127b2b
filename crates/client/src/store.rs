//! The care of the store: deleting, collecting, backing up and restoring.

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use threadle_proto::{Problem, pb};

use crate::client::{Client, call, fill_request_id};

impl Client {
    /// Deletes a session that has no turn running, and returns its whole id.
    pub async fn delete_session(&self, session_id: &str) -> Result<String, Problem> {
        let mut request =
            pb::DeleteSessionRequest { session_id: session_id.into(), ..Default::default() };
        fill_request_id(&mut request.request_id);
        Ok(call!(self.session_service().delete_session(request))?.id)
    }

    /// Deletes a plan that is not running, with the threads of its tasks, and returns its whole id.
    pub async fn delete_plan(&self, plan_id: &str) -> Result<String, Problem> {
        let mut request = pb::DeletePlanRequest { plan_id: plan_id.into(), ..Default::default() };
        fill_request_id(&mut request.request_id);
        Ok(call!(self.plan_service().delete_plan(request))?.id)
    }

    /// Deletes the objects that nothing reaches. With `shrink`, the database gives the space back.
    pub async fn collect_store(&self, shrink: bool) -> Result<pb::CollectStoreResponse, Problem> {
        call!(self.step_service().collect_store(pb::CollectStoreRequest { shrink }))
    }

    /// The bytes of a backup file. It is whole only if the last response has the totals.
    pub async fn backup_store(
        &self,
    ) -> Result<BoxStream<'static, Result<pb::BackupStoreResponse, Problem>>, Problem> {
        let responses = call!(self.step_service().backup_store(pb::BackupStoreRequest {}))?;
        Ok(responses.err_into().boxed())
    }

    /// Sends a backup file, in pieces of at most a megabyte. It is not retried, but safe to repeat.
    pub async fn restore_store(
        &self,
        file: impl Stream<Item = Vec<u8>> + Send + 'static,
        check_only: bool,
    ) -> Result<pb::RestoreStoreResponse, Problem> {
        let requests = file.map(move |data| pb::RestoreStoreRequest { data, check_only });
        Ok(self.step_service().restore_store(requests).await?.into_inner())
    }
}
