//! From the options to the outputs, in two steps, so that a start which fails changes nothing.

use std::{fs::File, io, net::TcpListener, os::fd::AsFd, path::Path};

use anyhow::{Context, Result, ensure};

use super::options::Reporting;
use crate::{
    cli::{
        config::Config,
        exit::Failure,
        files::{Files, OutputFile},
    },
    gate::Gate,
    output::{Listen, Outputs, Spans, export},
};

const REPORT_SIZE: usize = 32 << 20;

/// What the outputs need of the system. Dropping it leaves every file as it was.
pub struct Prepared {
    pub files: Files,
    export: Option<export::Config>,
    warnings: Vec<String>,
    metrics: Option<TcpListener>,
    gate: Option<(TcpListener, export::Backends)>,
}

impl Prepared {
    /// It starts a thread, so block the signals first.
    pub fn start_gate(&mut self) -> Result<Option<Gate>> {
        self.gate.take().map(|(listener, backends)| Gate::start(listener, backends)).transpose()
    }
}

impl Reporting {
    /// Refuses what cannot work, and opens the files and the ports.
    pub fn prepare(&self, recording: Option<&Path>, gate: Option<Listen>) -> Result<Prepared, Failure> {
        self.check().map_err(Failure::usage)?;
        let export::Settings { export, backends, warnings } = self.otlp(gate).map_err(Failure::usage)?;
        let backends =
            gate.map(|gate| usable_by(gate, backends, &warnings)).transpose().map_err(Failure::usage)?;
        let json = if self.uses_standard_output() { None } else { self.json() };
        let files = Files::open(json, self.html(), recording)?;
        let metrics = self.metrics_listen.or(self.config().output.metrics_listen.map(|it| it.0));
        let (metrics, gate) = (metrics.map(Listen::bind).transpose()?, gate.map(Listen::bind).transpose()?);
        Ok(Prepared { files, export, warnings, metrics, gate: gate.zip(backends) })
    }

    /// Adds those that the options ask for. Call it once nothing else can fail, since it moves old files aside.
    pub fn complete(&self, mut outputs: Outputs, prepared: Prepared) -> Result<Outputs> {
        let (Config { output, limits, .. }, files) = (self.config(), prepared.files);
        prepared.warnings.iter().for_each(|warning| outputs.warn(warning));
        if let Some(listener) = prepared.metrics {
            outputs.add_metrics(listener)?;
        }
        if self.calls.unwrap_or(output.calls) {
            outputs.add_call_lines();
        }
        let spans = self.otlp_spans.or(output.otlp_spans.map(|it| it.0)).unwrap_or(Spans::Suspect);
        match prepared.export.map_or(Ok(()), |config| outputs.add_otlp(config, spans)) {
            // The agent's variables alone must not keep it from running.
            Err(error) if self.otlp_endpoint().is_none() => {
                outputs.warn(&format!("nothing is exported: {error:#}"));
            }
            result => result?,
        }
        if let Some((name, file)) = start(files.recording, &mut outputs)? {
            outputs.add_recorder(name, file)?;
        }
        if let Some((name, file)) = start(files.html, &mut outputs)? {
            outputs.add_report(name, file, limits.report_size.map_or(REPORT_SIZE, |it| it.0.0))?;
        }
        if let Some((name, file)) = start(files.json, &mut outputs)? {
            outputs.add_json(name, file)?;
        } else if self.uses_standard_output() {
            outputs.add_json("standard output".into(), io::stdout().as_fd().try_clone_to_owned()?.into())?;
        }
        Ok(outputs)
    }
}

/// The gate forwards to where the findings go.
fn usable_by(
    gate: Listen,
    backends: Option<export::Backends>,
    warnings: &[String],
) -> Result<export::Backends> {
    let cause = warnings.iter().map(|warning| format!(" ({warning})")).collect::<String>();
    let backends = backends
        .with_context(|| format!("the gate has nowhere to forward to; give --otlp-endpoint{cause}"))?;
    ensure!(
        !backends.leads_to(gate),
        "the gate would forward to itself; name the backend with --otlp-endpoint, and leave the variable to the agent"
    );
    Ok(backends)
}

fn start(output: Option<OutputFile>, outputs: &mut Outputs) -> Result<Option<(String, File)>> {
    let Some(output) = output else { return Ok(None) };
    let name = output.name.clone();
    let (file, kept) = output.start()?;
    if let Some(kept) = kept {
        outputs.say(&format!("the earlier {name} is kept as {}", kept.display()));
    }
    Ok(Some((name, file)))
}
