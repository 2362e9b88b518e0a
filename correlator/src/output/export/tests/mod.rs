pub mod collector;
mod config;
mod delivery;
mod queue;
mod replies;

use super::{Config, Flags, Settings};

/// Resolves with no flags.
fn resolve(variables: &[(&str, &str)]) -> Option<Config> {
    settings(Flags::default(), variables).export
}

/// A name that does not start with `OTEL_` or `CORRELATOR_` is short for `OTEL_EXPORTER_OTLP_…`.
pub fn settings(flags: Flags, variables: &[(&str, &str)]) -> Settings {
    Settings::resolve(flags, environment(variables)).unwrap()
}

fn environment(variables: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
    move |wanted| {
        let wanted = wanted.strip_prefix("OTEL_EXPORTER_OTLP_").unwrap_or(wanted);
        variables.iter().rfind(|(name, _)| *name == wanted).map(|(_, value)| (*value).to_owned())
    }
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(plain, flate2::Compression::fast());
    std::io::copy(&mut encoder, &mut packed).unwrap();
    packed
}
