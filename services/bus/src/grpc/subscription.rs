//! Joins a `Subscribe` stream to the engine, and tells the engine however the stream ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use threadle_proto::{Problem, pb};
use threadle_service::{Host, with_heartbeats};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use crate::engine::{Command, Consumer, Handle, QUEUED_FRAMES, answer};
use crate::store::Address;

static LAST_CONSUMER: AtomicU64 = AtomicU64::new(0);

pub fn open(
    host: &Host,
    engine: Handle,
    first: pb::SubscribeRequest,
    mut requests: Streaming<pb::SubscribeRequest>,
) -> impl Stream<Item = Result<pb::SubscribeResponse, Problem>> + use<> {
    let (id, address) =
        (LAST_CONSUMER.fetch_add(1, Ordering::Relaxed), Address::from(&*first.agent));
    let (frames, mut queued) = mpsc::channel(QUEUED_FRAMES);
    let (farewell, ending) = oneshot::channel();
    let (gone, caught_up) = (CancellationToken::new(), Arc::new(Notify::new()));
    let (presence, catch_up) = (gone.clone().drop_guard(), Arc::clone(&caught_up));

    host.spawn(async move {
        engine.send(Command::Join(Arc::clone(&address), Consumer::new(id, frames, farewell))).await;
        engine.send(Command::Hear(Arc::clone(&address), id, first)).await;
        // A consumer that has closed its half of the stream still gets what it asked for.
        let mut is_open = true;
        loop {
            let request = tokio::select! {
                // Answers that were sent just before a disconnection still count.
                biased;
                request = requests.message(), if is_open => match request {
                    Ok(Some(request)) => request,
                    Ok(None) | Err(_) => {
                        is_open = false;
                        continue;
                    }
                },
                () = gone.cancelled() => break,
                () = caught_up.notified() => pb::SubscribeRequest::default(),
            };
            engine.send(Command::Hear(Arc::clone(&address), id, request)).await;
        }
        engine.send(Command::Lose(address, id)).await;
    });

    let ack_wait = Some(host.config.bus.ack_wait.into());
    let responses = try_stream! {
        let _presence = presence;
        yield pb::SubscribeResponse { ack_wait, deliveries: Vec::new() };
        while let Some(deliveries) = queued.recv().await {
            // The engine passes over a consumer whose queue is full, until it hears from it.
            if queued.len() + 1 >= QUEUED_FRAMES {
                catch_up.notify_one();
            }
            yield pb::SubscribeResponse { ack_wait: None, deliveries };
        }
        answer(ending).await?;
    };
    with_heartbeats(responses).map(|response| response.unwrap_or_else(|| Ok(Default::default())))
}
