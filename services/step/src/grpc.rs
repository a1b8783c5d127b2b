//! The two gRPC services.

mod ledger;
mod steps;

pub use ledger::LedgerService;
pub use steps::Steps;
