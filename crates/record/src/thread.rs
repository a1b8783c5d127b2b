//! A thread's ref: the one mutable record of a thread, and the entries of its logs.

use crate::human::{A_HUMAN, Exchange, Note, Question};
use crate::status::Facts;
use crate::{Millis, ObjectId, PlanId, ThreadId, Usage, canonical};

canonical! {
    pub struct Thread {
        pub id: ThreadId,
        pub origin: ObjectId,
        pub head: Option<ObjectId>,
        pub step_count: u32,
        /// What the thread is when nothing runs it, which is also what a crash leaves.
        pub rest: Rest,
        /// Why it is suspended.
        pub reason: String,
        /// A role, `$END`, or empty once it has ended.
        pub next_role: String,
        pub run: Option<Run>,
        /// What `resume` asked of the next step.
        pub resumption: Resumption,
        /// A [`Turn`](crate::Turn) that failed or was stopped since the head step.
        pub unfinished: Option<ObjectId>,
        pub usage: Usage,
        pub workflow_name: String,
        pub workflow: ObjectId,
        pub title: String,
        pub agent: String,
        pub cwd: String,
        pub labels: Vec<(String, String)>,
        pub forked_from: Option<ObjectId>,
        /// It was forked into another directory than the steps that it shares were made in.
        pub moved: bool,
        /// The hash of the request that created it.
        pub fingerprint: u64,
        pub created_at: Millis,
        pub updated_at: Millis,
        /// How many inbox entries have been acted on.
        pub inbox_cursor: u64,
        /// Notes that no step has had.
        pub notes: Vec<Note>,
        /// A human has been asked something since the head step.
        pub has_asked: bool,
        /// The plan that it is a task of, which is told whenever it ends or fails.
        pub plan: Option<PlanId>,
        /// How its coding agents' requests for permission are answered, if not as configured.
        pub permissions: String,
        pub facts: Facts,
    }
}

canonical! {
    #[derive(Copy, Default)]
    pub enum Rest {
        #[default]
        Idle = 0,
        Suspended = 1,
        Ended = 2,
        Cancelled = 3,
    }
}

canonical! {
    pub struct Resumption {
        /// Take the `$START.resume` edge.
        pub restart: bool,
        /// Text objects with extra instructions, oldest first.
        pub notes: Vec<ObjectId>,
        pub fresh_session: bool,
    }
}

canonical! {
    /// A request to advance the thread, and how far it has got.
    pub struct Run {
        pub request: Request,
        /// For a poke, a text object with the instruction.
        pub poke: Option<ObjectId>,
        pub agent: String,
        pub until_role: String,
        /// Go idle after this many steps.
        pub count: Option<u32>,
        pub max_steps: u32,
        pub max_tokens: Option<u64>,
        pub max_time: Option<Millis>,
        pub started_at: Millis,
        /// The number of the event before the run's first.
        pub cursor: u64,
        pub steps: u32,
        pub tokens: u64,
        /// How often the current turn has failed for a transient cause.
        pub failures: u32,
        pub wait: Option<Wait>,
        /// Go idle after the current step.
        pub pausing: bool,
        /// The trace of the call that asked for it, which whoever takes it over continues.
        pub traceparent: String,
    }
}

canonical! {
    /// Identifies a call that changes state.
    pub struct Request {
        pub id: String,
        /// A hash of what was asked, to tell a retry from another use of the id.
        pub fingerprint: u64,
    }
}

canonical! {
    pub struct Wait {
        pub waiting_for: String,
        pub reason: String,
        /// Absent if only an inbox entry ends the wait.
        pub until: Option<Millis>,
    }
}

canonical! {
    pub enum Event {
        StepMade(ObjectId) = 0,
        StateChanged(StateChange) = 1,
        Question(Box<Question>) = 4,
        Btw(Box<Exchange>) = 5,
    }
}

canonical! {
    pub struct StateChange {
        /// Absent while the thread is running.
        pub rest: Option<Rest>,
        pub reason: String,
        pub waiting_for: String,
        pub at: Millis,
        /// Keeps an attempt that did not finish readable after the thread has moved on.
        pub unfinished: Option<ObjectId>,
    }
}

canonical! {
    /// An inbox entry. Those for a run name its request id, so a late one cannot hit the next run.
    pub enum Mail {
        /// What a parked turn was waiting for has happened.
        Wake = 0,
        Pause(String) = 1,
        Stop(String) = 2,
        Cancel(String) = 3,
        /// A question was asked, or is no longer open.
        Question(Box<Question>) = 4,
        /// The ref of a btw, which the owner of the live turn is to answer.
        Btw(String) = 5,
        /// A btw is over, and may have left a note.
        Told(Box<Exchange>) = 6,
    }
}

impl Run {
    pub fn waits_for_human(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.waiting_for == A_HUMAN)
    }
}

impl Thread {
    pub const REF_PREFIX: &str = "thread/";

    pub fn ref_name(id: ThreadId) -> String {
        format!("{}{id}", Self::REF_PREFIX)
    }
}
