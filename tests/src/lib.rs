//! Suites that cross Threadle's services.
