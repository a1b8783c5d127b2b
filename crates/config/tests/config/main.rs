//! The config file, as an operator writes it.

mod acp;
mod agents;
mod faults;
mod files;

use std::path::Path;

use threadle_config::{Config, ConfigError};

/// Every TOML example in the manual, which together form one file.
fn manual() -> String {
    let blocks = include_str!("../../../../docs/configuration.md").split("```toml\n").skip(1);
    blocks.map(|block| block.split("```").next().unwrap()).collect()
}

fn try_parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, Path::new("/etc/threadle/config.toml"), "/data".into())
}

fn parse(text: &str) -> Config {
    try_parse(text).unwrap()
}
