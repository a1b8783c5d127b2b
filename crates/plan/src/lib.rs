//! The plan file format, its validation, and the rules by which a plan advances.
//!
//! Only [`read`] touches the disk. A plan's state is a [`Board`], which changes only by applying
//! [events](record::Event), so replaying a plan's log gives the same board in any process.

mod board;
mod file;
pub mod record;
mod revision;
mod roles;

pub use board::{
    Board, Decision, Effect, Flow, Job, JobState, Launch, Missing, Reflection, Setup, Task, Verdict,
};
pub use file::{Adaptive, Definition, ForEach, MAX_PARALLEL, Named, Performer, Spec, read};
pub use roles::workflow_name;
