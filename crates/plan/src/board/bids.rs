//! Negotiated roles. Each candidate is asked for a bid, the best one takes the task, and the next
//! best takes over when the winner's tries are spent.

use serde_json::json;
use threadle_reply::excerpt;

use super::{Board, Decision, Task};
use crate::Performer;
use crate::record::{Duty, Slot};

const ANNOUNCED_CHARS: usize = 4000;

impl Task {
    /// The agent that a helper runs as. For a bidder, that is the candidate.
    pub fn agent(&self) -> &str {
        match &self.spec.performer {
            Performer::Agent(agent) => agent,
            Performer::Workflow(_) | Performer::Candidates(_) => "",
        }
    }

    /// A bidder's confidence, if it has bid.
    pub fn confidence(&self) -> Option<f64> {
        self.rated("confidence").filter(|_| self.reported("$status") == "bid")
    }

    /// Why a bidder bid as it did, or why it gave no answer.
    pub fn bid_reason(&self) -> &str {
        if self.report.is_empty() { &self.jobs[0].reason } else { self.reported("reason") }
    }
}

impl Board {
    /// The agent whose turn it is. `None` if bids were asked for, or the job failed for want of any.
    pub(super) fn negotiate(
        &mut self,
        slot: Slot,
        prompt: &str,
        out: &mut Decision,
    ) -> Option<String> {
        let index = slot.task as usize;
        let task = &self.tasks[index];
        if let (Performer::Candidates(candidates), []) = (&task.spec.performer, self.bids(index)) {
            let candidates = candidates.clone();
            let news = json!({
                "candidates": candidates,
                "prompt": excerpt(prompt, ANNOUNCED_CHARS),
                "seconds": task.spec.bid_timeout.as_secs_f64(),
            });
            self.publish("task.announce", slot, news, out);
            candidates.iter().for_each(|it| self.call_helper(Duty::Bid, Some(index), it, out));
            return None;
        }
        let place = self.job(slot).failures / (task.spec.retries + 1);
        let Some(winner) = self.ranking(index).get(place as usize).copied() else {
            let bidders = self.bids(index).iter().map(|&bid| &self.tasks[bid]);
            let answers: Vec<_> = bidders
                .map(|bidder| format!("{}: {}", bidder.agent(), excerpt(bidder.bid_reason(), 200)))
                .collect();
            self.fail_job(slot, format!("no candidate bid for it ({})", answers.join("; ")), out);
            return None;
        };
        if !task.awards.iter().any(|agent| agent == winner.agent()) {
            let news = json!({
                "agent": winner.agent(),
                "confidence": winner.confidence(),
                "reason": winner.bid_reason(),
            });
            self.publish("task.award", slot, news, out);
        }
        Some(winner.agent().to_owned())
    }

    /// How many failures a job of this task may have before it fails for good.
    pub(super) fn tries(&self, index: usize) -> u32 {
        (self.tasks[index].spec.retries + 1) * self.ranking(index).len().max(1) as u32
    }

    pub(super) fn open_bid(&mut self, subject: usize, bidder: usize) {
        self.tasks[subject].bids.push(bidder);
        self.tasks[subject].open_bids += 1;
        self.withdraw(subject);
    }

    pub(super) fn close_bid(&mut self, bidder: usize) {
        if let Some(subject) = self.tasks[bidder].subject {
            self.tasks[subject].open_bids -= 1;
            self.offer(subject);
        }
    }

    pub(super) fn note_award(&mut self, index: usize, agent: &str) {
        let task = &mut self.tasks[index];
        let is_negotiated = matches!(task.spec.performer, Performer::Candidates(_));
        if is_negotiated && !task.awards.iter().any(|earlier| earlier == agent) {
            task.awards.push(agent.to_owned());
        }
    }

    fn bids(&self, index: usize) -> &[usize] {
        &self.tasks[index].bids[self.tasks[index].first_bid..]
    }

    /// The bidders, best first. The sort is stable, so a tie goes to the candidate listed first.
    fn ranking(&self, index: usize) -> Vec<&Task> {
        let bidders = self.bids(index).iter().map(|&bid| &self.tasks[bid]);
        let mut bids: Vec<_> = bidders.filter_map(|it| Some((it.confidence()?, it))).collect();
        bids.sort_by(|(first, _), (second, _)| second.total_cmp(first));
        bids.into_iter().map(|(_, bidder)| bidder).collect()
    }
}
