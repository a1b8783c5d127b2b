//! A request to run threads, in a form that can be handed to another process.

use serde::{Deserialize, Serialize};
use threadle_client::{Client, Problem, ThreadEvents, pb};

#[derive(Serialize, Deserialize)]
pub enum Job {
    Run(pb::RunThreadRequest),
    Execute(pb::ExecuteThreadRequest),
    Resume(pb::ResumeThreadRequest),
    Poke(pb::PokeThreadRequest),
}

impl Job {
    /// The run's events, to its end.
    pub fn follow(mut self, client: &Client, detail: pb::Detail) -> ThreadEvents {
        self.options().set_detail(detail);
        match self {
            Self::Run(request) => client.run(request),
            Self::Execute(request) => client.execute(request),
            Self::Resume(request) => client.resume(request),
            Self::Poke(request) => client.poke(request),
        }
    }

    /// Returns as soon as the run is stored.
    pub async fn submit(mut self, client: &Client) -> Result<pb::RunResult, Problem> {
        self.options().detach = true;
        self.follow(client, pb::Detail::Result).result().await
    }

    fn options(&mut self) -> &mut pb::RunOptions {
        let options = match self {
            Self::Run(request) => &mut request.options,
            Self::Execute(request) => &mut request.options,
            Self::Resume(request) => &mut request.options,
            Self::Poke(request) => &mut request.options,
        };
        options.get_or_insert_default()
    }
}
