//! A thread's own rule for its coding agents' requests for permission.

use threadle_config::{AgentKind, Permissions};
use threadle_proto::Problem;
use threadle_record::thread::Thread;
use threadle_service::{Mode, problems};
use tonic::Code;

use crate::Threads;

impl Threads {
    /// Empty text leaves the thread's rule as it is.
    pub fn set_permissions(&self, thread: &mut Thread, name: &str) -> Result<(), Problem> {
        if name.is_empty() {
            return Ok(());
        }
        if self.host.mode == Mode::Server {
            let message = "a server takes permissions only from its config";
            return Err(Problem::new(Code::PermissionDenied, "PERMISSIONS_NOT_LOCAL", message)
                .hint(
                    "set the agent's `permissions` there, or answer its question with `yes to all`",
                ));
        }
        Permissions::named(name)
            .ok_or_else(|| problems::invalid("permissions must be ask, allow or deny"))?;
        thread.permissions = name.to_owned();
        Ok(())
    }

    /// Warns whoever leaves a run unattended that it will come to a stop.
    pub async fn will_stop_to_ask(&self, thread: &Thread) -> Result<Option<String>, Problem> {
        let (Some(run), config) = (&thread.run, &self.host.config) else { return Ok(None) };
        let place = self.place(&self.ledger, thread.origin, None).await?;
        let chosen = [&run.agent, &thread.agent].into_iter().find(|name| !name.is_empty());
        let asks = |name: &&str| {
            config.agent(name).is_ok_and(|agent| match &agent.kind {
                AgentKind::Acp(acp) => {
                    Permissions::named(&thread.permissions).unwrap_or(acp.permissions)
                        == Permissions::Ask
                }
                _ => false,
            })
        };
        let mut agents = place.workflow().roles().iter().filter_map(|role| {
            config.agent_for(chosen.map(String::as_str), &thread.workflow_name, &role.name).ok()
        });
        Ok(agents.find(asks).map(|agent| {
            format!(
                "the agent {agent} will stop to ask for permission; see `threadle question list`"
            )
        }))
    }
}
