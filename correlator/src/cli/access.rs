//! Who may send to the gate: its TLS options, and the refusal to leave it open to the network by mistake.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::config::GateTable;
use crate::{
    gate::{Certificates, TlsFiles},
    output::Listen,
};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Access to the gate")]
pub struct Access {
    /// Serve TLS with this PEM certificate and its chain; renewed files are picked up
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// That certificate's PEM key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Serve only clients with a certificate from one of these PEM authorities
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback without client certificates, since something else guards the port
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    allow_unauthenticated: Option<bool>,
}

impl Access {
    /// Gives nothing if there is no gate, or it is to serve without TLS.
    pub fn certificates(&self, gate: Option<Listen>, config: &GateTable) -> Result<Option<Certificates>> {
        let Some(gate) = gate else {
            ensure!(*self == Self::default(), "the options for access to the gate need --gate");
            return Ok(None);
        };
        self.files(gate, config)?.map(Certificates::load).transpose()
    }

    fn files(&self, gate: Listen, config: &GateTable) -> Result<Option<TlsFiles>> {
        let settings = [
            (&self.tls_cert, &config.tls_cert),
            (&self.tls_key, &config.tls_key),
            (&self.tls_client_ca, &config.tls_client_ca),
        ];
        let [certificate, key, client_authority] =
            settings.map(|(flag, key)| flag.clone().or_else(|| Some(key.as_ref()?.0.clone())));
        let is_guarded = client_authority.is_some()
            || gate.is_loopback()
            || self.allow_unauthenticated.unwrap_or(config.allow_unauthenticated);
        ensure!(
            is_guarded,
            "the gate would serve anyone who can reach {gate}; give --tls-cert, --tls-key and --tls-client-ca, \
             or --allow-unauthenticated if a mesh or a firewall guards the port"
        );
        match (certificate, key) {
            (Some(certificate), Some(key)) => Ok(Some(TlsFiles { certificate, key, client_authority })),
            (None, None) if client_authority.is_none() => Ok(None),
            _ => bail!("TLS needs both --tls-cert and --tls-key"),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::config::Config;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        access: Access,
    }

    fn outcome(listen: &str, flags: &str, config: &str) -> String {
        let access = Flags::parse_from(["gate"].into_iter().chain(flags.split_whitespace())).access;
        match access.files(listen.parse().unwrap(), &Config::parse(config).unwrap().gate) {
            Ok(None) => "clear".into(),
            Ok(Some(files)) => format!("{:?} {:?}", files.certificate, files.client_authority),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn beyond_loopback_the_gate_needs_client_certificates_or_the_switch() {
        const TLS: &str = "--tls-cert c --tls-key k";
        for listen in ["4317", "localhost:4317", "[::1]:4317", "[::ffff:127.0.0.2]:4317"] {
            assert_eq!(outcome(listen, "", ""), "clear");
            assert_eq!(outcome(listen, TLS, ""), r#""c" None"#);
        }
        for listen in ["0.0.0.0:4317", "[::]:4317", "192.0.2.1:4317"] {
            for flags in ["", TLS, "--allow-unauthenticated=false"] {
                assert!(outcome(listen, flags, "").contains(&format!("anyone who can reach {listen};")));
            }
            assert_eq!(outcome(listen, "--allow-unauthenticated", ""), "clear");
            assert_eq!(outcome(listen, "", "gate.allow_unauthenticated = true"), "clear");
            assert_eq!(outcome(listen, &format!("{TLS} --tls-client-ca a"), ""), r#""c" Some("a")"#);
            assert!(outcome(listen, "--tls-client-ca a", "").starts_with("TLS needs both"));
        }
    }

    #[test]
    fn a_flag_wins_over_its_key() {
        let config = "[gate]\ntls_cert = 'c'\ntls_key = 'k'\ntls_client_ca = 'a'";
        assert_eq!(outcome("0.0.0.0:4317", "--tls-cert other", config), r#""other" Some("a")"#);
    }
}
