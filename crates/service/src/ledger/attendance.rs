//! Keeps this process alive in the ledger's eyes, and passes on the signals that it is sent.

use threadle_proto::{Problem, pb};
use tonic::Streaming;

use super::Ledger;

impl Ledger {
    /// Returns once the ledger knows this owner. Commands that only read never pay for it.
    pub async fn attend(&self) -> Result<(), Problem> {
        let begin = async || {
            let stream = self.open_attendance().await?;
            self.shared.host.spawn(self.patient().keep_attending(stream));
            Ok::<_, Problem>(())
        };
        self.shared.attending.get_or_try_init(begin).await.copied()
    }

    async fn open_attendance(&self) -> Result<Streaming<pb::AttendResponse>, Problem> {
        let request = pb::AttendRequest { owner: self.shared.owner.clone() };
        self.call(request, |mut client, request| async move { client.attend(request).await }).await
    }

    async fn keep_attending(self, mut stream: Streaming<pb::AttendResponse>) {
        let signals = &self.shared.signals;
        loop {
            while let Ok(Some(response)) = stream.message().await {
                response.names.iter().for_each(|name| signals.raise(name));
                if response.missed {
                    signals.raise_all();
                }
            }
            match self.open_attendance().await {
                Ok(reopened) => stream = reopened,
                Err(problem) => tracing::error!("cannot attend the ledger: {problem}"),
            }
            signals.raise_all();
            super::back_off(5).await;
        }
    }
}
