//! Keeps this process alive in the ledger's eyes, and passes on the signals that it is sent.

use std::time::Duration;

use threadle_proto::{Problem, pb};
use tonic::Streaming;

use super::Ledger;

/// Moving to another step service takes less.
const CUT_OFF_AFTER: Duration = Duration::from_millis(500);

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
            let cut_off = async {
                tokio::time::sleep(CUT_OFF_AFTER).await;
                self.shared.host.contact.send_replace(false);
                std::future::pending().await
            };
            let reopened = tokio::select! {
                reopened = self.open_attendance() => reopened,
                never = cut_off => never,
            };
            self.shared.host.contact.send_if_modified(|had| !std::mem::replace(had, true));
            match reopened {
                Ok(reopened) => stream = reopened,
                Err(problem) => tracing::error!("cannot attend the ledger: {problem}"),
            }
            signals.raise_all();
            super::back_off(5).await;
        }
    }
}
