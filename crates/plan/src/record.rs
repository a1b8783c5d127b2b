//! A plan's ref, and the entries of its logs. The ref stays small however many tasks there are:
//! what became of each is in the events.

use threadle_record::human::Question;
use threadle_record::thread::Rest;
use threadle_record::{Millis, ObjectId, PlanId, ThreadId, canonical};

canonical! {
    pub struct Plan {
        pub id: PlanId,
        pub name: String,
        pub title: String,
        /// The plan's files, as a workflow object. A goal has none.
        pub source: Option<ObjectId>,
        /// A text object with the input, or the goal.
        pub input: ObjectId,
        /// The workflows that it names, as they were when it began.
        pub workflows: Vec<(String, ObjectId)>,
        pub solving: Option<Solving>,
        pub agent: String,
        pub cwd: String,
        pub parallel: u32,
        /// The hash of the request that created it.
        pub fingerprint: u64,
        pub state: State,
        pub reason: String,
        /// How often it has been resumed.
        pub resumes: u32,
        pub finished: u32,
        pub total: u32,
        pub created_at: Millis,
        pub updated_at: Millis,
        /// How many inbox entries have been acted on.
        pub inbox_cursor: u64,
    }
}

impl Plan {
    pub const REF_PREFIX: &str = "plan/";

    pub fn ref_name(id: PlanId) -> String {
        format!("{}{id}", Self::REF_PREFIX)
    }
}

canonical! {
    /// How a goal is pursued.
    #[derive(Copy)]
    pub struct Solving {
        /// Results are scored, and weak ones split again.
        pub adaptive: bool,
        /// The bits of an `f64`.
        pub quality_threshold: u64,
        pub max_iterations: u32,
    }
}

canonical! {
    #[derive(Copy, Default)]
    pub enum State {
        /// Clients see it as idle if its command has died.
        #[default]
        Running = 0,
        Failed = 1,
        Ended = 2,
        Cancelled = 3,
    }
}

canonical! {
    /// One job: a task's position on the board, and which of its items, or 0 if it has none.
    #[derive(Copy, PartialOrd, Ord)]
    pub struct Slot {
        pub task: u32,
        pub item: u32,
    }
}

canonical! {
    /// What a task is for. All but `Work` are the plan's own helpers.
    #[derive(Copy, Default)]
    pub enum Duty {
        #[default]
        Work = 0,
        Bid = 1,
        Reflect = 2,
        Replan = 3,
        Split = 4,
        Evaluate = 5,
        Combine = 6,
    }
}

canonical! {
    pub enum Event {
        /// The plan came to rest, or was resumed, and why.
        StateChanged((State, String)) = 0,
        /// A task with `for_each` got its items, as a JSON array.
        Expanded((u32, String)) = 1,
        Started(Start) = 2,
        Finished(Finish) = 3,
        /// An attempt failed, and why.
        Failed((Slot, String)) = 4,
        /// A helper joined the board.
        Called(Call) = 5,
        /// The open reflection has a valid revision.
        Proposed(Revision) = 6,
        Adopted = 7,
        /// The open reflection came to nothing, and why.
        Rejected(String) = 8,
        /// A job shared an intermediate result, as JSON.
        Shared((Slot, String)) = 9,
        /// A job waits for another task's result.
        Asked(Ask) = 10,
        /// The question with this correlation id is no longer open.
        Answered(String) = 11,
    }
}

canonical! {
    pub struct Start {
        pub slot: Slot,
        pub thread: ThreadId,
        /// Empty if the config chooses.
        pub agent: String,
    }
}

canonical! {
    pub struct Finish {
        pub slot: Slot,
        pub step: ObjectId,
        /// A helper's output, as JSON, so that a replay needs to read no step.
        pub report: String,
    }
}

canonical! {
    pub struct Call {
        pub duty: Duty,
        /// The task that it is about.
        pub subject: Option<u32>,
        pub agent: String,
    }
}

canonical! {
    pub struct Revision {
        /// The whole revised plan file, as JSON.
        pub definition: String,
        /// A line for each task that it adds, changes or removes.
        pub changes: Vec<String>,
    }
}

canonical! {
    pub struct Ask {
        /// The thread that asks.
        pub thread: ThreadId,
        /// The name of the task whose result is wanted.
        pub task: String,
        /// Where the answer goes on the bus.
        pub address: String,
        pub correlation_id: String,
    }
}

canonical! {
    /// An inbox entry.
    pub enum Mail {
        /// Something that the plan waits for may have happened.
        Wake = 0,
        Rested(Rested) = 1,
        Resume = 2,
        Cancel = 3,
        /// A question has changed. It has the tag that it has in a thread's mail.
        Question(Box<Question>) = 4,
        Shared((ThreadId, String)) = 5,
        Asked(Ask) = 6,
    }
}

canonical! {
    /// One of the plan's threads has ended, suspended or been cancelled.
    pub struct Rested {
        pub thread: ThreadId,
        pub rest: Rest,
        pub reason: String,
        pub head: Option<ObjectId>,
    }
}
