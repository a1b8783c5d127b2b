//! Grants agents the tools that drive Threadle itself, with the rights of whoever made the session.

use std::sync::Arc;

use threadle_client::Client;
use threadle_service::{Transport, auth};
use threadle_tools::Tool;

use crate::{Extension, Extensions, ToolUser};

struct Operate {
    grant: &'static str,
    front: Transport,
}

impl Extension for Operate {
    fn tools(&self, user: &ToolUser) -> Vec<Arc<dyn Tool>> {
        let client = Client::new(auth::on_behalf(self.front.clone(), user.maker.as_ref()));
        threadle_operate::tools(self.grant, &client)
    }
}

/// `front` reaches every public service, as a client's connection does.
pub fn operating_tools(front: &Transport) -> Extensions {
    let extension = |&grant| (grant, Arc::new(Operate { grant, front: front.clone() }) as Arc<_>);
    threadle_operate::GRANTS.iter().map(extension).collect()
}
