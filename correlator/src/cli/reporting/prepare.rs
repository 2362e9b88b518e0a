//! From the options to the outputs, in two steps, so that a start which fails changes nothing.

use std::{io, net::TcpListener, os::fd::AsFd, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

use super::options::Reporting;
use crate::{
    cli::{
        access::Access,
        exit::Failure,
        files::{Custodian, Files, Kind, Opened, remote},
        rotation::Rotation,
    },
    gate::{Certificates, Gate},
    keeper::Errand,
    output::{
        Baseline, Listen, Outputs, Spans, Succession,
        custody::{Answer, Custody, Request},
        documents::{Document, Format},
        export,
    },
};

const REPORT_SIZE: usize = 32 << 20;

/// What the outputs need of the system. Dropping it leaves every file as it was.
pub struct Prepared {
    custodian: Option<Custodian>,
    custody: Custody,
    files: Vec<Opened>,
    rotation: Option<Rotation>,
    baseline: Option<Baseline>,
    export: Option<export::Config>,
    warnings: Vec<String>,
    metrics: Option<TcpListener>,
    gate: Option<(TcpListener, export::Backends)>,
    certificates: Option<Certificates>,
}

impl Prepared {
    pub fn exports_spans(&self) -> bool {
        self.export.as_ref().is_some_and(export::Config::sends_spans)
    }

    pub fn take_gate(&mut self) -> Option<UnstartedGate> {
        self.gate
            .take()
            .map(|(listener, backends)| UnstartedGate(listener, backends, self.certificates.take()))
    }

    /// Leaves the files to the keeper that is given this, since a process that has given up root cannot reach them.
    pub fn hand_over_files(&mut self) -> Result<Errand> {
        remote::hand_over(self.custodian.take().context("the files have been handed over")?, &self.custody)
    }
}

/// Its port is open, and connections wait there.
pub struct UnstartedGate(TcpListener, export::Backends, Option<Certificates>);

impl UnstartedGate {
    pub fn address(&self) -> io::Result<std::net::SocketAddr> {
        self.0.local_addr()
    }

    /// It starts a thread, so block the signals first.
    pub fn start(self) -> Result<Gate> {
        Gate::start(self.0, self.1, self.2)
    }
}

impl Reporting {
    /// Refuses what cannot work, and opens the files and the ports.
    pub fn prepare(
        &self,
        recording: Option<&Path>,
        gate: Option<Listen>,
        access: &Access,
    ) -> Result<Prepared, Failure> {
        let ci = self.ci();
        if ci.fail_on().is_none() && ci.require_coverage == Some(true) {
            return Err(Failure::usage(anyhow!("--require-coverage needs --fail-on")));
        }
        let rotation = self.rotation().map_err(Failure::usage)?;
        let baseline = ci.baseline.as_deref().map(Baseline::load).transpose().map_err(Failure::usage)?;
        let export::Settings { export, backends, warnings } = self.otlp(gate).map_err(Failure::usage)?;
        let backends =
            gate.map(|gate| usable_by(gate, backends, &warnings)).transpose().map_err(Failure::usage)?;
        let certificates = access.certificates(gate, &self.config().gate).map_err(Failure::usage)?;
        let paths = [
            (Kind::Html, self.html()),
            (Kind::Json, self.json().filter(|_| !self.uses_standard_output())),
            (Kind::Recording, recording),
            (Kind::Junit, ci.junit.as_deref()),
            (Kind::Sarif, ci.sarif.as_deref()),
            (Kind::Markdown, ci.markdown.as_deref()),
            (Kind::Baseline, ci.write_baseline.as_deref()),
        ];
        let files = Files::open(
            &paths.into_iter().filter_map(|(kind, path)| Some((kind, path?))).collect::<Vec<_>>(),
        )?;
        let metrics = self.metrics_listen.or(self.config().output.metrics_listen.map(|it| it.0));
        let (metrics, gate) = (metrics.map(Listen::bind).transpose()?, gate.map(Listen::bind).transpose()?);
        let config = self.config().source.as_ref().map(|source| source.path.clone());
        Ok(Prepared {
            files: files.describe(),
            custodian: Some(Custodian::new(files, rotation, config)),
            custody: Custody::default(),
            rotation,
            baseline,
            export,
            warnings,
            metrics,
            gate: gate.zip(backends),
            certificates,
        })
    }

    /// Adds those that the options ask for. Call it once nothing else can fail, since it moves old files aside.
    pub fn complete(&self, mut outputs: Outputs, prepared: Prepared) -> Result<Outputs> {
        let output = &self.config().output;
        outputs.custody = prepared.custody;
        prepared.custodian.into_iter().for_each(|custodian| outputs.custody.replace(Box::new(custodian)));
        outputs.set_baseline(prepared.baseline);
        if self.is_service {
            outputs.prefer_new_defects();
        }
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
        self.add_files(&mut outputs, &prepared.files, prepared.rotation)?;
        Ok(outputs)
    }

    fn add_files(&self, outputs: &mut Outputs, files: &[Opened], rotation: Option<Rotation>) -> Result<()> {
        let (limits, find) = (&self.config().limits, |kind| files.iter().find(|file| file.kind == kind));
        let start = |kind, outputs: &mut Outputs| -> Result<_> {
            let Some(Opened { name, is_replaceable, .. }) = find(kind) else { return Ok(None) };
            let (custody, size) = (outputs.custody.clone(), rotation.map(|rotation| rotation.size));
            let Answer { file, text } = custody.ask(Request::Start(kind))?;
            text.iter().for_each(|remark| outputs.say(remark));
            if let Err(error) = custody.ask(Request::Prune(kind)) {
                outputs.warn(&error.to_string());
            }
            let file = file.with_context(|| format!("no file was given for {name}"))?;
            Ok(Some((name.clone(), file, is_replaceable.then_some(Succession { custody, kind, size }))))
        };
        if let Some((name, file, succession)) = start(Kind::Recording, outputs)? {
            outputs.add_recorder(name, file, succession)?;
        }
        if let Some((name, file, succession)) = start(Kind::Html, outputs)? {
            outputs.add_report(name, file, limits.report_size.map_or(REPORT_SIZE, |it| it.0.0))?;
            if self.is_service && succession.is_some() {
                outputs.keep_report_current()?;
            }
        }
        for (kind, format) in
            [(Kind::Junit, Format::Junit), (Kind::Sarif, Format::Sarif), (Kind::Markdown, Format::Markdown)]
        {
            if let Some((name, file, _)) = start(kind, outputs)? {
                outputs.add_document(Document { format, name, open: Box::new(|| Ok((file, None))) });
            }
        }
        if let Some((name, file, succession)) = start(Kind::Json, outputs)? {
            outputs.add_json(name, file, succession)?;
        } else if self.uses_standard_output() {
            let file = io::stdout().as_fd().try_clone_to_owned()?.into();
            outputs.add_json("standard output".into(), file, None)?;
        }
        // An old report would mislead after a run that was killed, but an old baseline is still needed.
        if let Some(output) = find(Kind::Baseline) {
            let (name, custody) = (output.name.clone(), outputs.custody.clone());
            let open = move || {
                let Answer { file, text } = custody.ask(Request::StartBaseline)?;
                Ok((file.context("no file was given for the baseline")?, text))
            };
            outputs.add_document(Document { format: Format::Baseline, name, open: Box::new(open) });
        }
        Ok(())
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
