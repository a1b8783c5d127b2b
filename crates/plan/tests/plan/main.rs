//! The plan file and the decision core, with no ledger and no agents.

mod files;
mod properties;
mod rules;
mod world;
