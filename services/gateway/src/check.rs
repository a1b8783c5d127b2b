//! Finds out whether an agent could take a turn. No prompt is sent, so it costs nothing.

use threadle_config::{AgentKind, Llm};
use threadle_proto::{Problem, pb};
use threadle_service::{problems, process};
use tonic::Code;

use crate::Gateway;

impl Gateway {
    pub async fn check_agent(&self, name: &str) -> Result<pb::CheckAgentResponse, Problem> {
        let agent =
            self.host.config.agent(name).map_err(|error| problems::unknown_agent(&error))?;
        let ready = pb::CheckAgentResponse::default();
        let checked = match &agent.kind {
            AgentKind::Acp(config) => self.try_out(config).await.map_err(|error| error.to_string()),
            AgentKind::Llm(llm) => self.check_model(llm).await.map(|()| ready),
            AgentKind::Command(config) => process::find(&config.command[0])
                .map(|path| pb::CheckAgentResponse { program: path.display().to_string(), ..ready })
                .ok_or_else(|| format!("there is no program {}", config.command[0])),
            AgentKind::Worker if !self.worker_counts().await?.contains_key(name) => {
                Err("no worker is connected".to_owned())
            }
            AgentKind::Worker | AgentKind::Rehearsal => Ok(ready),
        };
        checked.map_err(|cause| {
            let message = format!("the agent {name} cannot work: {cause}");
            Problem::new(Code::FailedPrecondition, "AGENT_NOT_READY", message)
        })
    }

    async fn check_model(&self, llm: &Llm) -> Result<(), String> {
        self.models.check(llm).await.map_err(|error| error.to_string())?;
        self.toolbox.tools(&llm.tools).await.map(drop).map_err(|error| error.to_string())
    }
}
