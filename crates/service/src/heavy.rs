//! Keeps work on a large text from stalling every other task.

use tokio::runtime::{Handle, RuntimeFlavor};

const LIGHT_BYTES: usize = 256 << 10;

/// Runs `work`, whose time grows with `bytes`.
pub fn heavy<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > LIGHT_BYTES && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}
