//! Tools that `main` hands the gateway: those that are written over Threadle's public client.

use std::collections::HashMap;
use std::sync::Arc;

pub use threadle_operate::bus::Incoming;
use threadle_proto::Problem;
use threadle_record::chat::Rights;
use threadle_tools::Tool;

/// By the name that grants each in an agent's `tools`.
pub type Extensions = HashMap<&'static str, Arc<dyn Extension>>;

#[tonic::async_trait]
pub trait Extension: Send + Sync {
    /// The tools for one turn. Their specs must be the same each time, for providers' caches.
    fn tools(&self, user: &ToolUser) -> Vec<Arc<dyn Tool>>;

    /// What has come for the agent. It is asked before each request to the model.
    async fn incoming(&self, _user: &ToolUser) -> Option<Incoming> {
        None
    }

    /// What to send the model after a turn's prompt, within `bytes`. It is not recorded.
    async fn briefing(
        &self,
        _user: &ToolUser,
        _prompt: &str,
        _bytes: usize,
    ) -> Result<String, Problem> {
        Ok(String::new())
    }
}

/// Whose turn it is.
#[derive(Clone, Debug, Default)]
pub struct ToolUser {
    pub agent: String,
    pub session_id: String,
    /// Empty in a chat.
    pub thread_id: String,
    pub role: String,
    /// Whoever made the chat, for `threadle_service::auth::on_behalf`.
    pub maker: Option<Rights>,
}
