//! Status documents: what they hold, how they change, and what a supervisor is told of them.
//!
//! Apart from looking for a git root and asking the machine's name, nothing here does I/O.

mod calls;
mod place;
mod scrub;

pub use calls::note_calls;
pub use place::{BadProject, check_project, device, facts, folder_of, git_root_name, project_of};
pub use scrub::{clipped, line, scrubbed};
