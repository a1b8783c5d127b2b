//! The suites that run Threadle's real binaries. Each module is one subject.

mod access;
mod asks;
mod commands;
mod common;
mod control;
mod costs;
mod crashes;
mod deployments;
mod grpcurl;
mod messages;
mod notifications;
mod places;
mod plans;
mod pokes;
mod public_workflows;
mod readme;
mod real_model;
mod replicas;
mod requests;
mod retries;
mod scripts;
mod streams;
mod suspensions;
mod talk;
mod texts;
mod traces;
