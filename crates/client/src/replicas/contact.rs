//! Leaves a replica that is cut off from the ledger, and that would hold its calls for as long.
//!
//! Its calls are given up only if another replica could take them. When the ledger itself is away,
//! every replica is cut off, and turns that are running ride that out.

use std::task::Poll;
use std::time::Duration;

use http_body::Body as _;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{Health, Known, Replica};
use crate::body::adapt;

/// The name under which a server's health says whether it reaches the ledger, or its database.
pub const LEDGER_CONTACT: &str = "threadle.ledger-contact";

/// Longer than the time between the returns of two replicas after an outage.
const LEAVE_AFTER: Duration = Duration::from_secs(2);
const WATCH_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(super) async fn watch_contact(replica: Replica, known: watch::Sender<Known>) {
    let report = |is_cut_off| {
        known.send_modify(|now| now.change(replica.id, |entry| entry.is_cut_off = is_cut_off));
    };
    let follow = async {
        loop {
            let request = HealthCheckRequest { service: LEDGER_CONTACT.to_owned() };
            if let Ok(reports) = HealthClient::new(replica.channel.clone()).watch(request).await {
                let mut reports = reports.into_inner();
                while let Ok(Some(latest)) = reports.message().await {
                    report(latest.status() == ServingStatus::NotServing);
                }
                report(false);
            }
            sleep(WATCH_AGAIN_AFTER).await;
        }
    };
    let is_worse_off = |now: &Known| {
        now.replicas.get(&replica.id).is_some_and(|entry| entry.is_cut_off)
            && now.best() == Some(Health::Serving)
    };
    let leave = async {
        loop {
            // Not kept, since the watches end once nobody else has a receiver.
            let is_leaving = is_worse_off(&known.borrow())
                && timeout(LEAVE_AFTER, known.subscribe().wait_for(|now| !is_worse_off(now)))
                    .await
                    .is_err();
            if is_leaving {
                known.send_modify(|now| {
                    now.change(replica.id, |entry| std::mem::take(&mut entry.replica.left).cancel())
                });
            }
            sleep(LEAVE_AFTER / 4).await;
        }
    };
    tokio::join!(follow, leave);
}

pub(super) fn left_behind() -> Status {
    Status::unavailable("the replica is cut off from the ledger")
}

/// A response that fails once its replica has been left.
pub(super) fn until_left(response: Body, left: CancellationToken) -> Body {
    let mut left = Box::pin(left.cancelled_owned());
    adapt(response, move |body, context| match body.poll_frame(context) {
        Poll::Pending => left.as_mut().poll(context).map(|()| Some(Err(left_behind()))),
        frame => frame,
    })
}
