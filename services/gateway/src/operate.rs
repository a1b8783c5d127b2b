//! Grants agents the tools that drive Threadle itself, with the rights of whoever made the session.

use std::sync::Arc;

use threadle_client::{Client, Problem, pb};
use threadle_config::{OVERSEE, STEER};
use threadle_operate::{operating, planning, supervisor};
use threadle_service::{Transport, auth};
use threadle_tools::Tool;

use crate::{Extension, Extensions, ToolUser};

type Tools = fn(&Client) -> Vec<Arc<dyn Tool>>;

const GRANTS: [(&str, Tools); 4] = [
    ("operate", operating),
    ("plans", planning),
    (OVERSEE, supervisor::overseeing),
    (STEER, supervisor::steering),
];

struct Operate {
    grant: &'static str,
    tools: Tools,
    front: Transport,
}

impl Operate {
    fn client(&self, user: &ToolUser) -> Client {
        Client::new(auth::on_behalf(self.front.clone(), user.maker.as_ref()))
    }
}

#[tonic::async_trait]
impl Extension for Operate {
    fn tools(&self, user: &ToolUser) -> Vec<Arc<dyn Tool>> {
        (self.tools)(&self.client(user))
    }

    async fn briefing(
        &self,
        user: &ToolUser,
        prompt: &str,
        bytes: usize,
    ) -> Result<String, Problem> {
        if self.grant != OVERSEE {
            return Ok(String::new());
        }
        let request = pb::GetBriefingRequest {
            session_id: user.session_id.clone(),
            message: prompt.to_owned(),
            max_bytes: bytes.try_into().unwrap_or(u32::MAX),
        };
        self.client(user).briefing(request).await
    }
}

/// `front` reaches every public service, as a client's connection does.
pub fn operating_tools(front: &Transport) -> Extensions {
    let extension =
        |grant, tools| Arc::new(Operate { grant, tools, front: front.clone() }) as Arc<_>;
    GRANTS.map(|(grant, tools)| (grant, extension(grant, tools))).into()
}
