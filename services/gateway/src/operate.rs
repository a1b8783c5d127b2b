//! Grants agents the tools that drive Threadle itself, with the rights of whoever made the session.

use std::sync::Arc;

use threadle_client::{Client, Problem, pb};
use threadle_config::{OVERSEE, STEER};
use threadle_operate::supervisor;
use threadle_service::{Transport, auth};
use threadle_tools::Tool;

use crate::{Extension, Extensions, ToolUser};

struct Operate {
    grant: &'static str,
    front: Transport,
}

impl Operate {
    fn client(&self, user: &ToolUser) -> Client {
        Client::new(auth::on_behalf(self.front.clone(), user.maker.as_ref()))
    }
}

impl Extension for Operate {
    fn tools(&self, user: &ToolUser) -> Vec<Arc<dyn Tool>> {
        threadle_operate::tools(self.grant, &self.client(user))
    }
}

/// One of a supervisor's two grants.
struct Supervise(Operate);

#[tonic::async_trait]
impl Extension for Supervise {
    fn tools(&self, user: &ToolUser) -> Vec<Arc<dyn Tool>> {
        let tools =
            if self.0.grant == STEER { supervisor::steering } else { supervisor::overseeing };
        tools(&self.0.client(user), &user.session_id)
    }

    async fn briefing(
        &self,
        user: &ToolUser,
        prompt: &str,
        bytes: usize,
    ) -> Result<String, Problem> {
        if self.0.grant == STEER {
            return Ok(String::new());
        }
        let request = pb::GetBriefingRequest {
            session_id: user.session_id.clone(),
            message: prompt.to_owned(),
            max_bytes: bytes.try_into().unwrap_or(u32::MAX),
        };
        self.0.client(user).briefing(request).await
    }
}

/// `front` reaches every public service, as a client's connection does.
pub fn operating_tools(front: &Transport) -> Extensions {
    let operate = |grant| Operate { grant, front: front.clone() };
    let extension = |&grant| (grant, Arc::new(operate(grant)) as Arc<_>);
    let supervising = [OVERSEE, STEER].map(|it| (it, Arc::new(Supervise(operate(it))) as Arc<_>));
    threadle_operate::GRANTS.iter().map(extension).chain(supervising).collect()
}
