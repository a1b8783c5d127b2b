//! The built-in agent at work, and the people who talk to it: chats, tools, questions and btw.

mod btw;
mod bus;
mod chats;
mod histories;
mod local_model;
mod operate;
mod questions;
pub mod rig;
mod tools;
mod workers;
