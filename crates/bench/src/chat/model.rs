//! A stand-in for a model on the OpenAI API, which takes no time to think.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const TOKEN: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"word \"}}]}\n\n";
const END: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n\
                   data: [DONE]\n\n";

pub struct Model {
    pub url: String,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Model {
    /// A reply has five quick tokens. With a `crowd`, it has twenty a second until that many
    /// replies have begun, and then a hundred more.
    pub async fn start(crowd: Option<usize>) -> anyhow::Result<Self> {
        let (tokens, pause) = if crowd.is_some() { (100, 50) } else { (5, 1) };
        let begun = Arc::new(AtomicUsize::new(0));
        let answer = move |_request: Bytes| async move {
            begun.fetch_add(1, Ordering::Relaxed);
            let events = async_stream::stream! {
                let mut left = tokens;
                while left > 0 {
                    yield Ok::<_, Infallible>(TOKEN);
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                    left -= usize::from(begun.load(Ordering::Relaxed) >= crowd.unwrap_or(0));
                }
                yield Ok(END);
            };
            ([("content-type", "text/event-stream")], Body::from_stream(events))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let server = axum::serve(listener, Router::new().fallback(answer)).into_future();
        Ok(Self { url, _server: AbortOnDropHandle::new(tokio::spawn(server)) })
    }

    /// Makes it the default agent, with tools that it never calls.
    pub fn config(&self) -> String {
        format!(
            "default_agent = 'model'\n[providers.bench]\napi = 'openai'\nbase_url = '{}'\n\
             [agents.model]\nkind = 'llm'\nmodel = 'bench/m'\ntools = ['read']",
            self.url
        )
    }
}
