//! The servers of a config file: one that `--server` names, or all of them together.

use std::path::Path;

use steadfast::registry::{Config, ConfigError, Registry, ServerConfig};

use super::{Inputs, Options};
use crate::print;
use crate::status::Failure;

pub fn server(file: &Path, inputs: &Inputs, name: Option<&str>) -> Result<ServerConfig, Failure> {
    let config = inputs.read_config(file)?;
    if let Some(server) = name.and_then(|name| config.server(name)) {
        warn(server);
        return Ok(server.clone());
    }
    let flaw = name.map_or("this command needs --server NAME".into(), |name| {
        format!("there is no server {name:?}")
    });
    let names: Vec<_> = config.servers().iter().map(ServerConfig::name).collect();
    Err(Failure::usage(format!("{}: {flaw}; the servers are {names:?}", file.display())))
}

/// This starts nothing: each server's first call does.
pub fn registry(config: &Config, options: &Options) -> Result<Registry, Failure> {
    // Clients are built with their idempotent tools, and only a registry can split `server__tool`.
    // So a first registry, which starts nothing, resolves the names.
    let (names, mut replayable) = (Registry::new(), Vec::new());
    names.load(config);
    let always = options.idempotent.iter().map(|name| ("--idempotent", name, None));
    let with_argument = options.idempotency_argument.iter();
    let with_argument = with_argument.map(|(name, it)| ("--idempotency-argument", name, Some(it)));
    for (flag, name, argument) in always.chain(with_argument) {
        let (client, tool) =
            names.route(name).map_err(|it| Failure::usage(format!("{flag} {it}")))?;
        replayable.push((client.name().to_owned(), tool, argument));
    }
    let (registry, adjust) = (Registry::new(), options.adjuster()?);
    registry.load_with(config, |name, builder| {
        let own = replayable.iter().filter(|(server, ..)| server == name);
        own.fold(adjust(builder), |builder, (_, tool, argument)| match argument {
            Some(argument) => builder.idempotency_argument(*tool, *argument),
            None => builder.idempotent_tools([*tool]),
        })
    });
    Ok(registry)
}

/// A proxy that is among its own servers would start copies of itself without end.
pub fn refuse_own_proxy(file: &Path, config: &Config) -> Result<(), Failure> {
    let is_own = |server: &&ServerConfig| {
        let shown = serde_json::json!(server);
        let args = Vec::from_iter(
            shown["args"].as_array().into_iter().flatten().filter_map(|it| it.as_str()),
        );
        let words = Vec::from_iter(args.iter().flat_map(|it| it.split([' ', '='])));
        let names = |flags: &[&str]| flags.iter().any(|flag| words.contains(flag));
        let directory = Path::new(shown["cwd"].as_str().unwrap_or("."));
        let is_file =
            |path: &Path| directory.join(path).canonicalize().ok() == file.canonicalize().ok();
        let is_steadfast = shown["command"].as_str().is_some_and(|it| it.ends_with("steadfast"));
        let is_default = is_steadfast
            && !names(&["--config", "--", "--url", "--session"])
            && super::default_config().is_some_and(|it| is_file(&it));
        server.is_enabled()
            && names(&["proxy"])
            && !names(&["--server"])
            && (is_default || args.iter().chain(&words).any(|it| is_file(it.as_ref())))
    };
    config.servers().iter().find(is_own).map_or(Ok(()), |server| {
        Err(Failure::usage(format!(
            "{}: server {:?} is a proxy for this very file; move it to another",
            file.display(),
            server.name()
        )))
    })
}

pub fn warn(server: &ServerConfig) {
    server.warnings().iter().for_each(|warning| print::message(&warning.to_string()));
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error.to_string())
    }
}
