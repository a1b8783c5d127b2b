//! The response streams of handlers.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use threadle_proto::Problem;
use tonic::{Response, Status};

/// Well under the idle timeout of common proxies, which is a minute.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub fn replies<T>(
    stream: impl Stream<Item = Result<T, Problem>> + Send + 'static,
) -> Response<Replies<T>> {
    Response::new(stream.map_err(Status::from).boxed())
}

/// Yields `None` whenever the stream has been quiet for a while.
pub fn with_heartbeats<T>(stream: impl Stream<Item = T>) -> impl Stream<Item = Option<T>> {
    let ticks = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
    tokio_stream::StreamExt::timeout_repeating(stream, ticks).map(Result::ok)
}
