//! What the user can say about the export outside the `OTEL_*` variables.

use crate::output::address::Listen;

/// From the command line or the configuration file. They win over variables, a signal's own included.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flags<'a> {
    pub endpoint: Option<&'a str>,
    pub protocol: Option<Protocol>,
    pub gate: Option<Listen>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Protocol {
    #[value(name = "http/protobuf")]
    HttpProtobuf,
    #[value(name = "http/json")]
    HttpJson,
    Grpc,
}
