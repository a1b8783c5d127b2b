//! Follows a ref's events, across any number of lost connections.

use futures::Stream;
use threadle_proto::{Problem, pb};
use tonic::Streaming;

use super::{Ledger, back_off};

struct Watch {
    ledger: Ledger,
    request: pb::WatchLogRequest,
    stream: Option<Streaming<pb::WatchLogResponse>>,
}

impl Ledger {
    /// Yields each event after `after` once, and drafts. Fails with NOT_FOUND if the ref is gone.
    pub fn watch(
        &self,
        name: &str,
        after: u64,
    ) -> impl Stream<Item = Result<pb::WatchLogResponse, Problem>> + Send + Unpin + use<> {
        let request = pb::WatchLogRequest { name: name.to_owned(), after };
        let watch = Watch { ledger: self.clone(), request, stream: None };
        Box::pin(futures::stream::try_unfold(watch, |mut watch| async move {
            Ok(Some((watch.next().await?, watch)))
        }))
    }
}

impl Watch {
    async fn next(&mut self) -> Result<pb::WatchLogResponse, Problem> {
        loop {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => {
                    let open = |mut client: super::LedgerClient<_>, request| async move {
                        client.watch_log(request).await
                    };
                    self.ledger.call(self.request.clone(), open).await?
                }
            };
            match stream.message().await.map_err(Problem::from) {
                Ok(Some(response)) => {
                    self.request.after =
                        response.events.last().map_or(self.request.after, |it| it.number);
                    self.stream = Some(stream);
                    return Ok(response);
                }
                Err(problem) if !problem.is_transient() => return Err(problem),
                _ => back_off(1).await,
            }
        }
    }
}
